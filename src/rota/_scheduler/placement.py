"""Whether a shape fits on a set of nodes, and which of them to use."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from rota._scheduler.fleet import Fleet
from rota._scheduler.lanes import NodeSet, Tally
from rota._scheduler.state import Form, Need, Node, Part, Seats

Cost = Callable[[Node, Need], float | None]  # None where the need cannot be met

CANDIDATES = 8  # weighed for a job of one node; weighing every node would make a decision slow


def may_fit(form: Form, tally: Tally, nodes: NodeSet) -> bool:
    """A quick test by GPU counts. False is certain; True may yet fail on CPUs, memory or topology."""
    for part in form.parts:
        if ((tally + part.lift) & nodes & part.eligible).bit_count() < part.role.nodes:
            return False
    return True


def seat(
    fleet: Fleet, form: Form, tiers: Callable[[Part], Iterable[NodeSet]], cost: Cost, breadth: int = 1
) -> Seats | None:
    """Choose nodes. `tiers` gives ever larger sets of candidates, the most promising first."""
    (part,) = form.parts
    sets = list(tiers(part))
    best: list[tuple[float, int]] | None = None
    for pool in part.pools:
        found = _cheapest(fleet, part, [nodes & pool for nodes in sets], cost, breadth)
        if found and (best is None or sum(price for price, _ in found) < sum(price for price, _ in best)):
            best = found
    if best is None:
        return None
    indexes = sorted(index for _, index in best)
    return [(fleet.nodes[index], 0, need) for index, need in zip(indexes, part.needs, strict=True)]


def _cheapest(
    fleet: Fleet, part: Part, tiers: Sequence[NodeSet], cost: Cost, breadth: int
) -> list[tuple[float, int]] | None:
    count = part.role.nodes
    if not tiers or tiers[-1].bit_count() < count:
        return None
    priced: list[tuple[float, int]] = []
    seen = 0
    for nodes in tiers:
        prices = ((cost(node, part.need), node.index) for node in fleet.members(nodes & ~seen))
        usable = ((price, index) for price, index in prices if price is not None)
        priced += islice(usable, breadth * (2 * count - 2 + CANDIDATES) - len(priced))
        seen |= nodes
        if len(priced) >= count:
            return sorted(priced)[:count]
    return None
