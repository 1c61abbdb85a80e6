"""Reservations for large jobs, what may run beside them, and packing."""

import pytest

from rota._model.cluster import NodeState
from rota._model.jobs import JobState
from rota._model.reasons import Ground, NodeDraining, NodeLost, Route
from rota._model.units import DAY, HOUR, MINUTE
from rota._scheduler.decisions import PromiseVoided
from tests.support.scheduling import World, nodes_of

GRACE = 5 * MINUTE


def promised_a_half_empty_cluster():
    world = World("2x8")
    world.submit("a", 8, min_runtime=2 * HOUR, stop_time=GRACE)
    return world, world.submit("b", 16)


def test_a_large_job_is_promised_named_nodes_and_a_start():
    world, large = promised_a_half_empty_cluster()
    assert (large.promise.nodes, large.promise.start_by) == (("n0", "n1"), 2 * HOUR + GRACE)
    world.advance(3 * HOUR)
    assert large.started == 2 * HOUR + GRACE


@pytest.mark.parametrize(
    ("terms", "state"),
    [
        ({"min_runtime": 0}, JobState.RUNNING),
        ({"min_runtime": 2 * HOUR}, JobState.RUNNING),
        ({"min_runtime": 2 * HOUR + 1}, JobState.QUEUED),
        ({"min_runtime": 2 * HOUR, "grace": 2 * GRACE}, JobState.QUEUED),
    ],
)
def test_a_reserved_node_takes_only_jobs_that_can_leave_in_time(terms, state):
    world, large = promised_a_half_empty_cluster()
    assert world.submit("a", stop_time=DAY, **terms).state is state
    world.advance(3 * HOUR)
    assert large.started <= 2 * HOUR + GRACE


def test_a_promise_is_kept_against_a_project_that_stands_better():
    world = World("2x8", {"a": 1, "b": 1, "c": 1000})
    world.submit("a", 8, min_runtime=2 * HOUR)
    large = world.submit("b", 16)
    filler = world.submit("c", 8)
    world.advance(2 * HOUR)
    assert world.budget("c").standing < world.budget("b").standing
    assert filler.run.stop_reason.ground is Ground.PROMISE
    world.advance(GRACE)
    assert large.state is JobState.RUNNING


def test_a_promised_job_starts_early_when_its_nodes_fall_empty():
    world, large = promised_a_half_empty_cluster()
    world.advance(MINUTE)
    world.end(world.attempts()[0].job)
    assert large.started == MINUTE


@pytest.mark.parametrize("at", [HOUR, 2 * HOUR + MINUTE], ids=["before it is due", "while its victim stops"])
def test_a_promise_outlives_a_restart(at):
    world, large = promised_a_half_empty_cluster()
    promise = large.promise
    world.advance(at)
    world.restart()
    world.submit_many(8, "a", min_runtime=8 * HOUR)
    world.advance(2 * HOUR)
    assert (large.started, len(large.attempts[0].nodes)) == (promise.start_by, 2)


@pytest.mark.parametrize(("state", "cause"), [(NodeState.DOWN, NodeLost), (NodeState.DRAIN, NodeDraining)])
def test_losing_a_node_voids_the_promise_and_says_so(state, cause):
    world, large = promised_a_half_empty_cluster()
    world.set_node("n1", state)
    assert PromiseVoided(large.id, cause("n1")) in world.decisions
    assert world.budget("b").promised == 0


def test_cancelling_a_promised_job_opens_its_nodes_at_once():
    world, large = promised_a_half_empty_cluster()
    long = world.submit("a", min_runtime=8 * HOUR)
    world.cancel(large)
    assert (long.state, world.budget("b").promised) == (JobState.RUNNING, 0)


@pytest.mark.parametrize("streams", [["b"], ["a"], ["a", "b"]], ids=["of another project", "of its own", "of both"])
@pytest.mark.parametrize("work", [50 * MINUTE, DAY])
def test_a_whole_cluster_job_is_not_starved_by_small_jobs(streams, work):
    world = World("2x8")
    for project in streams:
        world.stream(project, depth=6, work=work)
    world.advance(5 * HOUR)
    large, asked = world.submit("a", 16), world.now
    world.advance(8 * HOUR)
    assert large.started - asked <= world.cluster.policy.long_wait + 2 * HOUR


def test_a_long_wait_lets_a_job_stop_smaller_ones_that_it_does_not_outrank():
    world = World("2x8")
    small = [job for project in "ab" for job in world.submit_many(8, project, min_runtime=20 * MINUTE)]
    large = world.submit("b", 16)
    world.advance(4 * HOUR)
    assert large.started == pytest.approx(world.cluster.policy.long_wait, abs=5 * MINUTE)
    assert large.attempts[0].reason.route == Route.LONG_WAIT
    assert set(world.preempted()) >= set(small)


def test_a_long_wait_earns_nothing_for_a_project_well_over_budget():
    world = World("2x8", {"a": 1, "b": 19})
    world.submit("a", 16, work=8 * HOUR, min_runtime=8 * HOUR)
    world.submit_many(20, "b")
    large = world.submit("a", 16)
    world.advance(DAY)
    assert not large.attempts


def test_a_projects_small_jobs_do_not_spend_the_budget_that_its_large_job_waits_for():
    world = World("4x8", {"a": 1, "b": 3})
    world.submit("a", 32, work=3 * HOUR, min_runtime=3 * HOUR)
    world.submit_many(60, "b", 8, work=2 * HOUR)
    large = world.submit("a", 32, work=HOUR)
    small = world.submit_many(20, "a", work=HOUR)
    world.advance(DAY)
    assert 3 * HOUR < large.started <= min(job.started for job in small) < DAY


def test_a_job_with_no_time_to_wait_out_a_grace_period_starts_when_the_gpus_fall_idle():
    world = World("2x8")
    leaver = world.submit("a", 8, stop_time=10)
    world.submit("a", 8, min_runtime=HOUR + MINUTE)
    world.submit("b", 16)
    world.cancel(leaver)
    filler = world.submit("a", 8)
    world.advance(MINUTE)
    assert filler.started == 10


def test_gpus_held_for_a_job_that_starts_elsewhere_are_handed_on_at_once():
    world = World(nodes_of("1x8", "h", gpu_type="H100") + nodes_of("1x8", "a", gpu_type="A100"))
    other = world.submit("a", 8, gpu_type="A100")
    world.submit("a", 4, min_runtime=0)
    claimant = world.submit("b", 8)
    choosy = world.submit("b", 4, gpu_type="H100", min_runtime=0)
    world.end(other)
    assert (claimant.nodes, choosy.nodes) == (["a0"], ["h0"])


def test_small_jobs_are_packed_so_that_whole_nodes_stay_open():
    world = World("4x8")
    for gpus in (1, 4, 2, 4, 1, 2, 2):
        world.submit("a", gpus)
    assert sorted(node.idle_gpus for node in world.scheduler.nodes()) == [0, 0, 8, 8]


def test_a_job_goes_to_the_node_that_it_fills_best():
    world = World("3x8")
    _, tight, _ = (world.submit("a", gpus) for gpus in (5, 6, 4))
    assert world.submit("b", 2).nodes == tight.nodes


def test_an_uneven_gang_starts_at_once_where_only_its_lesser_member_fits():
    world = World("2x8")
    world.submit("a", 5)
    world.submit("a", 6, min_runtime=0)
    assert world.submit("b", 5, nodes=2).state is JobState.RUNNING
