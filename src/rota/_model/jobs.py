"""A job as the scheduler knows it: what it needs and on what terms, but not what it runs."""

from dataclasses import dataclass
from enum import StrEnum


class JobState(StrEnum):
    HELD = "held"  # waits for other jobs to end
    QUEUED = "queued"
    RUNNING = "running"
    STOPPING = "stopping"  # signalled, and in its grace period
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    PREEMPTED = "preempted"  # for good, as it is not resumable

    @property
    def final(self) -> bool:
        return self not in (JobState.HELD, JobState.QUEUED, JobState.RUNNING, JobState.STOPPING)


class Outcome(StrEnum):
    """How one attempt ended."""

    COMPLETED = "completed"
    FAILED = "failed"
    PREEMPTED = "preempted"
    CANCELLED = "cancelled"
    TIMED_OUT = "timed_out"
    NODE_FAILED = "node_failed"
    LAUNCH_FAILED = "launch_failed"


@dataclass(frozen=True, slots=True)
class Role:
    """A set of like members of a gang, each on a node of its own. Most jobs have one role."""

    gpus: int  # over all its nodes, split as evenly as can be
    nodes: int = 0  # 0 asks for the fewest that hold `gpus`; admission fills it in
    gpu_type: str | None = None
    cpus: int = 0  # for each node; 0 sets none aside
    memory: int = 0  # bytes for each node; 0 sets none aside
    name: str = ""


@dataclass(frozen=True, slots=True)
class Shape:
    """Everything that decides where a job fits."""

    roles: tuple[Role, ...]

    @property
    def gpus(self) -> int:
        return sum(role.gpus for role in self.roles)

    @property
    def nodes(self) -> int:
        return sum(role.nodes for role in self.roles)


@dataclass(frozen=True, slots=True)
class JobSpec:
    id: int
    project: str
    user: str
    shape: Shape
    min_runtime: float  # seconds of protection in each attempt; 0 makes the job free
    grace: float  # seconds between the stop signal and the kill
    resumable: bool = True
    priority: int = 0  # higher goes first, within the project only
    time_limit: float | None = None  # seconds of running, over all attempts
    after: tuple[int, ...] = ()  # jobs that must succeed first
    after_any: tuple[int, ...] = ()  # jobs that must end first, however they do

    @property
    def funded(self) -> bool:
        return self.min_runtime > 0


@dataclass(frozen=True, slots=True)
class Member:
    """One rank of an attempt: a node, and the GPUs it holds there."""

    node: str
    gpus: tuple[int, ...]  # indexes on the node
    role: int = 0  # index into the shape's roles
