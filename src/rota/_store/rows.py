"""What goes into the store and comes out of it. Reasons are kept in their plain form, text included."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from rota._api.batch import Batch
from rota._api.code import Code
from rota._api.resubmission import KeptRequest
from rota._api.users import AuditEntry
from rota._executors.base import Ended
from rota._health.messages import Moves
from rota._model.cluster import NodeSpec, NodeState
from rota._model.jobs import JobSpec, JobState, Member, Outcome
from rota._model.notices import NoticeSettings
from rota._model.positions import Loss
from rota._plain import from_plain, to_plain
from rota._scheduler.cues import Cue
from rota._scheduler.decisions import Decision
from rota._scheduler.events import Event

PlainReason = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class RoleProgram:
    command: tuple[str, ...]
    limit_cpus: bool  # False if the CPUs in its shape are only set aside, as the role asked for none


@dataclass(frozen=True, slots=True)
class Program:
    """The part of a job that the scheduler never sees."""

    roles: tuple[RoleProgram, ...]  # in the order of its shape's
    folder: str
    stop_signal: str
    image: str | None = None
    ray: bool = False
    batch: Batch | None = None  # less its script, which is kept with the environment
    terminal: bool = False
    detached_limit: float = 0.0
    account: str | None = None  # the Unix account that it runs as; None on a personal server
    labels: Mapping[str, str] = field(default_factory=dict)
    notify: tuple[str, ...] = ()
    stall_timeout: float | None = None
    checkpoint_file: str | None = None
    code: Code | None = None
    secrets: tuple[str, ...] = ()  # their names; the values are looked up at each launch
    dependency: str | None = None  # as it was submitted


@dataclass(frozen=True, slots=True)
class Environment:
    inherited: Mapping[str, str] = field(default_factory=dict, repr=False)
    explicit: Mapping[str, str] = field(default_factory=dict, repr=False)
    by_role: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)  # over `explicit`


@dataclass(frozen=True, slots=True)
class NewJob:
    spec: JobSpec
    name: str
    program: Program
    environment: Environment
    emulated: bool
    request_key: str | None
    request_digest: str
    request: KeptRequest | None = None
    audit_entry: AuditEntry | None = None  # of the request that made it


@dataclass(frozen=True, slots=True)
class Step:
    """One turn of the scheduler, with what the server knows beyond its events."""

    at: float
    events: Sequence[Event]
    decisions: Sequence[Decision]
    new_jobs: Sequence[NewJob] = ()  # one for each Submitted
    endings: Sequence[Ended] = ()  # one for each AttemptEnded
    health: Moves = field(default_factory=Moves)
    nodes: Sequence[NodeSpec] = ()  # the cluster's, which say what part of a GPU a slice is
    notices: NoticeSettings = field(default_factory=NoticeSettings)
    cues: Sequence[Cue] = ()  # since the last step that was recorded


@dataclass(frozen=True, slots=True)
class StoredJob:
    spec: JobSpec
    name: str
    program: Program
    emulated: bool
    request_digest: str
    submitted_at: float
    state: JobState
    since: float
    reason: PlainReason | None  # of the last decision about it
    attempt_count: int
    promised_start: float | None
    voided: PlainReason | None  # what cost it a promise, since it last started
    revision: int
    queued_at: float = 0.0  # when its last wait began

    @classmethod
    def from_row(cls, row: sa.Row[Any]) -> "StoredJob":
        return cls(
            spec=from_plain(JobSpec, row.spec),
            name=row.name,
            program=from_plain(Program, row.program),
            emulated=row.emulated,
            request_digest=row.request_digest,
            submitted_at=row.submitted_at,
            state=JobState(row.state),
            since=row.since,
            reason=row.reason,
            attempt_count=row.attempt_count,
            promised_start=row.promise["start_by"] if row.promise and not row.promise["gaps"] else None,
            voided=row.voided,
            revision=row.revision,
            queued_at=row.queued_at,
        )


@dataclass(frozen=True, slots=True)
class StoredAttempt:
    number: int
    members: tuple[Member, ...]  # as they are now
    spares: tuple[str, ...]
    losses: tuple[Loss, ...]  # in the order in which they happened
    units: int
    started_at: float
    start_reason: PlainReason
    protected_until: float
    stopped_at: float | None
    stop_reason: PlainReason | None
    ended_at: float | None
    outcome: Outcome | None
    charge: int | None
    ending: Ended | None
    forfeit: PlainReason | None = None  # why its protection was ended early

    @classmethod
    def from_row(cls, row: sa.Row[Any]) -> "StoredAttempt":
        return cls(
            number=row.number,
            members=from_plain(tuple[Member, ...], row.members),
            spares=tuple(row.spares),
            losses=from_plain(tuple[Loss, ...], row.losses),
            units=row.units,
            started_at=row.started_at,
            start_reason=row.start_reason,
            protected_until=row.protected_until,
            stopped_at=row.stopped_at,
            stop_reason=row.stop_reason,
            ended_at=row.ended_at,
            outcome=Outcome(row.outcome) if row.outcome else None,
            charge=row.charge,
            ending=from_plain(Ended, row.ending) if row.ending else None,
            forfeit=row.forfeit,
        )

    def restarts(self, rank: int) -> int:
        return sum(loss.rank == rank and loss.restarted_at is not None for loss in self.losses)


@dataclass(frozen=True, slots=True)
class JobHistory:
    spec: JobSpec
    submitted_at: float
    state: JobState
    since: float
    attempt_count: int
    ran: float  # in its ended attempts, each up to its stop signal if it had one
    running_since: float | None
    work: float = 0.0  # `ran`, with each attempt weighted by its pace
    pace: float = 1.0  # of its running attempt; it differs from 1 only for a job with slice times


@dataclass(frozen=True, slots=True)
class NodeChange:
    number: int
    at: float
    node: str
    state: NodeState


def audit_row(entry: AuditEntry) -> dict[str, Any]:
    """For a new entry, whose id the database chooses."""
    return {name: value for name, value in to_plain(entry).items() if name != "id"}
