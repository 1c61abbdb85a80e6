"""Which level of the topology keeps a shape off the GPUs that are open now, and how near the best domain comes."""

from dataclasses import replace

from rota._model.jobs import ISLAND_LEVEL, NODE_LEVEL
from rota._model.shortfalls import (
    NoDomainForJob,
    NoDomainHolds,
    NoIslandHolds,
    Shortfall,
    TooFewDomains,
    TooFewGroupsFit,
)
from rota._scheduler.fleet import Fleet, host_left
from rota._scheduler.islands import idle_by_island
from rota._scheduler.search import open_seats
from rota._scheduler.state import Form, Layout, Node, Part
from rota._scheduler.tallies import NodeSet


def shortfall_of(fleet: Fleet, form: Form) -> Shortfall | None:
    """For a shape that does not fit. None if none of its rules is to blame."""
    for part in form.parts:
        if found := _islands(fleet, part) or (part.layout and _rules(fleet, part, part.layout)):
            return replace(found, role=part.role.name) if len(form.parts) > 1 else found
    if form.within is None:
        return None
    if len(form.parts) == 1 and (found := _pack(fleet, part := form.parts[0], form.within, part.count)):
        return found
    wanted = 0
    for part in form.parts:
        wanted |= part.eligible
    domains = [(_open_gpus(fleet, nodes), domain) for domain, nodes in fleet.topology.split(wanted, form.within)]
    idle, best = max(domains, key=lambda pair: pair[0], default=(0, None))
    if idle >= form.gpus and not open_seats(fleet, replace(form, within=None, preferred=None), fleet.up):
        return None
    return NoDomainForJob(fleet.topology.levels[form.within], form.gpus, best.name if best and idle else "", idle)


def _open_gpus(fleet: Fleet, nodes: NodeSet) -> int:
    return sum(node.open for node in fleet.members(nodes))


def roomy_nodes(fleet: Fleet, part: Part, *, in_an_island: bool = True) -> NodeSet:
    """The nodes that could take its smallest member now, all of the GPU type that has most of them."""
    need = part.needs[-1]

    def takes(node: Node) -> bool:
        cpus, memory = host_left(node, once_stopped=False) if need.cpus or need.memory else (0, 0)
        parted = in_an_island and need.in_islands and max(idle_by_island(node)) < need.gpus
        return cpus >= need.cpus and memory >= need.memory and not parted

    nodes = fleet.bits.at_least(fleet.open, need.gpus) & fleet.up
    if part.counts_host:
        nodes = fleet.set_of(filter(takes, fleet.members(nodes & part.eligible)))
    return max([nodes & pool for pool in part.pools], key=int.bit_count, default=0)


def _islands(fleet: Fleet, part: Part) -> Shortfall | None:
    if not part.need.in_islands:
        return None
    roomy, whole = roomy_nodes(fleet, part, in_an_island=False), roomy_nodes(fleet, part)
    if not whole.bit_count() < part.count <= roomy.bit_count():
        return None
    best = max(fleet.members(roomy & ~whole), key=lambda node: max(idle_by_island(node)))
    idle = max(idle_by_island(best))
    return NoIslandHolds(ISLAND_LEVEL, part.needs[-1].gpus, best.spec.name, idle, part.count, whole.bit_count())


def _counts(fleet: Fleet, nodes: NodeSet, depth: int, apart: int | None = None) -> list[tuple[int, str]]:
    """How many of the nodes each domain has, the most first. With `apart`, those in one domain there count as one."""
    split = fleet.topology.split
    counts = [
        (inside.bit_count() if apart is None else len(list(split(inside, apart))), domain.name)
        for domain, inside in split(nodes, depth)
        if domain
    ]
    return sorted(counts, key=lambda pair: -pair[0])


def _gpus_each(fleet: Fleet, part: Part) -> int | None:
    """None if a member takes a whole node."""
    return part.needs[-1].gpus if fleet.bits.at_least(fleet.size, part.needs[-1].gpus + 1) & part.eligible else None


def _pack(fleet: Fleet, part: Part, depth: int, size: int) -> Shortfall | None:
    idle, best = next(iter(_counts(fleet, roomy_nodes(fleet, part), depth)), (0, ""))
    if idle >= size:
        return None
    return NoDomainHolds(fleet.topology.levels[depth], size, best, idle, _gpus_each(fleet, part))


def _rules(fleet: Fleet, part: Part, layout: Layout) -> Shortfall | None:
    levels, roomy, sizes = fleet.topology.levels, roomy_nodes(fleet, part), layout.sizes
    if layout.pack is not None:
        if found := _pack(fleet, part, layout.pack, sizes[0]):
            return found
        fitted, (idle, best) = _groups_that_fit(_counts(fleet, roomy, layout.pack), sizes)
        if fitted < len(sizes):
            each = _gpus_each(fleet, part)
            return TooFewGroupsFit(levels[layout.pack], len(sizes), best, idle, fitted, sizes[0], each)
    apart = layout.nodes_apart if layout.groups_apart is None else layout.groups_apart
    if apart is None or levels[apart] == NODE_LEVEL:
        return None
    if layout.pack is None:
        idle = len(_counts(fleet, roomy, apart))
        return TooFewDomains(levels[apart], part.count, "", idle, "node") if idle < part.count else None
    if layout.groups_apart is None:
        counts = _counts(fleet, roomy, layout.pack, apart)
        fitted, (idle, best) = _groups_that_fit(counts, sizes)
        found = TooFewDomains(levels[apart], sizes[0], best, idle, "node", levels[layout.pack])
        return found if fitted < len(sizes) else None
    domains = [_counts(fleet, inside, layout.pack)[0] for _, inside in fleet.topology.split(roomy, apart)]
    fitted, _ = _groups_that_fit([(min(idle, sizes[0]), name) for idle, name in domains], sizes)
    return TooFewDomains(levels[apart], len(sizes), "", fitted, "group") if fitted < len(sizes) else None


def _groups_that_fit(counts: list[tuple[int, str]], sizes: tuple[int, ...]) -> tuple[int, tuple[int, str]]:
    """And the domain with the most left after them."""
    fitted, left = 0, list(counts) or [(0, "")]
    for size in sizes:
        holding = [(idle, place) for place, (idle, _) in enumerate(left) if idle >= size]
        if holding:
            idle, place = min(holding)
            fitted, left[place] = fitted + 1, (idle - size, left[place][1])
    idle, name = max(left, key=lambda pair: pair[0])
    return fitted, (idle, name if idle else "")
