"""Putting imported nodes and topology together in cluster.yaml, whichever came first."""

from collections.abc import Sequence
from dataclasses import replace

from rota._files.sections.nodes import nodes_to_list
from rota._import.folder import Folder
from rota._import.site_readers.topology import Topology
from rota._model.cluster import NodeSpec
from rota._model.units import counted
from rota._plain import from_plain, to_plain

USUAL_GPUS = 8  # in a node


def keep_topology(folder: Folder, topology: Topology, gpus_per_node: int | None) -> None:
    folder.manifest.facts["topology"] = {"topology": to_plain(topology), "gpus_per_node": gpus_per_node}


def put_nodes(folder: Folder, nodes: Sequence[NodeSpec], *, guessed: bool = False) -> None:
    """Write the nodes, each in its place in the topology if one was imported."""
    if topology := _kept_topology(folder):
        nodes = _labelled(nodes, topology, folder)
        if folder.cluster().topology != topology.levels:
            folder.put_section("topology", list(topology.levels))
    if tuple(nodes) != folder.cluster().nodes or guessed != folder.may_guess("nodes"):
        folder.put_section("nodes", nodes_to_list(nodes), guessed=guessed)


def guess_nodes_from_topology(folder: Folder) -> None:
    """A topology's names are a better guess than any that is made from jobs or faults."""
    if not folder.may_guess("nodes") or not (topology := _kept_topology(folder)):
        return
    earlier = max((node.gpus for node in folder.cluster().nodes), default=0)
    gpus = folder.manifest.facts["topology"]["gpus_per_node"] or earlier or USUAL_GPUS
    folder.assume_nodes(
        f"The nodes are the {len(topology.labels_by_node):,} of the topology, with {counted(gpus, 'GPU')} each.",
        "rota import nodes, or topology --gpus-per-node",
    )
    put_nodes(folder, [NodeSpec(name, gpus) for name in topology.labels_by_node], guessed=True)


def guess_nodes_from_names(folder: Folder, names: Sequence[str]) -> None:
    folder.assume_nodes(
        f"The nodes are the {len(names):,} that failed, with {USUAL_GPUS} GPUs each.", "rota import nodes"
    )
    put_nodes(folder, [NodeSpec(name, USUAL_GPUS) for name in names], guessed=True)


def _kept_topology(folder: Folder) -> Topology | None:
    kept = folder.manifest.facts.get("topology")
    return from_plain(Topology, kept["topology"]) if kept else None


def _labelled(nodes: Sequence[NodeSpec], topology: Topology, folder: Folder) -> list[NodeSpec]:
    names, old_levels = {node.name for node in nodes}, folder.cluster().topology
    for name in topology.labels_by_node:
        if name not in names:
            folder.findings.skip("nodes of the topology that the cluster lacks", name=name)
    if outside := [node.name for node in nodes if node.gpus and node.name not in topology.labels_by_node]:
        folder.findings.assume(
            f"Nodes with GPUs that the topology lacks ({len(outside):,}, such as {outside[0]}) are in no domain, "
            "so jobs with --pack never use them."
        )
    return [
        replace(
            node,
            labels={key: label for key, label in node.labels.items() if key not in old_levels}
            | topology.labels_by_node.get(node.name, {}),
        )
        for node in nodes
    ]
