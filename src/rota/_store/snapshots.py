"""Reads back what a scheduler needs to carry on. Finished jobs count only as usage within the lookback."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from rota._model.cluster import NodeState
from rota._model.jobs import JobSpec, JobState, Member, Outcome
from rota._model.positions import Loss
from rota._model.reasons import reason_from_dict
from rota._model.units import NEVER
from rota._model.waits import Paused
from rota._plain import from_plain
from rota._scheduler.snapshot import Allocation, JobRecord, Promise, RunRecord, Snapshot
from rota._store.job_states import IS_UNFINISHED
from rota._store.schema import allocations, attempts, jobs, nodes, pauses
from rota._store.usage import read_usage


def read_snapshot(connection: sa.Connection, since: float) -> Snapshot:
    return Snapshot(
        node_states=read_node_states(connection),
        jobs=_unfinished_jobs(connection),
        usage=read_usage(connection, since),
        allocations=_allocations(connection, since),
        pause=_pause(connection),
    )


def _pause(connection: sa.Connection) -> Paused | None:
    last = connection.scalar(sa.select(pauses.c.reason).order_by(pauses.c.id.desc()).limit(1))
    return from_plain(Paused, last) if last else None


def read_node_states(connection: sa.Connection) -> dict[str, NodeState]:
    """Of the nodes that are not up."""
    not_up = sa.select(nodes.c.name, nodes.c.state).where(nodes.c.state != NodeState.UP).order_by(nodes.c.name)
    return {name: NodeState(state) for name, state in connection.execute(not_up)}


def _unfinished_jobs(connection: sa.Connection) -> list[JobRecord]:
    attempts_by_job = defaultdict(list)
    for row in connection.execute(sa.select(attempts).join(jobs).where(IS_UNFINISHED).order_by(attempts.c.number)):
        attempts_by_job[row.job_id].append(row)
    rows = connection.execute(sa.select(jobs).where(IS_UNFINISHED).order_by(jobs.c.id))
    return [_job_record(row, attempts_by_job[row.id]) for row in rows]


def _job_record(job: sa.Row[Any], its_attempts: Sequence[sa.Row[Any]]) -> JobRecord:
    failed = [row for row in its_attempts if row.outcome == Outcome.FAILED]
    backs_off = job.state == JobState.HELD and failed and failed[-1] is its_attempts[-1]
    spec = from_plain(JobSpec, job.spec)
    return JobRecord(
        spec=spec,
        queued_at=job.queued_at,
        attempts=job.attempt_count,
        ran=sum(row.ended_at - row.started_at for row in its_attempts if row.ended_at is not None),
        run=next((_run_record(row) for row in its_attempts if row.ended_at is None), None),
        promise=_promise(job.promise) if job.promise else None,
        voided=reason_from_dict(job.voided) if job.voided else None,
        failures=tuple((row.ending or {}).get("failed_node") or "" for row in failed),
        failed_at=failed[-1].ended_at if backs_off else None,
        unplaced=job.state == JobState.HELD and bool(spec.array and spec.array.limit),
    )


def _run_record(row: sa.Row[Any]) -> RunRecord:
    losses = from_plain(tuple[Loss, ...], row.losses)
    return RunRecord(
        start=row.started_at,
        members=from_plain(tuple[Member, ...], row.members),
        protected_until=row.protected_until,
        units=row.units,
        express=row.express,
        stop_reason=reason_from_dict(row.stop_reason) if row.stop_reason else None,
        stopped_at=row.stopped_at,
        spares=tuple(row.spares),
        short_since=_short_since(losses),
        forfeit=reason_from_dict(row.forfeit) if row.forfeit else None,
    )


def _short_since(losses: Sequence[Loss]) -> float | None:
    """Since when the attempt has been short of one member or another, if it is."""
    since, whole_at = None, -NEVER
    for loss in losses:
        if loss.at >= whole_at:
            since = loss.at
        whole_at = max(whole_at, NEVER if loss.restarted_at is None else loss.restarted_at)
    return since if whole_at == NEVER else None


def _promise(plain: dict[str, Any]) -> Promise:
    typed = {"nodes": tuple(plain["nodes"]), "gaps": tuple(plain["gaps"]), "reason": reason_from_dict(plain["reason"])}
    instance = plain.get("instance")
    fields: dict[str, Any] = plain | typed | {"instance": instance and from_plain(Member, instance)}
    return Promise(**fields)


def _allocations(connection: sa.Connection, since: float) -> list[Allocation]:
    in_force = connection.scalar(sa.select(sa.func.max(allocations.c.at)).where(allocations.c.at <= since))
    query = (
        sa.select(allocations.c.at, allocations.c.units_by_budget)
        .where(allocations.c.at >= (since if in_force is None else in_force))
        .order_by(allocations.c.id)
    )
    return [Allocation(*row) for row in connection.execute(query)]
