"""Budgets laid out for people. Each function prints a table, and returns the notes that belong under it."""

from collections.abc import Sequence

from rota._api.records import Budget, Window
from rota._cli.terminal import Cell, Style, Styled, print_table
from rota._cli.wording import hours
from rota._model.units import format_duration, format_standing

_ROUNDING = 1e-6  # GPU-hours


def print_tree(budgets: Sequence[Budget], lookback: float) -> list[str]:
    headings = ["BUDGET", ">SHARE", ">ALLOCATED", ">USED", ">PROMISED", ">STANDING", ">FUNDED", ">FREE", ">QUEUED"]
    print_table(headings, [_tree_row(budget) for budget in budgets])
    credit = "* A new budget is credited ahead of what has accrued, or its first job would look huge."
    return [
        f"ALLOCATED, USED and PROMISED are GPU-hours, over the last {format_duration(lookback)}.",
        *([credit] if any(map(_is_credited_ahead, budgets)) else []),
        "STANDING is roughly (USED + PROMISED) / ALLOCATED; see --explain. Among siblings, the lowest goes first.",
        "FUNDED, FREE and QUEUED are the GPUs that such jobs hold or wait for now.",
    ]


def print_workings(budgets: Sequence[Budget]) -> list[str]:
    windows = max((budget.windows for budget in budgets), key=len)
    headings = ["BUDGET", *(f"LAST {format_duration(window.length)}" for window in windows), "STANDING"]
    print_table(headings, [_workings_row(budget, len(windows)) for budget in budgets])
    return [
        "Each term is a weight * GPU-hours used or promised / GPU-hours allocated.",
        "The further apart projects have drifted, the more the recent term weighs, so that payback stays gentle.",
        "Among siblings, the lowest STANDING goes first. Projects are compared where their paths part.",
    ]


def _tree_row(budget: Budget) -> Sequence[Cell]:
    credited = _is_credited_ahead(budget)
    return (
        _name(budget),
        f"{budget.share:.1%}",
        f"*{hours(budget.windows[0].allocated_gpu_hours)}" if credited else hours(budget.allocated_gpu_hours),
        hours(budget.used_gpu_hours),
        hours(budget.promised_gpu_hours),
        "-" if budget.standing is None else format_standing(budget.standing),
        *(f"{gpus:,.10g}" for gpus in (budget.funded_gpus, budget.free_gpus, budget.queued_gpus)),
    )


def _workings_row(budget: Budget, terms: int) -> Sequence[Cell]:
    if budget.standing is None:
        return _name(budget), *[""] * terms, "none, as it has no share"
    first, *rest = map(_term, budget.windows)
    return _name(budget), first, *(f"+ {term}" for term in rest), f"= {format_standing(budget.standing)}"


def _term(window: Window) -> str:
    return f"{window.weight:.3f} * {hours(window.committed_gpu_hours)} / {hours(window.allocated_gpu_hours)}"


def _name(budget: Budget) -> Styled:
    return Styled(budget.path, Style.PLAIN if budget.is_project else Style.BOLD)


def _is_credited_ahead(budget: Budget) -> bool:
    return bool(budget.windows) and budget.windows[0].allocated_gpu_hours > budget.allocated_gpu_hours + _ROUNDING
