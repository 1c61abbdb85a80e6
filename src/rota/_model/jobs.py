"""A job as the scheduler knows it: what it needs and on what terms, but not what it runs."""

from dataclasses import dataclass
from enum import StrEnum

from rota._model.geometry import Spot
from rota._model.slices import Slicing


class JobState(StrEnum):
    HELD = "held"  # waits for other jobs, to be released, to be retried, or for a place within its array's limit
    QUEUED = "queued"
    RUNNING = "running"
    STOPPING = "stopping"  # signalled, and in its grace period
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    PREEMPTED = "preempted"  # for good, as it is not resumable

    @property
    def final(self) -> bool:
        return self not in _LIVE


_LIVE = frozenset({JobState.HELD, JobState.QUEUED, JobState.RUNNING, JobState.STOPPING})


class Outcome(StrEnum):
    """How one attempt ended."""

    COMPLETED = "completed"
    FAILED = "failed"
    PREEMPTED = "preempted"
    CANCELLED = "cancelled"
    TIMED_OUT = "timed_out"
    NODE_FAILED = "node_failed"
    LAUNCH_FAILED = "launch_failed"


NODE_LEVEL = "node"  # beneath the levels that the operator names
ISLAND_LEVEL = "island"  # GPUs of one node that share a bus


@dataclass(frozen=True, slots=True)
class Rules:
    """Where a role's nodes must be, or had best be, in relation to each other. Each names a level."""

    group: int = 0  # nodes in each group, by rank; the last may be smaller. 0 makes them all one group
    pack: str | None = None  # each group is within one domain
    prefer_pack: str | None = None
    # With groups, no two share a domain. Without them, or at a level below `pack`, no two nodes do.
    spread: str | None = None
    prefer_spread: str | None = None
    one_island: bool = False  # each member's GPUs are within one island

    @property
    def packed_in(self) -> str | None:
        """A group can be in a different rack from the others only if it is in one."""
        return self.pack or (self.spread if self.group else None)


@dataclass(frozen=True, slots=True)
class Role:
    """A set of like members of a gang, each on a node of its own. Most jobs have one role."""

    gpus: int  # over all its nodes, split as evenly as can be
    nodes: int = 0  # 0 asks for the fewest that hold `gpus`; admission fills it in
    gpu_type: str | None = None
    cpus: int = 0  # for each node; 0 sets none aside
    memory: int = 0  # bytes for each node; 0 sets none aside
    name: str = ""
    rules: Rules = Rules()
    spares: int = 0  # whole nodes kept beside each group, charged to the job and lent to free jobs
    slicing: Slicing | None = None  # it wants only part of its one GPU
    no_mig: bool = False  # it cannot use a MIG instance, even of a whole GPU

    @property
    def spare_gpus(self) -> int:
        return self.spares and self.spares * len(self.groups()) * self.gpus // self.nodes

    def groups(self) -> list[range]:
        """The role's members, by their place in the role."""
        size = self.rules.group or self.nodes
        return [range(first, min(first + size, self.nodes)) for first in range(0, self.nodes, size)]


@dataclass(frozen=True, slots=True)
class Shape:
    """Everything that decides where a job fits."""

    roles: tuple[Role, ...]  # in rank order; members of different roles may share a node
    within: str | None = None  # a level: the whole job is within one domain
    prefer_within: str | None = None
    exclude: tuple[str, ...] = ()  # nodes that it is never given

    @property
    def gpus(self) -> int:
        return sum(role.gpus for role in self.roles)

    @property
    def nodes(self) -> int:
        return sum(role.nodes for role in self.roles)

    @property
    def slicing(self) -> Slicing | None:
        """A job that asks for part of a GPU has one role."""
        return self.roles[0].slicing


@dataclass(frozen=True, slots=True)
class Hold:
    """Somebody's order that a job should not start."""

    by: str
    operator: bool = False  # only an operator may release it
    note: str = ""


@dataclass(frozen=True, slots=True)
class Grant:
    """An operator's protection for one job. It is used up by running, so a new attempt does not renew it."""

    by: str
    through: float  # it lasts until the job has run this many seconds, over all attempts


@dataclass(frozen=True, slots=True)
class ArrayTask:
    """A job's place in an array. The tasks have the `size` ids that follow the array's."""

    id: int  # the array's, which no job has
    index: int
    size: int
    limit: int | None = None  # on how many of the tasks are queued or running at once

    @property
    def task_ids(self) -> range:
        return range(self.id + 1, self.id + 1 + self.size)


class Awaits(StrEnum):
    """What a condition waits for. Of an array, it is asked of every task, except that one failure is enough."""

    SUCCESS = "success"
    FAILURE = "failure"  # any end but success
    END = "end"
    START = "start"  # the first, or an end without one
    TIME = "time"  # what START with a delay becomes, once the job has started
    NEVER = "never"  # the job had ended the wrong way by the time that this one was submitted


@dataclass(frozen=True, slots=True)
class Condition:
    awaits: Awaits
    job: int  # or an array
    seconds: float = 0.0  # for START, the delay; for TIME, the moment
    tasks: int = 0  # how many, if `job` is an array

    @property
    def job_ids(self) -> range:
        return range(self.job + 1, self.job + 1 + self.tasks) if self.tasks else range(self.job, self.job + 1)

    @property
    def subject(self) -> str:
        return f"{'array' if self.tasks else 'job'} {self.job}"


Clause = tuple[Condition, ...]  # any one of them will do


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
    prefer_wait: float = 0.0  # seconds for which each wait treats the preferred rules as strict
    restart_member: bool = False  # on losing a node, restart only its members, and not the whole gang
    retries: int = 0  # further attempts after failures of its own
    hold: Hold | None = None
    grant: Grant | None = None
    array: ArrayTask | None = None
    # All must be met, as must `after` and `after_any`. A condition on a job that has ended counts as met, so the
    # scheduler amends these whenever that would be untrue.
    clauses: tuple[Clause, ...] = ()
    time_limit_each_attempt: bool = False  # as Slurm counts it, for a batch script

    @property
    def first_id(self) -> int:
        """Its own, or that of its array's first task, under which what the tasks share is stored."""
        return self.array.id + 1 if self.array else self.id

    @property
    def awaited(self) -> tuple[int, ...]:
        """The jobs and arrays that it names, whether or not they have ended."""
        named = (each.job for clause in self.clauses for each in clause if each.awaits is not Awaits.TIME)
        return (*self.after, *self.after_any, *named)

    @property
    def funded(self) -> bool:
        return self.min_runtime > 0

    def counted(self, ran: float) -> float:
        """How much of what earlier attempts ran counts towards its time limit."""
        return 0.0 if self.time_limit_each_attempt else ran


@dataclass(frozen=True, slots=True)
class Member:
    """One rank of an attempt: a node, and the GPUs it holds there."""

    node: str
    gpus: tuple[int, ...]  # indexes on the node
    role: int = 0  # index into the shape's roles
    spot: Spot | None = None  # the MIG instance to make for it, on its one GPU

    @property
    def lost(self) -> bool:
        """Its node failed, and the attempt runs on while it waits for another."""
        return not self.node
