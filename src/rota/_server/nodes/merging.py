"""Puts together what the cluster file says of nodes, and what they say of themselves. The file wins, but for MIG."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from rota._errors import quote, suggest
from rota._model.cluster import ClusterSpec, NodeSpec
from rota._model.jobs import ISLAND_LEVEL, NODE_LEVEL
from rota._model.links import NVLINK_LABEL
from rota._model.units import listed


def with_joined(written: ClusterSpec, found: Mapping[str, NodeSpec]) -> ClusterSpec:
    """The listed nodes, and then the others by name, so that the order in which they came makes no difference."""
    named = {node.name: _completed(node, found[node.name]) if node.name in found else node for node in written.nodes}
    nodes = (*named.values(), *(found[name] for name in sorted(found) if name not in named))
    return replace(written, nodes=nodes, topology=written.topology or _levels(nodes))


def with_wiring(written: NodeSpec, found: NodeSpec) -> NodeSpec:
    """The file may use only the first few GPUs."""
    parts = (tuple(gpu for gpu in island if gpu < written.gpus) for island in found.islands)
    islands = tuple(filter(None, parts)) if written.gpus <= found.gpus else ()
    mig = tuple(sorted({*written.mig, *(gpu for gpu in found.mig if gpu < written.gpus)}))
    return replace(
        written,
        mig=mig,
        geometry=(found.geometry or written.geometry) if mig else None,
        labels={**found.labels, **written.labels},
        islands=written.islands or (islands if len(islands) > 1 else ()),
    )


def not_in_mig_mode(written: NodeSpec, found: NodeSpec) -> str | None:
    """What the file wrongly lists, to end a sentence."""
    if not (gpus := [f"GPU {gpu}" for gpu in written.mig if gpu not in found.mig]):
        return None
    return f"{listed(gpus)} under `mig`, but MIG mode is off there, and Rota never switches it."


def stray_labels(found: NodeSpec, cluster: ClusterSpec) -> list[str]:
    """A sentence for each label of a joining node that is no level, if it lacks one that is."""
    known = next((node.labels for node in cluster.nodes if node.name == found.name), {})
    lacking = [level for level in cluster.topology if level not in found.labels and level not in known]
    return [
        f"Node {found.name} has the label {quote(label)}, which is not a level of the topology. "
        + suggest(label, lacking)
        for label in found.labels
        if lacking and label not in (*cluster.topology, NVLINK_LABEL)
    ]


def _completed(written: NodeSpec, found: NodeSpec) -> NodeSpec:
    return replace(
        with_wiring(written, found),
        gpu_type=written.gpu_type or (found.gpu_type if written.gpus else ""),
        cpus=written.cpus or found.cpus,
        memory=written.memory or found.memory,
    )


def _levels(nodes: Sequence[NodeSpec]) -> tuple[str, ...]:
    """Each label is a level, and the one whose domains are largest is the widest."""

    def domain_size(level: str) -> float:
        values = [node.labels[level] for node in nodes if level in node.labels]
        return len(values) / len(set(values))

    names: Iterable[str] = dict.fromkeys(name for node in nodes for name in node.labels)
    usable = (name for name in names if name not in (NODE_LEVEL, ISLAND_LEVEL) and not {",", "+"} & set(name))
    return tuple(sorted(usable, key=domain_size, reverse=True))
