"""The topology tree, with what is idle in each part and how broken up that is."""

from collections.abc import Iterator, Sequence

from rota._api.nodes import Domain, LevelSummary
from rota._model.cluster import NodeState
from rota._model.jobs import NODE_LEVEL
from rota._scheduler.views import NodeView


def domains(levels: Sequence[str], nodes: Sequence[NodeView], path: tuple[str, ...] = ()) -> Iterator[Domain]:
    """The domain at `path`, whose nodes these are, and then those within it."""
    idle = sum(map(_idle, nodes))
    whole = [node for node in nodes if _is_whole(node)]
    yield Domain(
        level=levels[len(path) - 1] if path else "",
        path=path,
        nodes=len(nodes),
        gpus=sum(node.spec.gpus for node in nodes),
        idle_gpus=idle,
        whole_nodes=len(whole),
        nodes_out=sum(node.state is not NodeState.UP for node in nodes),
        fragmentation=_fragmentation(idle, sum(map(_idle, whole))),
        promised_to=tuple(sorted({job for node in nodes for job in node.promised_to})),
    )
    if len(path) < len(levels):
        by_label: dict[str, list[NodeView]] = {}
        for node in nodes:
            by_label.setdefault(node.spec.labels.get(levels[len(path)], ""), []).append(node)
        for label, inside in by_label.items():
            yield from domains(levels, inside, (*path, label))


def summaries(levels: Sequence[str], tree: Sequence[Domain]) -> Iterator[LevelSummary]:
    for level in levels:
        named = [domain for domain in tree if domain.level == level and domain.path[-1]]  # no label, no domain
        whole = [domain for domain in named if domain.whole_nodes == domain.nodes]
        idle, idle_in_whole = (sum(domain.idle_gpus for domain in each) for each in (named, whole))
        most = max((domain.whole_nodes for domain in named), default=0)
        yield LevelSummary(level, len(named), len(whole), most, _fragmentation(idle, idle_in_whole))
    cluster = tree[0]
    yield LevelSummary(
        NODE_LEVEL, cluster.nodes, cluster.whole_nodes, min(1, cluster.whole_nodes), cluster.fragmentation
    )


def _idle(node: NodeView) -> int:
    return node.idle_gpus if node.state is NodeState.UP else 0


def _is_whole(node: NodeView) -> bool:
    return node.state is NodeState.UP and node.idle_gpus == node.spec.gpus and bool(node.spec.gpus or not node.jobs)


def _fragmentation(idle: int, idle_in_whole: int) -> float | None:
    return round(1 - idle_in_whole / idle, 4) if idle else None
