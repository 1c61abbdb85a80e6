"""The nodes, what holds them, and indexes of what is left."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable, Iterator

from rota._model.cluster import ClusterSpec, NodeState
from rota._model.jobs import Member
from rota._model.units import NEVER, UNITS_PER_GPU
from rota._scheduler.forms import Forms
from rota._scheduler.grids import Grid, split_of
from rota._scheduler.islands import idle_by_island, is_choosy, loads, take_gpus
from rota._scheduler.state import Claim, Domain, Form, Job, Need, Node, Run, Seats, needs_by_node
from rota._scheduler.tallies import NodeBits, NodeSet, Tally
from rota._scheduler.topology import Topology, in_tree_order

Room = tuple[Tally, NodeSet, int]  # GPUs within reach, the nodes allowed, and the fleet's epoch
_RELEASES_REMEMBERED = 16


class Fleet:
    def __init__(self, cluster: ClusterSpec) -> None:
        self.bits = NodeBits(len(cluster.nodes), max((node.gpus for node in cluster.nodes), default=0))
        grids: list[Grid] = []
        self.nodes = [
            Node(
                spec.without_mig(),
                index,
                self.bits.shift(index),
                round(UNITS_PER_GPU * cluster.gpu_weights.get(spec.gpu_type, 1)),
                idle=[gpu for gpu in range(spec.gpus) if gpu not in spec.mig],
                split=split_of(spec, grids),
            )
            for index, spec in enumerate(in_tree_order(cluster))
        ]
        self.node_by_name = {node.spec.name: node for node in self.nodes}
        self.gpus = cluster.gpus
        self.size: Tally = sum(node.spec.gpus << node.shift for node in self.nodes)
        self.with_gpus: NodeSet = self.bits.at_least(self.size, 1)
        self.up: NodeSet = self.bits.everyone
        self._above_fields = self.up.bit_length()
        self.capacity = sum(node.units * node.full_spec.gpus for node in self.nodes)  # in service
        self.open: Tally = 0
        self.available: Tally = 0
        self.open_gpus = 0
        self.available_gpus = 0
        # Rises whenever room may have appeared in a way that no tally shows.
        self.epoch = 0
        self._released: dict[int, NodeSet] = {}  # by epoch, where all that changed was the end of a reservation
        self.awaits_exit = False  # a job could use available GPUs now, but cannot wait out a grace period for them
        self.reservations: list[Claim] = []  # by due time
        self.unreserved: NodeSet = self.up
        self._unkept: NodeSet = self.up  # and those on which only an instance is reserved
        self.wanting_slots: dict[Form, dict[Job, None]] = {}  # the queued jobs that could use a MIG GPU
        self._default_grace = cluster.policy.default_grace
        self._dues: list[float] = []
        self._usable_by_due: list[NodeSet] | None = None
        self.spares: NodeSet = 0  # kept for running gangs, and lent only to free jobs
        self.gang_domains: Counter[Domain] = Counter()  # the innermost ones that running gangs are packed in
        self._closings: dict[float, NodeSet] = {}
        self.topology = Topology(cluster, self.nodes, self.bits)
        self.forms = Forms(self.nodes, self.bits, self.topology)
        for node in self.nodes:
            self.refresh(node)

    def tally(self, needs: dict[Node, Need]) -> Tally:
        """An instance leaves a mark above the fields, so that a reach differs when other instances are within it."""
        if self.forms.any_cuts:
            for node, need in needs.items():
                if need.slot:
                    return need.slot.mask * (node.index + 1) << self._above_fields
        return sum([need.gpus << node.shift for node, need in needs.items()])

    def set_of(self, nodes: Iterable[Node]) -> NodeSet:
        """Each node may be given only once."""
        return sum([1 << node.shift for node in nodes]) * self.bits.top

    def members(self, nodes: NodeSet) -> Iterator[Node]:
        return map(self.nodes.__getitem__, self.bits.indexes(nodes))

    # Holders

    def refresh(self, node: Node) -> None:
        """Bring the indexes up to date with one node."""
        now_open = available = 0
        if node.split:
            node.split.held, node.split.claimed = _slices(node.runs.values()), _slices(node.claims.values())
        if node.state is NodeState.UP:
            now_open = len(node.idle)
            for need in node.claims.values():
                # GPUs that come free for a claim on one island must be left as they lie until it has chosen.
                now_open -= node.spec.gpus if is_choosy(node, need) else need.gpus
            available = now_open
            for run, need in node.runs.items():
                if run.leaving:
                    available += need.gpus
            now_open, available = max(now_open, 0), max(available, 0)
        if change := now_open - node.open:
            node.open = now_open
            self.open += change << node.shift
            self.open_gpus += change
        if change := available - node.available:
            node.available = available
            self.available += change << node.shift
            self.available_gpus += change

    def assign(self, seats: Seats) -> tuple[Member, ...]:
        """Take GPUs off the nodes' idle lists."""
        if len(seats) == 1:
            node, role, need = seats[0]
            if need.slot:
                return (need.slot.member(node.spec.name),)
            return (Member(node.spec.name, take_gpus(node, need.gpus), role),)
        members = {}
        choosy = [(node, need.gpus) for node, _, need in seats if need.in_islands]
        for rank, (node, role, need) in sorted(enumerate(seats), key=lambda pair: not pair[1][2].in_islands):
            del choosy[:1]
            then = [gpus for other, gpus in choosy if other is node] if choosy else ()
            members[rank] = Member(node.spec.name, take_gpus(node, need.gpus, then), role)
        return tuple([members[rank] for rank in range(len(seats))])

    def retake(self, members: Iterable[Member], form: Form) -> dict[Node, Need]:
        """Take named GPUs off the idle lists, and say what the members hold."""
        seats = []
        for member in members:
            if not member.lost:
                node, role = self.node_by_name[member.node], form.shape.roles[member.role]
                node.idle = [gpu for gpu in node.idle if gpu not in member.gpus]
                slot = node.split.grid.slot_of(member) if node.split else None
                seats.append(
                    (node, member.role, Need(0 if slot else len(member.gpus), role.cpus, role.memory, (), slot))
                )
        return needs_by_node(seats)

    def occupy(self, run: Run) -> None:
        for node, need in run.needs.items():
            node.runs[run] = need
            self.refresh(node)
        if run.job.form.width > 1 or run.spares:
            self.gang_domains.update(self._packed_in(run))
            for node in () if run.stop_reason else run.spares:
                node.spare_for = run
                self.spares |= self.bits.only(node.index)

    def _packed_in(self, run: Run) -> set[Domain]:
        form, depth = run.job.form, self.topology.innermost
        if form.within is None and all(part.layout is None or part.layout.pack is None for part in form.parts):
            return set()
        return {domain for node in run.needs if (domain := node.domains[depth])}

    def vacate(self, run: Run) -> None:
        for member in run.members:
            if member.gpus and not run.needs[self.node_by_name[member.node]].slot:
                idle = self.node_by_name[member.node].idle
                idle += member.gpus
                idle.sort()
        if run.job.form.width > 1 or run.spares:
            self.gang_domains -= Counter(self._packed_in(run))
            self.give_up_spares(run)
        for node in run.needs:
            del node.runs[run]
            self.refresh(node)
        self.epoch += run.job.form.counts_host or self.awaits_exit or self.forms.choosy
        self.awaits_exit = False

    def give_up_spares(self, run: Run) -> None:
        for node in run.spares:
            if node.spare_for is run:
                node.spare_for = None
                self.spares ^= self.bits.only(node.index)
                self.epoch += 1

    def set_closing(self, node: Node, at: float) -> None:
        only = self.bits.only(node.index)
        if node.closes_at < NEVER and (others := self._closings.pop(node.closes_at) ^ only):
            self._closings[node.closes_at] = others
        if at < NEVER:
            self._closings[at] = self._closings.get(at, 0) | only
        node.closes_at = at
        self.epoch += 1

    def closing_before(self, time: float) -> NodeSet:
        return sum([nodes for at, nodes in self._closings.items() if at < time])

    def set_state(self, node: Node, state: NodeState) -> None:
        if change := (state is NodeState.UP) - (node.state is NodeState.UP):
            self.up ^= self.bits.only(node.index)
            self.capacity += change * node.units * node.full_spec.gpus
        node.state = state
        self.refresh(node)
        self._reservations_changed()
        self.epoch += 1

    def add_claim(self, claim: Claim) -> None:
        if claim.holding:
            for node, need in claim.needs.items():
                node.claims[claim] = need
                self.refresh(node)
        else:
            for node in claim.needs:
                node.reservation = claim
            insort(self.reservations, claim, key=lambda other: other.due)
            self._reservations_changed()

    def remove_claim(self, claim: Claim) -> None:
        if claim.holding:
            for node in claim.needs:
                del node.claims[claim]
                self.refresh(node)
            self.epoch += claim.job.form.counts_host or self.forms.choosy
        else:
            for node in claim.needs:
                node.reservation = None
            self.reservations.remove(claim)
            self.epoch += 1
            self._released[self.epoch] = claim.nodes
            if len(self._released) > _RELEASES_REMEMBERED:
                del self._released[next(iter(self._released))]
            self._reservations_changed()

    def _reservations_changed(self) -> None:
        self._usable_by_due = None
        self._unkept = self.unreserved = self.up & ~sum(claim.nodes for claim in self.reservations)
        if self.forms.any_cuts:
            self._unkept = self.up & ~sum(claim.kept for claim in self.reservations)

    def note_waiting(self, job: Job, *, waits: bool) -> None:
        if waits:
            self.wanting_slots.setdefault(job.form, {})[job] = None
        elif job in (jobs := self.wanting_slots.get(job.form, {})):
            del jobs[job]
            if not jobs:
                del self.wanting_slots[job.form]

    # Quick ways to know that a search would be in vain

    def room(self, reach: Tally, nodes: NodeSet) -> Room:
        return reach, nodes, self.epoch

    def no_more_room(self, before: Room | None, reach: Tally, nodes: NodeSet) -> bool:
        if before is None:
            return False
        had, allowed, epoch = before
        if self.wanting_slots and (had ^ reach) >> self._above_fields:
            return False
        if epoch != self.epoch or allowed != nodes:
            opened = nodes & ~allowed
            for since in range(epoch + 1, self.epoch + 1):
                if since not in self._released:
                    return False
                opened |= self._released[since]
            if opened & nodes & (reach + self.forms.least):
                return False
        return had == reach or self.bits.covers(had, reach) & nodes == nodes

    def longest_protection(self, reach: Tally, nodes: NodeSet) -> float:
        """The latest that any job started within `reach` could be protected until."""
        nodes &= reach + self.forms.least
        if nodes & self._unkept:
            return NEVER
        if nodes:
            for claim in reversed(self.reservations):
                if claim.nodes & nodes:
                    return claim.due
        return -NEVER

    def usable(self, protected_until: float, grace: float) -> NodeSet:
        """The nodes in service that a run on such terms would leave in time for their reservations and closings."""
        if self._usable_by_due is None:
            self._dues = [claim.due for claim in self.reservations]
            self._usable_by_due = [self.up]
            for claim in self.reservations:
                self._usable_by_due.append(self._usable_by_due[-1] & ~claim.kept)
        nodes = self._usable_by_due[bisect_left(self._dues, protected_until)]
        if grace > self._default_grace:  # every promise allows for the default
            nodes &= ~sum(claim.kept for claim in self.reservations if claim.due + grace > claim.start_by)
        return nodes & ~self.closing_before(protected_until) if self._closings else nodes


def _slices(needs: Iterable[Need]) -> int:
    mask = 0
    for need in needs:
        mask |= need.slot.mask if need.slot else 0
    return mask


def is_vacant(node: Node, need: Need) -> bool:
    """Whether no run has the GPUs or the instance that are asked for, and nothing blocks them."""
    if need.slot:
        return node.split is not None and not need.slot.mask & (node.split.held | node.split.blocked)
    return len(node.idle) >= need.gpus


def could_hold(node: Node, need: Need) -> bool:
    """If it were empty."""
    spec = node.spec
    if spec.gpus < need.gpus or (spec.cpus or NEVER) < need.cpus or (spec.memory or NEVER) < need.memory:
        return False
    return not is_choosy(node, need) or bool(loads(need.in_islands, [len(island) for island in spec.islands]))


def host_left(node: Node, *, once_stopped: bool) -> tuple[float, float]:
    """The CPUs and memory that nothing holds or has claimed, now or once the stopping runs are gone."""
    cpus, memory = node.spec.cpus or NEVER, node.spec.memory or NEVER
    staying = (need for run, need in node.runs.items() if not (once_stopped and run.leaving))
    for need in (*staying, *node.claims.values()):
        cpus -= need.cpus
        memory -= need.memory
    return max(cpus, 0), max(memory, 0)  # a claim and its victims together may be more than the node has


def has_arrived(claim: Claim) -> bool:
    """Whether each of a claim's nodes has room for it, after the older claims there."""
    for node in claim.needs:
        gpus, cpus, memory = len(node.idle), node.spec.cpus or NEVER, node.spec.memory or NEVER
        for other, need in node.claims.items():
            gpus, cpus, memory = gpus - need.gpus, cpus - need.cpus, memory - need.memory
            if other is claim:
                break
        if gpus < 0 < need.gpus or (need.in_islands and not loads(need.in_islands, idle_by_island(node))):
            return False
        if need.slot and not is_vacant(node, need):
            return False
        if need.cpus or need.memory:
            held = node.runs.values()
            if cpus < sum(other.cpus for other in held) or memory < sum(other.memory for other in held):
                return False
    return True
