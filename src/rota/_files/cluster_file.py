"""cluster.yaml: reading it, and giving a cluster back in the same plain form."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rota._errors import quote, suggest
from rota._files.sections.budgets import budgets_to_dict, read_budgets
from rota._files.sections.containers import containers_to_dict, read_containers
from rota._files.sections.faults import faults_to_dict, read_faults
from rota._files.sections.health import health_to_dict, read_health_scripts, read_health_settings
from rota._files.sections.job_settings import job_settings_to_dict, read_job_settings
from rota._files.sections.limits import limits_to_dict, read_limits
from rota._files.sections.monitoring import monitoring_to_dict, read_monitoring
from rota._files.sections.nodes import nodes_to_list, read_nodes
from rota._files.sections.notices import notices_to_dict, read_notices
from rota._files.sections.retention import read_retention, retention_to_dict
from rota._files.settings import read_settings, settings_to_dict
from rota._files.values import parse_name, parse_number
from rota._files.yaml_problems import all_problems
from rota._files.yaml_reader import YamlValue, from_data, read_yaml
from rota._model.cluster import ClusterSpec, NodeSpec
from rota._model.jobs import ISLAND_LEVEL, NODE_LEVEL
from rota._model.settings import PolicySettings

VERSION = 1

CLUSTER_KEYS = (
    *("version", "name", "topology", "nodes", "budgets", "gpu_weights", "policy"),
    *("health", "jobs", "containers", "faults", "notices", "monitoring", "limits", "retention", "simulation"),
)
_parse_weight = partial(parse_number, least=0.01, most=1000)  # the ledger counts a weight in hundredths


def read_cluster(path: str | Path, *, nodes_optional: bool = False) -> ClusterSpec:
    """The `simulation` part is ignored."""
    return cluster_from_document(read_yaml(path), nodes_optional=nodes_optional)


def cluster_from_dict(data: Mapping[str, Any], *, nodes_optional: bool = False) -> ClusterSpec:
    """Read what `cluster_to_dict` gave, or any data shaped like the file, with the same checks."""
    return cluster_from_document(from_data(data, "the cluster's description"), nodes_optional=nodes_optional)


def cluster_to_dict(spec: ClusterSpec) -> dict[str, Any]:
    """Plain data for YAML or JSON. Keep the order of its keys: it is the order of the budgets."""
    parts = {
        "version": VERSION,
        "name": spec.name,
        "topology": list(spec.topology),
        "nodes": nodes_to_list(spec.nodes),
        "budgets": budgets_to_dict(spec.budgets),
        "gpu_weights": dict(spec.gpu_weights),
        "policy": settings_to_dict(spec.policy),
        "health": health_to_dict(spec.health, spec.scripts),
        "jobs": job_settings_to_dict(spec.jobs),
        "containers": containers_to_dict(spec.containers),
        "faults": faults_to_dict(spec.faults),
        "notices": notices_to_dict(spec.notices),
        "monitoring": monitoring_to_dict(spec.monitoring),
        "limits": limits_to_dict(spec.limits),
        "retention": retention_to_dict(spec.retention),
    }
    return {key: part for key, part in parts.items() if part}


@all_problems()
def cluster_from_document(document: YamlValue, *, nodes_optional: bool = False) -> ClusterSpec:
    """`nodes_optional` is for a server that finds nodes itself, whose GPUs may be of types that the file lacks."""
    document.check_version(VERSION)
    document.only(*CLUSTER_KEYS)
    nodes = () if nodes_optional and not document["nodes"].sequence() else read_nodes(document["nodes"])
    return ClusterSpec(
        name=document["name"].optional(parse_name, "cluster"),
        nodes=nodes,
        budgets=read_budgets(document["budgets"]),
        topology=_read_topology(document["topology"]),
        gpu_weights=_read_weights(document["gpu_weights"], None if nodes_optional else nodes),
        policy=read_settings(document["policy"], PolicySettings),
        health=read_health_settings(document["health"]),
        scripts=read_health_scripts(document["health"]),
        jobs=read_job_settings(document["jobs"]),
        containers=read_containers(document["containers"]),
        faults=read_faults(document["faults"]),
        notices=read_notices(document["notices"]),
        monitoring=read_monitoring(document["monitoring"]),
        limits=read_limits(document["limits"]),
        retention=read_retention(document),
    )


def _read_topology(section: YamlValue) -> tuple[str, ...]:
    levels: dict[str, None] = {}
    for entry in section.sequence():
        level = entry.required(parse_name)
        if "," in level:
            raise entry.error(f"{quote(level)} has a comma. Write several levels as a list: [pod, rack].")
        if "+" in level:
            raise entry.error(f"{quote(level)} has a plus sign, which joins levels in jobs.csv.")
        if level in (NODE_LEVEL, ISLAND_LEVEL):
            raise entry.error(f"every cluster has the level {quote(level)}. List only the levels above the node.")
        if level in levels:
            raise entry.error(f"the level {quote(level)} appears twice.")
        levels[level] = None
    return tuple(levels)


def _read_weights(section: YamlValue, nodes: Sequence[NodeSpec] | None) -> dict[str, float]:
    gpu_types = {node.gpu_type for node in nodes or () if node.gpu_type}
    weights = {}
    for gpu_type, weight in section.mapping().items():
        if nodes is not None and gpu_type not in gpu_types:
            raise weight.error(f"no node has the GPU type {quote(gpu_type)}. {suggest(gpu_type, gpu_types)}")
        weights[gpu_type] = weight.required(_parse_weight)
    return weights
