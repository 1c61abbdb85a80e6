"""Fits a batch script's request to the cluster, as Slurm's controller would: its nodes, size, project and terms."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from rota._api.arrays import parse_array
from rota._api.batch import Batch
from rota._api.request import JobRequest
from rota._errors import InputError, suggest
from rota._files.host_ranges import compress_hosts, expand_hosts
from rota._model.cluster import ClusterSpec, NodeSpec
from rota._supervisor.records import KILL_WAIT

_MOST_TASKS_PER_NODE = 512  # Slurm's default


def with_batch_terms(request: JobRequest, cluster: ClusterSpec) -> JobRequest:
    """Any other request is returned as it is."""
    if (batch := request.batch) is None:
        return request
    if request.gpu_type:  # it stands in for a constraint too, which most often names a type
        batch = replace(batch, constraint=None)
    request = replace(request, gpu_type=request.gpu_type or _gpu_type(batch, cluster))
    of_its_type = [node.without_mig() for node in cluster.nodes if request.gpu_type in (None, node.gpu_type)]
    if not of_its_type:
        types = {node.gpu_type for node in cluster.nodes if node.gpu_type}
        raise InputError(f"No node has GPUs of type '{request.gpu_type}'. {suggest(request.gpu_type or '', types)}")
    nodes = _allowed(request, batch, of_its_type)
    if len(nodes) < len(of_its_type):
        barred = {node.name for node in of_its_type} - {node.name for node in nodes}
        request = replace(request, exclude=[*request.exclude, *compress_hosts(sorted(barred))])
    request = _sized(request, _overridden(request, batch, nodes), nodes)
    return _with_terms(_placed(request, batch, cluster), cluster)


def _gpu_type(batch: Batch, cluster: ClusterSpec) -> str | None:
    """Sites call one card a100, A100 or NVIDIA A100-SXM4-80GB."""
    if batch.gpu_type is None:
        return None
    types = sorted({node.gpu_type for node in cluster.nodes if node.gpu_type})
    found = [each for each in types if _words(each) == _words(batch.gpu_type)]
    found = found or [each for each in types if _words(batch.gpu_type) <= _words(each)]
    if len(found) == 1:
        return found[0]
    raise InputError(
        f"The script asks for GPUs of type '{batch.gpu_type}', which names {'several' if found else 'none'} here. "
        f"{suggest('', found or types)} `rota run --gpu-type` overrides the script."
    )


def _words(name: str) -> set[str]:
    return set(re.split(r"[\s_-]+", name.lower()))


def _allowed(request: JobRequest, batch: Batch, nodes: list[NodeSpec]) -> list[NodeSpec]:
    if batch.node_list:
        named, known = set(expand_hosts(batch.node_list)), {node.name for node in nodes}
        if unknown := sorted(named - known):
            raise InputError(f"--nodelist: no node '{unknown[0]}' suits the job. {suggest(unknown[0], known)}")
        nodes = [node for node in nodes if node.name in named]
    if batch.constraint:
        nodes = [node for node in nodes if _meets(node, batch.constraint)]
        if not nodes:
            raise InputError(
                f"--constraint: no node has '{batch.constraint}' as its GPU type or among its labels. Change or "
                "remove that line, or override it with `rota run --gpu-type`."
            )
    if batch.exclusive:  # a job has one size on all its nodes, so they must be alike to be wholly its own
        large = [node for node in nodes if node.gpus >= _least_gpus(request, batch)] or nodes
        kinds = Counter((node.gpus, node.cpus) for node in large)
        commonest = max(kinds, key=lambda kind: (kinds[kind], kind[0]))
        nodes = [node for node in large if (node.gpus, node.cpus) == commonest]
    return nodes


def _meets(node: NodeSpec, constraint: str) -> bool:
    features = {node.gpu_type.lower(), *_words(node.gpu_type)}
    for key, value in node.labels.items():
        said = value.lower()
        features |= {key.lower()} if said in ("", "true", "yes") else {*said.split(","), f"{key.lower()}={said}"}
    return any(features.issuperset(re.split("[&,]", choice)) for choice in constraint.lower().split("|"))


def _least_gpus(request: JobRequest, batch: Batch) -> int:
    """On one node."""
    if request.gpus is not None or request.wants_slices:
        return min(request.gpus or 0, 1)
    return batch.gpus_per_node or batch.gpus_per_task or min(batch.gpus or 0, 1)


def _overridden(request: JobRequest, batch: Batch, nodes: Sequence[NodeSpec]) -> Batch:
    """What is left of the script's size under Rota's own flags."""
    if request.nodes and batch.nodes and batch.tasks:
        batch = replace(batch, tasks=max(request.nodes, batch.tasks * request.nodes // batch.nodes))
    batch = replace(batch, nodes=request.nodes or batch.nodes or (len(nodes) if batch.node_list else None))
    if request.gpus is not None or request.wants_slices:
        batch = replace(batch, gpus=request.gpus or None, gpus_per_node=None, gpus_per_task=None, exclusive=False)
    if request.cpus and batch.cpus_per_task:
        batch = replace(batch, cpus_per_task=min(batch.cpus_per_task, request.cpus))
    return batch


def _sized(request: JobRequest, batch: Batch, nodes: Sequence[NodeSpec]) -> JobRequest:
    fitting = [node for node in nodes if node.gpus >= _least_gpus(request, batch)] or nodes
    count = batch.nodes or _fewest_nodes(batch, fitting)
    gpus = batch.gpus or (batch.gpus_per_node or 0) * count
    tasks = _tasks(batch, count, gpus)
    each = _parts(tasks or count, count)
    if each > _MOST_TASKS_PER_NODE:
        raise InputError(f"The script would run {each:,} tasks on a node. The most is {_MOST_TASKS_PER_NODE}.")
    gpus = max(gpus, (batch.gpus_per_task or 0) * each * count)
    if batch.tasks_per_gpu and not gpus and request.gpus is None:
        gpus = _parts(each, batch.tasks_per_gpu) * count
    if batch.exclusive:
        gpus = max(gpus, fitting[0].gpus * count)
    gpus_each = 1 if request.wants_slices else _parts(gpus, count)
    cpus = request.cpus or _cpus(batch, each, gpus_each, fitting)
    memory = _memory(batch, cpus or each, gpus_each, fitting) if request.memory is None else request.memory
    settled = replace(batch, nodes=count, tasks=tasks)
    if request.wants_slices:
        return replace(request, cpus=cpus, memory=memory, batch=settled)
    return replace(request, nodes=count, gpus=gpus, cpus=cpus, memory=memory, batch=settled)


def _fewest_nodes(batch: Batch, nodes: Sequence[NodeSpec]) -> int:
    tasks, most_gpus = batch.tasks or 1, max(node.gpus for node in nodes)
    if batch.gpus and batch.gpus_per_node:
        return _parts(batch.gpus, batch.gpus_per_node)
    holds = [batch.tasks_per_node or _MOST_TASKS_PER_NODE]  # tasks on a node, by each thing that limits them
    if not batch.tasks_per_node:
        if all(node.cpus for node in nodes):
            holds.append(max(node.cpus or 0 for node in nodes) // (batch.cpus_per_task or 1))
        if batch.gpus_per_task:
            holds.append((batch.gpus_per_node or most_gpus) // batch.gpus_per_task)
        if batch.tasks_per_gpu:
            holds.append((batch.gpus_per_node or most_gpus) * batch.tasks_per_gpu)
    count = max(_parts(tasks, min(holds) or 1), _parts(batch.gpus or 0, most_gpus) if most_gpus else 1)
    if batch.tasks and count > batch.tasks:
        raise InputError(f"{batch.gpus} GPUs take {count} nodes, which --ntasks={batch.tasks} cannot fill.")
    return count


def _tasks(batch: Batch, nodes: int, gpus: int) -> int | None:
    """None if the script does not say, and so gets one on each node."""
    if batch.tasks:
        return max(batch.tasks, nodes)
    if batch.tasks_per_node:
        return batch.tasks_per_node * nodes
    if gpus and batch.tasks_per_gpu:
        return gpus * batch.tasks_per_gpu
    return max(gpus // batch.gpus_per_task, nodes) if gpus and batch.gpus_per_task else None


def _cpus(batch: Batch, tasks: int, gpus: int, nodes: Sequence[NodeSpec]) -> int | None:
    """A job with GPUs that names no CPUs gets no limit, where Slurm would give it a site's default."""
    asked = (batch.cpus_per_task or 0) * tasks or (batch.cpus_per_gpu or 0) * gpus or (0 if gpus else tasks)
    return max(asked, batch.least_cpus or 0, (nodes[0].cpus or 0) if batch.exclusive else 0) or None


def _memory(batch: Batch, cpus: int, gpus: int, nodes: Sequence[NodeSpec]) -> int | None:
    if batch.memory == 0:
        return min(node.memory or 0 for node in nodes) or None
    return batch.memory or (batch.memory_per_cpu or 0) * cpus or (batch.memory_per_gpu or 0) * gpus or None


def _placed(request: JobRequest, batch: Batch, cluster: ClusterSpec) -> JobRequest:
    """Slurm's blocks and leaf switches are the narrowest level. A cluster with no levels is one of each."""
    if not cluster.topology or request.pack or request.prefer_pack or request.spread or (request.nodes or 1) == 1:
        return request
    if batch.segment:
        group = request.group or min(batch.segment, request.nodes or 1)
        return replace(request, pack=cluster.topology[-1], group=group)
    if batch.one_switch:
        return replace(request, prefer_pack=cluster.topology[-1], prefer_wait=request.prefer_wait or batch.switch_wait)
    return request


def _with_terms(request: JobRequest, cluster: ClusterSpec) -> JobRequest:
    """A script counts on running for its --time, and on the seconds that its --signal gives it."""
    batch, policy = request.batch, cluster.policy
    assert batch
    if request.min_runtime is None and request.time_limit:
        request = replace(request, min_runtime=min(request.time_limit, policy.max_min_runtime))
    if request.grace is None and batch.warning:
        request = replace(request, grace=min(max(batch.warning + KILL_WAIT, policy.default_grace), policy.max_grace))
    variables = {**batch.variables, **_array_variables(request.array)}
    project = named_project(request, list(cluster.project_shares()))
    return replace(request, project=project, batch=replace(batch, variables=variables))


def named_project(request: JobRequest, projects: Sequence[str]) -> str | None:
    """The path of the request's project. Slurm names an account without its parents."""
    batch = request.batch
    if not (batch and batch.account) or request.project != batch.account or batch.account in projects:
        return request.project
    found = [path for path in projects if path.rpartition("/")[2].lower() == batch.account.lower()]
    if len(found) == 1 or len(projects) == 1:
        return (found or projects)[0]
    raise InputError(
        f"The script's account '{batch.account}' names {'several projects' if found else 'no project'}. "
        f"{suggest('' if found else batch.account, found or projects)} `rota run --project` overrides the script."
    )


def _array_variables(array: str | None) -> dict[str, str]:
    if array is None:
        return {}
    indexes = parse_array(array).indexes
    steps = {later - earlier for earlier, later in pairwise(indexes)}
    facts = {"COUNT": len(indexes), "MIN": indexes[0], "MAX": indexes[-1], "STEP": min(steps) if len(steps) == 1 else 1}
    return {f"SLURM_ARRAY_TASK_{name}": str(value) for name, value in facts.items()}


def _parts(total: int, size: int) -> int:
    return -(-total // size)
