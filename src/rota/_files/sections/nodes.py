"""The `nodes` part of a cluster file: pools of like nodes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from rota._errors import InputError, quote
from rota._files.host_ranges import MOST_NODES, compress_hosts, expand_hosts
from rota._files.sections.islands import read_islands
from rota._files.sections.mig_gpus import read_mig, write_geometry
from rota._files.values import parse_count, parse_integer, parse_name
from rota._files.yaml_problems import read_each
from rota._files.yaml_reader import YamlValue
from rota._model.cluster import NodeSpec
from rota._model.units import format_memory, parse_memory, write_memory

MOST_GPUS_IN_NODE = 1024
MOST_CPUS_IN_NODE = 100_000
MOST_MEMORY_IN_NODE = 1 << 50


def read_nodes(section: YamlValue) -> tuple[NodeSpec, ...]:
    if not section.sequence():
        raise section.error("at least one pool is needed, like '- {names: gpu-1, gpus: 8}'.")
    nodes: list[NodeSpec] = []
    entry_by_name: dict[str, YamlValue] = {}
    for pool, like in read_each(section.sequence(), lambda pool: (pool, _read_pool(pool))):
        for entry, names in read_each(pool["names"].sequence(), lambda entry: (entry, entry.required(expand_hosts))):
            for name in names:
                if earlier := entry_by_name.get(name):
                    raise entry.error(f"the node {quote(name)} is already in {earlier.path}.")
                entry_by_name[name] = entry
                nodes.append(replace(like, name=name))
            if len(nodes) > MOST_NODES:
                raise entry.error(f"there are more nodes than the limit of {MOST_NODES:,}.")
    return tuple(nodes)


def nodes_to_list(nodes: Sequence[NodeSpec]) -> list[dict[str, Any]]:
    """A pool for each run of like nodes with consecutive names."""
    return [
        {"names": names, **_describe(like)}
        for like, group in groupby(nodes, key=lambda node: replace(node, name=""))
        for names in compress_hosts(node.name for node in group)
    ]


def _read_pool(pool: YamlValue) -> NodeSpec:
    """A node of the pool, without its name."""
    pool.only("names", "gpus", "gpu_type", "cpus", "memory", "labels", "islands", "mig", "geometry")
    if not pool["names"].sequence():
        raise pool["names"].error("a name or a range is needed, like gpu-[01-16].")
    labels = pool["labels"].mapping()
    gpus = pool["gpus"].required(partial(parse_count, most=MOST_GPUS_IN_NODE))
    gpu_type = pool["gpu_type"].optional(parse_name, "")
    mig, geometry = read_mig(pool, gpus, gpu_type)
    return NodeSpec(
        name="",
        gpus=gpus,
        gpu_type=gpu_type,
        cpus=pool["cpus"].optional(partial(parse_integer, least=1, most=MOST_CPUS_IN_NODE), None),
        memory=pool["memory"].optional(_parse_node_memory, None),
        labels={value.parse(key, parse_name): value.required(parse_name) for key, value in labels.items()},
        islands=read_islands(pool["islands"], gpus),
        mig=mig,
        geometry=geometry,
    )


def _parse_node_memory(text: str) -> int:
    size = parse_memory(text)
    if not 0 < size <= MOST_MEMORY_IN_NODE:
        raise InputError(f"{quote(text)} must be above 0, and {format_memory(MOST_MEMORY_IN_NODE)} at most.")
    return size


def _describe(node: NodeSpec) -> dict[str, Any]:
    optional = {
        "gpu_type": node.gpu_type,
        "cpus": node.cpus,
        "memory": node.memory and write_memory(node.memory),
        "labels": dict(node.labels),
        "islands": [list(island) for island in node.islands],
        "mig": list(node.mig),
        "geometry": node.geometry and write_geometry(node.geometry),
    }
    return {"gpus": node.gpus} | {key: value for key, value in optional.items() if value}
