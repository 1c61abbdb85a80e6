"""What `why` says, word for word. The harness checks at every step that the kind of reason is true."""

import pytest

from rota._model.cluster import NodeState
from rota._model.units import HOUR, MINUTE
from tests.support.scheduling import World, nodes_of

GIB = 1 << 30


def why(world, job):
    return world.why(job).describe()


def test_a_running_job_is_told_how_long_it_is_safe():
    world = World()
    funded, free = world.submit(), world.submit(min_runtime=0)
    world.advance(20 * MINUTE)
    assert why(world, funded) == "It cannot be preempted for another 40m."
    assert why(world, free) == "It is free, so it may be preempted for any funded job."
    world.advance(HOUR)
    assert why(world, funded) == "It is past its minimum runtime, so it is no longer protected from preemption."


def test_a_held_job_names_only_the_jobs_that_are_left():
    world = World()
    first, *others = world.submit_many(3)
    held = world.submit(after=(first.id, *(job.id for job in others)))
    world.end(first)
    assert why(world, held) == "It waits for jobs 2 and 3 to end."


def test_a_preempted_job_is_told_for_whom_and_on_what_numbers():
    world = World("1x8")
    victim = world.submit("a", 8)
    world.advance(8 * HOUR)
    claimant = world.submit("b")
    assert why(world, victim).startswith("Preempted for job 2 of b: a stood at 2.00 ")
    assert "and b at 0 (time used over time allocated; the lower goes first)." in why(world, victim)
    assert why(world, claimant) == "It waits for job 1 to stop, and will start within 5m."


def test_a_job_behind_protected_ones_is_told_for_how_long():
    world = World("1x8")
    world.submit("a", 8)
    world.advance(15 * MINUTE)
    assert why(world, world.submit("b")) == (
        "It needs 1 GPU and none are idle. The jobs in its way are protected for another 45m."
    )


def test_an_outranked_job_is_told_by_whom():
    world = World("2x8", {"a": 1, "b": 9})
    world.submit("a", 8, min_runtime=8 * HOUR, priority=1)
    world.submit("b", 8)
    world.advance(2 * HOUR)
    assert "The jobs in its way belong to b. It has no better claim" in why(world, world.submit("a"))


def test_a_job_is_told_which_of_its_projects_jobs_is_ahead():
    world = World("1x8")
    world.submit("a", 8)
    _, second = world.submit_many(2, "b")
    assert why(world, second).endswith("Its project's next turn goes to job 2, which is ahead of it.")


def test_a_job_kept_off_idle_gpus_by_a_promise_is_told_so():
    world = World("2x8")
    world.submit("a", 8)
    world.submit("b", 16)
    assert why(world, world.submit("a", min_runtime=2 * HOUR)) == (
        "There is room for it now, but that is kept for other jobs. The nodes that it could use are promised to job 2."
    )


def test_a_job_kept_off_the_express_lanes_headroom_is_told_so():
    world = World("2x8", express_headroom=0.5)
    world.submit("a", 8, min_runtime=MINUTE)
    world.submit("a", 8, min_runtime=8 * HOUR)
    world.advance(HOUR)
    assert why(world, world.submit("b")).endswith("are on nodes kept reclaimable for small, short jobs.")


def test_a_waiting_free_job_is_told_how_to_get_a_claim():
    world = World("1x8")
    world.submit("a", 7)
    assert why(world, world.submit("b", 2, min_runtime=0)) == (
        "It needs 2 GPUs and 1 is idle. A free job preempts nobody; give it a minimum runtime to make it funded."
    )


@pytest.mark.parametrize(
    ("host", "text"),
    [
        ({"cpus": 12}, "No node has 12 CPUs left beside its GPUs."),
        ({"cpus": 1, "memory": 40 * GIB}, "No node has 1 CPU and 40G of memory left beside its GPUs."),
    ],
)
def test_a_job_short_of_cpus_or_memory_is_not_told_that_gpus_are_short(host, text):
    world = World(nodes_of("1x8", cpus=16, memory=64 * GIB))
    world.submit("a", **host)
    assert why(world, world.submit("b", **host)).startswith(text)


def test_a_gang_is_told_how_many_of_its_nodes_have_room():
    world = World("3x8")
    world.submit_many(2, "a", 5)
    assert why(world, world.submit("b", 12)).startswith("14 GPUs are idle, but only 1 of the 2 nodes it needs has 6.")


@pytest.mark.parametrize("host", [{}, {"cpus": 1}])
def test_a_gang_is_told_when_the_free_gpus_are_of_different_types(host):
    world = World(nodes_of("2x8", "a", gpu_type="A100", cpus=8) + nodes_of("2x8", "h", gpu_type="H100", cpus=8))
    world.submit("a", 8, gpu_type="A100")
    world.submit("a", 8, gpu_type="H100")
    assert why(world, world.submit("b", 16, **host)).startswith("Enough GPUs are idle, but not of one type.")


def test_a_job_is_told_when_it_needs_nodes_that_are_out_of_service():
    world = World("4x8")
    for name in ("n0", "n1", "n2"):
        world.set_node(name, NodeState.DOWN)
    assert why(world, world.submit("a", 16)) == "It waits for nodes to return: 3 that it could use are out of service."
