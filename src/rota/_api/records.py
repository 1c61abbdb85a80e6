"""The server's answers. Times are seconds since 1970, durations seconds, and memory bytes.

A field added later needs a default, so that a newer client can still read an older server.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rota._api.code import Code
from rota._errors import NotFoundError, suggest
from rota._model.cluster import NodeState
from rota._model.geometry import Spot
from rota._model.health import RepairCounts
from rota._model.jobs import ArrayTask, JobState, Outcome, Rules
from rota._model.positions import Loss
from rota._model.sightings import InstanceSeen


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
class Role:
    """Like ranks of a job, each on a node of its own. A job that named no roles has one, whose name is empty."""

    name: str
    command: tuple[str, ...]
    gpus: int
    nodes: int
    gpu_type: str | None
    cpus: int | None
    memory: int | None
    rules: Rules
    spares: int  # for each group
    placement: str  # the rules and spares, in words


@dataclass(frozen=True, slots=True)
class Rank:
    """One node's part in an attempt."""

    node: str | None  # None while it is lost
    gpus: tuple[int, ...]  # indexes on the node
    limits: Limits | None  # None until it has launched
    role: str
    group: int  # within its role, from 0
    domains: Mapping[str, str]  # by level, each named by its path
    rendezvous: str | None  # its role's
    instance: Spot | None = None  # if its GPU is in MIG mode: the size and first slice of its instance


@dataclass(frozen=True, slots=True)
class Attempt:
    """One run of a job, from its start until no process of it is left."""

    number: int  # from 1
    ranks: tuple[Rank, ...]
    rendezvous: str | None  # host:port, as given to rank 0 in MASTER_ADDR and MASTER_PORT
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
    spares: tuple[str, ...]  # nodes that it pays for, and has not yet needed
    losses: tuple[Loss, ...]  # ranks that lost their node while the others ran on
    unmet: tuple[str, ...]  # a sentence for each preferred rule that its nodes do not meet
    failed_node: str | None = None  # of `failed_rank`
    out_of_memory: bool = False  # the system killed a process of it for going over its memory
    stalled: bool = False  # it was ended for showing no sign of life
    checkpointed: bool = False  # known once it has ended: there was a sign of a checkpoint
    forfeit: Reason | None = None  # why its protection was ended early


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
    role_names: tuple[str, ...]  # empty unless it named roles
    placement: str  # its rules in words, but for those of named roles
    labels: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    warnings: tuple[Reason, ...] = field(default=(), kw_only=True)  # what its owner should know
    # As asked for, by a job that wants part of its one GPU.
    slices: int | None = field(default=None, kw_only=True)
    gpu_memory: int | None = field(default=None, kw_only=True)
    slice_times: Mapping[int, float] = field(default_factory=dict, kw_only=True)
    held_slices: int | None = field(default=None, kw_only=True)  # the size that such a job has now
    array: ArrayTask | None = field(default=None, kw_only=True)  # if it is a task of one

    @property
    def full_id(self) -> str:
        """As lists show it: its id, or for a task, its array's id and its index."""
        return f"{self.array.id}_{self.array.index}" if self.array else str(self.id)


@dataclass(frozen=True, slots=True)
class Job(JobSummary):
    """All that is known of a job, but for its environment, which is never shown."""

    command: tuple[str, ...]  # this, the GPU type, the CPUs and the memory are those of its first role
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
    roles: tuple[Role, ...]  # in rank order
    within: str | None  # a level: the whole job is in one domain
    prefer_within: str | None
    prefer_wait: float
    restart_member: bool
    attempts: tuple[Attempt, ...]
    promised_start: float | None  # the latest it will start, if GPUs are set aside for it
    ended_at: float | None  # set once it has ended for good
    exit_code: int | None  # once it has ended; 0 only if it completed
    revision: int  # rises with every decision about the job
    redacted: bool = False  # it is another user's, so its commands, folder and attempts' details are left empty
    notify: tuple[str, ...] = ()  # when its owner asked to be told, and how
    stall_timeout: float | None = None
    checkpoint_file: str | None = None
    code: Code | None = None  # None if it was submitted from outside git, with no snapshot
    secrets: tuple[str, ...] = ()  # their names
    terminal: bool = False  # it is a shell, for `rota attach`
    retries: int = 0  # allowed in all
    retries_used: int = 0  # the one that it is on, or waits for, included
    retry_at: float | None = None  # when it joins the queue again, if it is waiting out a back-off
    exclude: tuple[str, ...] = ()
    avoided: tuple[str, ...] = ()  # nodes that it keeps failing on, and can do without
    held_by: str | None = None
    granted_by: str | None = None  # the operator who gave it longer protection
    granted_left: float = 0.0  # running time that this still covers
    utilisation: float | None = None  # of its GPUs so far, from 0 to 1; None if unknown. If emulated, it stated this
    idle_gpu_hours: float = 0.0  # in spells that were long enough to be flagged
    dependency: str | None = None  # as it was submitted
    sigterm_after: float | None = None  # seconds from its signal to SIGTERM, for a batch script with --signal

    def rank_of(self, role: str, rank_in_role: int = 0) -> int:
        """The rank in the whole job, as logs and attempts count them."""
        if role not in self.role_names:
            raise NotFoundError(f"Job {self.id} has no role '{role}'. {suggest(role, self.role_names)}")
        *before, own = self.roles[: self.role_names.index(role) + 1]
        if not 0 <= rank_in_role < own.nodes:
            raise NotFoundError(f"Role {role} of job {self.id} has no rank {rank_in_role}. {rank_choice(own.nodes)}")
        return sum(each.nodes for each in before) + rank_in_role


def rank_choice(ranks: int) -> str:
    """To follow the refusal of a rank that does not exist."""
    return f"Its ranks are 0 to {ranks - 1}." if ranks > 1 else "Its only rank is 0."


@dataclass(frozen=True, slots=True)
class JobPage:
    jobs: tuple[JobSummary, ...]
    next: int | None  # the `cursor` for the next page, if there is one
    total: int | None = None  # over all pages; only the queue is counted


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
    windows: tuple[Window, ...]  # the standing is their sum; the lookback comes first
    funded_gpus: float  # held now by funded jobs; a MIG instance is its part of a GPU
    free_gpus: float  # held now by free jobs
    queued_gpus: float
    emulated: bool


@dataclass(frozen=True, slots=True)
class BudgetList:
    budgets: tuple[Budget, ...]  # parents before their children


@dataclass(frozen=True, slots=True)
class MigGpu:
    """A GPU in MIG mode, as its node last saw it."""

    gpu: int  # its index on the node
    model: str
    slices: int
    memory_gb: Mapping[int, float]  # by size
    instances: tuple[InstanceSeen, ...]
    problem: str | None  # why it takes no new job


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    state: NodeState
    causes: tuple[Reason, ...]  # of not being plainly up, the weightiest first; each has the fact `since`
    gpus: int
    idle_gpus: int
    gpu_type: str | None
    cpus: int | None  # None: not counted
    memory: int | None
    labels: Mapping[str, str]
    jobs: tuple[int, ...]
    promised_to: tuple[int, ...]  # waiting jobs for which GPUs here are set aside
    empty_by: float | None  # while it drains: the latest that its jobs will have left
    windows: tuple[int, ...]  # of maintenance, planned or open
    ignored_checks: tuple[str, ...]  # since a forced resume, until they pass
    repairs: RepairCounts
    emulated: bool
    versions: Mapping[str, str] | None = None  # of "rota" and "ray", on a node that has joined
    mig: tuple[MigGpu, ...] = ()  # they are among `gpus`, and count as idle only while wholly so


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
    many_machines: bool = False  # its nodes are those that join
    paused: Reason | None = None  # set while an operator has paused all starts


@dataclass(frozen=True, slots=True)
class Farewell:
    """What a server leaves behind as it stops."""

    running: tuple[JobSummary, ...]  # they keep running
    waiting: int  # they start once a server is back


@dataclass(frozen=True, slots=True)
class Problem:
    code: str  # bad_input, unauthorized, forbidden, not_found, too_large, too_many, too_slow, unavailable or internal
    message: str


@dataclass(frozen=True, slots=True)
class ErrorBody:
    error: Problem
