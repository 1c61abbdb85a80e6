"""The scheduler's working records. Only the scheduler package sees them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rota._model.cluster import NodeSpec, NodeState
from rota._model.jobs import Clause, JobSpec, JobState, Member, Role, Shape
from rota._model.reasons import Chosen, Pledged, Reason, Route
from rota._model.settings import PolicySettings
from rota._model.slices import Sizes
from rota._model.units import NEVER
from rota._scheduler.grids import Grid, Mask, Slot, Split
from rota._scheduler.ledger import Account
from rota._scheduler.snapshot import Promise
from rota._scheduler.tallies import NodeSet, Tally

REASON_BY_ROUTE = {route: Chosen(route) for route in Route}


@dataclass(slots=True, eq=False)
class Domain:
    name: str
    count: int
    shift: int  # its nodes' fields are side by side
    bits: NodeSet  # its nodes, shifted down by `shift` so that a large cluster's domains stay small

    @property
    def nodes(self) -> NodeSet:
        return self.bits << self.shift

    def count_in(self, nodes: NodeSet) -> int:
        return (nodes >> self.shift & self.bits).bit_count()


@dataclass(slots=True, eq=False)
class Node:
    spec: NodeSpec  # without its MIG GPUs, which no tally counts
    index: int
    shift: int  # of its field
    units: int  # charged for one of its GPUs
    idle: list[int]  # indexes of the GPUs that no run holds
    state: NodeState = NodeState.UP
    runs: dict["Run", "Need"] = field(default_factory=dict)
    claims: dict["Claim", "Need"] = field(default_factory=dict)  # due, in the order they will be served
    reservation: "Claim | None" = None  # not yet due
    open: int = 0  # GPUs that a job could have now
    available: int = 0  # GPUs that a job could have once the stopping runs are gone
    failed_launches: int = 0
    domains: tuple["Domain | None", ...] = ()  # by depth, down to the node itself
    spare_for: "Run | None" = None  # keeps it as a spare
    closes_at: float = NEVER  # planned maintenance
    split: Split | None = None

    @property
    def full_spec(self) -> NodeSpec:
        return self.split.spec if self.split else self.spec

    def holders(self) -> list["Job"]:
        """The jobs that run here, are about to, or keep it as a spare."""
        runs = [*self.runs, self.spare_for] if self.spare_for else self.runs
        return [run.job for run in runs] + [claim.job for claim in self.claims]


@dataclass(frozen=True, slots=True)
class Need:
    """What is asked of one node."""

    gpus: int
    cpus: int = 0
    memory: int = 0
    in_islands: tuple[int, ...] = ()  # parts of the GPUs, each of which must come from one island
    slot: Slot | None = None  # a MIG instance, in place of any GPUs

    def __add__(self, other: "Need") -> "Need":
        in_islands = self.in_islands + other.in_islands
        return Need(self.gpus + other.gpus, self.cpus + other.cpus, self.memory + other.memory, in_islands)


@dataclass(frozen=True, slots=True)
class Layout:
    """A role's rules, with each level as a depth in the topology."""

    sizes: tuple[int, ...]  # of its groups, spares included; only the last may be smaller
    pack: int | None
    groups_apart: int | None
    nodes_apart: int | None
    gather: int | None  # preferred
    scatter_groups: int | None
    scatter_nodes: int | None


@dataclass(slots=True, eq=False)
class Part:
    """A role, worked out against this cluster."""

    role: Role
    need: Need  # of its largest member
    needs: tuple[Need, ...]  # of each member, in rank order
    lift: Tally  # for its smallest member; see NodeBits.lift
    eligible: NodeSet  # nodes that could hold that member if they were empty
    pools: tuple[NodeSet, ...]  # the members all come from one of these, so a role never mixes GPU types
    counts_host: bool  # CPUs or memory can run out for it
    count: int  # nodes, spares included
    layout: Layout | None  # None if any nodes will do


@dataclass(frozen=True, slots=True, eq=False)
class Cuts:
    """The MIG instances that could hold a job."""

    nodes: NodeSet
    sizes: Mapping[Grid, Sizes]
    host: Need  # its CPUs and memory
    part: float  # of a GPU, at its best size
    pool: int  # the GPUs that it could use
    takes_any: bool  # it fits wherever any slice comes free
    # These are set for one search:
    promised: Mapping[Node, Mask] = field(default_factory=dict)  # to other jobs, and in its way
    may_grow_to: float = 0.0  # part of a GPU


@dataclass(slots=True, eq=False)
class Form:
    """A shape, worked out against this cluster. Jobs of one shape share one."""

    shape: Shape
    parts: tuple[Part, ...]
    gpus: int
    width: int  # members
    counts_host: bool
    plain: bool  # one role, for which any nodes with room will do
    within: int | None  # a depth in the topology
    preferred: "Form | None"  # the same with its preferences made strict, if it has any and they can be met
    extent: float  # `gpus`, or the part of one that it asks for
    cuts: Cuts | None = None  # if it could run on a MIG GPU
    whole: "Form | None" = None  # if it has `cuts`, and would rather have an ordinary GPU


Seat = tuple[Node, int, Need]  # a node, a role's index and a need
Seats = list[Seat]  # each member's in rank order, then any spares'


@dataclass(slots=True, eq=False)
class Job:
    spec: JobSpec
    id: int
    shape: Shape  # the spec's, less any nodes that it avoids
    form: Form
    project: Account
    user: Account
    queued_at: float
    min_runtime: float  # of its next attempt; less than asked when the time limit is near
    state: JobState = JobState.QUEUED
    attempts: int = 0
    ran: float = 0.0
    run: "Run | None" = None
    claim: "Claim | None" = None
    voided: Reason | None = None
    unmet: tuple[Clause, ...] = ()  # of its dependencies
    array: "Array | None" = None
    over_limit: bool = False  # it is in its array's `line`
    gave_way: bool = False  # to a colleague, last time; its user's standing alone then says when it is back
    failures: tuple[str, ...] = ()  # as in JobRecord
    failed_at: float | None = None  # set while it waits out a back-off

    @property
    def held_back(self) -> bool:
        return bool(self.unmet) or self.spec.hold is not None or self.failed_at is not None or self.over_limit

    def retry_at(self, settings: PolicySettings) -> float:
        assert self.failed_at is not None
        return self.failed_at + min(
            settings.retry_backoff * 2.0 ** (len(self.failures) - 1), settings.max_retry_backoff
        )

    @property
    def mendable(self) -> bool:
        """Whether it would have other nodes to keep, on losing one."""
        return self.spec.resumable and (self.form.width > 1 or self.form.parts[0].count > 1)


@dataclass(slots=True, eq=False)
class Array:
    """An array with unfinished tasks."""

    id: int
    limit: int | None
    tasks: dict[int, Job] = field(default_factory=dict)  # the unfinished ones
    unstarted: list[Job] = field(default_factory=list)  # some may have started or ended since
    placed: set[int] = field(default_factory=set)  # with a limit: those that are queued, running or stopping
    line: list[int] = field(default_factory=list)  # a heap of those that wait for a place
    failed: bool = False  # a task has ended without success


@dataclass(slots=True, eq=False)
class Run:
    """An attempt that has not ended."""

    job: Job
    start: float
    protected_until: float
    members: tuple[Member, ...]
    needs: dict[Node, Need]
    tally: Tally
    units: int
    express: bool
    protected: bool = False  # until its protection has run out, or it is told to stop
    stop_reason: Reason | None = None
    stopped_at: float | None = None
    leaving: bool = False  # it is stopping, and others may count on its GPUs
    spares: tuple[Node, ...] = ()
    short_since: float | None = None  # when it last had all its members, if some are lost
    forfeit: Reason | None = None  # why its protection was ended early


@dataclass(slots=True, eq=False)
class Claim:
    """A queued job's hold on named nodes. Until it is due it is a reservation, and the nodes keep working."""

    job: Job
    seats: Seats
    needs: dict[Node, Need]
    nodes: NodeSet
    due: float
    start_by: float
    route: Route
    amount: int  # of promised time, already counted in the standing
    holding: bool = False  # its victims are stopping, and it has first call on the nodes
    # For a gang under repair, the ranks that have no seat yet. Until they do, `start_by` only ends the wait.
    gaps: tuple[int, ...] = ()
    spared: frozenset[Run] = frozenset()  # runs on its nodes that it was not entitled to stop
    pledge: Pledged | None = None  # if it began as a reservation

    @property
    def protected_until(self) -> float:
        """The latest that the job's protection can end."""
        if run := self.job.run:  # a replaced member gets none of its own
            return max(self.start_by, run.protected_until)
        return self.start_by + self.job.min_runtime

    @property
    def kept(self) -> NodeSet:
        """The nodes that others must leave in time. The promise of an instance alone keeps only its slices."""
        need = self.seats[0][2] if self.job.form.cuts else None
        return 0 if need and need.slot and not (need.cpus or need.memory) else self.nodes

    def promise(self) -> Promise:
        names = tuple([node.spec.name for node, _, _ in self.seats])
        reason = self.pledge or REASON_BY_ROUTE[self.route]
        slot = self.seats[0][2].slot if self.seats else None
        instance = slot.member(names[0]) if slot else None
        return Promise(self.job.id, names, self.due, self.start_by, reason, self.holding, self.gaps, instance)


def units_of(seats: Seats) -> int:
    """An instance pays for the slices that it computes with, as the job did not choose what else it blocks."""
    return sum([round(node.units * need.slot.part) if need.slot else node.units * need.gpus for node, _, need in seats])


def needs_by_node(seats: Seats) -> dict[Node, Need]:
    if len(seats) == 1:
        return {seats[0][0]: seats[0][2]}
    needs: dict[Node, Need] = {}
    for node, _, need in seats:
        needs[node] = needs[node] + need if node in needs else need
    return needs
