"""Choosing nodes for a role that has no rules."""

from collections.abc import Callable, Iterator, Sequence

from rota._scheduler.fleet import Fleet
from rota._scheduler.state import Need, Node, Part
from rota._scheduler.tallies import NodeSet

Cost = Callable[[Node, Need], float | None]  # None where the need cannot be met
Priced = tuple[float, int]  # a price, and a node's index
Choice = tuple[float, list[int]]  # a total price, and nodes' indexes in rank order, group by group

CANDIDATES = 8  # weighed for a job of one node; weighing every node would make a decision slow
_PRICE_OF_A_ROOMY_RACK = 1e-6  # for each node with room in it; less than stopping a free job, so it only breaks ties


def any_nodes(fleet: Fleet, part: Part, tiers: Sequence[NodeSet], cost: Cost, breadth: int) -> Choice | None:
    """The cheapest of the first few candidates, from as few tiers as will do."""
    count, need = part.count, part.need
    wanted = breadth * (2 * count - 2 + CANDIDATES)
    priced: list[Priced] = []
    seen = 0
    for nodes in tiers:
        if not (new := nodes & ~seen):
            continue
        seen |= new
        for room, rack in _fullest_racks_first(fleet, new, tiers[-1], count - len(priced)):
            for node in fleet.members(rack):
                if (price := cost(node, need)) is not None:
                    priced.append((price + room * _PRICE_OF_A_ROOMY_RACK, node.index))
                    if len(priced) == wanted:
                        return _cheapest(priced, count)
        if len(priced) >= count:
            return _cheapest(priced, count)
    return None


def _cheapest(priced: list[Priced], count: int) -> Choice:
    if count == 1:
        price, index = min(priced)
        return price, [index]
    chosen = sorted(priced)[:count]
    return sum([price for price, _ in chosen]), sorted([index for _, index in chosen])


def _fullest_racks_first(fleet: Fleet, nodes: NodeSet, roomy: NodeSet, short: int) -> Iterator[tuple[int, NodeSet]]:
    """Keeps small jobs from breaking up the emptiest racks, and off the last node that could mend a gang."""
    depth = fleet.topology.innermost
    if depth < 0 or nodes.bit_count() <= short:
        return iter([(0, nodes)])
    racks = []
    for domain, inside in fleet.topology.split(nodes, depth):
        room = domain.count_in(roomy) if domain else 0
        if room == 1 and domain and domain in fleet.gang_domains:
            room = domain.count
        racks.append((room, inside))
    return iter(sorted(racks, key=lambda rack: rack[0]))
