"""Users, priorities and first attempts: the order within one project."""

import pytest

from rota._model.jobs import JobState
from rota._model.reasons import Ground
from rota._model.units import DAY, HOUR, MINUTE
from tests.support.scheduling import World

FLOODS = {
    "endless": {},
    "protected for 8 hours": {"min_runtime": 8 * HOUR},
    "of 2 hours": {"work": 2 * HOUR},
    "of 20 minutes": {"work": 20 * MINUTE, "min_runtime": 20 * MINUTE},
}


@pytest.mark.parametrize("flood", FLOODS)
@pytest.mark.parametrize(("bobs_share", "part"), [(1, 0.5), (3, 0.75)])
def test_users_get_their_shares_though_one_keeps_100_jobs_waiting_and_the_other_has_10(flood, bobs_share, part):
    world = World("1x8", {"a": 1}, user_shares={"a": {"bob": bobs_share}})
    world.stream("a", 2 if "work" in FLOODS[flood] else 1, depth=100, user="ann", **FLOODS[flood])
    world.advance(1)
    world.submit_many(10, "a", user="bob")
    world.advance(2 * DAY)
    assert world.part("bob") / world.part("a") == pytest.approx(part, abs=0.03)


@pytest.mark.parametrize(("bobs_share", "part"), [(1, 0.5), (3, 0.75)])
def test_a_flood_of_express_jobs_costs_a_colleague_under_five_points(bobs_share, part):
    world = World("1x8", {"a": 1}, user_shares={"a": {"bob": bobs_share}})
    world.stream("a", 2, depth=30, user="ann", work=15 * MINUTE, min_runtime=15 * MINUTE)
    world.advance(1)
    world.submit_many(10, "a", user="bob")
    world.advance(2 * DAY)
    assert world.part("bob") / world.part("a") > part - 0.05


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_user_with_many_large_jobs_gets_no_more_than_their_share(nodes):
    world = World("2x4", {"a": 1}, user_shares={"a": {"bob": 3}})
    world.submit_many(100, "a", 4, nodes=nodes, user="ann")
    world.submit_many(10, "a", user="bob")
    world.advance(2 * DAY)
    assert world.part("ann") / world.part("a") == pytest.approx(0.25, abs=0.03)


def test_users_who_submit_at_once_start_in_equal_numbers():
    world = World("1x8")
    with world.at_once():
        world.submit_many(100, "a", user="ann")
        world.submit_many(10, "a", user="bob")
    assert (world.gpus_held("ann"), world.gpus_held("bob")) == (4, 4)


def test_a_user_preempts_a_colleague_who_is_further_over_their_share():
    world = World("1x8")
    hog = world.submit("a", 8, user="ann")
    world.advance(2 * HOUR)
    world.submit("a", user="bob")
    reason = hog.run.stop_reason
    assert (reason.ground, reason.own, reason.other) == (Ground.USER_SHARE, "ann", "bob")


def test_a_user_never_preempts_their_own_job_of_the_same_priority():
    world = World("1x8")
    world.submit_many(12, "a")
    world.advance(DAY)
    assert world.preempted() == []


def test_a_higher_priority_goes_first_within_a_project():
    world = World("1x8")
    world.submit("a", 8)
    low, usual, high = (world.submit("a", priority=priority) for priority in (-1, 0, 1))
    assert world.scheduler.queue_order() == [high.id, usual.id, low.id]


def test_a_higher_priority_preempts_its_own_projects_lower_one_once_that_is_unprotected():
    world = World("1x8")
    low = world.submit("a", 8)
    high = world.submit("a", priority=1)
    world.advance(2 * HOUR)
    assert (low.attempts[0].signalled, low.attempts[0].stop_reason.ground) == (HOUR, Ground.PRIORITY)
    assert high.state is JobState.RUNNING


def test_a_priority_means_nothing_to_another_project():
    world = World("2x8", {"a": 1, "b": 9})
    world.submit("a", 8, priority=1000)
    world.submit("b", 8, priority=-1000)
    world.advance(2 * HOUR)
    world.submit("a", priority=1000)
    world.advance(2 * HOUR)
    assert world.preempted() == []


def test_a_job_that_needs_its_own_projects_gpus_and_some_just_freed_takes_them_at_once():
    world = World("2x8", {"a": 1, "b": 9})
    low, other = world.submit("a", 8), world.submit("b", 8)
    world.advance(2 * HOUR)
    world.submit("a", 16, priority=1)
    world.advance(1)
    world.end(other)
    assert world.preempted() == [low]


def preempt_the_main_run(world):
    main = world.submit("a")
    world.advance(2 * HOUR)
    world.submit("b", work=HOUR)
    world.advance(MINUTE)
    assert main.state is JobState.QUEUED
    return main


def test_a_first_attempt_goes_ahead_of_a_job_waiting_to_resume():
    world = World("1x1")
    main = preempt_the_main_run(world)
    new = world.submit("a")
    world.advance(HOUR)
    assert (new.state, main.state) == (JobState.RUNNING, JobState.QUEUED)


@pytest.mark.parametrize("user", ["a-user", "a colleague"])
def test_an_endless_sweep_does_not_starve_the_main_run(user):
    world = World("1x1")
    main = preempt_the_main_run(world)
    world.stream("a", depth=3, work=30 * MINUTE, user=user)
    world.advance(world.cluster.policy.resume_lag + 3 * HOUR)
    assert len(main.attempts) > 1
