"""Why a job waits. Durations are from the moment the reason was given."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rota._model.jobs import Awaits, Clause, Condition, Hold
from rota._model.reasons import Reason
from rota._model.shortfalls import Shortfall
from rota._model.units import counted, format_duration, listed, listed_jobs


@dataclass(frozen=True)
class LacksRoom(Reason, kind=None):
    """Each of these has a `room`, which says in words what the fields here say in numbers."""

    shortfall: Shortfall | None = field(default=None, kw_only=True)
    holds_out_for: float = field(default=0.0, kw_only=True)  # how much longer its preferences count as strict


@dataclass(frozen=True)
class HoldingOut(LacksRoom, kind="holding_out"):
    """Nothing but its preferences is in the way."""

    room: str

    def describe(self) -> str:
        return self.room


@dataclass(frozen=True)
class AfterJobs(Reason, kind="after_jobs"):
    jobs: tuple[int, ...]

    def describe(self) -> str:
        return f"It waits for {listed_jobs(self.jobs)} to end."


@dataclass(frozen=True)
class AfterConditions(Reason, kind="after_conditions"):
    jobs: tuple[int, ...]  # and arrays
    conditions: tuple[str, ...]  # each in words; all must be met

    def describe(self) -> str:
        return f"It waits for {listed(self.conditions)}."


@dataclass(frozen=True)
class ArrayLimit(Reason, kind="array_limit"):
    array: int
    limit: int

    def describe(self) -> str:
        return f"Array {self.array} runs {counted(self.limit, 'task')} at once, and this one waits for a place."


def awaiting(clauses: Sequence[Clause], now: float) -> Reason:
    """Why a job is held, given the clauses that are not met."""
    conditions = [each for clause in clauses for each in clause]
    jobs = tuple(dict.fromkeys(each.job for each in conditions))
    plain = all(each.awaits in (Awaits.SUCCESS, Awaits.END) and not each.tasks for each in conditions)
    if plain and len(conditions) == len(clauses):
        return AfterJobs(jobs)
    return AfterConditions(jobs, tuple(" or ".join(_in_words(each, now) for each in clause) for clause in clauses))


def _in_words(condition: Condition, now: float) -> str:
    subject = condition.subject
    match condition.awaits:
        case Awaits.TIME:
            return f"another {format_duration(max(0.0, condition.seconds - now))} after the start of {subject}"
        case Awaits.START if condition.seconds:
            return f"{format_duration(condition.seconds)} after the start of {subject}"
        case awaits:
            return f"the {awaits} of {subject}"


@dataclass(frozen=True)
class OnHold(Reason, kind="on_hold"):
    by: str
    operator: bool
    note: str

    @classmethod
    def of(cls, hold: Hold) -> "OnHold":
        return cls(hold.by, hold.operator, hold.note)

    def describe(self) -> str:
        until = "an operator releases it" if self.operator else "`rota release`"
        return f"Held by {self.by} until {until}{_noted(self.note)}"


@dataclass(frozen=True)
class Paused(Reason, kind="paused"):
    by: str
    note: str
    since: float  # a moment, not a duration

    def describe(self) -> str:
        return f"All starts were paused by {self.by}{_noted(self.note)}"


def _noted(note: str) -> str:
    return f": {note}{'' if note.endswith(('.', '!', '?')) else '.'}" if note else "."


@dataclass(frozen=True)
class BackingOff(Reason, kind="backing_off"):
    retry: int  # from 1
    retries: int
    left: float

    def describe(self) -> str:
        return (
            f"It failed, and joins the queue for retry {self.retry} of {self.retries} in {format_duration(self.left)}."
        )


@dataclass(frozen=True)
class Reclaiming(Reason, kind="reclaiming"):
    jobs: tuple[int, ...]
    within: float

    def describe(self) -> str:
        leaving = f"{listed_jobs(self.jobs)} to stop" if self.jobs else "its GPUs to be handed over"
        return f"It waits for {leaving}, and will start within {format_duration(self.within)}."


@dataclass(frozen=True)
class Reserved(LacksRoom, kind="reserved"):
    nodes: tuple[str, ...]
    within: float
    room: str  # why it cannot start now

    def describe(self) -> str:
        return (
            f"{self.room} It is promised a start within {format_duration(self.within)} on {listed(self.nodes)}, "
            "when the jobs there can be stopped."
        )


@dataclass(frozen=True)
class AllProtected(LacksRoom, kind="all_protected"):
    room: str
    opens_in: float | None
    promised_to: tuple[int, ...] = ()

    def describe(self) -> str:
        if self.opens_in is None:
            others = listed_jobs(self.promised_to) if self.promised_to else "other jobs"
            return f"{self.room} The nodes that it could use are promised to {others}."
        if not self.opens_in:
            return f"{self.room} It waits for the jobs in its way to stop."
        return f"{self.room} The jobs in its way are protected for another {format_duration(self.opens_in)}."


@dataclass(frozen=True)
class KeptForExpress(LacksRoom, kind="kept_for_express"):
    room: str

    def describe(self) -> str:
        return f"{self.room} The jobs that it could stop are on nodes kept reclaimable for small, short jobs."


@dataclass(frozen=True)
class Outranked(LacksRoom, kind="outranked"):
    room: str
    holders: tuple[str, ...]
    opens_in: float
    project: str = ""  # the job's own

    def describe(self) -> str:
        protected = f" are protected for another {format_duration(self.opens_in)} and" if self.opens_in else ""
        in_its_way = f"{self.room} The jobs in its way{protected}"
        if self.holders == (self.project,):
            return f"{in_its_way} are its own project's, so it waits for them to end."
        holders = listed(["its own project" if holder == self.project else holder for holder in self.holders])
        return (
            f"{in_its_way} belong to {holders}. It has no better claim than they do, so it waits for them to end "
            "or for standings to change."
        )


@dataclass(frozen=True)
class BehindOwnJob(LacksRoom, kind="behind_own_job"):
    job: int
    room: str

    def describe(self) -> str:
        return f"{self.room} Its project's next turn goes to job {self.job}, which is ahead of it."


@dataclass(frozen=True)
class NothingIdle(LacksRoom, kind="nothing_idle"):
    room: str
    has_share: bool = True

    def describe(self) -> str:
        if not self.has_share:
            return f"{self.room} A free job preempts nobody, and its project has no share with which to fund it."
        return f"{self.room} A free job preempts nobody; give it a minimum runtime to make it funded."


@dataclass(frozen=True)
class NodesMissing(Reason, kind="nodes_missing"):
    out_of_service: int

    def describe(self) -> str:
        if not self.out_of_service:
            return "The cluster has changed and can no longer hold it. Cancel it, or wait for more nodes."
        verb = "is" if self.out_of_service == 1 else "are"
        return f"It waits for nodes to return: {self.out_of_service:,} that it could use {verb} out of service."


@dataclass(frozen=True)
class SlicesOutOfUse(Reason, kind="slices_out_of_use"):
    nodes: tuple[str, ...]

    def describe(self) -> str:
        return (
            f"Every placement that it could have on {listed(self.nodes)} is blocked by a MIG instance that no job of "
            "Rota's holds. It waits for those to be removed."
        )


@dataclass(frozen=True)
class AwaitingNodes(Reason, kind="awaiting_nodes"):
    nodes: tuple[str, ...]

    def describe(self) -> str:
        return f"Nothing is started for a few seconds, while the server waits to hear from {listed(self.nodes)}."


@dataclass(frozen=True)
class OnSilentNodes(Reason, kind="on_silent_nodes"):
    """Not a wait for room, but for news of a job that runs or is stopping."""

    nodes: tuple[str, ...]
    silent_for: float
    otherwise: Reason

    def describe(self) -> str:
        subject = f"Nodes {listed(self.nodes)} have" if self.nodes[1:] else f"Node {self.nodes[0]} has"
        return (
            f"{subject} been silent for {format_duration(self.silent_for)}. The job may be running still, "
            f"and is not started elsewhere until it cannot be. {self.otherwise.describe()}"
        )


@dataclass(frozen=True)
class OverQuota(Reason, kind="over_quota"):
    held: int
    quota: int

    def describe(self) -> str:
        return f"Its project holds {self.held:,} of the {counted(self.quota, 'GPU')} that it owns, and may not borrow."


@dataclass(frozen=True)
class LargerThanQuota(Reason, kind="larger_than_quota"):
    gpus: int
    quota: int

    def describe(self) -> str:
        return (
            f"It needs {counted(self.gpus, 'GPU')} and its project owns {self.quota:,}, so it will never start. "
            "Ask for fewer, or run it free."
        )


@dataclass(frozen=True)
class BeyondLimit(LacksRoom, kind="beyond_limit"):
    room: str
    held: int
    limit: int
    priority: int

    def describe(self) -> str:
        return (
            f"{self.room} Its project uses {self.held:,} of its {counted(self.limit, 'protected GPU')} and has no "
            f"place for it there, so it can stop only unprotected jobs of priority below {self.priority}."
        )


@dataclass(frozen=True)
class FirstInLine(LacksRoom, kind="first_in_line"):
    room: str

    def describe(self) -> str:
        return f"{self.room} It is first in line, and waits for running jobs to make way."


@dataclass(frozen=True)
class BehindInLine(LacksRoom, kind="behind_in_line"):
    job: int
    room: str

    def describe(self) -> str:
        return f"{self.room} Job {self.job} is first in line, and may be passed only by jobs that should not delay it."


@dataclass(frozen=True)
class AwaitingReplacement(Reason, kind="awaiting_replacement"):
    ranks: tuple[int, ...]
    domains: tuple[str, ...]  # in which replacements must be
    left: float
    running: bool  # its other members run on
    level: str = "domain"  # of those domains

    def describe(self) -> str:
        where = f" in {listed([f'{self.level} {name}' for name in self.domains])}" if self.domains else ""
        then = "the whole job restarts" if self.running else f"the group moves whole to another {self.level}"
        return (
            f"It lost the {'nodes of ranks' if self.ranks[1:] else 'node of rank'} {listed(self.ranks)}, "
            "and keeps its others. "
            f"It waits up to {format_duration(self.left)} more for a replacement{where}; after that, {then}."
        )


@dataclass(frozen=True)
class BeforeMaintenance(Reason, kind="before_maintenance"):
    closes_in: float

    def describe(self) -> str:
        if not self.closes_in:
            return "Nodes that it needs are closed for maintenance."
        return (
            f"Nodes that it needs close for maintenance in {format_duration(self.closes_in)}, before its minimum "
            "runtime would end. A shorter one could start sooner."
        )
