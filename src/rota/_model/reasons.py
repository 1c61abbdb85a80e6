"""Why the scheduler did something, or has not yet. Each reason is data first, and can say itself."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from enum import StrEnum
from typing import Any, ClassVar

from rota._model.units import counted, format_duration

_reason_by_kind: dict[str, type["Reason"]] = {}
_MOST_LISTED = 4


@dataclass(frozen=True)
class Reason(ABC):
    """Stored and sent as `to_dict` gives it, so a released kind and its fields keep their names."""

    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str) -> None:
        cls.kind = kind
        _reason_by_kind[kind] = cls

    @abstractmethod
    def describe(self) -> str:
        """One or two plain sentences for the job's owner."""

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON: `kind`, `text`, and the reason's own fields."""
        return {"kind": self.kind, "text": self.describe(), **asdict(self)}


def reason_from_dict(data: Mapping[str, Any]) -> Reason:
    reason = _reason_by_kind[data["kind"]]
    stored = {field.name: data[field.name] for field in fields(reason) if field.name in data}
    return reason(**{name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()})


def listed(items: Sequence[object]) -> str:
    names = [str(item) for item in items[:_MOST_LISTED]]
    if len(items) > _MOST_LISTED:
        names.append(f"{len(items) - _MOST_LISTED:,} more")
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def listed_jobs(ids: Sequence[int]) -> str:
    return f"job{'' if len(ids) == 1 else 's'} {listed(ids)}"


# Starts


class Route(StrEnum):
    """The way by which a job got its GPUs."""

    TURN = "turn"
    EXPRESS = "express"
    LONG_WAIT = "long_wait"
    LEFTOVER = "leftover"
    FREE = "free"


_TEXT_BY_ROUTE = {
    Route.TURN: "Its turn came.",
    Route.EXPRESS: "It is small and short, so it took the express lane.",
    Route.LONG_WAIT: "It had waited long, so smaller jobs made way.",
    Route.LEFTOVER: "No job ahead of it could use these GPUs.",
    Route.FREE: "It is free, and no funded job could use these GPUs.",
}


@dataclass(frozen=True)
class Chosen(Reason, kind="chosen"):
    route: Route

    def describe(self) -> str:
        return _TEXT_BY_ROUTE[self.route]


@dataclass(frozen=True)
class Protected(Reason, kind="protected"):
    left: float

    def describe(self) -> str:
        return f"It is running, and cannot be preempted for another {format_duration(self.left)}."


@dataclass(frozen=True)
class Unprotected(Reason, kind="unprotected"):
    funded: bool

    def describe(self) -> str:
        if self.funded:
            return "It is running past its minimum runtime, and may be preempted for a job with a better claim."
        return "It is running free, and may be preempted for any funded job."


# Stops


class Ground(StrEnum):
    """What entitles one job to another's GPUs."""

    FREE = "free"
    STANDING = "standing"
    PRIORITY = "priority"
    USER_SHARE = "user_share"
    EXPRESS = "express"
    PROMISE = "promise"
    LIMIT = "limit"


@dataclass(frozen=True)
class Preempted(Reason, kind="preempted"):
    """`own` and `other` name the two sides that were compared; the numbers are standings or priorities."""

    for_job: int
    for_project: str
    ground: Ground
    own: str
    own_number: float
    other: str
    other_number: float

    def describe(self) -> str:
        standings = f"{self.own} stood at {self.own_number:.3g} and {self.other} at {self.other_number:.3g}"
        because = {
            Ground.FREE: "this job was free and that one is funded",
            Ground.STANDING: f"{standings} (time used over time allocated; the lower goes first)",
            Ground.PRIORITY: f"its priority is {self.other_number:g} and this job's is {self.own_number:g}",
            Ground.USER_SHARE: f"within the project, {standings} (the lower goes first)",
            Ground.EXPRESS: f"it is an express job, which may stop small resumable ones; {standings}",
            Ground.PROMISE: f"it had been promised these GPUs; {standings}",
            Ground.LIMIT: "it is within its project's limit of protected GPUs, and this job was beyond its own",
        }[self.ground]
        return f"Preempted for job {self.for_job} of {self.for_project}: {because}."


@dataclass(frozen=True)
class Cancelled(Reason, kind="cancelled"):
    by: str

    def describe(self) -> str:
        return f"Cancelled by {self.by}."


@dataclass(frozen=True)
class TimeLimit(Reason, kind="time_limit"):
    limit: float

    def describe(self) -> str:
        return f"It reached its time limit of {format_duration(self.limit)}."


@dataclass(frozen=True)
class NodeDraining(Reason, kind="node_draining"):
    node: str

    def describe(self) -> str:
        return f"Node {self.node} is being drained."


# Endings and other moves


@dataclass(frozen=True)
class Exited(Reason, kind="exited"):
    success: bool

    def describe(self) -> str:
        return "It finished." if self.success else "It exited with an error."


@dataclass(frozen=True)
class NodeLost(Reason, kind="node_lost"):
    node: str | None

    def describe(self) -> str:
        return f"Node {self.node} failed." if self.node else "Its processes were lost."


@dataclass(frozen=True)
class NotLaunched(Reason, kind="not_launched"):
    node: str | None

    def describe(self) -> str:
        return f"{f'Node {self.node}' if self.node else 'A node'} could not launch it."


@dataclass(frozen=True)
class DependencyFailed(Reason, kind="dependency_failed"):
    job: int

    def describe(self) -> str:
        return f"It was to run after job {self.job}, which did not succeed."


@dataclass(frozen=True)
class ProjectGone(Reason, kind="project_gone"):
    project: str

    def describe(self) -> str:
        return f"Its project, {self.project}, is no longer in the budget tree."


@dataclass(frozen=True)
class Eligible(Reason, kind="eligible"):
    def describe(self) -> str:
        return "It is in the queue."


@dataclass(frozen=True)
class Reported(Reason, kind="reported"):
    state: str

    def describe(self) -> str:
        return f"The node was reported as {self.state}."


@dataclass(frozen=True)
class LaunchesFailing(Reason, kind="launches_failing"):
    count: int

    def describe(self) -> str:
        return f"The node failed {counted(self.count, 'launch attempt')} in a row."
