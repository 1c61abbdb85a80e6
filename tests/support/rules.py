"""What the placement rules mean, and a search that tries everything. It shares no logic with the scheduler."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

from rota._model.cluster import ClusterSpec, NodeSpec
from rota._model.jobs import Role, Shape
from rota._model.units import NEVER


@dataclass(frozen=True)
class Vacancy:
    """What a job may have of one node."""

    gpus: float
    cpus: float = NEVER
    memory: float = NEVER
    by_island: tuple[int, ...] = ()  # empty if all its GPUs share a bus


def vacancy(node: NodeSpec, gpus: Sequence[int] | None = None, cpus: float = 0, memory: float = 0) -> Vacancy:
    """With these `gpus` free, or all of them, and with this much else in use."""
    free = set(range(node.gpus) if gpus is None else gpus)
    by_island = tuple(len(free & set(island)) for island in node.islands)
    return Vacancy(len(free), (node.cpus or NEVER) - cpus, (node.memory or NEVER) - memory, by_island)


def domain(cluster: ClusterSpec, node: NodeSpec, level: str) -> tuple | None:
    if level == "node":
        return (node.name,)
    above = cluster.topology[: cluster.topology.index(level) + 1]
    return tuple(node.labels.get(each) for each in above) if level in node.labels else None


def shares(role: Role) -> list[int]:
    return [role.gpus // role.nodes + (rank < role.gpus % role.nodes) for rank in range(role.nodes)]


def by_role(shape: Shape, ranks: Sequence) -> Iterator[tuple[Role, Sequence]]:
    for role in shape.roles:
        yield role, ranks[: role.nodes]
        ranks = ranks[role.nodes :]


def groups_of(role: Role, members: Sequence) -> list[list]:
    size = role.rules.group or role.nodes
    return [list(members[first : first + size]) for first in range(0, len(members), size)]


def pack_level(role: Role) -> str | None:
    """A group can be kept apart from the others only if it is in one domain."""
    return role.rules.pack or (role.rules.spread if role.rules.group else None)


def as_preferred(shape: Shape) -> Shape:
    """The preferences as strict rules, to be met on top of the real ones."""

    def strict(role: Role) -> Role:
        pack, spread = role.rules.prefer_pack or pack_level(role), role.rules.prefer_spread or role.rules.spread
        return replace(role, rules=replace(role.rules, pack=pack, spread=spread, prefer_pack=None, prefer_spread=None))

    return Shape(tuple(map(strict, shape.roles)), shape.prefer_within or shape.within)


def _together(cluster: ClusterSpec, nodes: Sequence[NodeSpec], level: str | None) -> bool:
    found = {domain(cluster, node, level) for node in nodes} if level else set()
    return len(found) <= 1 and None not in found


def _broken_by_role(cluster: ClusterSpec, role: Role, groups: Sequence[Sequence[NodeSpec]]) -> str | None:
    nodes, pack, spread = [node for group in groups for node in group], pack_level(role), role.rules.spread
    if len({node.name for node in nodes}) < len(nodes):
        return "two members of a role share a node"
    types = {node.gpu_type for node in nodes}
    if (role.gpus and len(types) > 1) or (role.gpu_type and types - {role.gpu_type}):
        return "the wrong type of GPU"
    if not all(_together(cluster, group, pack) for group in groups):
        return f"a group is not in one {pack}"
    if spread:
        levels = (*cluster.topology, "node")
        of_groups = role.rules.group and levels.index(spread) <= levels.index(pack)
        kept_apart = [group[0] for group in groups if group] if of_groups else nodes
        if len({domain(cluster, node, spread) for node in kept_apart} - {None}) < len(kept_apart):
            return f"two share a {spread}"
    return None


def broken_rule(cluster: ClusterSpec, shape: Shape, ranks: Sequence[str], spares: Sequence[str] = ()) -> str | None:
    """The first rule that these nodes break. An empty name is a rank with no node. `spares` are all that it asked."""
    specs, spares = {node.name: node for node in cluster.nodes}, list(spares)
    if len(ranks) != shape.nodes:
        return "the gang is not whole"
    if not _together(cluster, [specs[name] for name in (*ranks, *spares) if name], shape.within):
        return f"the job is not in one {shape.within}"
    for role, members in by_role(shape, ranks):
        groups = groups_of(role, members)
        for group in groups:
            group += spares[: role.spares]
            del spares[: role.spares]
        if broken := _broken_by_role(cluster, role, [[specs[name] for name in group if name] for group in groups]):
            return broken
    return None


def _holds(room: Vacancy, members: Sequence[tuple[Role, int]]) -> bool:
    asked = [sum(each) for each in zip(*[(gpus, role.cpus, role.memory) for role, gpus in members], strict=True)]
    if any(wanted and wanted > have for wanted, have in zip(asked, (room.gpus, room.cpus, room.memory), strict=True)):
        return False
    bound = [gpus for role, gpus in members if role.rules.one_island and room.by_island]
    return any(
        all(
            sum(gpus for gpus, place in zip(bound, places, strict=True) if place == island) <= free
            for island, free in enumerate(room.by_island)
        )
        for places in product(range(len(room.by_island)), repeat=len(bound))
    )


def _ways(cluster: ClusterSpec, role: Role, room: Mapping[str, Vacancy]) -> Iterator[frozenset[tuple[str, int]]]:
    """Each way to seat one role, spares and all, as the GPUs it takes on each node."""
    wanted = [group + group[:1] * role.spares for group in groups_of(role, shares(role))]
    nodes = [node for node in cluster.nodes if node.name in room]
    if role.spares:
        nodes = [node for node in nodes if {node.gpus} == set(shares(role))]

    def extend(groups: list[list[NodeSpec]]) -> Iterator[list[list[NodeSpec]]]:
        if len(groups) == len(wanted):
            yield groups
            return
        sizes, used = wanted[len(groups)], {node.name for group in groups for node in group}
        left = [node for node in nodes if node.name not in used and _holds(room[node.name], [(role, sizes[-1])])]
        for chosen in combinations(left, len(sizes)):
            if not _broken_by_role(cluster, role, [*groups, chosen]):
                able = [node for node in chosen if _holds(room[node.name], [(role, sizes[0])])]
                for larger in combinations(able, sizes.count(sizes[0])):
                    yield from extend([*groups, [*larger, *(node for node in chosen if node not in larger)]])

    for groups in extend([]):
        pairs = (zip(group, sizes, strict=True) for group, sizes in zip(groups, wanted, strict=True))
        yield frozenset((node.name, gpus) for pair in pairs for node, gpus in pair)


def can_be_placed(cluster: ClusterSpec, shape: Shape, room: Mapping[str, Vacancy]) -> bool:
    def place(roles: Sequence[Role], room: Mapping[str, Vacancy], seated: dict[str, list]) -> bool:
        if not roles:
            return True
        tried = set()
        for way in _ways(cluster, roles[0], room):
            more = {name: [*seated.get(name, ()), (roles[0], gpus)] for name, gpus in way}
            fits = way not in tried and all(_holds(room[name], members) for name, members in more.items())
            if fits and place(roles[1:], room, seated | more):
                return True
            tried.add(way)
        return False

    if shape.gpus > sum(max(0, each.gpus) for each in room.values()):
        return False
    homes = {node.name: domain(cluster, node, shape.within) if shape.within else () for node in cluster.nodes}
    return any(
        place(shape.roles, {name: each for name, each in room.items() if homes[name] == home}, {})
        for home in set(homes.values()) - {None}
    )
