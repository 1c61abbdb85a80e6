"""Why the scheduler did something, or has not yet. Each reason is data first, and can say itself."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any, ClassVar

from rota._model.units import counted, format_duration, format_gpu_hours, format_standing

_reason_by_kind: dict[str, type["Reason"]] = {}


@dataclass(frozen=True)
class Reason(ABC):
    """Stored and sent as `to_dict` gives it, so a released kind and its fields keep their names."""

    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None) -> None:
        if kind:  # a base that only shares fields has none
            cls.kind = kind
            _reason_by_kind[kind] = cls

    @abstractmethod
    def describe(self) -> str:
        """One or two plain sentences for the job's owner."""

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON: `kind`, `text`, and the reason's own fields."""
        own = {name: value.to_dict() if isinstance(value, Reason) else value for name, value in vars(self).items()}
        return {"kind": self.kind, "text": self.describe(), **own}


def reason_from_dict(data: Mapping[str, Any]) -> Reason:
    reason = _reason_by_kind[data["kind"]]
    stored = {field.name: data[field.name] for field in fields(reason) if field.name in data}
    return reason(**{name: _from_plain(value) for name, value in stored.items()})


def _from_plain(value: object) -> object:
    if isinstance(value, list):
        return tuple(value)
    return reason_from_dict(value) if isinstance(value, dict) and "kind" in value else value


# Starts


class Route(StrEnum):
    """The way by which a job got its GPUs."""

    TURN = "turn"
    EXPRESS = "express"
    LONG_WAIT = "long_wait"
    LEFTOVER = "leftover"
    FREE = "free"
    REPAIR = "repair"


_TEXT_BY_ROUTE = {
    Route.TURN: "Its turn came.",
    Route.EXPRESS: "It is small and short, so it took the express lane.",
    Route.LONG_WAIT: "It had waited long, so smaller jobs made way.",
    Route.LEFTOVER: "No job ahead of it could use these GPUs.",
    Route.REPAIR: "It lost a node, and kept its others while that was replaced.",
    Route.FREE: "It is free, and no funded job could use these GPUs.",
}


@dataclass(frozen=True)
class Chosen(Reason, kind="chosen"):
    route: Route

    def describe(self) -> str:
        return _TEXT_BY_ROUTE[self.route]


@dataclass(frozen=True)
class Pledged(Chosen, kind="pledged"):
    """Why nodes were reserved. It is kept for those who must make way, as standings will have moved by then."""

    notice: float  # from the promise to when it is due
    budgets: tuple[str, ...]  # those of the job, and of the jobs then on the nodes
    standings: tuple[float, ...]  # of each of them


@dataclass(frozen=True)
class Protected(Reason, kind="protected"):
    left: float

    def describe(self) -> str:
        return f"It cannot be preempted for another {format_duration(self.left)}."


@dataclass(frozen=True)
class Unprotected(Reason, kind="unprotected"):
    funded: bool

    def describe(self) -> str:
        if self.funded:
            return "It is past its minimum runtime, so it is no longer protected from preemption."
        return "It is free, so it may be preempted for any funded job."


@dataclass(frozen=True)
class IdleGpus(Reason, kind="idle_gpus"):
    gpus: int
    held: int
    below: float  # the utilisation under which a GPU is idle
    seconds: float  # the shortest of their spells
    idle_gpu_hours: float
    charged_gpu_hours: float  # their part of the job's charge
    emulated: bool

    def describe(self) -> str:
        which = (
            f"{self.gpus:,} of its {self.held:,} GPUs" if self.gpus < self.held else f"All {self.held:,} of its GPUs"
        )
        charged = format_gpu_hours(self.charged_gpu_hours)
        return (
            f"{'Its GPU' if self.held == 1 else which} stayed under {100 * self.below:g}% busy for "
            f"{format_duration(round(self.seconds))}{' (emulated: the job stated so)' * self.emulated}. "
            f"That is {format_gpu_hours(self.idle_gpu_hours)} GPU-hours idle"
            f"{f', for which its budget was charged {charged}' if self.charged_gpu_hours else ''}."
        )


@dataclass(frozen=True)
class Forfeited(Reason, kind="forfeited"):
    idle: IdleGpus

    def describe(self) -> str:
        return f"Its protection was ended early, by this cluster's rule for idle GPUs. {self.idle.describe()}"


# Stops


class Ground(StrEnum):
    """What entitles one job to another's GPUs."""

    FREE = "free"
    STANDING = "standing"
    PRIORITY = "priority"
    USER_SHARE = "user_share"
    EXPRESS = "express"
    PROMISE = "promise"
    REPAIR = "repair"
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
    # On the ground of a promise, the numbers are the standings when it was made, or 0 if they were not compared.
    promised_ago: float = 0.0
    long_wait: float | None = None  # how long the other job had waited, if that is what earned it the promise

    def describe(self) -> str:
        own, other = format_standing(self.own_number), format_standing(self.other_number)
        standings = f"{self.own} stood at {own} and {self.other} at {other}"
        because = {
            Ground.FREE: "this job was free and that one is funded",
            Ground.STANDING: f"{standings} (time used over time allocated; the lower goes first)",
            Ground.PRIORITY: f"that job's priority is {self.other_number:.0f} and this one's is {self.own_number:.0f}",
            Ground.USER_SHARE: f"within the project, {standings} (the lower goes first)",
            Ground.EXPRESS: "that is an express job, which may stop small resumable ones whatever their standing",
            Ground.PROMISE: self._promise(standings),
            Ground.REPAIR: "that job lost a node, and may replace it with any that is not protected",
            Ground.LIMIT: "it is within its project's limit of protected GPUs, and this job was beyond its own",
        }[self.ground]
        return f"Preempted for job {self.for_job} of {self.for_project}: {because}."

    def _promise(self, standings: str) -> str:
        if self.long_wait is not None:
            route = f"after a wait of {format_duration(self.long_wait)}, which lets a job stop smaller ones"
        elif self.own_number > self.other_number:
            route = f"when {standings} (the lower goes first)"
        else:
            route = "when its turn came"
        if not self.promised_ago:
            return f"that job was given these GPUs {route}"
        when = f"{format_duration(self.promised_ago)} earlier"
        return f"that job was promised these GPUs {when}, {route}. A promise is kept whatever standings do afterwards"


@dataclass(frozen=True)
class Cancelled(Reason, kind="cancelled"):
    by: str

    def describe(self) -> str:
        return f"Cancelled by {self.by}."


@dataclass(frozen=True)
class Requeued(Reason, kind="requeued"):
    by: str

    def describe(self) -> str:
        return f"Told by {self.by} to checkpoint and go back to the queue."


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
class AttemptFailed(Reason, kind="attempt_failed"):
    node: str | None  # of the first rank to fail
    stalled: bool

    def describe(self) -> str:
        return f"It {'stalled' if self.stalled else 'failed'}{f' on {self.node}' if self.node else ''}."


@dataclass(frozen=True)
class Edited(Reason, kind="edited"):
    by: str

    def describe(self) -> str:
        return f"Its terms were changed by {self.by}."


@dataclass(frozen=True)
class Granted(Reason, kind="granted"):
    by: str

    def describe(self) -> str:
        return f"It was granted longer protection by {self.by}."


@dataclass(frozen=True)
class SlicesTaken(Reason, kind="slices_taken"):
    node: str

    def describe(self) -> str:
        return f"The slices that it was promised on {self.node} are blocked by another MIG instance."


@dataclass(frozen=True)
class NodeLost(Reason, kind="node_lost"):
    node: str | None

    def describe(self) -> str:
        return f"Node {self.node} failed." if self.node else "Its processes were lost."


@dataclass(frozen=True)
class NodeWentSilent(Reason, kind="node_silent"):
    node: str

    def describe(self) -> str:
        return f"Node {self.node} stopped answering."


@dataclass(frozen=True)
class MemberReplaced(Reason, kind="member_replaced"):
    rank: int
    node: str

    def describe(self) -> str:
        return f"Rank {self.rank} was restarted on {self.node}."


@dataclass(frozen=True)
class NoReplacement(Reason, kind="no_replacement"):
    def describe(self) -> str:
        return "It lost a node, and no other could be had in time that keeps its rules, so it is placed afresh."


@dataclass(frozen=True)
class NodeClosed(Reason, kind="node_closed"):
    node: str

    def describe(self) -> str:
        return f"Maintenance has been planned on node {self.node} before its minimum runtime would end."


@dataclass(frozen=True)
class NotLaunched(Reason, kind="not_launched"):
    node: str | None

    def describe(self) -> str:
        return f"Node {self.node} could not launch it." if self.node else "Its launch was cut short."


@dataclass(frozen=True)
class DependencyFailed(Reason, kind="dependency_failed"):
    job: int

    def describe(self) -> str:
        return f"It was to run after job {self.job}, which did not succeed."


@dataclass(frozen=True)
class DependencyImpossible(Reason, kind="dependency_impossible"):
    job: int  # or an array: the last to rule it out
    array: bool
    succeeded: bool | None  # None if that was settled before this job was submitted

    def describe(self) -> str:
        subject = f"{'array' if self.array else 'job'} {self.job}"
        if self.succeeded is None:
            return f"Its dependency can never be met, as {subject} had already ended another way."
        failed = f"a task of {subject} did not succeed" if self.array else f"{subject} did not succeed"
        return f"Its dependency can never be met, as {f'{subject} succeeded' if self.succeeded else failed}."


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
        return f"The node failed {counted(self.count, 'launch attempt')} in a row; `rota show` on their jobs says why."
