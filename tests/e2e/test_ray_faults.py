"""Each fault, injected into real Ray nodes in network namespaces, with promises 1 to 5 checked after each."""

import itertools
import time
from contextlib import suppress

import psutil
import pytest

import rota
from tests.support.ray_cluster import CLUSTER, RayCluster, needs_ray_hosts
from tests.support.runs import PATIENCE, until

pytestmark = needs_ray_hosts

NODES = ("n1", "n2", "n3")
SILENCE = 8
# Each rank notes its start, and holds a lock on each of its GPUs. A rank alone also locks its job.
WORK = r"""
echo "$ROTA_ATTEMPT $ROTA_NODE_RANK" >> started-$ROTA_JOB_ID
locks="$(for gpu in ${CUDA_VISIBLE_DEVICES//,/ }; do echo gpu-$ROTA_NODE-$gpu; done)"
[ $ROTA_NODES = 1 ] && locks="$locks job-$ROTA_JOB_ID"
for lock in $locks; do exec {held}> $lock; flock -n $held || echo $lock >> held-twice; done
echo ready
until [ -e end-$ROTA_JOB_ID ]; do sleep 0.2; done
"""


class Lab(RayCluster):
    def describe(self, **faults: str) -> str:
        settings = {"silence": f"{SILENCE}s", "lease": "1h"} | faults
        return CLUSTER + "faults:\n" + "".join(f"  {key}: {value}\n" for key, value in settings.items())

    def set_faults(self, **faults: str) -> None:
        if (wanted := self.describe(**faults)) != (self.folder / "cluster.yaml").read_text():
            self("config", "apply", self.write("cluster.yaml", wanted), "--yes")

    def start(self, nodes: int = 1) -> int:
        """A protected job on whole nodes."""
        job = self.submit("bash", "-c", WORK, gpus=2 * nodes, nodes=nodes)
        self.until_attempt(job, 1)
        return job

    def until_attempt(self, job: int, attempt: int) -> None:
        ranks = self.client.job(job).nodes
        until(lambda: sum(start[0] == attempt for start in self.starts(job)) == ranks)

    def starts(self, job: int) -> list[tuple[int, ...]]:
        record = self.folder / f"started-{job}"
        lines = record.read_text().splitlines() if record.exists() else []
        return sorted(tuple(map(int, line.split())) for line in lines)

    def nodes_of(self, job: int) -> list[str]:
        return [rank.node for rank in self.client.job(job).attempts[-1].ranks]

    def until_silent(self, *nodes: str) -> None:
        until(lambda: {(node, "silent") for node in nodes} <= self.node_states().items())

    def actors(self) -> set[psutil.Process]:
        return {actor for node in NODES for actor in self.ray_processes(node, "ray::NodeActor")}

    def runs_on(self, node: str, job: int) -> bool:
        for process in self.processes_on(node):
            with suppress(psutil.Error):
                if process.environ().get("ROTA_JOB_ID") == str(job):
                    return True
        return False

    def finish(self, job: int, *outcomes: str) -> rota.Job:
        """Let it end, and check that it had just these attempts, each whole, apart from the rest and charged once."""
        self.write(f"end-{job}")
        ended = self.client.wait(job, PATIENCE)
        assert (ended.state, [each.outcome for each in ended.attempts]) == ("completed", list(outcomes))
        assert self.starts(job) == list(itertools.product(range(1, len(outcomes) + 1), range(ended.nodes)))
        assert not (self.folder / "held-twice").exists()
        for earlier, later in itertools.pairwise(ended.attempts):
            assert earlier.ended_at <= later.started_at
        for each in ended.attempts:
            assert 3600 * each.charged_gpu_hours == pytest.approx(
                ended.gpus * (each.ended_at - each.started_at), abs=0.5
            )
        return ended


@pytest.fixture(scope="module")
def _lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("faults")) as lab:
        lab.up(lab.describe())
        lab.join(*NODES)
        yield lab


@pytest.fixture
def lab(_lab):
    """It is put right afterwards, so that a test that fails half-way fails no other."""
    _lab.set_faults()
    _lab.until_up(*NODES)
    yield _lab
    _lab.print_logs()
    for node in NODES:
        _lab.heal(node)
    if not _lab.home.claimed():
        _lab.start_server()
    _lab.clear_queue()


def test_jobs_live_through_the_death_of_the_server_and_an_end_meanwhile_is_recorded_rightly(lab):
    gang, brief = lab.start(nodes=2), lab.start()
    [node] = lab.nodes_of(brief)
    queued = lab.submit("bash", "-c", WORK, gpus=2)
    lab.kill_server()
    lab.write(f"end-{brief}")
    until(lambda: not lab.supervisors_on(node))
    over_by = time.time()
    lab.start_server()
    assert lab.finish(brief, "completed").attempts[0].ended_at < over_by + 1
    lab.finish(queued, "completed")
    lab.finish(gang, "completed")


def test_jobs_live_through_the_death_of_an_actor_and_a_restart_of_the_head(lab):
    lab.set_faults(silence="40s")  # a new actor may take a while on a busy machine
    gang, alone = lab.start(nodes=2), lab.start()
    lab.kill_actor(lab.nodes_of(gang)[0])
    assert next(lab.client.logs(gang, follow=True)) == b"ready\n"
    earlier = lab.actors()
    lab.kill_head()
    until(lambda: len(lab.actors() - earlier) == len(NODES))  # the old ones outlive the head for a while
    lab.finish(alone, "completed")
    lab.finish(gang, "completed")
    lab.finish(lab.start(nodes=3), "completed")


def test_a_gang_that_loses_a_member_restarts_at_once_and_the_member_is_gone_before_its_node_is_used(lab):
    gang = lab.start(nodes=2)
    cut_off = lab.nodes_of(gang)[0]
    lab.partition(cut_off)
    lab.until_attempt(gang, 2)
    assert lab.runs_on(cut_off, gang)
    assert cut_off not in lab.nodes_of(gang)
    shown = lab("logs", gang)
    assert f"is on node {cut_off}, which does not answer" in shown.stdout
    assert shown.stdout.endswith("ready\n")
    waiting = lab.submit("bash", "-c", WORK, gpus=2)
    lab.heal(cut_off)
    lab.finish(waiting, "completed")
    assert (lab.nodes_of(waiting), lab.runs_on(cut_off, gang)) == ([cut_off], False)
    lab.finish(gang, "node_failed", "completed")


def test_a_job_wholly_on_a_silent_node_moves_only_once_its_lease_has_run_out(lab):
    lab.set_faults(lease=f"{2 * SILENCE}s")
    job = lab.start()
    [node] = lab.nodes_of(job)
    lab.partition(node)
    lab.until_silent(node)
    assert lab.client.job(job).state == "running"
    lab.until_attempt(job, 2)
    assert not lab.runs_on(node, job)
    lab.finish(job, "node_failed", "completed")


def test_when_most_nodes_go_silent_none_is_fenced_and_no_job_is_requeued(lab):
    lab.set_faults(fence="touch fenced-in-a-mass")
    gang, alone = lab.start(nodes=2), lab.start()
    cut_off = (lab.nodes_of(gang)[0], *lab.nodes_of(alone))
    for node in cut_off:
        lab.partition(node)
    lab.until_silent(*cut_off)
    for node in cut_off:
        lab.heal(node)
    lab.finish(alone, "completed")
    lab.finish(gang, "completed")
    assert not (lab.folder / "fenced-in-a-mass").exists()


def test_a_job_moves_as_soon_as_the_fence_command_or_the_operator_says_that_its_node_is_off(lab):
    """Last, as it leaves two nodes off."""
    lab.set_faults(fence="touch fencing-$ROTA_NODE; until [ -e off-$ROTA_NODE ]; do sleep 0.1; done")
    job = lab.start()
    for attempt, say_so in enumerate([lambda node: lab.write(f"off-{node}"), lambda node: lab("node", "off", node)], 1):
        [node] = lab.nodes_of(job)
        lab.partition(node)
        until((lab.folder / f"fencing-{node}").exists)
        assert (len(lab.client.job(job).attempts), lab.runs_on(node, job)) == (attempt, True)
        lab.power_off(node)
        say_so(node)
        lab.until_attempt(job, attempt + 1)
    lab.finish(job, "node_failed", "node_failed", "completed")
