"""Choosing nodes for a role whose GPUs do not divide evenly, when too few could hold its larger members."""

from typing import NamedTuple

from rota._scheduler.fleet import Fleet
from rota._scheduler.placement.groups import places_in_domains
from rota._scheduler.placement.nodes import Choice, Cost
from rota._scheduler.state import Layout, Part
from rota._scheduler.tallies import NodeSet


class _Seat(NamedTuple):
    tight: bool  # it holds only a lesser member
    price: float
    node: int


def uneven_nodes(fleet: Fleet, part: Part, nodes: NodeSet, cost: Cost) -> Choice | None:
    """The larger members are the first ranks, so the roomy nodes go first, in each group and among the groups."""
    layout = part.layout or Layout((part.count,), None, None, None, None, None, None)
    domains = [nodes] if layout.pack is None else [inside for _, inside in fleet.topology.split(nodes, layout.pack)]
    offers = [_offer(fleet, part, layout, inside, cost) for inside in domains]
    larger, smallest = part.needs.count(part.need), layout.sizes[-1]
    if smallest == layout.sizes[0]:
        return _with_full_groups(fleet, layout, offers, [], larger)
    roomy = max(0, larger - (part.count - smallest))  # needed by the last group, which leaves all others it can
    for offer in offers:
        if len(offer) >= smallest:
            last = offer[:roomy] + offer[len(offer) - smallest + roomy :]
            rest = [[seat for seat in other if seat not in last] if other is offer else other for other in offers]
            if choice := _with_full_groups(fleet, layout, rest, last, larger):
                return choice
    return None


def _offer(fleet: Fleet, part: Part, layout: Layout, nodes: NodeSet, cost: Cost) -> list[_Seat]:
    seats = []
    for node in fleet.members(nodes):
        if (price := cost(node, part.needs[-1])) is not None:
            seats.append(_Seat(cost(node, part.need) is None, price, node.index))
    seats.sort()
    if layout.nodes_apart is None:
        return seats
    places = places_in_domains(fleet, [seat.node for seat in seats], layout.nodes_apart)
    return [seat for seat, place in zip(seats, places, strict=True) if not place]


def _with_full_groups(
    fleet: Fleet, layout: Layout, offers: list[list[_Seat]], last: list[_Seat], larger: int
) -> Choice | None:
    size, count = layout.sizes[0], layout.sizes.count(layout.sizes[0])
    groups = [offer[start : start + size] for offer in offers for start in range(0, len(offer) - size + 1, size)]
    groups.sort(key=lambda group: (sum([seat.tight for seat in group]), sum([seat.price for seat in group])))
    if layout.groups_apart is not None:
        before = [seat.node for seat in last[:1]]
        places = places_in_domains(fleet, before + [group[0].node for group in groups], layout.groups_apart)
        groups = [group for group, place in zip(groups, places[len(before) :], strict=True) if not place]
    ranked = [seat for group in (*groups[:count], last) for seat in sorted(group, key=lambda s: (s.tight, s.node))]
    if len(groups) < count or any(seat.tight for seat in ranked[:larger]):
        return None
    return sum([seat.price for seat in ranked]), [seat.node for seat in ranked]
