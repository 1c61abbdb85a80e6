"""Where a gang's lost members may go without bending any of its rules."""

from dataclasses import replace

from rota._model.jobs import Rules, Shape
from rota._scheduler.fleet import Fleet
from rota._scheduler.state import Domain, Form, Need, Node, Part, Seats
from rota._scheduler.tallies import NodeSet


class Gang:
    """A job's seats by rank, some of them empty, and its spares."""

    def __init__(self, fleet: Fleet, form: Form, nodes: list[Node | None], spares: list[Node]) -> None:
        self._fleet = fleet
        self._form = form
        self._wanted = [(role, need) for role, part in enumerate(form.parts) for need in part.needs]
        self.nodes = nodes
        self.spares = spares

    @property
    def gaps(self) -> tuple[int, ...]:
        return tuple(rank for rank, node in enumerate(self.nodes) if node is None)

    def seats(self) -> Seats:
        members = [(node, *wanted) for node, wanted in zip(self.nodes, self._wanted, strict=True) if node]
        return members + [(node, 0, Need(node.spec.gpus)) for node in self.spares]

    def seat_for(self, rank: int, node: Node) -> Seats:
        return [(node, *self._wanted[rank])]

    def role_of(self, rank: int) -> int:
        return self._wanted[rank][0]

    def _part(self, rank: int) -> Part:
        return self._form.parts[self.role_of(rank)]

    def _role_ranks(self, rank: int) -> range:
        first = sum(part.role.nodes for part in self._form.parts[: self.role_of(rank)])
        return range(first, first + self._part(rank).role.nodes)

    def group_of(self, rank: int) -> range:
        """The ranks that must share a domain with this one."""
        part, ranks = self._part(rank), self._role_ranks(rank)
        if part.layout is None or part.layout.pack is None:
            return range(rank, rank + 1)
        return next(ranks[group.start : group.stop] for group in part.role.groups() if rank - ranks.start in group)

    def home(self, rank: int, *, preferred: bool = False) -> Domain | None:
        """The domain that the rest of a rank's group is in, if it has to be in one and any of it is left."""
        form = self._form.preferred if preferred else self._form
        layout = form.parts[self.role_of(rank)].layout if form else None
        if form is None or layout is None or layout.pack is None:
            return None
        ranks = Gang(self._fleet, form, self.nodes, []).group_of(rank)
        return next((node.domains[layout.pack] for rank in ranks if (node := self.nodes[rank])), None)

    def level_of(self, rank: int) -> str | None:
        """That of its `home`."""
        return self._part(rank).role.rules.packed_in

    def room_for(self, rank: int) -> NodeSet:
        """The nodes that a rank, or its whole group once that has been emptied, could be moved to."""
        fleet, part, group = self._fleet, self._part(rank), self.group_of(rank)
        seated = [node for node in self.nodes if node]
        peers = {other: node for other in self._role_ranks(rank) if (node := self.nodes[other])}
        nodes = part.eligible & ~fleet.set_of(set(seated))
        if peers:
            nodes &= next((pool for pool in part.pools if pool & fleet.set_of(peers.values())), 0)
        if home := self.home(rank):
            nodes &= home.nodes
        if self._form.within is not None and seated and (whole := seated[0].domains[self._form.within]):
            nodes &= whole.nodes
        for other, node in peers.items() if part.layout else ():
            assert part.layout
            depth = part.layout.nodes_apart
            if depth is None and other not in group:
                depth = part.layout.groups_apart
            if depth is not None and (taken := node.domains[depth]):
                nodes &= ~taken.nodes
        return nodes

    def form_for(self, ranks: list[int]) -> Form:
        """What some ranks of one role need: one rank, or whole groups."""
        part = self._part(ranks[0])
        role = replace(part.role, gpus=part.need.gpus * len(ranks), nodes=len(ranks), spares=0)
        if len(ranks) == 1:
            role = replace(role, rules=Rules(one_island=role.rules.one_island))
        within = None if any(self.nodes) else self._form.shape.within
        form = self._fleet.forms.of(Shape((role,), within))
        return form.whole or form  # a gang cannot use a MIG instance
