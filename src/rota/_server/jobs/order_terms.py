"""The parts of a request that say how a job is retried, held and kept off nodes."""

from collections.abc import Sequence
from dataclasses import replace

from rota._api.request import JobRequest
from rota._errors import InputError, suggest
from rota._files.host_ranges import expand_hosts
from rota._model.cluster import ClusterSpec
from rota._model.jobs import Hold, JobSpec

_RETRIES_FOR_STALLS = 3


def with_order_terms(spec: JobSpec, request: JobRequest, cluster: ClusterSpec) -> JobSpec:
    usual = _RETRIES_FOR_STALLS if request.stall_timeout else 0
    return replace(
        spec,
        shape=replace(spec.shape, exclude=excluded_nodes(request.exclude, cluster)),
        retries=usual if request.retries is None else request.retries,
        hold=Hold(spec.user) if request.hold else None,
        time_limit_each_attempt=request.batch is not None,
    )


def excluded_nodes(patterns: Sequence[str], cluster: ClusterSpec) -> tuple[str, ...]:
    """Sorted, so that jobs which exclude the same nodes have the same shape."""
    if not patterns:
        return ()
    try:
        names = expand_hosts(",".join(patterns))
    except InputError as error:
        raise InputError(f"The nodes to exclude: {error}") from None
    known = {node.name for node in cluster.nodes}
    if unknown := next((name for name in names if name not in known), None):
        raise InputError(f"There is no node '{unknown}' to exclude. {suggest(unknown, known)}")
    return tuple(sorted(set(names)))
