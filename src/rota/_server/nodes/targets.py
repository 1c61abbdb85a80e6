"""Which nodes an operator means."""

from collections import defaultdict
from collections.abc import Sequence

from rota._errors import InputError, NotFoundError, quote, suggest
from rota._files.host_ranges import expand_hosts
from rota._model.cluster import ClusterSpec
from rota._model.units import listed

EVERY_NODE = "all"


def resolve(cluster: ClusterSpec, targets: Sequence[str]) -> list[str]:
    """Each target is a node, a host range, a domain (`rack=r01`, `rack r01`, `r01` or `p1/r01`), or `all`."""
    if not targets:
        raise InputError("Name some nodes, like gpu-01, 'gpu-[01-04]' or rack=r01.")
    directory, words = _Directory(cluster), list(reversed(targets))
    found: dict[str, None] = {}
    while words:
        target = words.pop()
        if words and target in cluster.topology and target not in directory.nodes:
            target = f"{target}={words.pop()}"
        found |= dict.fromkeys(directory.find(target))
    return list(found)


class _Directory:
    def __init__(self, cluster: ClusterSpec) -> None:
        self.nodes = dict.fromkeys(node.name for node in cluster.nodes)
        self._levels = cluster.topology
        # Each way to name a domain leads to the domains so named, by full name, and on to their nodes.
        self._domains: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for node in cluster.nodes:
            for level in cluster.topology:
                if labels := cluster.domain(node, level):
                    path = "/".join(filter(None, labels))
                    for name in {labels[-1], path, f"{level}={labels[-1]}", f"{level}={path}"}:
                        self._domains[name][f"{level}={path}"].append(node.name)

    def find(self, target: str) -> list[str]:
        if target in self.nodes or target in self._domains:
            return self._one(target)
        if target == EVERY_NODE:
            return list(self.nodes)
        level, equals, pattern = target.rpartition("=")
        if equals and level not in self._levels:
            raise NotFoundError(f"The topology has no level {quote(level)}. {suggest(level, self._levels)}")
        above, slash, pattern = pattern.rpartition("/")
        return [node for name in expand_hosts(pattern) for node in self._one(f"{level}{equals}{above}{slash}{name}")]

    def _one(self, name: str) -> list[str]:
        if name in self.nodes:
            return [name]
        if name not in self._domains:
            known = [*self.nodes, *self._domains]
            raise NotFoundError(f"There is no node or domain {quote(name)}. {suggest(name, known)}")
        if len(domains := self._domains[name]) > 1:
            raise InputError(f"{quote(name)} names several domains: {listed(list(domains))}. Write one in full.")
        return next(iter(domains.values()))
