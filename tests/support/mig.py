"""Checks that a MIG plan could be carried out, sharing no logic with the planners."""

from itertools import combinations, pairwise

import pytest

from rota._mig.batch import Batch
from rota._mig.plans import Plan, Step

ROUNDING = 1e-6


def check_plan(plan: Plan, batch: Batch) -> None:
    runs = [step for step in plan.steps if step.op == "run"]
    assert sorted(step.task for step in runs) == list(range(len(batch.times))), "each task runs once"
    assert plan.makespan == max((step.end for step in runs), default=0)
    assert plan.makespan >= plan.lower_bound - ROUNDING
    assert all(step.start >= 0 and step.gpu in range(batch.gpus) for step in plan.steps)
    geometry = batch.geometry
    for step in plan.steps:
        seconds = {"create": geometry.create_s, "destroy": geometry.destroy_s}.get(step.op) or batch.times[step.task]
        assert step.end - step.start == pytest.approx(seconds[step.size], abs=ROUNDING), step
    for gpu in range(batch.gpus):
        steps = [step for step in plan.steps if step.gpu == gpu]
        _check_in_turn([step for step in steps if step.op != "run"])
        lives = list(_lives(steps, batch))
        for (slices, born, gone), (other_slices, other_born, other_gone) in combinations(lives, 2):
            assert not slices & other_slices or min(gone, other_gone) <= max(born, other_born) + ROUNDING


def _check_in_turn(steps: list[Step]) -> None:
    for earlier, later in pairwise(steps):
        assert earlier.end <= later.start + ROUNDING, (earlier, later)


def _lives(steps: list[Step], batch: Batch):
    """For each instance: the slices that it blocks, from when, and until when."""
    blocked = {(place.size, place.slice): set(place.blocked) for place in batch.geometry.placements}
    assert {(step.size, step.slice) for step in steps} <= blocked.keys()
    for place, slices in blocked.items():
        own = [step for step in steps if (step.size, step.slice) == place]
        _check_in_turn(own)
        born = None
        for step in own:
            assert (born is None) == (step.op == "create"), step
            if step.op == "create":
                born = step.start
            elif step.op == "destroy":
                yield slices, born, step.end
                born = None
        if born is not None:
            yield slices, born, float("inf")
