"""Nodes from slurm.conf."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from pathlib import Path

from rota._errors import InputError, quote
from rota._files.host_ranges import MOST_NODES, expand_hosts
from rota._files.sections.nodes import MOST_CPUS_IN_NODE, MOST_GPUS_IN_NODE, MOST_MEMORY_IN_NODE
from rota._files.values import parse_count, parse_name
from rota._import.findings import Findings
from rota._import.site_readers.conf_lines import ConfLine, conf_lines, text_lines
from rota._model.cluster import NodeSpec

_MEGABYTE = 1 << 20
_SOCKETS_OF_GRES = re.compile(r"\([^()]*\)")
_LIKE_A_COUNT = re.compile(r"[-+]?[0-9.]+[kmgtp]?", re.IGNORECASE)
_MIG_PROFILE = re.compile(r"(?:^|[_.-])[1-7]g\.[0-9]+gb", re.IGNORECASE)
_SAME_KEYS = {"procs": "cpus"}

_Settings = dict[str, tuple[str, ConfLine]]  # each value with the line that set it


@dataclass(frozen=True, slots=True)
class SlurmNodes:
    cluster: str  # its name, if the file gives one
    nodes: tuple[NodeSpec, ...]


def read_slurm_nodes(path: Path, findings: Findings) -> SlurmNodes:
    cluster = ""
    defaults: _Settings = {}
    nodes: list[NodeSpec] = []
    line_by_name: dict[str, ConfLine] = {}
    for line in conf_lines(path, text_lines(path)):
        if line.key == "clustername":
            cluster = line.parse("ClusterName", line.pairs().get("clustername", ""), parse_name)
        elif line.key == "partitionname" and (name := line.pairs().get("partitionname", "")).upper() != "DEFAULT":
            findings.skip("partitions, as Rota shares one pool by budget", line.number, name)
        elif line.key in ("switchname", "blockname"):
            raise line.error("this describes a topology. Use `rota import topology`.")
        elif line.key == "nodename":
            own = {_SAME_KEYS.get(key, key): (value, line) for key, value in line.pairs().items()}
            hosts = own.get("nodename", ("",))[0]
            if hosts.upper() == "DEFAULT":
                defaults |= own
                continue
            names = line.parse("NodeName", hosts, expand_hosts)
            for name in names:
                if first := line_by_name.get(name):
                    raise line.error(f"the node {quote(name)} is already on line {first.number} of {first.path}.")
                line_by_name[name] = line
            if len(line_by_name) > MOST_NODES:
                raise line.error(f"there are more nodes than the limit of {MOST_NODES:,}.")
            nodes += _nodes(names, defaults | own, findings)
    if not nodes:
        raise InputError(
            f"{path} defines no node that is in use. Give slurm.conf, or the file with its NodeName lines."
        )
    return SlurmNodes(cluster, tuple(nodes))


def _nodes(names: list[str], settings: _Settings, findings: Findings) -> list[NodeSpec]:
    def number(key: str, most: int = MOST_CPUS_IN_NODE) -> int:
        if key.lower() not in settings:
            return 0
        text, line = settings[key.lower()]
        return line.parse(key, text, partial(parse_count, most=most))

    state = settings["state"][0].upper() if "state" in settings else ""
    if state == "FUTURE":
        for name in names:
            findings.skip("nodes in the state FUTURE", name=name)
        return []
    if state in ("CLOUD", "DOWN", "DRAIN", "FAIL", "FAILING"):
        findings.assume(f"Nodes in the state {state} are in service all the time.")
    sockets = (number("Boards") or 1) * number("SocketsPerBoard") or number("Sockets") or number("Boards")
    layout = [sockets, number("CoresPerSocket"), number("ThreadsPerCore")]
    cpus = number("CPUs") or (prod(filter(None, layout)) if any(layout) else 0)
    if cpus > MOST_CPUS_IN_NODE:
        raise settings["nodename"][1].error(f"{cpus:,} CPUs are more than the limit of {MOST_CPUS_IN_NODE:,}.")
    memory = number("RealMemory", MOST_MEMORY_IN_NODE // _MEGABYTE) * _MEGABYTE
    gpus: Counter[str] = Counter()
    if "gres" in settings:
        text, line = settings["gres"]
        gpus = line.parse("Gres", text, partial(_gpus_by_type, findings=findings))
    if len(gpus) > 1:
        findings.assume("A node with GPUs of several types has the type of most of them.")
    gpu_type = gpus.most_common(1)[0][0] if gpus else ""
    like = NodeSpec("", gpus.total(), gpu_type, cpus or None, memory or None)
    return [replace(like, name=name) for name in names]


def _gpus_by_type(text: str, findings: Findings) -> Counter[str]:
    """Each resource is NAME[:TYPE][:no_consume][:COUNT]."""
    gpus: Counter[str] = Counter()
    for resource in filter(None, _SOCKETS_OF_GRES.sub("", text).split(",")):
        name, *rest = (part.strip() for part in resource.split(":") if part.lower() != "no_consume" or part == resource)
        if name.lower() != "gpu":
            findings.skip("resources other than GPUs", name=resource)
            continue
        counted = len(rest) > 1 or (rest and _LIKE_A_COUNT.fullmatch(rest[-1]))
        count = parse_count(rest.pop(), most=MOST_GPUS_IN_NODE) if counted else 1
        if len(rest) > 1:
            raise InputError(f"{quote(resource)} is not like gpu:8 or gpu:h100:8.")
        gpu_type = parse_name(rest[0]).lower() if rest else ""
        if _MIG_PROFILE.search(gpu_type):
            findings.assume("Each MIG instance counts as one GPU, as it does in Slurm's records.")
        gpus[gpu_type] += count
    if gpus.total() > MOST_GPUS_IN_NODE:
        raise InputError(f"{quote(text)} is more GPUs than the limit of {MOST_GPUS_IN_NODE:,} in a node.")
    return +gpus
