"""Placement as people write it, in flags, job files and tables, and the shape that it stands for."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

from rota._errors import InputError, suggest
from rota._model.cluster import ClusterSpec
from rota._model.jobs import ISLAND_LEVEL, NODE_LEVEL, Role, Rules, Shape
from rota._model.links import NVLINK_LABEL

RAY_NODE_LABEL = "ray.io/node-id"
RAY_DOMAIN_LABEL = "ray.io/gpu-domain"


@dataclass(frozen=True, slots=True, kw_only=True)
class Placement:
    """Each rule names a level of the topology. docs/reference/topology.md explains them."""

    pack: str | Sequence[str] = ()  # all in one domain; with `group`, the innermost level is for each group
    group: int | None = None  # nodes in each group
    prefer_pack: str | Sequence[str] = ()
    spread: str | None = None  # each node, or each group, in a different domain
    prefer_spread: str | None = None
    spares: int = 0  # whole nodes kept beside each group


def shape_of(role: Role, placement: Placement, cluster: ClusterSpec) -> Shape:
    """For a job of one role, which has no rules yet."""
    levels = _Levels(cluster)
    packs, preferred = levels.ordered(placement.pack), levels.ordered(placement.prefer_pack)
    if ISLAND_LEVEL in preferred:
        raise InputError("One island is always preferred. To insist on it, use pack in place of prefer_pack.")
    if one_island := ISLAND_LEVEL in packs:
        packs.pop()
    group = placement.group or 0
    within = packs[-2] if group and len(packs) > 1 else None  # a wider level follows from it
    prefer_within = None
    if group and preferred and (levels.is_above(preferred[0], packs[-1]) if packs else len(preferred) > 1):
        prefer_within = preferred.pop(0)
    if len(preferred) > 1:
        raise InputError(f"A pack by {preferred[0]} and one by {preferred[1]} cannot both be preferred. Choose one.")
    spread, prefer_spread = map(levels.for_spread, (placement.spread, placement.prefer_spread))
    rules = Rules(group, _last(packs), _last(preferred), spread, prefer_spread, one_island)
    return Shape((replace(role, rules=rules, spares=placement.spares),), within, prefer_within)


def shape_of_roles(roles: Sequence[tuple[Role, Placement]], whole: Placement, cluster: ClusterSpec) -> Shape:
    """`whole` packs the roles together. Its other rules would be ambiguous."""
    for field in fields(Placement):
        if getattr(whole, field.name) and field.name not in ("pack", "prefer_pack"):
            raise InputError(f"In a job with roles, {field.name} belongs to a role, not to the whole job.")
    (outer,) = shape_of(Role(0), whole, cluster).roles
    placed = []
    for role, placement in roles:
        try:
            own = shape_of(role, placement, cluster)
            if wider := own.within or own.prefer_within:
                raise InputError(f"a role's groups are packed at one level. Pack the whole job by {wider}.")
        except InputError as error:
            raise InputError(f"Role {role.name}: {error}") from None
        rules = own.roles[0].rules
        placed.append(replace(own.roles[0], rules=replace(rules, one_island=True) if outer.rules.one_island else rules))
    return Shape(tuple(placed), outer.rules.pack, outer.rules.prefer_pack)


def placement_of(role: Role, within: str | None = None, prefer_within: str | None = None) -> Placement:
    """What `shape_of` would turn into these rules."""
    rules = role.rules
    return Placement(
        pack=tuple(filter(None, [within, rules.pack, ISLAND_LEVEL if rules.one_island else None])),
        group=rules.group or None,
        prefer_pack=tuple(filter(None, [prefer_within, rules.prefer_pack])),
        spread=rules.spread,
        prefer_spread=rules.prefer_spread,
        spares=role.spares,
    )


def listed_levels(written: str | Sequence[str]) -> Sequence[str]:
    return [written] if isinstance(written, str) else written


def _last(levels: Sequence[str]) -> str | None:
    return levels[-1] if levels else None


class _Levels:
    def __init__(self, cluster: ClusterSpec) -> None:
        self._cluster = cluster
        self._all = (*cluster.topology, NODE_LEVEL, ISLAND_LEVEL)

    def ordered(self, written: str | Sequence[str]) -> list[str]:
        """Widest first."""
        return sorted(set(map(self._resolve, listed_levels(written))), key=self._all.index)

    def is_above(self, level: str, other: str) -> bool:
        return self._all.index(level) < self._all.index(other)

    def for_spread(self, name: str | None) -> str | None:
        if name == ISLAND_LEVEL:
            raise InputError("A spread keeps nodes apart, so it cannot be by island.")
        return self._resolve(name) if name else None

    def _resolve(self, name: str) -> str:
        if name in self._all:
            return name
        if name == RAY_NODE_LABEL:
            return NODE_LEVEL
        if any(name in node.labels for node in self._cluster.nodes):
            return self._level_like(name)
        if name != RAY_DOMAIN_LABEL:
            raise InputError(f"The cluster's topology has no level '{name}'. {suggest(name, self._all)}")
        if any(NVLINK_LABEL in node.labels for node in self._cluster.nodes):
            return self._resolve(NVLINK_LABEL)
        if not self._cluster.topology:
            raise InputError(f"The cluster's topology has no level above the node to stand for {name}.")
        return self._cluster.topology[-1]

    def _level_like(self, label: str) -> str:
        """The level that divides the nodes just as a label does."""
        cluster = self._cluster
        for level in reversed(cluster.topology):
            pairs = {(node.labels.get(label), cluster.domain(node, level)) for node in cluster.nodes}
            one_to_one = all(len(set(side)) == len(pairs) for side in zip(*pairs, strict=True))
            if one_to_one and all((value is None) == (domain is None) for value, domain in pairs):
                return level
        raise InputError(
            f"The label '{label}' is not a level of the topology, and divides the nodes unlike any that is. "
            f"{suggest('', self._all)}"
        )
