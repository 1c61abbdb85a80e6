import subprocess
import sys

import pytest

from rota._files.scenario import read_scenario
from rota._model.cluster import NodeState
from rota._model.reasons import Ground
from rota._model.units import DAY, HOUR, MINUTE
from rota._model.waits import BehindInLine, BehindOwnJob, BeyondLimit, FirstInLine, LargerThanQuota, OverQuota
from rota._simulator.preparation import prepare
from rota._simulator.runs_file import write_runs
from tests.support.reference import REFEREE, SCENARIOS, needs
from tests.support.scheduling import World

BASELINES = ["priority", "static", "fifo"]


def running(jobs):
    return [job for job in jobs if job.run]


# All three


@pytest.mark.parametrize("policy", BASELINES)
def test_free_jobs_fill_idle_gpus_and_yield_to_funded_ones(policy):
    world = World("1x8", policy=policy)
    free = world.submit_many(8, "a", min_runtime=0)
    funded = world.submit("b", gpus=4)
    world.advance(MINUTE)
    assert funded.run and len(running(free)) == 4


@pytest.mark.parametrize("policy", BASELINES)
def test_a_stream_of_short_jobs_cannot_starve_a_gang(policy):
    world = World("4x8", {"a": 1}, policy=policy)
    for index in range(32):
        world.submit(work=(10 + 3 * index) * MINUTE, min_runtime=5 * MINUTE)
    gang = world.submit(gpus=32)
    world.stream(work=25 * MINUTE, min_runtime=5 * MINUTE)  # each runs five times as long as it said
    world.advance(3 * HOUR)
    assert gang.started < (103 + 2 * 25) * MINUTE  # the last of the older jobs, then what was backfilled


@pytest.mark.parametrize("policy", BASELINES)
def test_a_job_that_waits_for_a_repair_holds_up_nobody(policy):
    world = World("2x8", {"a": 1}, policy=policy)
    world.set_node("n1", NodeState.DOWN)
    world.submit(gpus=16)
    assert world.submit(gpus=8).run


@pytest.mark.parametrize("policy", BASELINES)
@needs(SCENARIOS, REFEREE)
def test_the_referee_finds_no_broken_rule_and_a_rerun_is_the_same(policy, tmp_path):
    scenario = read_scenario(SCENARIOS / "tree")
    for name in ("first.csv", "second.csv"):
        simulation, _ = prepare(scenario, policy)
        simulation.run(scenario.settings.until)
        write_runs(simulation, tmp_path / name)
    assert (tmp_path / "first.csv").read_bytes() == (tmp_path / "second.csv").read_bytes()
    command = [sys.executable, REFEREE, SCENARIOS / "tree", tmp_path / "first.csv"]
    verdict = subprocess.run(command, capture_output=True, text=True)
    assert verdict.returncode == 0, verdict.stdout + verdict.stderr


# fifo


def test_fifo_goes_by_arrival_whatever_the_budget_or_priority():
    world = World("1x8", {"a": 1, "b": 99}, policy="fifo")
    first, second = world.submit_many(2, "a", gpus=8, work=DAY)
    third = world.submit("b", gpus=8, priority=9)
    assert isinstance(world.why(second), FirstInLine)
    assert world.why(third) == BehindInLine(second.id, world.why(third).room)
    world.advance(3 * DAY)
    assert [first.started, second.started, third.started] == [0, DAY, 2 * DAY]
    assert not world.preempted()


def test_fifo_backfills_only_what_should_end_before_the_first_job_can_start():
    world = World("2x8", policy="fifo")
    world.submit(gpus=8, time_limit=4 * HOUR)
    gang = world.submit(gpus=16)
    too_long = world.submit(gpus=4, time_limit=5 * HOUR)
    short = world.submit(gpus=4, time_limit=3 * HOUR)
    assert short.run and not too_long.run
    world.advance(5 * HOUR)
    assert gang.started == 4 * HOUR + 30


def test_fifo_takes_the_longest_minimum_runtime_for_no_estimate_at_all():
    world = World("2x8", policy="fifo")
    world.submit(gpus=8, time_limit=2 * DAY)
    world.submit(gpus=16)
    assert not world.submit(min_runtime=8 * HOUR).run
    assert world.submit(min_runtime=7 * HOUR).run


def test_fifo_lets_any_job_pass_on_nodes_that_the_first_does_not_need():
    world = World("3x8", policy="fifo")
    world.submit(gpus=8, time_limit=HOUR)
    world.submit(gpus=4, time_limit=DAY)
    world.submit(gpus=16)
    assert world.submit(gpus=4, time_limit=7 * DAY).run


def test_fifo_keeps_the_place_of_a_job_whose_node_failed():
    world = World("1x8", policy="fifo")
    unlucky, later = world.submit_many(2, gpus=8)
    world.advance(HOUR)
    world.set_node("n0", NodeState.DOWN)
    world.set_node("n0", NodeState.UP)
    assert unlucky.run and not later.run


# static


def test_static_lends_nothing_even_when_the_rest_is_idle():
    world = World("2x8", {"a": 1, "b": 3}, policy="static")
    jobs = world.submit_many(6, "a")
    world.advance(DAY)
    assert len(running(jobs)) == 4
    assert world.why(jobs[-1]) == OverQuota(held=4, quota=4)


def test_static_rounds_parts_so_that_every_gpu_has_an_owner():
    world = World("1x8", {"a": 1, "b": 1, "c": 1}, policy="static")
    assert [len(running(world.submit_many(8, project))) for project in "abc"] == [3, 3, 2]


def test_static_never_starts_a_job_larger_than_its_part_and_lets_others_by():
    world = World("2x8", policy="static")
    large, small = world.submit("a", gpus=16), world.submit("a", gpus=8)
    assert small.run
    assert world.why(large) == LargerThanQuota(gpus=16, quota=8)


def test_static_saves_a_projects_part_for_its_first_job():
    world = World("2x8", policy="static")
    world.submit("a", gpus=4, work=2 * HOUR, min_runtime=2 * HOUR)
    first = world.submit("a", gpus=8)
    long, short = world.submit("a", min_runtime=3 * HOUR), world.submit("a", work=HOUR)
    assert short.run and isinstance(world.why(long), BehindOwnJob)
    world.advance(3 * HOUR)
    assert first.started == 2 * HOUR


def test_static_counts_a_job_from_when_it_stops_a_free_one():
    world = World("1x8", policy="static")
    world.submit_many(8, "b", min_runtime=0)
    jobs = world.submit_many(8, "a")
    world.advance(HOUR)
    assert len(running(jobs)) == 4


# priority


def test_priority_never_preempts_work_within_the_limit():
    world = World("2x8", policy="priority")
    world.submit("a", gpus=8)
    world.submit("b", gpus=8)
    urgent = world.submit("b", gpus=8, priority=9)
    world.advance(7 * DAY)
    assert not world.preempted()
    assert world.why(urgent) == BeyondLimit(world.why(urgent).room, held=8, limit=8, priority=9)


def test_priority_gives_borrowed_gpus_back_once_their_minimum_runtime_is_over():
    world = World("2x8", policy="priority")
    _, borrower = world.submit_many(2, "a", gpus=8, priority=9)
    owner = world.submit("b", gpus=8)
    world.advance(DAY)
    assert world.preempted() == [borrower] and borrower.attempts[0].stop_reason.ground is Ground.LIMIT
    assert owner.started == HOUR + 30


def test_priority_beyond_the_limit_stops_the_lowest_level_and_never_its_own():
    world = World("2x8", policy="priority", protected_limit=0)
    middle, low = world.submit("a", gpus=8, priority=2), world.submit("a", gpus=8, priority=1)
    world.advance(2 * HOUR)
    world.submit("b", gpus=8, priority=3)
    equal = world.submit("b", gpus=8, priority=2)
    world.advance(DAY)
    assert world.preempted() == [low] and low.attempts[0].stop_reason.ground is Ground.PRIORITY
    assert middle.run and not equal.run


def test_priority_moves_a_running_job_within_the_limit_when_room_appears():
    world = World("3x8", {"a": 1, "b": 2}, policy="priority")
    world.submit("a", gpus=8, work=2 * HOUR)
    borrower = world.submit("a", gpus=8)
    world.advance(3 * HOUR)
    world.submit_many(3, "b", gpus=8, priority=9)
    world.advance(DAY)
    assert borrower.run and not world.preempted()


def test_priority_still_knows_who_is_within_the_limit_after_a_restart():
    world = World("2x8", policy="priority")
    _, borrower = world.submit_many(2, "a", gpus=8)
    world.advance(2 * HOUR)
    world.restart()
    world.submit_many(2, "b", gpus=8, priority=9)
    world.advance(DAY)
    assert world.preempted() == [borrower]
