"""The tree of domains above the nodes."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from rota._model.cluster import ClusterSpec, NodeSpec
from rota._model.jobs import NODE_LEVEL
from rota._scheduler.state import Domain, Node
from rota._scheduler.tallies import NodeBits, NodeSet


def in_tree_order(cluster: ClusterSpec) -> list[NodeSpec]:
    """The nodes with each domain's side by side, so that ranks given in this order follow the topology."""
    place: dict[tuple[str | None, ...], int] = {}

    def key(node: NodeSpec) -> list[int]:
        labels = tuple(node.labels.get(level) for level in cluster.topology)
        return [place.setdefault(labels[: depth + 1], len(place)) for depth in range(len(labels))]

    return sorted(cluster.nodes, key=key)


class Topology:
    def __init__(self, cluster: ClusterSpec, nodes: Sequence[Node], bits: NodeBits) -> None:
        """`nodes` are in tree order."""
        self.levels = (*cluster.topology, NODE_LEVEL)
        self.innermost = len(cluster.topology) - 1  # the depth of the racks, or -1 if there are no named levels
        self._nodes = nodes
        self._bits = bits
        for level in cluster.topology:
            paths = [(cluster.domain(node.spec, level), node) for node in nodes]
            for path, pairs in groupby(paths, key=itemgetter(0)):
                members = [node for _, node in pairs]
                domain = self._domain("/".join(filter(None, path)), members) if path else None
                for node in members:
                    node.domains += (domain,)
        for node in nodes:
            node.domains += (self._domain(node.spec.name, [node]),)

    def _domain(self, name: str, members: list[Node]) -> Domain:
        return Domain(name, len(members), members[-1].shift, self._bits.lowest(len(members)))

    def depth(self, level: str | None) -> int | None:
        """None also for a level that the cluster no longer has."""
        return self.levels.index(level) if level in self.levels else None

    def split(self, nodes: NodeSet, depth: int) -> Iterator[tuple[Domain | None, NodeSet]]:
        """The nodes of a set, domain by domain. Those in no domain come one at a time."""
        bits = self._bits
        while nodes:
            node = self._nodes[bits.first(nodes)]
            domain = node.domains[depth]
            lowest = domain.shift if domain else node.shift
            inside = nodes >> lowest << lowest
            yield domain, inside
            nodes ^= inside
