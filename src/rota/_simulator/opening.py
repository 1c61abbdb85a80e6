"""Turns a scenario's opening state into a scheduler's snapshot, refusing one that its other files contradict."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rota._errors import InputError
from rota._model.cluster import ClusterSpec, NodeSpec
from rota._model.jobs import JobSpec, Member
from rota._model.opening import Opening, OpenJob, OpenPromise, OpenRun
from rota._model.reasons import Reason, reason_from_dict
from rota._scheduler.snapshot import Allocation, JobRecord, Promise, RunRecord, Snapshot, Usage
from rota._simulator.driver import Work


class _Unheld:
    """What no run has of a node: a GPU, or a compute slice of one in MIG mode."""

    def __init__(self, node: NodeSpec) -> None:
        self._places = node.geometry.placements if node.geometry else ()
        self._left: set[int | tuple[int, int]] = {gpu for gpu in range(node.gpus) if gpu not in node.mig}
        self._left.update((gpu, each) for gpu in node.mig for each in self._places[0].blocked)

    def take(self, member: Member) -> bool:
        wanted: set[int | tuple[int, int]] = set(member.gpus)
        if spot := member.spot:
            places = [place for place in self._places if (place.size, place.slice) == (spot.size, spot.slice)]
            if not places:
                return False
            wanted = {(gpu, each) for gpu in member.gpus for each in places[0].blocked}
        is_unheld = wanted <= self._left
        self._left -= wanted
        return is_unheld


def snapshot_of(opening: Opening, cluster: ClusterSpec, work: Sequence[Work]) -> Snapshot:
    work_by_name = {item.name: item for item in work}
    unheld = {node.name: _Unheld(node) for node in cluster.nodes}
    records: dict[int, JobRecord] = {}
    for job in opening.jobs:
        try:
            spec = _spec(work_by_name.get(job.id), records)
            run = _run(job.run, spec, unheld) if job.run else None
            promise = _promise(job.promise, spec) if job.promise and not run else None
            _check_progress(job, spec)
        except InputError as error:
            raise InputError(f"state.json, job {job.id}: {error}") from None
        records[spec.id] = JobRecord(spec, job.queued_at, job.attempts, job.ran, run, promise)
    return Snapshot(
        list(records.values()),
        [Usage(use.project, use.user, use.units, use.start, use.end, use.express) for use in opening.usage],
        [Allocation(each.at, each.units_by_budget) for each in opening.allocations],
    )


def _spec(work: Work | None, earlier: Mapping[int, JobRecord]) -> JobSpec:
    if work is None:
        raise InputError("jobs.csv has no such id. To leave it out, give it a duration of 0.")
    if work.spec.id in earlier:
        raise InputError("it is listed twice.")
    if work.submit:
        raise InputError("it has already been submitted, so its submit in jobs.csv must be 0.")
    if not all(other in earlier for other in work.spec.after_any):
        raise InputError("its after in jobs.csv must name a job that is listed before it here.")
    return work.spec


def _check_progress(job: OpenJob, spec: JobSpec) -> None:
    if spec.time_limit is not None and job.ran >= spec.time_limit:
        raise InputError("it has already run for longer than its time_limit in jobs.csv.")
    if job.run and (job.run.start > 0 or job.attempts < 1):
        raise InputError("it is running, so it needs a start of 0 or earlier, and an attempt.")


def _run(run: OpenRun, spec: JobSpec, unheld: dict[str, _Unheld]) -> RunRecord:
    _check_members(run, spec)
    if not unheld.keys() >= set(run.spares):
        raise InputError("it has a spare node that cluster.yaml lacks.")
    if spec.funded != (run.protected_until > run.start):
        raise InputError("it is running, so its min_runtime in jobs.csv cannot change between free and funded.")
    for member in (member for member in run.members if not member.lost):
        if member.node not in unheld or not unheld[member.node].take(member):
            raise InputError(f"it runs on GPUs of {member.node} that cluster.yaml lacks, or that another job holds.")
    reason = _reason(run.stop_reason) if run.stop_reason else None
    stopped_at = (run.stopped_at or 0.0) if reason else None
    record = RunRecord(run.start, run.members, run.protected_until, run.units, run.express, reason, stopped_at)
    return replace(record, spares=run.spares, short_since=run.short_since)


def _check_members(run: OpenRun, spec: JobSpec) -> None:
    wanted = [
        (index, role.gpus // role.nodes + (rank < role.gpus % role.nodes))
        for index, role in enumerate(spec.shape.roles)
        for rank in range(role.nodes)
    ]
    if len(wanted) != len(run.members) or any(
        member.role != role or (len(member.gpus) != gpus and not member.lost)
        for member, (role, gpus) in zip(run.members, wanted, strict=True)
    ):
        raise InputError("it is running, so its gpus and nodes in jobs.csv cannot change.")
    if spec.shape.slicing and not run.members[0].spot:
        raise InputError("it is running on a whole GPU, so it cannot ask for part of one in jobs.csv.")
    if run.members[0].spot and spec.shape.gpus != 1:
        raise InputError("it has a MIG instance, but more than one GPU.")
    if not spec.restart_member and any(member.lost for member in run.members):
        raise InputError("it is waiting for a member, so its restart_member in jobs.csv cannot change.")


def _promise(promise: OpenPromise, spec: JobSpec) -> Promise | None:
    """A job whose row has been changed to other terms is no longer the one that the promise was for."""
    spares = len(promise.nodes) + len(promise.gaps) - spec.shape.nodes  # a repair may have used some
    most_spares = sum(role.spares * len(role.groups()) for role in spec.shape.roles)
    if not (spec.funded and 0 <= spares <= most_spares and set(promise.gaps) <= set(range(spec.shape.nodes))):
        return None
    reason = _reason(promise.reason)
    return Promise(
        spec.id, promise.nodes, promise.due, promise.start_by, reason, promise.holding, promise.gaps, promise.instance
    )


def _reason(plain: Mapping[str, Any]) -> Reason:
    try:
        return reason_from_dict(plain)
    except (KeyError, TypeError):
        raise InputError("its reason is not one that this Rota knows.") from None
