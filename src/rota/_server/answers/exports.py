"""Answers for `rota export`. They read the store, or a snapshot, and so need not wait for the control thread."""

from collections.abc import Collection
from dataclasses import replace

from rota._api import history
from rota._errors import InputError
from rota._files.cluster_file import cluster_to_dict
from rota._model.cluster import NodeState
from rota._model.containers import ContainerSettings
from rota._model.faults import FaultSettings
from rota._model.health import HealthScripts
from rota._model.job_settings import JobSettings
from rota._model.jobs import JobState
from rota._model.notices import NoticeSettings
from rota._model.opening import Opening, OpenJob, OpenPromise, OpenRun, PastAllocation, PastUse
from rota._scheduler.snapshot import JobRecord, Promise, RunRecord, Snapshot
from rota._server.control.controller import Present
from rota._store.horizons import Kind, read_horizon
from rota._store.rows import JobHistory


def served_cluster(present: Present) -> history.ServedCluster:
    setup = present.setup
    if not setup.cluster.nodes:
        raise InputError("No node has joined this cluster, so there is nothing to export.")
    types = {node.gpu_type for node in setup.cluster.nodes}
    cluster = cluster_to_dict(
        replace(  # commands may hold secrets, and the simulator runs none
            setup.cluster,
            scripts=HealthScripts(),
            jobs=JobSettings(),
            containers=ContainerSettings(),
            faults=FaultSettings(),
            notices=NoticeSettings(),
            gpu_weights={name: weight for name, weight in setup.cluster.gpu_weights.items() if name in types},
        )
    )
    with present.store.transaction() as connection:
        jobs, events = (read_horizon(connection, kind).at for kind in (Kind.JOBS, Kind.EVENTS))
    changed_at = present.store.last_setup_at() or present.now
    return history.ServedCluster(present.now, cluster, changed_at, setup.emulated, jobs, events)


def past_jobs(present: Present, states: Collection[JobState], cursor: int, limit: int) -> history.PastJobPage:
    found = present.store.histories(states, before=cursor or None, limit=limit + 1)
    jobs = tuple(_past_job(job, present.now) for job in found[:limit])
    return history.PastJobPage(jobs, next=jobs[-1].spec.id if len(found) > limit else None)


def _past_job(job: JobHistory, now: float) -> history.PastJob:
    running, slicing = 0.0 if job.running_since is None else max(0.0, now - job.running_since), job.spec.shape.slicing
    work = job.work + job.pace * running if slicing and slicing.times else None
    return history.PastJob(job.spec, job.submitted_at, job.state, job.since, job.attempt_count, job.ran + running, work)


def node_changes(present: Present, cursor: int, limit: int) -> history.NodeChangePage:
    found = present.store.node_changes(after=cursor, limit=limit + 1)
    changes = tuple(history.NodeChange(change.at, change.node, _simulated(change.state)) for change in found[:limit])
    return history.NodeChangePage(changes, next=found[limit - 1].number if len(found) > limit else None)


def server_state(present: Present, snapshot: Snapshot) -> history.ServerState:
    now = present.now
    opening = Opening(
        tuple(_open_job(job, now) for job in snapshot.jobs),
        tuple(
            PastUse(use.project, use.user, use.units, use.start - now, use.end - now, use.express)
            for use in snapshot.usage
        ),
        tuple(PastAllocation(each.at - now, each.units_by_budget) for each in snapshot.allocations),
    )
    specs = tuple(job.spec for job in snapshot.jobs)
    states = {node: _simulated(state) for node, state in snapshot.node_states.items()}
    return history.ServerState(served_cluster(present), opening, specs, states)


def _simulated(state: NodeState) -> NodeState:
    """A scenario knows no silence. A drain is the nearest thing, as it kills nothing."""
    return NodeState.DRAIN if state is NodeState.SILENT else state


def _open_job(job: JobRecord, now: float) -> OpenJob:
    run = _open_run(job.run, now) if job.run else None
    promise = _open_promise(job.promise, now) if job.promise else None
    return OpenJob(str(job.spec.id), job.queued_at - now, job.attempts, job.ran, run, promise)


def _open_run(run: RunRecord, now: float) -> OpenRun:
    stopped_at = None if run.stopped_at is None else run.stopped_at - now
    reason = run.stop_reason.to_dict() if run.stop_reason else None
    short_since = None if run.short_since is None else run.short_since - now
    start, until = run.start - now, run.protected_until - now
    return OpenRun(start, run.members, until, run.units, run.express, stopped_at, reason, run.spares, short_since)


def _open_promise(promise: Promise, now: float) -> OpenPromise:
    due, start_by = promise.due - now, promise.start_by - now
    reason = promise.reason.to_dict()
    return OpenPromise(promise.nodes, due, start_by, reason, promise.holding, promise.gaps, promise.instance)
