"""The server's answers. Times are seconds since 1970, durations seconds, and memory bytes.

A field added later needs a default, so that a newer client can still read an older server.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rota._model.cluster import NodeState
from rota._model.jobs import JobState, Outcome


@dataclass(frozen=True, slots=True)
class Reason:
    """Why the scheduler did something, or has not yet."""

    kind: str  # for programs
    text: str  # for people
    facts: Mapping[str, Any]  # the numbers behind the text; they depend on the kind


@dataclass(frozen=True, slots=True)
class Limits:
    """What the system enforces on one rank."""

    cpus: int | None
    memory: int | None
    why_not: str | None  # why a request is not enforced


@dataclass(frozen=True, slots=True)
class Rank:
    """One node's part in an attempt."""

    node: str
    gpus: tuple[int, ...]  # indexes on the node
    limits: Limits | None  # None until it has launched


@dataclass(frozen=True, slots=True)
class Attempt:
    """One run of a job, from its start until no process of it is left."""

    number: int  # from 1
    ranks: tuple[Rank, ...]
    rendezvous: str | None  # host:port, as given to the job in MASTER_ADDR and MASTER_PORT
    started_at: float
    start_reason: Reason
    protected_until: float
    signalled_at: float | None
    stop_reason: Reason | None
    ended_at: float | None
    outcome: Outcome | None
    exit_code: int | None  # of the first rank to fail, or 0; 128 + n for signal n
    failed_rank: int | None
    detail: str | None  # how it ended, unless with a plain success
    charged_gpu_hours: float  # so far, weighted by GPU type


@dataclass(frozen=True, slots=True)
class JobSummary:
    """A job as lists show it."""

    id: int
    name: str
    project: str
    user: str
    state: JobState
    reason: Reason  # for being in that state
    gpus: int
    nodes: int
    min_runtime: float  # 0 for a free job
    attempt_count: int
    submitted_at: float
    since: float  # when it entered its state
    emulated: bool  # its nodes and GPUs are pretend ones


@dataclass(frozen=True, slots=True)
class Job(JobSummary):
    """All that is known of a job, but for its environment, which is never shown."""

    command: tuple[str, ...]
    folder: str
    gpu_type: str | None
    cpus: int | None  # set aside on each node
    memory: int | None  # likewise
    resumable: bool
    time_limit: float | None
    priority: int
    after: tuple[int, ...]
    after_any: tuple[int, ...]
    signal: str
    grace: float
    attempts: tuple[Attempt, ...]
    promised_start: float | None  # the latest it will start, if GPUs are set aside for it
    ended_at: float | None  # set once it has ended for good
    exit_code: int | None  # once it has ended; 0 only if it completed
    revision: int  # rises with every decision about the job


@dataclass(frozen=True, slots=True)
class JobPage:
    jobs: tuple[JobSummary, ...]
    next: int | None  # the `cursor` for the next page, if there is one


@dataclass(frozen=True, slots=True)
class Window:
    """One term of a standing: `weight` times `committed_gpu_hours` over `allocated_gpu_hours`."""

    length: float
    weight: float
    committed_gpu_hours: float  # used in the window, or promised
    allocated_gpu_hours: float  # a new budget is credited ahead, so this may be more than has accrued


@dataclass(frozen=True, slots=True)
class Budget:
    """A budget over the lookback window. GPU-hours are weighted by GPU type."""

    path: str
    is_project: bool
    share: float  # of the whole cluster, from 0 to 1
    allocated_gpu_hours: float
    used_gpu_hours: float
    promised_gpu_hours: float  # minimum runtime granted or reserved, and not yet run
    standing: float | None  # among siblings the lowest goes first; None without an allocation
    windows: tuple[Window, ...]  # the standing is their sum, plus the adjustment; the lookback comes first
    adjustment: float  # down for use far beyond the allocation, of which little is paid back; up for a burst
    funded_gpus: int  # held now by funded jobs
    free_gpus: int  # held now by free jobs
    queued_gpus: int
    emulated: bool


@dataclass(frozen=True, slots=True)
class BudgetList:
    budgets: tuple[Budget, ...]  # parents before their children


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    state: NodeState
    reason: Reason | None  # for not being up
    gpus: int
    idle_gpus: int
    gpu_type: str | None
    cpus: int | None  # None: not counted
    memory: int | None
    labels: Mapping[str, str]
    jobs: tuple[int, ...]
    promised_to: tuple[int, ...]  # waiting jobs for which GPUs here are set aside
    emulated: bool


@dataclass(frozen=True, slots=True)
class NodePage:
    nodes: tuple[Node, ...]
    next: int | None


@dataclass(frozen=True, slots=True)
class Rival:
    """A sibling budget that has funded jobs running or waiting."""

    path: str
    standing: float
    waiting: bool


@dataclass(frozen=True, slots=True)
class Level:
    """A project, or a budget above it, among its siblings. The highest level at which two projects differ decides."""

    path: str
    standing: float
    rivals: tuple[Rival, ...]  # the lowest standing first


@dataclass(frozen=True, slots=True)
class Interruption:
    """An attempt that was preempted, lost or not launched."""

    attempt: int
    at: float
    reason: Reason


@dataclass(frozen=True, slots=True)
class Suggestion:
    """A change with which the job, submitted anew, is forecast to start much sooner."""

    flags: str  # of `rota run`
    meaning: str
    start: float


@dataclass(frozen=True, slots=True)
class Estimate:
    """From running the scheduler forward, with no new jobs and with guesses at how long the others will run."""

    start: float | None  # None if it did not start in that run
    looked_until: float
    from_history: bool  # the guesses are mostly from like jobs that have ended, and not from limits or minimum runtimes
    sooner: tuple[Suggestion, ...]


@dataclass(frozen=True, slots=True)
class Explanation:
    """Why a job is where it is, and when that will change."""

    id: int | None  # None in a dry run
    at: float  # the moment that it describes
    state: JobState
    reason: Reason
    position: int | None  # among the waiting jobs, from 1
    waiting: int  # how many jobs wait in all
    promised_start: float | None  # the latest that it will start
    voided: Reason | None  # what cost it a promise, in this wait
    interruptions: tuple[Interruption, ...]
    budget: Budget | None  # of its project, if that still exists
    levels: tuple[Level, ...]  # from the top of the tree; only those with rivals
    emulated: bool
    estimate: Estimate | None = None  # None unless it waits, and a forecast could be made in time
    text: tuple[str, ...] = ()  # all of this in plain sentences, a paragraph each


@dataclass(frozen=True, slots=True)
class ServerInfo:
    version: str
    cluster: str
    emulated: bool
    config: str | None  # the cluster file it was given; None if it serves the machine as it found it
    nodes: int
    gpus: int
    why_no_gpus: str | None
    projects: tuple[str, ...]
    lookback: float


@dataclass(frozen=True, slots=True)
class Farewell:
    """What a server leaves behind as it stops."""

    running: tuple[JobSummary, ...]  # they keep running
    waiting: int  # they start once a server is back


@dataclass(frozen=True, slots=True)
class Problem:
    code: str  # bad_input, unauthorized, not_found, too_large, unavailable or internal
    message: str


@dataclass(frozen=True, slots=True)
class ErrorBody:
    error: Problem
