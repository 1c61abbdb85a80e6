"""Where a gang's members stand in the topology, and whether that is where they preferred to be."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rota._model.cluster import ClusterSpec
from rota._model.jobs import NODE_LEVEL, Member, Role, Shape
from rota._model.units import counted


@dataclass(frozen=True, slots=True)
class Position:
    role: str = ""
    group: int = 0  # within the role
    domains: Mapping[str, str] = field(default_factory=dict)  # by level, widest first


@dataclass(frozen=True, slots=True)
class Loss:
    """A rank lost its node, in an attempt that ran on."""

    rank: int
    node: str
    at: float
    restarted_at: float | None = None
    restarted_on: str | None = None


class Atlas:
    def __init__(self, cluster: ClusterSpec) -> None:
        self._cluster = cluster
        self._node_by_name = {node.name: node for node in cluster.nodes}

    def domains(self, node: str) -> dict[str, str]:
        """Each is named by its path, like p1/r1. Empty for a node that the cluster no longer has."""
        cluster, spec = self._cluster, self._node_by_name.get(node)
        paths = {level: cluster.domain(spec, level) for level in cluster.topology} if spec else {}
        return {level: "/".join(filter(None, path)) for level, path in paths.items() if path}

    def positions(self, shape: Shape, members: Sequence[Member]) -> list[Position]:
        seats = [(role.name, index) for role in shape.roles for index, group in enumerate(role.groups()) for _ in group]
        return [Position(*seat, self.domains(member.node)) for seat, member in zip(seats, members, strict=True)]

    def unmet_preferences(self, shape: Shape, members: Sequence[Member]) -> list[str]:
        """A sentence for each."""
        unmet = []
        if (level := shape.prefer_within) and (spanned := len(self._spanned(members, level))) > 1:
            unmet.append(f"It preferred to be in one {level}, but spans {spanned}.")
        for index, role in enumerate(shape.roles):
            own = [member for member in members if member.role == index]
            subject = f"Role {role.name}" if role.name else "It"
            unmet += [f"{subject} preferred {wish}." for wish in self._unmet_in_role(role, own)]
        return unmet

    def _unmet_in_role(self, role: Role, members: Sequence[Member]) -> Iterator[str]:
        rules = role.rules
        groups = [members[group.start : group.stop] for group in role.groups()]
        if level := rules.prefer_pack:
            spans = [len(self._spanned(group, level)) for group in groups]
            if rules.group and (split := sum(span > 1 for span in spans)):
                yield f"each group in one {level}, but {split} of {len(groups)} {'is' if split == 1 else 'are'} split"
            elif spans[0] > 1:
                yield f"to be in one {level}, but spans {spans[0]}"
        if level := rules.prefer_spread:
            levels = (*self._cluster.topology, NODE_LEVEL)
            below_pack = rules.pack in levels and level in levels[levels.index(rules.pack) + 1 :]
            noun, units = ("group", groups) if rules.group and not below_pack else ("node", [[m] for m in members])
            taken = [domain for unit in units for domain in self._spanned(unit, level)]
            if (distinct := len(set(taken))) < len(taken):
                yield f"each {noun} in a different {level}, but {len(units)} are in {counted(distinct, level)}"

    def _spanned(self, members: Sequence[Member], level: str) -> set[str]:
        """A node that is in no domain of the level counts as one."""
        return {self.domains(member.node).get(level, f"/{member.node}") for member in members if not member.lost}
