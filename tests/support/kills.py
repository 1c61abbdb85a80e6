"""A real server, killed again and again under load. `witnesses.py` judges what came of it."""

import json
import math
import random
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import count
from typing import TypeVar

import psutil

import rota
from rota._api.startup import Settings, StartRequest
from rota._files.cluster_file import cluster_to_dict, read_cluster
from rota._plain import to_plain
from rota._ray.processes import living_in_session
from rota._store.databases.choice import last_term
from tests.support import warm
from tests.support.live import Live
from tests.support.runs import PATH, PATIENCE, is_running, until
from tests.support.witnesses import SCRIPT, Order, Verdict, judge

T = TypeVar("T")

CLUSTER = """\
nodes: [{names: "n[1-3]", gpus: 4}]
budgets: {a: 1, b: 1, c: 2}
policy: {long_wait: 3s}
"""
STARTING, RECOVERING, SERVING = MOMENTS = ("starting", "recovering", "serving")
_CLIENTS = 4
_UNFINISHED = 5  # the most that one client has


def draw_moments(kills: int, seed: int) -> list[str]:
    return random.Random(seed).choices(MOMENTS, weights=(1, 3, 6), k=kills)


class Ordeal:
    def __init__(self, live: Live, seed: int) -> None:
        self._live = live
        self._seed = seed
        self._chance = random.Random(seed)
        self._over = threading.Event()
        self._give_up_at = math.inf
        self._seconds_to = {RECOVERING: 0.0, SERVING: 0.0}  # from the moment before, when it was last seen
        self.orders: list[Order] = []
        self.kills: Counter[str] = Counter()  # by what the server was really doing

    def run(self, moments: list[str]) -> Verdict:
        (self._live.folder / "locks").mkdir()
        self._live.write("cluster.yaml", CLUSTER)
        self._live.write("job.sh", SCRIPT)
        with ThreadPoolExecutor(_CLIENTS) as threads:
            clients = [threads.submit(self._be_a_client, number) for number in range(_CLIENTS)]
            try:
                for moment in moments:
                    self._kill_at(moment)
                server, term = self._start()
                self._await(SERVING, server, term)
            finally:
                self._give_up_at = time.monotonic() + PATIENCE
                self._over.set()
            for client in clients:
                client.result()
        for order in self.orders:
            with suppress(TimeoutError, rota.NotFoundError):  # which the judge will name
                self._live.client.wait(order.id, PATIENCE)
        return judge(self._live, self.orders)

    def _kill_at(self, moment: str) -> None:
        server, term = self._start()
        self._await(moment, server, term)
        if moment == SERVING:  # counted in jobs, so that a slow machine sees as much work between kills
            enough, deadline = len(self.orders) + self._chance.randrange(16), time.monotonic() + 5
            until(lambda: len(self.orders) >= enough or time.monotonic() > deadline)
        lasts = {STARTING: self._seconds_to[RECOVERING], RECOVERING: self._seconds_to[SERVING], SERVING: 0.1}
        time.sleep(self._chance.uniform(0, lasts[moment]))
        self.kills[self._moment(term)] += 1
        self._check_alive(server)
        server.kill()
        until(lambda: not (is_running(server) or self._live.home.claimed()))

    def _start(self) -> tuple[psutil.Process, int]:
        """As `rota up --detach` does, but without waiting until it is ready. Returns the term from before it too."""
        live, term, file = self._live, last_term(self._live.home), self._live.folder / "cluster.yaml"
        request = StartRequest(Settings(cluster_to_dict(read_cluster(file)), str(file), True))
        with (live.root / "server.log").open("ab") as log:
            streams = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
            starter = warm.Popen(warm.PROGRAMS["server"], env=live.env, start_new_session=True, **streams)
        starter.communicate(json.dumps(to_plain(request)).encode())
        session = map(psutil.Process, living_in_session(starter.pid))
        return min(session, key=psutil.Process.create_time), term

    def _await(self, moment: str, server: psutil.Process, term: int) -> None:
        for index in range(1, MOMENTS.index(moment) + 1):
            began = time.monotonic()
            while MOMENTS.index(self._moment(term)) < index:  # `until` would look too seldom to catch a recovery
                self._check_alive(server)
                assert time.monotonic() - began < PATIENCE, "the server did not start"
                time.sleep(0.01)
            self._seconds_to[MOMENTS[index]] = time.monotonic() - began

    def _moment(self, earlier_term: int) -> str:
        """A server raises the term as it takes the database, and then recovers."""
        if last_term(self._live.home) == earlier_term:
            return STARTING
        return SERVING if self._live.home.address() else RECOVERING

    def _check_alive(self, server: psutil.Process) -> None:
        log = self._live.root / "server.log"
        assert is_running(server), f"the server ended by itself: {log.read_text()[-2000:]}"

    def _be_a_client(self, number: int) -> None:
        chance = random.Random(f"{self._seed}.{number}")
        unfinished: list[Order] = []
        with rota.Client(home=self._live.home.path) as client:
            for serial in count():
                order = _draw_order(f"c{number}-{serial}", chance)
                self._submit(client, order)
                self.orders.append(order)
                unfinished.append(order)
                if chance.random() < 0.1:
                    victim = chance.choice(unfinished)
                    victim.cancelled_at = min(victim.cancelled_at, time.time())
                    with suppress(rota.InputError):  # it has ended
                        self._persist(partial(client.cancel, victim.id))
                while len(unfinished) >= _UNFINISHED and not self._over.wait(0.05):
                    if self._submit(client, again := chance.choice(unfinished)).ended_at:
                        unfinished.remove(again)
                if self._over.is_set():
                    return

    def _submit(self, client: rota.Client, order: Order) -> rota.Job:
        request = rota.JobRequest(
            ("bash", "job.sh", order.name, str(order.seconds), str(order.status), order.manner),
            name=order.name,
            project=order.project,
            gpus=order.gpus,
            nodes=order.nodes,
            min_runtime=order.min_runtime,
            resumable=order.resumable,
            grace=0.3 if order.manner == "stubborn" else PATIENCE,
            folder=str(self._live.folder),
            inherited_env={"PATH": PATH},
        )
        job = self._persist(partial(client.submit, request, key=order.name))
        order.acknowledged.append(job.id)
        return job

    def _persist(self, request: Callable[[], T]) -> T:
        while True:
            try:
                return request()
            except rota.UnreachableError:
                if time.monotonic() > self._give_up_at:
                    raise
                time.sleep(0.03)


def _draw_order(name: str, chance: random.Random) -> Order:
    nodes = chance.choice((1, 1, 1, 2, 3))
    return Order(
        name,
        project=chance.choice("abc"),
        nodes=nodes,
        gpus=nodes * chance.choice((1, 1, 2, 4)),
        min_runtime=chance.choice((0, 0, 0.1, 0.5, 60)),
        seconds=round(chance.uniform(0, chance.choice((0.1, 0.5, 3))), 2),
        status=chance.choice((0, 0, 0, 0, 3, 42)),
        resumable=chance.random() < 0.8,
        manner=chance.choice(("polite", "polite", "polite", "stubborn", "daemon")),
    )
