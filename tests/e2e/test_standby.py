"""Two servers on one PostgreSQL, over real Ray nodes, while jobs keep coming."""

import itertools
import os
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

import rota
from rota._home import Home
from tests.support.live import held_until
from tests.support.postgres import PostgresServer
from tests.support.ray_cluster import CLUSTER, HEAD, PORT, RayCluster, needs_ray_hosts
from tests.support.runs import PATIENCE, until

pytestmark = [needs_ray_hosts, pytest.mark.timeout(480)]

PORTS = {"first": 7601, "second": 7602, "remote": 7603}


class Servers:
    """`first` also runs Ray's head. `remote` is on a host of its own, which can be cut off."""

    def __init__(self, cluster: RayCluster, url: str) -> None:
        self.cluster, self.url = cluster, url
        self.homes = {name: Home(cluster.home_of(name)) for name in PORTS} | {"first": cluster.home}
        cluster.up(CLUSTER, "--database", url, "--port", PORTS["first"])
        cluster.join("n1", "n2")
        cluster.until_up("n1", "n2")
        cluster.add_host("remote")

    def client(self) -> rota.Client:
        urls = ",".join(f"http://127.0.0.1:{PORTS[name]}" for name in ("first", "second"))
        return rota.Client(urls, self.cluster.home.token())

    def run(self, name: str, *arguments: object) -> str:
        with self.cluster.on("remote" if name == "remote" else "head"):
            return self.cluster(*arguments, ROTA_HOME=str(self.homes[name].path)).stderr

    def stand_by(self, name: str) -> None:
        flags = ("--database", self.url, "--port", PORTS[name], "--ray-address", f"{HEAD}:{PORT}")
        flags = () if name == "first" else (*flags, "--ray-token-file", self.cluster.token_file)
        assert "standing by" in self.run(name, "up", "--detach", *flags)

    def signal(self, name: str, number: int) -> None:
        os.kill(self.homes[name].address().pid, number)

    def until_leads(self, name: str) -> None:
        until(lambda: not self.homes[name].address().standby)

    def until_deposed(self, name: str) -> None:
        until(lambda: not self.homes[name].claimed())
        log = self.homes[name].server_log.read_text()
        assert "Another server has taken over" in log
        assert "Traceback" not in log

    @contextmanager
    def taken_over_by(self, name: str, fault: str):
        began = time.monotonic()
        yield
        self.until_leads(name)
        print(f"{fault}: {name} took over in {(seconds := time.monotonic() - began):.1f} s")
        assert seconds < 15


class Stream:
    """Submits jobs that each add their own number to one file."""

    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self.acknowledged: dict[int, int] = {}
        self.failed_tries = 0
        self.stop = threading.Event()
        self._wanted = False

    def flow(self) -> None:
        with self._servers.client() as client:
            ticks = itertools.takewhile(lambda _: not self.stop.wait(0.3), itertools.count())
            for number in filter(lambda _: self._wanted, ticks):
                command, folder = ("sh", "-c", f"echo {number} >> ran"), str(self._servers.cluster.folder)
                request = rota.JobRequest(command, project="vision", gpus=1, folder=folder)
                deadline = time.monotonic() + 2 * PATIENCE
                while number not in self.acknowledged:
                    assert time.monotonic() < deadline
                    try:
                        self.acknowledged[number] = client.submit(request, key=f"stream-{number}").id
                    except rota.UnreachableError:
                        self.failed_tries += 1

    @contextmanager
    def flowing(self):
        """Jobs come before, during and after the block. They rest while a standby starts, which would only slow it."""
        self._wanted = True
        self.until_more()
        yield
        self.until_more()
        self._wanted = False

    def until_more(self) -> None:
        enough = len(self.acknowledged) + 3
        until(lambda: len(self.acknowledged) >= enough)


def is_live(name: str) -> bool:
    return httpx.get(f"http://127.0.0.1:{PORTS[name]}/api/v1/live", trust_env=False).is_success


def kill_then_freeze_then_cut_off(servers: Servers, stream: Stream) -> None:
    with stream.flowing(), servers.taken_over_by("second", "killed"):
        servers.signal("first", signal.SIGKILL)

    servers.stand_by("first")
    with stream.flowing():
        with servers.taken_over_by("first", "frozen"):
            servers.signal("second", signal.SIGSTOP)
        stream.until_more()
        servers.signal("second", signal.SIGCONT)
        servers.until_deposed("second")
    assert not stream.failed_tries  # a submission waits for a takeover by itself

    servers.stand_by("remote")
    with stream.flowing():
        servers.run("first", "down")
        servers.until_leads("remote")  # which the stream cannot reach, so it keeps trying one job
        servers.stand_by("second")
        with servers.taken_over_by("second", "cut off"):
            servers.cluster.partition("remote")
        stream.until_more()
        servers.cluster.heal("remote")
        servers.until_deposed("remote")


def test_a_standby_takes_over_with_no_job_lost_or_doubled(tmp_path):
    with RayCluster(tmp_path) as cluster, PostgresServer(HEAD) as postgres:
        servers = Servers(cluster, postgres.new_database())
        steady = cluster.submit(*held_until("go", then="echo steady >> ran"), gpus=1)
        servers.stand_by("second")
        assert "standby has stopped" in servers.run("second", "down")
        servers.stand_by("second")
        assert (is_live("first"), is_live("second")) == (True, False)

        stream = Stream(servers)
        with ThreadPoolExecutor() as threads:
            flowing = threads.submit(stream.flow)
            try:
                kill_then_freeze_then_cut_off(servers, stream)
            finally:
                stream.stop.set()
        flowing.result()

        cluster.write("go")
        with servers.client() as client:
            ids = [steady, *stream.acknowledged.values()]
            assert sorted(job.id for job in client.jobs()) == sorted(ids)
            assert {client.wait(job, PATIENCE).state for job in ids} == {rota.JobState.COMPLETED}
            assert len(client.job(steady).attempts) == 1
        ran = Counter((cluster.folder / "ran").read_text().split())
        assert ran == Counter(["steady", *map(str, stream.acknowledged)])
