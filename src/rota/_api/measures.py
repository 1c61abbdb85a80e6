"""The four measures, and the GPU time behind them. docs/reference/measures.md defines each."""

from dataclasses import dataclass
from typing import TypedDict


class Narrowing(TypedDict, total=False):
    """A scope and a period, as the client's keywords."""

    budget: str | None
    user: str | None
    job: int | None
    since: float | None
    until: float | None
    last: float | None


@dataclass(frozen=True, slots=True)
class Scope:
    """What is measured. With nothing given, the whole cluster."""

    budget: str | None = None
    user: str | None = None
    job: int | None = None

    @property
    def whole_budgets(self) -> bool:
        return self.user is None and self.job is None


@dataclass(frozen=True, slots=True)
class Period:
    """Without `until` it ends now. It is `last` seconds long, or from `since`, or else a week or a job's life."""

    since: float | None = None
    until: float | None = None
    last: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Measures:
    """Of the cluster, a budget, a user or a job, over one period. A ratio with nothing to divide by is None."""

    since: float
    until: float
    availability: float | None  # healthy over installed; always the whole cluster's
    occupancy: float | None  # assigned over healthy; for less than the cluster, its part of the cluster's
    impact: float | None  # funded over owed, each project counting for no more than it was owed
    utilisation: float | None  # how busy the measured GPUs were; None if none was measured
    measured: float | None  # the part of the time held for which utilisation is known
    emulated: bool = False  # jobs on emulated GPUs stated their own utilisation
    # Hardware: every GPU counts as one.
    installed_gpu_hours: float
    healthy_gpu_hours: float
    assigned_gpu_hours: float  # on healthy nodes
    idle_gpu_hours: float | None  # assigned, measured and not busy
    # Budgets: GPUs are weighted by their type, as they are charged.
    allocated_gpu_hours: float | None  # None for a user or a job
    owed_gpu_hours: float
    funded_gpu_hours: float
    free_gpu_hours: float
    waiting_gpu_hours: float  # asked for by funded jobs while they were queued
    starts: int  # of funded attempts
    mean_wait: float | None  # seconds in the queue before those starts
    preemptions: int


@dataclass(frozen=True, slots=True)
class StatementLine:
    name: str  # a budget's path, or a user's name
    measures: Measures


@dataclass(frozen=True, slots=True, kw_only=True)
class Statement:
    """For a budget review. `budget`, `user` and `job` say what it was narrowed to."""

    cluster: str
    budget: str | None = None
    user: str | None = None
    job: int | None = None
    total: Measures
    budgets: tuple[StatementLine, ...] = ()  # all those below, parents first; closed ones too, if they had any time
    users: tuple[StatementLine, ...] = ()  # by name
    simulated: bool = False  # then times are seconds from the simulation's start
    emulated: bool = False
    complete: bool = True  # False while an older database's history is still being read
    pruned_until: float | None = None  # if the period asked for began before this, from which measures are kept

    @property
    def subject(self) -> str:
        """Such as 'ada in vision', or the cluster's name."""
        if self.job is not None:
            return f"job {self.job}"
        return " in ".join(filter(None, [self.user, self.budget])) or self.cluster


@dataclass(frozen=True, slots=True)
class BudgetUse:
    """A budget's use against its allocation: mean weighted GPUs, one for each point of a history."""

    path: str
    allocated: tuple[float, ...]
    owed: tuple[float, ...]
    funded: tuple[float, ...]
    free: tuple[float, ...]


@dataclass(frozen=True, slots=True)
class MeasureHistory:
    step: float  # seconds; points part at its multiples, so the first and the last may be shorter
    points: tuple[Measures, ...]  # oldest first; none from before the server's first start
    budgets: tuple[BudgetUse, ...] = ()  # the budget that was asked for and all below it, parents first
