"""The nodes, what holds them, and indexes of what is left."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator

from rota._model.cluster import ClusterSpec, NodeState
from rota._model.jobs import Member, Role, Shape
from rota._model.units import NEVER, UNITS_PER_GPU
from rota._scheduler.lanes import Lanes, NodeSet, Tally
from rota._scheduler.state import Claim, Form, Need, Node, Part, Run, Seats

Room = tuple[Tally, NodeSet, int]  # GPUs within reach, the nodes allowed, and the fleet's epoch


class Fleet:
    def __init__(self, cluster: ClusterSpec) -> None:
        self.lanes = Lanes(len(cluster.nodes), max((node.gpus for node in cluster.nodes), default=0))
        self.nodes = [
            Node(
                spec,
                index,
                self.lanes.shift(index),
                round(UNITS_PER_GPU * cluster.gpu_weights.get(spec.gpu_type, 1)),
                idle=list(range(spec.gpus)),
            )
            for index, spec in enumerate(cluster.nodes)
        ]
        self.node_by_name = {node.spec.name: node for node in self.nodes}
        self.gpus = cluster.gpus
        self.size: Tally = sum(node.spec.gpus << node.shift for node in self.nodes)
        self._least = self.lanes.lift(1)  # for the smallest member that any job has had
        self.with_gpus: NodeSet = self.lanes.at_least(self.size, 1)
        self.up: NodeSet = self.lanes.everyone
        self.capacity = sum(node.units * node.spec.gpus for node in self.nodes)  # in service
        self.open: Tally = 0
        self.spare: Tally = 0
        self.open_gpus = 0
        self.spare_gpus = 0
        # Rises whenever room may have appeared in a way that no tally shows.
        self.epoch = 0
        self.reservations: list[Claim] = []  # by due time
        self.unreserved: NodeSet = self.up
        self._default_grace = cluster.policy.default_grace
        self._dues: list[float] = []
        self._usable_by_due: list[NodeSet] | None = None
        self._form_by_shape: dict[Shape, Form] = {}
        self._nodes_by_build: dict[tuple[str, int, int | None, int | None], NodeSet] = {}
        for node in self.nodes:
            build = node.spec.gpu_type, node.spec.gpus, node.spec.cpus, node.spec.memory
            self._nodes_by_build[build] = self._nodes_by_build.get(build, 0) | self.lanes.only(node.index)
            self.refresh(node)

    def tally(self, needs: dict[Node, Need]) -> Tally:
        return sum([need.gpus << node.shift for node, need in needs.items()])

    def set_of(self, nodes: Iterable[Node]) -> NodeSet:
        """Each node may be given only once."""
        return sum([self.lanes.only(node.index) for node in nodes])

    def members(self, nodes: NodeSet) -> Iterator[Node]:
        return map(self.nodes.__getitem__, self.lanes.indexes(nodes))

    # Shapes

    def form(self, shape: Shape) -> Form:
        if (form := self._form_by_shape.get(shape)) is None:
            form = self._form_by_shape[shape] = self.work_out(shape)
            if any(not part.need.gpus for part in form.parts):
                self._least = self.lanes.lift(0)
        return form

    def work_out(self, shape: Shape) -> Form:
        parts = tuple(self._part(role) for role in shape.roles)
        counts_host = any(part.counts_host for part in parts)
        return Form(shape, parts, shape.gpus, shape.nodes, counts_host)

    def _part(self, role: Role) -> Part:
        each, larger = divmod(role.gpus, role.nodes)
        need, lesser = (Need(gpus, role.cpus, role.memory) for gpus in (each + bool(larger), each))
        nodes_by_type: dict[str, NodeSet] = {}
        counts_host = False
        for (gpu_type, gpus, cpus, memory), nodes in self._nodes_by_build.items():
            holds = gpus >= need.gpus and (cpus or NEVER) >= need.cpus and (memory or NEVER) >= need.memory
            if holds and role.gpu_type in (None, gpu_type):
                key = gpu_type if role.gpus and role.nodes > 1 else ""
                nodes_by_type[key] = nodes_by_type.get(key, 0) | nodes
                counts_host |= bool((cpus and need.cpus) or (memory and need.memory))
        pools = tuple(nodes_by_type.values())
        needs = (need,) * larger + (lesser,) * (role.nodes - larger)
        return Part(role, need, needs, self.lanes.lift(need.gpus), sum(pools), pools, counts_host)

    # Holders

    def refresh(self, node: Node) -> None:
        """Bring the indexes up to date with one node."""
        now_open = spare = 0
        if node.state is NodeState.UP:
            now_open = len(node.idle)
            for need in node.claims.values():
                now_open -= need.gpus
            spare = now_open
            for run, need in node.runs.items():
                if run.stop_reason:
                    spare += need.gpus
            now_open, spare = max(now_open, 0), max(spare, 0)
        if change := now_open - node.open:
            node.open = now_open
            self.open += change << node.shift
            self.open_gpus += change
        if change := spare - node.spare:
            node.spare = spare
            self.spare += change << node.shift
            self.spare_gpus += change

    def assign(self, seats: Seats) -> tuple[Member, ...]:
        """Take GPUs off the nodes' idle lists."""
        members = []
        for node, role, need in seats:
            members.append(Member(node.spec.name, tuple(node.idle[: need.gpus]), role))
            del node.idle[: need.gpus]
        return tuple(members)

    def occupy(self, run: Run) -> None:
        for node, need in run.needs.items():
            node.runs[run] = need
            self.refresh(node)

    def vacate(self, run: Run) -> None:
        for member in run.members:
            idle = self.node_by_name[member.node].idle
            idle += member.gpus
            idle.sort()
        for node in run.needs:
            del node.runs[run]
            self.refresh(node)
        self.epoch += run.job.form.counts_host

    def set_state(self, node: Node, state: NodeState) -> None:
        if change := (state is NodeState.UP) - (node.state is NodeState.UP):
            self.up ^= self.lanes.only(node.index)
            self.capacity += change * node.units * node.spec.gpus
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
            self.epoch += claim.job.form.counts_host
        else:
            for node in claim.needs:
                node.reservation = None
            self.reservations.remove(claim)
            self.epoch += 1
            self._reservations_changed()

    def _reservations_changed(self) -> None:
        self._usable_by_due = None
        self.unreserved = self.up & ~sum(claim.nodes for claim in self.reservations)

    # Quick ways to know that a search would be in vain

    def no_more_room(self, before: Room | None, reach: Tally, nodes: NodeSet) -> bool:
        if before is None or before[2] != self.epoch or before[1] != nodes:
            return False
        return before[0] == reach or self.lanes.covers(before[0], reach) & nodes == nodes

    def longest_protection(self, reach: Tally, nodes: NodeSet) -> float:
        """The latest that any job started within `reach` could be protected until."""
        nodes &= reach + self._least
        if nodes & self.unreserved:
            return NEVER
        if nodes:
            for claim in reversed(self.reservations):
                if claim.nodes & nodes:
                    return claim.due
        return -NEVER

    def usable(self, protected_until: float, grace: float) -> NodeSet:
        """The nodes in service that a run on such terms would leave in time for their reservations."""
        if self._usable_by_due is None:
            self._dues = [claim.due for claim in self.reservations]
            self._usable_by_due = [self.up]
            for claim in self.reservations:
                self._usable_by_due.append(self._usable_by_due[-1] & ~claim.nodes)
        nodes = self._usable_by_due[bisect_left(self._dues, protected_until)]
        if grace > self._default_grace:  # every promise allows for the default
            nodes &= ~sum(claim.nodes for claim in self.reservations if claim.due + grace > claim.start_by)
        return nodes


def host_left(node: Node, *, once_stopped: bool) -> tuple[float, float]:
    """The CPUs and memory that nothing holds or has claimed, now or once the stopping runs are gone."""
    cpus, memory = node.spec.cpus or NEVER, node.spec.memory or NEVER
    staying = (need for run, need in node.runs.items() if not (once_stopped and run.stop_reason))
    for need in (*staying, *node.claims.values()):
        cpus -= need.cpus
        memory -= need.memory
    return cpus, memory


def has_arrived(claim: Claim) -> bool:
    """Whether each of a claim's nodes has room for it, after the older claims there."""
    for node in claim.needs:
        gpus, cpus, memory = len(node.idle), node.spec.cpus or NEVER, node.spec.memory or NEVER
        for other, need in node.claims.items():
            gpus, cpus, memory = gpus - need.gpus, cpus - need.cpus, memory - need.memory
            if other is claim:
                break
        if gpus < 0 < need.gpus:
            return False
        if need.cpus or need.memory:
            held = node.runs.values()
            if cpus < sum(other.cpus for other in held) or memory < sum(other.memory for other in held):
                return False
    return True
