"""A statement in words, the same in the terminal and on a page."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rota._api.measures import Measures, Statement, StatementLine
from rota._model.units import format_duration

NOTHING = "-"
UNKNOWN = "unknown"


class Headline(NamedTuple):
    name: str
    value: str
    meaning: str


def percent(ratio: float | None) -> str:
    return NOTHING if ratio is None else f"{ratio:,.1%}"


def hours(gpu_hours: float | None) -> str:
    if gpu_hours is None:
        return NOTHING
    size = abs(gpu_hours)
    return f"{gpu_hours:,.{0 if size >= 100 or not size else 1 if size >= 10 else 2}f}"


def duration(seconds: float | None) -> str:
    return NOTHING if seconds is None else format_duration(seconds)


def utilisation(measures: Measures) -> str:
    return UNKNOWN if measures.utilisation is None and measures.measured is not None else percent(measures.utilisation)


_COLUMNS: dict[str, Callable[[Measures], str]] = {
    "Allocated": lambda each: hours(each.allocated_gpu_hours),
    "Owed": lambda each: hours(each.owed_gpu_hours),
    "Funded": lambda each: hours(each.funded_gpu_hours),
    "Free": lambda each: hours(each.free_gpu_hours),
    "Idle": lambda each: hours(each.idle_gpu_hours),
    "Mean wait": lambda each: duration(each.mean_wait),
    "Preempted": lambda each: f"{each.preemptions:,}",
    "Occupancy": lambda each: percent(each.occupancy),
    "Impact": lambda each: percent(each.impact),
    "Utilisation": utilisation,
}


def columns(lines: Sequence[StatementLine]) -> dict[str, Callable[[Measures], str]]:
    """Only whole budgets have an allocation."""
    allocated = any(line.measures.allocated_gpu_hours is not None for line in lines)
    return {name: show for name, show in _COLUMNS.items() if allocated or name != "Allocated"}


def headlines(measures: Measures, *, simulated: bool) -> list[Headline]:
    owed = f"of the {hours(measures.owed_gpu_hours)} GPU-hours owed to funded work was delivered"
    healthy = "no GPU is on record" if measures.availability is None else "of the cluster's hardware was healthy"
    assigned = "no GPU was healthy" if measures.occupancy is None else "of the healthy hardware was assigned"
    return [
        Headline("availability", percent(measures.availability), healthy),
        Headline("occupancy", percent(measures.occupancy), assigned),
        Headline("impact", percent(measures.impact), "no time was owed" if measures.impact is None else owed),
        Headline("utilisation", utilisation(measures), _coverage(measures, simulated)),
    ]


def _coverage(measures: Measures, simulated: bool) -> str:
    if measures.measured is None:
        return "no GPU was assigned"
    if measures.utilisation is None:
        return "it is not simulated" if simulated else "no assigned GPU was measured"
    return f"busy, in the {measures.measured:.0%} of the time held that was measured{' (emulated)' * measures.emulated}"


def title(statement: Statement) -> str:
    of_cluster = "" if statement.subject == statement.cluster else f" on {statement.cluster}"
    return f"{statement.subject}{of_cluster}"


def period(statement: Statement) -> str:
    since, until = statement.total.since, statement.total.until
    if statement.simulated:
        return f"from {format_duration(since)} to {format_duration(until)} of simulated time"
    first, last = time.localtime(since), time.localtime(until)
    ends = time.strftime("%Y-%m-%d %H:%M", first), time.strftime("%Y-%m-%d %H:%M %Z", last)
    return f"from {ends[0]} to {ends[1]} ({format_duration(until - since)})"


def cautions(statement: Statement) -> Iterator[str]:
    if statement.pruned_until is not None:
        first = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(statement.pruned_until))
        yield f"The period reaches past what is kept. Under retention.measures, all before {first} is gone."
    if not statement.complete:
        yield "The server is still reading its history, so this ends early. Try again in a few minutes."
    elif statement.total.since >= statement.total.until:
        yield "Nothing was recorded in that period."
