"""MIG plans on a terminal."""

from collections.abc import Mapping, Sequence

from rota._cli.terminal import Style, Styled, print_line, print_paragraph, print_table
from rota._mig.batch import Batch
from rota._mig.plans import Plan
from rota._model.units import counted


def print_plan(plan: Plan, batch: Batch, names: Sequence[str]) -> None:
    several = batch.gpus > 1
    blocked = {(place.size, place.slice): place.blocked for place in batch.geometry.placements}
    rows = []
    for step in plan.steps:
        slices = blocked[step.size, step.slice]
        cells = (
            f"{step.start:,.2f}",
            f"{step.end:,.2f}",
            *[str(step.gpu)] * several,
            "".join("#" if number in slices else "." for number in range(batch.geometry.slices)),
            str(step.size),
            step.op if step.task is None else f"run {names[step.task]}",
        )
        rows.append([Styled(cell, Style.DIM if step.task is None else Style.PLAIN) for cell in cells])
    print_table([">START", ">END", *[">GPU"] * several, "SLICES", ">SIZE", "STEP"], rows, clip=True)
    print_line()
    print_paragraph(f"{_subject(batch)}: the last ends at {plan.makespan:,.2f} s. {_bound(batch)}")


def print_comparison(plans: Mapping[str, Plan], batch: Batch) -> None:
    shortest = min(plan.makespan for plan in plans.values())
    rows = [
        (
            name,
            f"{plan.makespan:,.2f} s",
            _excess(plan.makespan, shortest),
            _excess(plan.makespan, plan.lower_bound),
            f"{sum(step.op == 'create' for step in plan.steps):,}",
        )
        for name, plan in plans.items()
    ]
    print_table(["PLANNER", ">MAKESPAN", ">OVER BEST", ">OVER BOUND", ">INSTANCES"], rows)
    print_line()
    print_paragraph(f"{_subject(batch)}. {_bound(batch)}")


def _subject(batch: Batch) -> str:
    return f"{counted(len(batch.times), 'task')} on {batch.gpus} x {batch.geometry.name}"


def _bound(batch: Batch) -> str:
    return f"No plan can beat the area bound, {batch.lower_bound:,.2f} s."


def _excess(seconds: float, base: float) -> str:
    return f"{seconds / base - 1:,.1%}" if base else "-"
