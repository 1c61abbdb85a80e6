"""A gang that loses a node keeps the intent of its rules."""

import pytest

from rota._model.cluster import NodeState
from rota._model.jobs import Outcome
from rota._model.reasons import Ground, NoReplacement
from rota._model.units import HOUR, MINUTE, UNITS_PER_GPU
from tests.scheduler.topology.racks import fail, occupy, racks, racks_of
from tests.support.scheduling import World

either_way = pytest.mark.parametrize("restart_member", [False, True], ids=["whole", "member"])


def gang_on_a0_and_a1(world, **terms):
    others = [name for name in world.mirror.nodes if name not in ("a0", "a1")]
    world.close(*others, at=world.now - 1)
    job = world.submit("a", 16, **{"pack": "rack", "min_runtime": 4 * HOUR, **terms})
    world.close(*others, at=None)
    assert job.nodes == ["a0", "a1"]
    return job


def test_a_gang_restarts_whole_on_its_other_nodes_and_one_from_the_same_rack():
    world = World(racks(3, 2))
    job = gang_on_a0_and_a1(world)
    fail(world, "a0")
    assert job.nodes == ["a2", "a1"] and [attempt.outcome for attempt in job.attempts] == [Outcome.NODE_FAILED, None]


def test_a_job_may_have_only_its_lost_member_restarted():
    world = World(racks(3, 2))
    job = gang_on_a0_and_a1(world, restart_member=True)
    fail(world, "a0")
    assert job.nodes == ["a2", "a1"] and len(job.attempts) == 1 and world.decisions[-1].launch == (0,)


@either_way
def test_a_replacement_displaces_an_unprotected_run_whatever_its_standing(restart_member):
    world = World(racks(4), {"a": 1, "b": 99})
    job = gang_on_a0_and_a1(world, restart_member=restart_member)
    (protected,), (exposed,) = occupy(world, "a2"), occupy(world, "a3", min_runtime=20 * MINUTE)
    world.advance(HOUR)
    fail(world, "a1")
    assert exposed.run.stop_reason.ground is Ground.REPAIR and protected.run.signalled is None
    world.advance(MINUTE)
    assert job.nodes == ["a0", "a3"]


@either_way
def test_a_group_waits_for_a_protection_in_its_rack_that_ends_in_time(restart_member):
    world = World(racks(3, 2))
    job = gang_on_a0_and_a1(world, restart_member=restart_member)
    occupy(world, "a2", min_runtime=8 * MINUTE)
    fail(world, "a0")
    world.advance(4 * MINUTE)
    world.restart()
    assert world.why(job).left == 6 * MINUTE
    world.advance(5 * MINUTE)
    assert job.nodes == ["a2", "a1"]


@either_way
def test_a_group_that_has_waited_its_time_moves_whole(restart_member):
    world = World(racks(2, 2), replacement_wait=20 * MINUTE)
    job = gang_on_a0_and_a1(world, restart_member=restart_member, stop_time=0)
    fail(world, "a0")
    world.advance(HOUR)
    assert (job.attempts[1].start, racks_of(job)) == (20 * MINUTE, "bb")


def test_the_nodes_that_a_waiting_gang_keeps_are_neither_charged_nor_given_away():
    world = World(racks(2))
    job = gang_on_a0_and_a1(world)
    fail(world, "a0")
    other = world.submit("b", 8)
    world.advance(9 * MINUTE)
    assert not other.run and world.budget("a").used == 0
    world.set_node("a0", NodeState.UP)
    assert job.nodes == ["a0", "a1"]


def test_a_gang_with_nowhere_to_move_gives_up_its_nodes_and_says_so():
    world = World(racks(2, 1))
    job = gang_on_a0_and_a1(world)
    fail(world, "a0")
    world.advance(10 * MINUTE)
    assert isinstance(world.scheduler.snapshot().jobs[0].voided, NoReplacement) and not job.promise
    assert world.submit("b", 16).nodes == ["a1", "b0"]


@either_way
def test_a_group_that_is_lost_whole_moves_at_once_to_a_rack_that_holds_it(restart_member):
    world = World(racks(3, 3, 1, 4))
    job = world.submit("a", 32, pack="rack", group=2, restart_member=restart_member)
    assert job.nodes == ["a0", "a1", "b0", "b1"]
    fail(world, "a0", "a1", "a2")
    assert job.nodes == ["d0", "d1", "b0", "b1"] and len(job.attempts) == 2 - restart_member


@either_way
def test_a_replacement_keeps_a_spread(restart_member):
    world = World(racks(1, 2, 1))
    (blocker,) = occupy(world, "c0")
    job = world.submit("a", 16, spread="rack", restart_member=restart_member)
    world.end(blocker)
    fail(world, "a0")
    assert racks_of(job) == "cb"


@either_way
def test_a_preference_that_was_held_out_for_is_not_a_rule_for_replacements(restart_member):
    world = World(racks(2, 1))
    job = world.submit("a", 16, prefer_pack="rack", prefer_wait=HOUR, restart_member=restart_member)
    fail(world, "a0")
    assert job.nodes == ["b0", "a1"]


def test_a_gang_that_leaves_a_draining_node_keeps_its_other():
    world = World(racks(3, 2))
    job = gang_on_a0_and_a1(world, min_runtime=HOUR)
    world.set_node("a0", NodeState.DRAIN)
    world.advance(HOUR + MINUTE)
    assert job.nodes == ["a2", "a1"] and job.attempts[0].signalled == HOUR


def test_a_waiting_gang_never_delays_a_start_that_was_promised_on_its_nodes():
    world = World(racks(2, 1), {"a": 1, "b": 1, "c": 1}, replacement_wait=HOUR)
    gang_on_a0_and_a1(world, min_runtime=MINUTE)
    (blocker,) = occupy(world, "b0", min_runtime=20 * MINUTE)
    promised = world.submit("c", 16, spread="rack")
    (lost,) = {"a0", "a1"} - set(promised.promise.nodes)
    fail(world, lost)
    world.advance(25 * MINUTE)
    assert promised.run and blocker in world.preempted()


def test_spares_are_charged_and_run_only_free_jobs():
    world = World(racks(3))
    job = world.submit("a", 16, pack="rack", spares=1)
    funded, free = world.submit("b", 1), world.submit("b", 8, min_runtime=0)
    world.advance(30 * MINUTE)
    assert job.run.units == 24 * UNITS_PER_GPU and world.budget("a").used == 12
    assert free.nodes == list(job.run.spares) and not funded.run


@either_way
def test_a_spare_is_used_before_an_idle_node_though_a_free_job_must_leave_it(restart_member):
    world = World(racks(4))
    job = world.submit("a", 16, pack="rack", spares=1, restart_member=restart_member)
    (spare,) = job.run.spares
    (guest,) = occupy(world, spare, min_runtime=0, resumable=False)
    world.restart()
    fail(world, "a0")
    world.advance(MINUTE)
    assert job.nodes == [spare, "a1"] and not job.run.spares and world.preempted() == [guest]


def test_each_group_has_its_spare_in_its_own_rack():
    job = World(racks(2, 3, 3)).submit("a", 32, pack="rack", group=2, spares=1)
    assert (racks_of(job), job.run.spares) == ("bbcc", ("b2", "c2"))


def test_a_promise_does_not_wait_for_a_spare_when_another_node_opens_sooner():
    world = World(racks(2, 1), {"a": 1, "b": 1, "c": 9})
    world.submit("a", 8, pack="rack", spares=1, min_runtime=8 * HOUR)
    occupy(world, "b0", min_runtime=HOUR)
    promise = world.submit("c", 8).promise
    assert (promise.nodes, promise.due) == (("b0",), HOUR)


def test_a_spare_is_taken_only_by_stopping_the_job_that_pays_for_it():
    world = World(racks(2), {"a": 1, "b": 9})
    owner = world.submit("a", 8, spares=1, grace=15 * MINUTE, stop_time=HOUR)
    claimant = world.submit("b", 16)
    world.advance(HOUR + 15 * MINUTE)
    assert claimant.run and owner.attempts[0].signalled == HOUR


def test_an_unprotected_gangs_spare_is_preempted_under_a_policy_that_makes_no_promises():
    world = World(racks(2), policy="priority", protected_limit=0)
    owner = world.submit("a", 8, spares=1)
    world.advance(HOUR)
    claimant = world.submit("b", 16, priority=1)
    world.advance(MINUTE)
    assert claimant.run and world.preempted() == [owner]


def test_a_node_that_is_being_cleared_for_a_lost_member_opens_when_the_gangs_protection_ends():
    world = World(racks(3), {"a": 1, "b": 1, "c": 9})
    gang_on_a0_and_a1(world, restart_member=True)
    occupy(world, "a2", min_runtime=0)
    fail(world, "a0")
    assert world.why(world.submit("c", 16)).opens_in == 4 * HOUR
