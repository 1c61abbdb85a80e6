"""Choosing nodes for a role that has rules. If the candidates allow the strict rules to be met, they are."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rota._scheduler.fleet import Fleet
from rota._scheduler.placement.nodes import Choice, Cost, Priced
from rota._scheduler.state import Domain, Layout, Part
from rota._scheduler.tallies import NodeSet

_EXTRA_DOMAINS = 4  # weighed beyond those needed
_PRICE_OF_A_LEFTOVER_NODE = 0.01  # best fit, so that the emptiest domains stay open
_NO_ROOM_TO_MEND = 2.5  # in leftover nodes: an exact fit leaves none to replace one that fails


@dataclass(slots=True)
class _Offer:
    """One domain's usable nodes, in the order that groups should take them."""

    domain: Domain | None
    nodes: list[Priced]


@dataclass(slots=True)
class _Group:
    price: float
    indexes: list[int]


def grouped_nodes(
    fleet: Fleet, part: Part, layout: Layout, tiers: Sequence[NodeSet], cost: Cost, breadth: int
) -> Choice | None:
    nodes, size, smallest = tiers[-1], layout.sizes[0], layout.sizes[-1]
    split = [(None, nodes)] if layout.pack is None else fleet.topology.split(nodes, layout.pack)
    domains = [(domain, inside) for domain, inside in split if inside.bit_count() >= smallest]
    if sum([inside.bit_count() // size for _, inside in domains]) < layout.sizes.count(size):
        return None
    domains.sort(key=lambda pair: (-min(size, (pair[1] & tiers[0]).bit_count()), pair[1].bit_count()))
    offers: list[_Offer] = []
    enough = len(layout.sizes) + breadth * _EXTRA_DOMAINS
    for place, (domain, inside) in enumerate(domains, 1):
        prices = [(cost(node, part.need), node.index) for node in fleet.members(inside)]
        priced = sorted([(price, index) for price, index in prices if price is not None])
        offers.append(_Offer(domain, _in_order(fleet, layout, priced)))
        if place == enough or place == len(domains):
            if groups := _arrange(fleet, layout, offers):
                return sum([group.price for group in groups]), [index for group in groups for index in group.indexes]
            enough *= 2
    return None


def _in_order(fleet: Fleet, layout: Layout, priced: list[Priced]) -> list[Priced]:
    """Drop the nodes that a strict spread rules out, and put first those that the preferences favour."""
    if layout.nodes_apart is not None:
        places = places_in_domains(fleet, [index for _, index in priced], layout.nodes_apart)
        priced = [node for node, place in zip(priced, places, strict=True) if not place]
    if layout.scatter_nodes is not None:
        places = places_in_domains(fleet, [index for _, index in priced], layout.scatter_nodes)
        priced = [node for _, node in sorted(zip(places, priced, strict=True))]
    if layout.gather is not None:
        priced = _gathered(fleet, priced, layout.gather, layout.sizes[0])
    return priced


def places_in_domains(fleet: Fleet, indexes: list[int], depth: int) -> list[int]:
    """For each node, how many before it are in its domain. Nodes in none count as being in the same one."""
    seen: Counter[Domain | None] = Counter()
    places = []
    for index in indexes:
        domain = fleet.nodes[index].domains[depth]
        places.append(seen[domain])
        seen[domain] += 1
    return places


def _gathered(fleet: Fleet, priced: list[Priced], depth: int, size: int) -> list[Priced]:
    """Whole groups that each fit in one domain, then the rest from the domains with most left."""
    by_domain: dict[object, list[Priced]] = {}
    for node in priced:
        by_domain.setdefault(fleet.nodes[node[1]].domains[depth] or node, []).append(node)
    whole, rests = [], []
    for nodes in sorted(by_domain.values(), key=len):
        cut = len(nodes) - len(nodes) % size
        whole += nodes[:cut]
        rests.append(nodes[cut:])
    return whole + [node for rest in sorted(rests, key=len, reverse=True) for node in rest]


def _arrange(fleet: Fleet, layout: Layout, offers: list[_Offer]) -> list[_Group] | None:
    size, smallest = layout.sizes[0], layout.sizes[-1]
    full = layout.sizes.count(size)
    if smallest == size:
        return _full_groups(fleet, layout, offers, full, taken=None)
    # Try the smaller last group in each domain, since it may be all that one of them can hold.
    for offer in sorted(offers, key=lambda offer: (len(offer.nodes) % size < smallest, len(offer.nodes))):
        if len(offer.nodes) >= smallest:
            cut = min(len(offer.nodes) - smallest, full * size)
            last = _group(offer.nodes[cut : cut + smallest], 0.0)
            rest = [_Offer(offer.domain, offer.nodes[:cut]) if other is offer else other for other in offers]
            if groups := _full_groups(fleet, layout, rest, full, taken=last):
                return [*groups, last]
    return None


def _full_groups(
    fleet: Fleet, layout: Layout, offers: list[_Offer], count: int, taken: _Group | None
) -> list[_Group] | None:
    size, groups = layout.sizes[0], []
    for offer in offers:
        left = len(offer.nodes) - size * min(count, len(offer.nodes) // size)
        misfit = _PRICE_OF_A_LEFTOVER_NODE * (left or _NO_ROOM_TO_MEND * (size > 1))
        starts = range(0, len(offer.nodes) - size + 1, size)
        groups += [_group(offer.nodes[start : start + size], misfit) for start in starts]
    if layout.pack is not None:  # otherwise they are already in the preferred order
        groups.sort(key=lambda group: group.price)
    before = [taken.indexes[0]] if taken else []
    if layout.groups_apart is not None:
        places = places_in_domains(fleet, before + [group.indexes[0] for group in groups], layout.groups_apart)
        groups = [group for group, place in zip(groups, places[len(before) :], strict=True) if not place]
    if layout.scatter_groups is not None:
        places = places_in_domains(fleet, before + [group.indexes[0] for group in groups], layout.scatter_groups)
        groups = [group for _, group in sorted(zip(places[len(before) :], groups, strict=True), key=lambda p: p[0])]
    return sorted(groups[:count], key=lambda group: group.indexes) if len(groups) >= count else None


def _group(nodes: list[Priced], misfit: float) -> _Group:
    return _Group(misfit + sum([price for price, _ in nodes]), sorted([index for _, index in nodes]))
