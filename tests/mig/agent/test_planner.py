"""The planner `agent`, its decision process and its weights. None of this needs PyTorch."""

import json
import random
import subprocess
import sys
from statistics import mean

import numpy as np
import pytest

from rota import InputError, mig
from rota._mig.agent.board import SLOTS, empty_board
from rota._mig.agent.features import observe
from rota._mig.agent.online import replan
from rota._mig.agent.planner import move_of
from rota._mig.agent.process import WAIT, WINDOW, Process
from rota._mig.agent.weights import SHIPPED, shipped_weights, write_weights
from rota._mig.batch import Outset, checked_batch
from rota._mig.plans import make_plan
from rota._mig.running.situation import Situation
from rota._mig.running.virtual import rehearse
from rota._mig.workloads import MIXES
from rota._model.geometry import GEOMETRIES
from tests.support.mig import check_plan

pytestmark = pytest.mark.filterwarnings("error")  # NumPy reports a NaN or an overflow as a warning

A100 = GEOMETRIES["A100"]
PLACE_IDS = {(place.size, place.slice): place_id for place_id, place in enumerate(A100.placements)}


def planned(times, gpu="A100", weights=None, **options):
    plan = mig.plan(times, gpu, "agent", weights=weights, **options)
    check_plan(plan, checked_batch(times, gpu, **options))
    return plan


def process_of(times, *outsets):
    board = empty_board(A100)
    return Process(board, board.table(times), outsets)


def action(process, task, size):
    return 1 + process.offer.tasks.tolist().index(task) * SLOTS + process.board.slot_of[size]


def card(placements):
    costs = {size: 0.1 for size, _, _ in placements}
    return mig.Geometry.from_placements("card", placements, memory_gb=costs, create_s=costs, destroy_s=costs)


def test_the_shipped_weights_beat_far_by_four_percent_on_batches_that_they_never_saw():
    def gain(count, seeds):
        batches = [mig.generate(count, mix, seed=seed) for mix in MIXES for seed in range(seeds)]
        own, far = ([mig.plan(times, planner=name) for times in batches] for name in ("agent", "far"))
        return 1 - mean(plan.makespan / plan.lower_bound for plan in own) / mean(
            plan.makespan / plan.lower_bound for plan in far
        )

    assert mean([gain(10, 6), gain(15, 4), gain(30, 2), gain(100, 1)]) >= 0.04


@pytest.mark.parametrize("gpu", [*GEOMETRIES, card([(2, 0, 2), (1, 0, 1), (1, 1, 1)]), card([(7, 0, 8), (3, 0, 4)])])
def test_any_table_gets_a_sound_plan_on_any_gpus(gpu):
    chance = random.Random(str(gpu))
    sizes = GEOMETRIES[gpu].sizes if isinstance(gpu, str) else gpu.sizes
    for count, gpus in (1, 1), (2, 3), (9, 1), (WINDOW + 9, 1), (WINDOW + 1, 2):
        draw = chance.choice([lambda: chance.uniform(1, 100), lambda: chance.choice([0, 1e-9, 0.01, 5, 1e6])])
        times = [{size: draw() for size in chance.sample(sizes, chance.randint(1, len(sizes)))} for _ in range(count)]
        planned(times, gpu, gpus=gpus)


@pytest.mark.parametrize("seconds", [0, 1e12])
def test_the_least_and_the_largest_times_overflow_nothing(seconds):
    plan = mig.plan([{1: seconds}, {7: seconds}, {1: 0, 3: seconds}] * 7, planner="agent")
    assert sorted(step.task for step in plan.steps if step.op == "run") == list(range(21))


def test_tasks_that_run_only_at_size_three_still_use_both_halves_of_the_gpu():
    assert planned([{3: 10}] * 4).makespan < 21
    assert max(step.end for step in rehearse(checked_batch([{3: 10}] * 4), replan)) < 22


def test_a_task_is_kept_off_instances_with_too_little_memory():
    plan = planned([dict.fromkeys(A100.sizes, 10)] * 4, memory_gb=[30, 15, None, None])
    sizes = {step.task: step.size for step in plan.steps}
    assert sizes[0] == 7
    assert sizes[1] >= 3


@pytest.mark.parametrize("count", [12, 40])
def test_the_order_of_the_table_does_not_matter(count):
    times = mig.generate(count)
    assert planned(times[::-1]).makespan == pytest.approx(planned(times).makespan)


def test_a_card_with_more_sizes_than_the_network_knows_is_refused():
    with pytest.raises(InputError, match=r"card has 6\. Use the planner search"):
        mig.plan([{1: 5}], card([(size, 0, size) for size in range(1, 7)]), "agent")


def test_symmetric_placements_are_one_action_and_the_wasteful_one_is_none():
    process = process_of([dict.fromkeys(A100.sizes, 10)])
    moves = [move_of(process, number) for number in process.offer.mask().nonzero()[0]]
    assert [move.place_id for move in moves] == [PLACE_IDS[spot] for spot in ((1, 6), (2, 4), (3, 4), (4, 0), (7, 0))]


def test_a_busy_instance_can_only_be_waited_for():
    process = process_of([{4: 10}], Outset({PLACE_IDS[4, 0]: 30.0}))
    assert process.offer.mask().nonzero()[0].tolist() == [WAIT]
    process.step(WAIT)
    assert process.offer.mask().nonzero()[0].tolist() == [action(process, 0, 4)]
    process.step(action(process, 0, 4))
    assert (process.done, process.makespan) == (True, 40)


def test_a_reconfiguration_can_be_ordered_while_its_slices_are_busy():
    process = process_of([{7: 10}], Outset({PLACE_IDS[4, 0]: 30.0}))
    assert process.now == 0
    process.step(action(process, 0, 7))
    assert process.makespan == pytest.approx(30 + A100.destroy_s[4] + A100.create_s[7] + 10)


def test_episodes_played_side_by_side_see_what_each_would_alone():
    board, chance = empty_board(A100, 2), random.Random(1)
    tables = [board.table(mig.generate(WINDOW + 5, seed=seed)) for seed in range(3)]
    together, lone = Process(board, np.stack(tables, axis=-1)), [Process(board, table) for table in tables]
    while not together.done:
        seen, actions = observe(together), np.zeros(len(lone), dtype=np.intp)
        for episode, process in enumerate(lone):
            if not process.done:
                tasks = together.offer.tasks[together.offer.shown[:, episode], episode].tolist()
                rows = [tasks.index(task) for task in process.offer.tasks]
                np.testing.assert_allclose(
                    seen.pairs[:, rows, :, episode].swapaxes(0, 1), observe(process).pairs, atol=1e-4
                )
                np.testing.assert_allclose(seen.state[:, episode], observe(process).state, atol=1e-4)
                taken = chance.choice(process.offer.mask().nonzero()[0])
                actions[episode] = taken and 1 + rows[(taken - 1) // SLOTS] * SLOTS + (taken - 1) % SLOTS
                process.step(taken)
        together.step(actions)
    assert together.makespan.tolist() == [process.makespan for process in lone]


def test_online_it_takes_tasks_as_they_arrive_and_survives_wrong_estimates():
    batch, chance = checked_batch(mig.generate(20), gpus=2), random.Random(2)
    true = [{size: seconds * chance.uniform(0.5, 2) for size, seconds in row.items()} for row in batch.times]
    arrivals = [2.0 * task for task in range(20)]
    steps = rehearse(batch, replan, true_times=true, arrivals=arrivals)
    happened = checked_batch(true, gpus=2)
    check_plan(make_plan(happened, lambda _: steps), happened)
    starts = {step.task: step.start for step in steps if step.op == "run"}
    assert all(starts[task] >= arrival for task, arrival in enumerate(arrivals))
    assert starts[0] < arrivals[1]


def test_online_it_keeps_off_barred_slices_and_decides_only_what_is_due():
    barred = frozenset(place_id for (_, first), place_id in PLACE_IDS.items() if first >= 4) | {PLACE_IDS[7, 0]}
    waiting = dict(enumerate(mig.generate(30), 100))
    turns = replan(Situation(A100, waiting, [Outset({PLACE_IDS[2, 0]: 20.0}, barred)]))
    assert 1 <= len(turns) <= 8
    assert all(turn.place_id not in barred and turn.task in waiting for turn in turns)


@pytest.mark.parametrize("task", [0, 17, 39])
def test_online_a_task_that_was_overtaken_too_often_goes_first(task):
    situation = Situation(A100, dict(enumerate(mig.generate(40))), [Outset()], overdue=frozenset({task}))
    assert replan(situation)[0].task == task


def test_other_weights_give_another_plan(tmp_path):
    times, own = mig.generate(12), tmp_path / "own.json"
    write_weights(own, shipped_weights(), {})
    assert planned(times, weights=own) == planned(times)
    write_weights(own, {**shipped_weights(), "score": -shipped_weights()["score"]}, {})
    assert planned(times, weights=own).makespan > planned(times).makespan
    with pytest.raises(InputError, match="for the planner agent, not for search"):
        mig.plan(times, weights=own)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda stored: json.dumps(stored)[:5000], "not a whole file of weights"),
        (lambda stored: "[1]", "not a whole file of weights"),
        (lambda stored: json.dumps(stored | {"format": 2}), "format 2, and this Rota reads format 1"),
        (lambda stored: json.dumps(stored | {"arrays": None}), "damaged"),
        (lambda stored: json.dumps(stored | {"arrays": stored["arrays"] | {"score": "AAAA"}}), "its array score"),
    ],
)
def test_a_spoilt_file_of_weights_is_refused(tmp_path, spoil, cause):
    (tmp_path / "own.json").write_text(spoil(json.loads(SHIPPED.read_text())))
    with pytest.raises(InputError, match=cause):
        mig.plan([{1: 5}], planner="agent", weights=tmp_path / "own.json")


def test_other_planners_do_not_load_the_agent_and_the_agent_loads_no_learning_library():
    script = """if True:
        import sys, rota.mig
        rota.mig.plan([{1: 5}])
        assert "rota._mig.agent" not in sys.modules
        rota.mig.plan([{1: 5}], planner="agent")
        assert not {"torch", "gymnasium"} & sys.modules.keys()"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
