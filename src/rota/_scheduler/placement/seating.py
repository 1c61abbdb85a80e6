"""Seating a whole job: its domain, then each of its roles."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain, combinations, repeat
from operator import or_

from rota._scheduler.fleet import Fleet
from rota._scheduler.placement.groups import grouped_nodes
from rota._scheduler.placement.nodes import Choice, Cost, any_nodes
from rota._scheduler.placement.uneven import uneven_nodes
from rota._scheduler.state import Form, Need, Node, Part, Seats
from rota._scheduler.tallies import NodeSet, Tally

Tiers = Callable[[Part], Sequence[NodeSet]]  # sets of candidates, the most promising first; the last holds them all

_DOMAINS_COMPARED = 4
# Roles that share nodes make this a bin packing. This many tries cover every way on a small cluster.
_MOST_TRIES = 3000


def may_fit(form: Form, tally: Tally, nodes: NodeSet) -> bool:
    """A quick test by GPU counts. False is certain; True may yet fail on CPUs, memory or topology."""
    for part in form.parts:
        if ((tally + part.lift) & nodes & part.eligible).bit_count() < part.count:
            return False
    return True


def seat(fleet: Fleet, form: Form, tiers: Tiers, cost: Cost, breadth: int = 1) -> Seats | None:
    """Choose nodes cheaply. A greater `breadth` weighs more of them."""
    if form.plain:
        part = form.parts[0]
        choice = any_nodes(fleet, part, [nodes & part.eligible for nodes in tiers(part)], cost, breadth)
        return [(fleet.nodes[index], 0, part.need) for index in choice[1]] if choice else None
    sets = [tiers(part) for part in form.parts]
    if form.preferred is None:
        return _seat(fleet, form, sets, cost, breadth)
    # A preference is worth a dearer node of the same tier, but not one of a later tier.
    for depth in range(1, max(map(len, sets)) + 1):
        within_reach = [list(accumulate(part_sets[:depth], or_)) for part_sets in sets]
        if seats := _seat(fleet, form.preferred, within_reach, cost, breadth):
            return seats
        if seats := _seat(fleet, form, within_reach, cost, breadth):
            return seats
    return None


def _seat(fleet: Fleet, form: Form, sets: Sequence[Sequence[NodeSet]], cost: Cost, breadth: int) -> Seats | None:
    if form.within is None:
        choices = _choose_roles(fleet, form, sets, cost, breadth, _MOST_TRIES)
        return _seats(fleet, form, choices) if choices else None
    everything = 0
    for part_sets in sets:
        everything |= part_sets[-1]
    domains = [inside for domain, inside in fleet.topology.split(everything, form.within) if domain]
    options, tries = [], _MOST_TRIES // max(1, len(domains))
    for inside in sorted(domains, key=int.bit_count):
        narrowed = [[nodes & inside for nodes in part_sets] for part_sets in sets]
        if choices := _choose_roles(fleet, form, narrowed, cost, breadth, tries):
            options.append(choices)
            if len(options) == breadth * _DOMAINS_COMPARED:
                break
    if not options:
        return None
    return _seats(fleet, form, min(options, key=lambda choices: round(sum([price for price, _ in choices]), 4)))


def _seats(fleet: Fleet, form: Form, choices: list[Choice]) -> Seats:
    members: Seats = []
    spares: Seats = []
    for role, (part, (_, indexes)) in enumerate(zip(form.parts, choices, strict=True)):
        nodes = [fleet.nodes[index] for index in indexes]
        if count := part.role.spares:
            for group in part.role.groups():
                spares += [(node, role, part.need) for node in nodes[group.stop : group.stop + count]]
                del nodes[group.stop : group.stop + count]
        members += [(node, role, need) for node, need in zip(nodes, part.needs, strict=True)]
    return members + spares


def _choose(fleet: Fleet, part: Part, sets: Sequence[NodeSet], cost: Cost, breadth: int) -> Choice | None:
    best = None
    for pool in part.pools:
        if (sets[-1] & pool).bit_count() >= part.count:
            tiers = [nodes & pool for nodes in sets]
            if part.layout:
                found = grouped_nodes(fleet, part, part.layout, tiers, cost, breadth)
            else:
                found = any_nodes(fleet, part, tiers, cost, breadth)
            if not found and part.need.gpus > part.needs[-1].gpus:
                found = uneven_nodes(fleet, part, tiers[-1], cost)
            if found and (best is None or found[0] < best[0]):
                best = found
    return best


def _choose_roles(
    fleet: Fleet, form: Form, sets: Sequence[Sequence[NodeSet]], cost: Cost, breadth: int, tries: int
) -> list[Choice] | None:
    if len(sets) == 1:
        choice = _choose(fleet, form.parts[0], sets[0], cost, breadth)
        return choice and [choice]
    return _RoleSearch(fleet, form, sets, cost, tries).run()


class _RoleSearch:
    """Seats the most demanding role first, and goes back on a choice that leaves a later role no room."""

    def __init__(self, fleet: Fleet, form: Form, sets: Sequence[Sequence[NodeSet]], cost: Cost, tries: int) -> None:
        self._fleet = fleet
        self._parts = parts = form.parts
        self._sets = sets
        self._cost = cost
        self._order = sorted(range(len(parts)), key=lambda role: _slack(parts[role]))
        self._tries = tries

    def run(self) -> list[Choice] | None:
        if not all(self._best(role, self._cost) for role in self._order) or not self._enough_places():
            return None
        chosen = self._extend(0, {})
        return None if chosen is None else [chosen[role] for role in range(len(self._parts))]

    def _enough_places(self) -> bool:
        """Counts a node once unless two roles could share it. Without this, a gang one node short tries every way."""
        wanted, cost = sum([part.count for part in self._parts]), self._cost
        needs_by_node: dict[Node, list[Need]] = {}
        for part, sets in zip(self._parts, self._sets, strict=True):
            for node in self._fleet.members(sets[-1] & part.eligible):
                needs_by_node.setdefault(node, []).append(part.needs[-1])
        for node, needs in needs_by_node.items():
            needs = [need for need in needs if cost(node, need) is not None]
            shared = any(cost(node, one + other) is not None for one, other in combinations(needs, 2))
            if (wanted := wanted - (len(needs) if shared else bool(needs))) <= 0:
                return True
        return False

    def _best(self, role: int, cost: Cost) -> Choice | None:
        return _choose(self._fleet, self._parts[role], self._sets[role], cost, 1)

    def _extend(self, step: int, taken: dict[Node, Need]) -> dict[int, Choice] | None:
        if step == len(self._order):
            return {}
        role = self._order[step]

        def cost(node: Node, need: Need) -> float | None:
            return self._cost(node, taken[node] + need if node in taken else need)

        for choice in self._options(role, cost, last=step == len(self._order) - 1):
            more, part = dict(taken), self._parts[role]
            for index, need in zip(choice[1], chain(part.needs, repeat(part.need)), strict=False):  # then spares
                node = self._fleet.nodes[index]
                more[node] = more[node] + need if node in more else need
            if (rest := self._extend(step + 1, more)) is not None:
                return {role: choice, **rest}
        return None

    def _options(self, role: int, cost: Cost, *, last: bool) -> Iterator[Choice]:
        if (best := self._best(role, cost)) is None:
            return
        yield best
        if last:
            return
        fleet, part = self._fleet, self._parts[role]
        candidates = fleet.members(self._sets[role][-1] & part.eligible)
        nodes = [node for node in candidates if cost(node, part.needs[-1]) is not None]
        lesser = part.role.nodes - part.needs.count(part.need)
        for subset in combinations(nodes, part.count):
            for tight in combinations(subset, lesser):
                self._tries -= 1 + len(nodes) // 16  # a try costs more on a larger cluster
                if self._tries < 0:
                    return
                if choice := _choose(fleet, part, [fleet.set_of(subset)], _barring(cost, part.need, tight), 1):
                    yield choice


def _barring(cost: Cost, barred: Need, nodes: Sequence[Node]) -> Cost:
    return lambda node, need: None if need == barred and node in nodes else cost(node, need)


def _slack(part: Part) -> tuple[int, int, int, int]:
    packed = part.layout.sizes[0] if part.layout and part.layout.pack is not None else 0
    return part.eligible.bit_count(), -packed, -part.need.gpus, part.layout is None
