"""Ensembles over real Ray nodes, each on a host of its own. They share one cluster, which loses a node."""

import itertools
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from rota import InputError
from rota._ray.processes import NO_OUTSIDE_CONTACT
from rota.ensemble import Executor
from tests.support.live import CLUSTER, Live
from tests.support.ray_cluster import HEAD, OWN_RAY_PATIENCE, PORT, RayCluster, needs_ray_hosts
from tests.support.runs import PATIENCE, is_running, until

pytestmark = needs_ray_hosts

ADDRESS = f"{HEAD}:{PORT}"
NODES = ("n1", "n2", "n3", "n4")
START_RAY = f"""
import pathlib, signal, sys
from rota._ray import processes

folder, address, name = pathlib.Path(sys.argv[1]), *sys.argv[2:]
quick = dict(health_check_initial_delay_ms=0, health_check_period_ms=500, enable_worker_prestart=False)
role = dict(head=None, port={PORT}, num_cpus=0, _system_config=quick) if name == "head" else dict(head="{ADDRESS}")
node = processes.start_node(
    folder, address, labels={{"rota/name": name, "rack": "rack-of-" + name}},
    object_store_memory=80 << 20, include_log_monitor=False,
    idle_agents=(processes.DASHBOARD_AGENT, processes.RUNTIME_ENV_AGENT),
    **dict(num_cpus=1, num_gpus=int(name == "n2")) | role,
)
print("up", flush=True)
signal.pause()
"""
SUM_OF_RANKS = r"""
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    int rank, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%s %d\n", getenv("ROTA_NODE"), sum);
    fflush(stdout);
    /* Over TCP, MPICH 4.0 can hang in MPI_Finalize if one rank begins it while another is still in the collective. */
    return system("until [ $(wc -l < sums) -ge 3 ]; do sleep 0.05; done") || MPI_Finalize();
}
"""


@pytest.fixture(scope="module")
def _cluster(tmp_path_factory):
    """A Ray cluster that is not Rota's: a head that offers nothing, and four nodes of one CPU. n2 has GPU 5."""

    def start(host: str) -> subprocess.Popen:
        command = [sys.executable, "-c", START_RAY, cluster.root / f"ray-{host}", cluster.add_host(host), host]
        variables = cluster.env | NO_OUTSIDE_CONTACT | {"ROTA_NODE": host}
        variables["CUDA_VISIBLE_DEVICES"] = "5" if host == "n2" else ""
        with cluster.on(host):
            started.append(subprocess.Popen(command, stdout=subprocess.PIPE, env=variables, start_new_session=True))
        return started[-1]

    started = []
    with RayCluster(tmp_path_factory.mktemp("nodes")) as cluster:
        cluster.env["RAY_AUTH_TOKEN_PATH"] = str(cluster.write("token", "an-existing-clusters-token"))
        for hosts in (["head"], NODES):
            for node in [start(host) for host in hosts]:
                assert node.stdout.readline() == b"up\n"
        yield cluster
    for node in started:
        node.communicate()


@pytest.fixture
def cluster(_cluster, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", _cluster.env["RAY_AUTH_TOKEN_PATH"])
    monkeypatch.chdir(_cluster.folder)
    yield _cluster
    _cluster.print_logs()


def of_ensembles(cluster: RayCluster) -> dict[psutil.Process, tuple[str, str]]:
    """The host and the command line of each driver, actor, manager and worker."""
    found = {}
    for host in cluster.addresses:
        for process in cluster.processes_on(host):
            with suppress(psutil.Error):
                line = " ".join(process.cmdline())
                if "rota._ensemble" in line or line.startswith(("ray::ManagerActor", "sleep")):
                    found[process] = (host, line)
    return found


def managers(cluster: RayCluster) -> dict[str, tuple[str, psutil.Process]]:
    """Each one's host and process, by name."""
    found = {}
    for process, (host, line) in of_ensembles(cluster).items():
        with suppress(psutil.Error):
            if "remote.manager" in line and process.parent().cmdline()[0].startswith("ray::"):
                found[line.split()[-1]] = (host, process)
    return found


def lines_of(cluster: RayCluster, name: str) -> list[str]:
    return (cluster.folder / name).read_text().splitlines() if (cluster.folder / name).exists() else []


def test_a_wrong_address_or_token_is_named(cluster):
    cluster.write("one.txt", "true\n")
    run = ("ensemble", "run", "one.txt", "--ray-address")
    assert f"No Ray head answers at {HEAD}:9" in cluster.refused(*run, f"{HEAD}:9")
    assert "not the address of a Ray head" in cluster.refused(*run, f"ray://{ADDRESS}")
    wrong = cluster.write("wrong", "some-other-clusters-token")
    assert "wants another token" in cluster.refused(*run, ADDRESS, RAY_AUTH_TOKEN_PATH=str(wrong))


def test_a_job_of_several_nodes_with_no_ray_cluster_of_its_own_is_refused(monkeypatch):
    for name, value in {"ROTA_JOB_ID": "1", "ROTA_NODES": "2", "MASTER_PORT": "20000", "RAY_ADDRESS": ADDRESS}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match="each node would run every task"):
        Executor(workers=1)
    with Executor(workers=1, ray_address="local") as executor:
        assert executor.submit(abs, -1).result(PATIENCE) == 1


def test_a_killed_root_leaves_nothing_and_resumes_from_a_machine_outside_the_cluster(cluster):
    quick = [f"echo {number} >> $LIST" for number in range(20)]
    held = [f"echo {number} >> began; [ -e go ] || sleep 600; echo {number} >> held" for number in range(4)]
    run = ("ensemble", "run", cluster.write("tasks.txt", "\n".join(quick + held) + "\n"), "--ray-address", ADDRESS)
    root = cluster.spawn(*run, LIST="quick")
    until(lambda: len(lines_of(cluster, "began")) == 4)
    until(lambda: cluster.json("ensemble", "status")["succeeded"] == 20)
    root.kill()
    until(lambda: not of_ensembles(cluster))

    cluster.write("go")
    cluster.add_host("login")
    with cluster.on("login"), cluster.traced():
        cluster(*run, LIST="quick")
    assert sorted(map(int, lines_of(cluster, "quick"))) == list(range(20))
    assert sorted(map(int, lines_of(cluster, "held"))) == list(range(4))
    until(lambda: not of_ensembles(cluster) and not cluster.processes_on("login"))
    if (cluster.root / "traces").exists():
        assert {host for host, _ in cluster.contacted()} <= {*cluster.addresses.values(), "127.0.0.1", "::1"}


def test_tasks_go_by_gpu_and_label_and_mpi_ranks_meet_across_nodes(cluster):
    with Executor(ray_address=ADDRESS, routing="tag") as executor:
        where = executor.options(gpus=1).submit(lambda: (os.environ["ROTA_NODE"], os.environ["CUDA_VISIBLE_DEVICES"]))
        assert where.result(PATIENCE) == ("n2", "5")
        assert executor.options(tag="rack-of-n3").submit(os.getenv, "ROTA_NODE").result(PATIENCE) == "n3"
        if not shutil.which("mpicc"):
            pytest.skip("no MPI is installed")
        subprocess.run(["mpicc", cluster.write("sum.c", SUM_OF_RANKS), "-o", "sum"], check=True)
        over_the_network = {"UCX_TLS": "tcp,self"}
        on_three = executor.options(nodes=3, time_limit=PATIENCE)
        on_three.mpi(["sh", "-c", "./sum >> sums"], env=over_the_network).result(PATIENCE)
    nodes, sums = zip(*map(str.split, lines_of(cluster, "sums")), strict=True)
    assert (len(set(nodes)), sums) == (3, ("3", "3", "3"))


def test_every_result_comes_once_though_a_middle_manager_and_then_a_node_are_killed(cluster):
    def task(number: int) -> int:
        with open("ran", "a") as ran:  # noqa: PTH123
            ran.write(f"{number} {os.environ['ROTA_NODE']}\n")
        time.sleep(0.002)
        return number

    def take_until(condition) -> None:
        while not condition():
            taken.extend([next(stream) for _ in range(200)])

    def ran_on(start: int = 0) -> set[str]:
        return {line.split()[1] for line in lines_of(cluster, "ran")[start:]}

    enough, taken = [], []
    with Executor(ray_address=ADDRESS, depth=2, fan_out=2, journal="faults") as executor:
        stream = executor.map(task, itertools.takewhile(lambda _: not enough, itertools.count()))
        take_until(lambda: ran_on() == set(NODES))
        before = managers(cluster)
        assert sorted(host for name, (host, _) in before.items() if name.count(".") == 2) == list(NODES)
        assert before["root.0"][0] != before["root.1"][0]

        before.pop("root.0")[1].parent().kill()
        start = len(lines_of(cluster, "ran"))
        take_until(lambda: "root.0" in managers(cluster) and len(taken) > start + 200)
        assert all(is_running(process) for _, process in before.values())
        assert max(Counter(line.split()[0] for line in lines_of(cluster, "ran")).values()) == 1

        cluster.power_off(lost := before["root.1"][0])
        start = len(lines_of(cluster, "ran"))
        take_until(lambda: len(taken) > start + 200 and "root.1" in managers(cluster))
        start = len(lines_of(cluster, "ran"))
        take_until(lambda: ran_on(start) == set(NODES) - {lost})
        enough.append(True)
        taken.extend(stream)
    assert taken == list(range(len({line.split()[0] for line in lines_of(cluster, "ran")})))
    until(lambda: not of_ensembles(cluster))


def test_as_a_rota_job_it_runs_each_task_once_on_the_jobs_nodes(cluster):
    Live.up(cluster, CLUSTER)
    # Each of the first two waits for the other, so one node cannot run them all.
    task = "echo {} $ROTA_NODE >> job; until [ $(wc -l < job) -ge 2 ]; do sleep 0.1; done\n"
    cluster.write("job.txt", "".join(task.format(number) for number in range(2)))
    run = ("run", "--project", "vision", "--ray", "--nodes", 2, "--gpus", 2, "--detach", "--")
    job = int(cluster(*run, "rota", "ensemble", "run", "job.txt", "--workers", 1).stdout)
    cluster.client.wait(job, OWN_RAY_PATIENCE)
    assert cluster.outcomes(job) == ["completed"]
    numbers, nodes = zip(*map(str.split, lines_of(cluster, "job")), strict=True)
    assert (sorted(numbers), sorted(nodes)) == (["0", "1"], ["n1", "n2"])
