"""Planning again, under a virtual clock."""

import math
import random
from statistics import mean

import pytest

from rota._mig.batch import Batch, checked_batch
from rota._mig.far import far
from rota._mig.plans import Plan, makespan
from rota._mig.running.conductor import Conductor
from rota._mig.running.hedged import search_again
from rota._mig.running.messages import Arrived, Blocked, Create, Done, Ended, Gone, Start
from rota._mig.running.pace import Pace
from rota._mig.running.replanners import batch_by_batch, find_replanner
from rota._mig.running.virtual import rehearse
from rota._mig.workloads import MIXES, generate_batch
from rota._model.geometry import GEOMETRIES
from tests.support.mig import check_plan

A30, A100 = GEOMETRIES["A30"], GEOMETRIES["A100"]


def wrong(batch, chance):
    factors = [chance.lognormvariate(0, 0.3) for _ in batch.times]
    return [{size: s * factor for size, s in row.items()} for row, factor in zip(batch.times, factors, strict=True)]


def runs(steps):
    return {step.task: step for step in steps if step.op == "run"}


@pytest.mark.parametrize("planner", ["search", "agent", "far", "miso", "fixed", "whole"])
@pytest.mark.parametrize("seed", range(6))
def test_what_is_carried_out_is_possible_with_arrivals_wrong_times_and_blocked_slices(planner, seed):
    chance = random.Random(seed)
    geometry, gpus = chance.choice([A30, A100]), seed % 3 + 1
    rows = generate_batch(14, chance.choice(list(MIXES)), seed, geometry.sizes)
    rows = [
        {size: s * (chance.random() > 0.1) for size, s in row.items() if size == 2 or chance.random() < 0.7}
        for row in rows
    ]
    batch = checked_batch(rows, geometry, gpus=gpus)
    true_times, arrivals = wrong(batch, chance), sorted(max(0, chance.uniform(-100, 100)) for _ in rows)
    taken = chance.randrange(geometry.slices)
    blocked = [Blocked(0, frozenset([taken]))]
    steps = rehearse(batch, find_replanner(planner), true_times=true_times, arrivals=arrivals, blocked=blocked)
    check_plan(Plan(tuple(steps), makespan(steps), 0, gpus), Batch(geometry, tuple(true_times), gpus))
    assert all(step.start >= arrivals[task] for task, step in runs(steps).items())
    closed = {(place.size, place.slice) for place in geometry.placements if taken in place.blocked}
    assert not [step for step in steps if step.gpu == 0 and (step.size, step.slice) in closed]


@pytest.mark.parametrize("gpus", [1, 2])
def test_planning_again_beats_a_fixed_plan_when_times_are_wrong(gpus):
    chance, ratios = random.Random(0), []
    for mix in MIXES:
        batch = checked_batch(generate_batch(10 + 2 * gpus, mix, 0, A100.sizes), gpus=gpus)
        true_times = wrong(batch, chance)
        again, fixed = (rehearse(batch, way, true_times=true_times) for way in (search_again, batch_by_batch(far)))
        ratios.append(makespan(again) / makespan(fixed))
    assert mean(ratios) < 0.95


def test_a_fixed_plan_with_exact_times_takes_as_long_as_planned():
    for mix in MIXES:
        batch = checked_batch(generate_batch(15, mix, 0, A100.sizes))
        assert makespan(rehearse(batch, batch_by_batch(far))) == pytest.approx(makespan(far(batch)), rel=0.01)


def test_nothing_waits_behind_a_late_task_while_other_slices_are_idle():
    batch = checked_batch([{2: 10}] * 6, A30)
    first = rehearse(batch, search_again)[1].task
    true_times = [{2: 500 if task == first else 10} for task in range(6)]
    ends = sorted(step.end for step in runs(rehearse(batch, search_again, true_times=true_times)).values())
    assert ends[-2] < 100


def test_a_stream_of_narrow_tasks_does_not_starve_a_wide_one():
    batch = checked_batch([{1: 10}] * 4 + [{4: 10}] + [{1: 10}] * 120, A30)
    started = runs(rehearse(batch, search_again, arrivals=[2.4 * task for task in range(125)]))
    assert sum(step.start < started[4].start for step in started.values()) < 30


def test_a_task_waits_again_when_its_instance_is_gone():
    conductor = Conductor(A30, 1, search_again)
    assert conductor.step(0, [Arrived(0, {4: 10})]) == [Create(0, 0)]
    assert conductor.step(1, [Done(0)]) == [Start(0, 0, 0)]
    assert conductor.step(2, [Gone(0, 0)]) == [Create(0, 0)]
    assert conductor.step(3, [Done(0)]) == [Start(0, 0, 0)]
    assert conductor.step(13, [Ended(0, 0)]) == []
    assert conductor.idle


def test_a_task_with_no_place_is_stranded_until_slices_come_back():
    conductor = Conductor(A30, 1, search_again)
    assert conductor.step(0, [Blocked(0, frozenset([3])), Arrived(0, {4: 10})]) == []
    assert conductor.stranded == {0}
    assert conductor.step(5, [Blocked(0, frozenset())]) == [Create(0, 0)]


def test_the_forecast_has_what_is_under_way_and_what_is_to_come():
    conductor = Conductor(A30, 1, search_again, spread=0)
    conductor.step(0, [Arrived(0, {4: 10}), Arrived(1, {4: 20})])
    assert [(step.op, step.task, round(step.end)) for step in conductor.forecast(0)] == [
        ("create", None, 0),
        ("run", 1, 20),
        ("run", 0, 30),
    ]


@pytest.mark.parametrize("elapsed", [0, 50, 100, 160])
def test_the_time_left_to_a_task_is_the_mean_of_those_that_ran_as_long(elapsed):
    chance = random.Random(0)
    lefts = [took - elapsed for _ in range(20_000) if (took := 100 * chance.lognormvariate(0, 0.3)) > elapsed]
    assert Pace().remaining(100, elapsed) == pytest.approx(mean(lefts), rel=0.08)


def test_estimates_that_are_all_too_short_are_corrected():
    pace = Pace()
    for _ in range(200):
        pace.learn(10, 20)
    assert pace.factor == pytest.approx(2, rel=0.05)
    assert 0 < pace.remaining(0, 5) < pace.remaining(1, 1e6) < math.inf
