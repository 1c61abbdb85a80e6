"""The express lane: who may use it, whom it may stop, and its limits."""

import pytest

from rota._model.jobs import JobState
from rota._model.reasons import Ground
from rota._model.units import DAY, HOUR, MINUTE
from tests.support.scheduling import World

SHORT = {"min_runtime": 15 * MINUTE, "work": 15 * MINUTE}


def full_of_betters(size, gpus=8, **terms):
    """Project a stands far worse than b, whose unprotected jobs hold every GPU."""
    world = World(size, {"a": 1, "b": 3})
    world.submit("a", world.cluster.gpus, work=4 * HOUR)
    world.advance(4 * HOUR)
    world.submit_many(world.cluster.gpus // gpus, "b", gpus, **terms)
    world.advance(HOUR)
    return world


def running(jobs):
    return sum(job.gpus for job in jobs if job.state is JobState.RUNNING)


def test_a_small_short_job_goes_ahead_of_standing_and_is_charged():
    world = full_of_betters("2x8")
    before, debug = world.budget("a").used, world.submit("a", 8, **SHORT)
    (victim,) = world.preempted()
    assert victim.run.stop_reason.ground is Ground.EXPRESS
    world.advance(HOUR)
    assert (debug.started, world.budget("a").used - before) == (5 * HOUR + 30, 2)


@pytest.mark.parametrize(("gpus", "min_runtime"), [(9, 15 * MINUTE), (8, 16 * MINUTE), (1, 0)])
def test_a_larger_longer_or_free_job_may_not_use_the_lane(gpus, min_runtime):
    world = full_of_betters("2x8")
    world.submit("a", gpus, min_runtime=min_runtime)
    assert world.preempted() == []


@pytest.mark.parametrize("terms", [{"gpus": 32}, {"resumable": False}, {"min_runtime": 2 * HOUR}])
def test_the_lane_spares_large_unresumable_and_protected_jobs(terms):
    world = full_of_betters("4x8", **terms)
    world.submit("a", **SHORT)
    assert world.preempted() == []


def test_one_user_has_at_most_16_gpus_in_the_lane_and_does_not_hold_up_another():
    world = full_of_betters("40x8")
    burst = world.submit_many(10, "a", 4, user="ann", **SHORT)
    other = world.submit("a", 4, user="bob", **SHORT)
    world.advance(MINUTE)
    assert (running(job for job in burst if job.run and job.run.express), other.state) == (16, JobState.RUNNING)


@pytest.mark.parametrize("restart", [False, True])
def test_the_lane_holds_at_most_a_tenth_of_the_cluster(restart):
    world = full_of_betters("20x8")
    jobs = [world.submit("a", 8, user=f"user{number}", **SHORT) for number in range(6)]
    if restart:
        world.restart()
    world.advance(MINUTE)
    assert running(jobs) == 16


def test_a_project_may_spend_only_part_of_its_budget_in_the_lane():
    world = full_of_betters("2x8")
    world.stream("a", 8, **SHORT)
    world.advance(20 * HOUR)
    in_the_lane = sum(run.job.gpus * 0.25 for run in world.attempts() if run.express)
    assert in_the_lane == pytest.approx(0.5 * 4 * 24, abs=2)


def test_a_job_has_only_its_first_attempt_in_the_lane():
    world = full_of_betters("2x8")
    job = world.submit("a", 8, min_runtime=15 * MINUTE)
    world.advance(DAY)
    assert len(job.attempts) > 1
    assert [run.number for run in job.attempts if run.express] == [1]


@pytest.mark.parametrize(("recent_demand", "waits"), [(True, False), (False, True)])
def test_room_stays_reclaimable_for_as_much_as_the_lane_has_lately_held(recent_demand, waits):
    world = World("25x8")
    world.submit_many(25, "b", 8, min_runtime=20 * MINUTE)
    world.advance(30 * MINUTE)
    if recent_demand:
        world.submit("b", 8, min_runtime=MINUTE, work=MINUTE)
    world.advance(HOUR)
    world.submit_many(25, "b", 8, min_runtime=8 * HOUR, priority=1)
    world.advance(10 * MINUTE)
    debug = world.submit("a", 8, **SHORT)
    world.advance(MINUTE)
    assert (debug.state is JobState.QUEUED) == waits


def test_headroom_does_not_keep_out_a_job_with_no_gpu():
    world = World("1x8", express_headroom=1.0)
    world.submit("a", 8, min_runtime=MINUTE)
    assert world.submit("b", 0).state is JobState.RUNNING


@pytest.mark.parametrize(("number", "gpus"), [(25, 8), (1, 200)])
def test_headroom_neither_idles_gpus_nor_keeps_out_a_whole_cluster_job(number, gpus):
    world = World("25x8")
    world.submit("a", 8, **SHORT)
    world.advance(HOUR)
    assert running(world.submit_many(number, "b", gpus, min_runtime=8 * HOUR)) == 200
