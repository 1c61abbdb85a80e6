"""Finds what has outlived its retention, and gives the small transactions that delete it.

The searches may run on any thread. Commit each deletion before asking for the next. They may be cut off after any one.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import sqlalchemy as sa

from rota._model.jobs import ArrayTask
from rota._model.units import HOUR, NEVER, milliseconds
from rota._plain import from_plain
from rota._store import books, schema
from rota._store.arrays import among
from rota._store.batches import in_batches
from rota._store.horizons import Kind, move_horizon, read_horizon
from rota._store.job_states import IS_FINISHED
from rota._store.schema import book_balances, book_jobs, jobs, steps
from rota._store.store import Store, Writer

_JOBS_AT_ONCE = 100
_ROWS_AT_ONCE = 200

_Condition = sa.ColumnElement[bool]
_OF_JOBS = [key.parent for table in schema.metadata.sorted_tables for key in table.foreign_keys if key.references(jobs)]


def prune_jobs(store: Store, before: float) -> Iterator[Writer]:
    """Those that ended before then, with all their rows. An array stays whole until its last task is due."""
    is_due = IS_FINISHED & (jobs.c.since < before) & ~sa.exists().where(book_jobs.c.job_id == jobs.c.id)
    facts = sa.select(jobs.c.id, jobs.c.since, jobs.c.spec["array"].label("task"), is_due.label("is_due"))
    with store.transaction() as connection:
        before = min(before, _booked_until(connection))
    after, through = 0, last_job_before(store, before)
    due_by_array: dict[int, bool] = {}

    def array_is_due(connection: sa.Connection, task: ArrayTask) -> bool:
        if task.id not in due_by_array:
            due_by_array[task.id] = not connection.scalar(sa.select(sa.exists().where(among(task.task_ids), ~is_due)))
        return due_by_array[task.id]

    while after < through:
        with store.transaction() as connection:
            page = facts.where(jobs.c.id > after, jobs.c.id <= through).order_by(jobs.c.id).limit(_JOBS_AT_ONCE)
            rows = connection.execute(page).all()
            due = [
                row
                for row in rows
                if row.is_due and (not row.task or array_is_due(connection, from_plain(ArrayTask, row.task)))
            ]
        if due:
            yield partial(_delete_jobs, [row.id for row in due], max(row.since for row in due))
        after = rows[-1].id if rows else through


def prune_events(store: Store, before: float) -> Iterator[Writer]:
    """The books are made from the steps and setups, so those stay until the books have passed them."""
    with store.transaction() as connection:
        _, place = books.read_place(connection)
        chosen = {
            steps: _superseded(connection, steps, before, through=place.step),
            schema.setups: _superseded(connection, schema.setups, before, through=place.setup),
            schema.node_changes: _superseded(connection, schema.node_changes, before, by="node"),
            schema.pauses: _superseded(connection, schema.pauses, before),
            schema.audit: _superseded(connection, schema.audit, before),
        }
        histories = {Kind.EVENTS: chosen[schema.node_changes], Kind.AUDIT: chosen[schema.audit]}
        losing = [kind for kind, old in histories.items() if connection.scalar(sa.select(sa.exists().where(old)))]
    for kind in losing:
        yield partial(move_horizon, kind=kind, at=before)
    for table, condition in chosen.items():
        yield from _delete_rows(store, table, condition)


def prune_measures(store: Store, before: float) -> Iterator[Writer]:
    """Up to a whole hour that no kept job reaches behind. Every later period then reads as it did."""
    with store.transaction() as connection:
        oldest = connection.scalar(sa.select(jobs.c.submitted_at).order_by(jobs.c.id).limit(1))
        hour = int(min(before, _booked_until(connection), NEVER if oldest is None else oldest) // HOUR)
        if not (balanced_at := books.balanced_at(connection, milliseconds(hour * HOUR))):
            return
        own, later = book_balances.c, book_balances.alias().c
        is_replaced = sa.exists().where(
            later.project == own.project, later.user == own.user, later.at > own.at, later.at <= balanced_at
        )
        spans = schema.utilisation_spans
        chosen = {
            schema.book_changes: schema.book_changes.c.at < balanced_at,
            book_balances: (own.at < balanced_at) & is_replaced,
            schema.utilisation_hours: schema.utilisation_hours.c.hour < hour,
            spans: spans.c.hour + spans.c.hours <= hour,
            schema.usage_hours: schema.usage_hours.c.hour < hour,
            schema.allocations: _superseded(connection, schema.allocations, hour * HOUR),
        }
    yield partial(move_horizon, kind=Kind.MEASURES, at=hour * HOUR)
    for table, condition in chosen.items():
        yield from _delete_rows(store, table, condition)


def last_job_before(store: Store, at: float) -> int:
    """No job with a higher id was submitted before then. Ids rise with time, so it takes no index."""
    first = sa.select(jobs.c.submitted_at).where(jobs.c.id >= sa.bindparam("id")).order_by(jobs.c.id).limit(1)
    ids = range(1, store.next_job_id())
    with store.transaction() as connection:
        return bisect_left(ids, at, key=lambda job_id: connection.scalar(first, {"id": job_id}) or NEVER)


def jobs_past_their_logs(store: Store, ids: Sequence[int]) -> set[int]:
    """Those of these that have been pruned, or ended behind the horizon of logs."""
    with store.transaction() as connection:
        last_pruned = read_horizon(connection, Kind.JOBS).last_job
        is_past = IS_FINISHED & (jobs.c.since < read_horizon(connection, Kind.LOGS).at)
        queries = (sa.select(jobs.c.id, is_past).where(jobs.c.id.in_(batch)) for batch in in_batches(ids))
        known = {job_id: past for query in queries for job_id, past in connection.execute(query)}
    return {job_id for job_id in ids if known.get(job_id, job_id <= last_pruned)}


def _booked_until(connection: sa.Connection) -> float:
    """When the first step came that the books have yet to read."""
    unread = steps.c.id > books.read_place(connection)[1].step
    at: float | None = connection.scalar(sa.select(steps.c.at).where(unread).order_by(steps.c.id).limit(1))
    return NEVER if at is None else at


def _superseded(
    connection: sa.Connection, table: sa.Table, before: float, *, through: int | None = None, by: str | None = None
) -> _Condition:
    """The rows from before a time, but for the last, or the last of each `by`.

    That one may be in force still. And SQLite would number an emptied table from 1 again.
    """
    own = table.c
    first_kept = connection.scalar(sa.select(own.id).where(own.at >= before).order_by(own.id).limit(1))
    old: list[_Condition] = [] if first_kept is None else [own.id < first_kept]
    if through is not None:
        old.append(own.id <= through)
    lasts = sa.select(sa.func.max(own.id)).where(*old).group_by(*([own[by]] if by else []))
    kept = [last or 0 for last in connection.scalars(lasts)]
    return (own.id < max(kept, default=0)) & own.id.not_in(kept)


def _delete_rows(store: Store, table: sa.Table, condition: _Condition) -> Iterator[Writer]:
    query = sa.select(*table.primary_key).where(condition).limit(_ROWS_AT_ONCE)
    while True:
        with store.transaction() as connection:
            keys = [dict(row) for row in connection.execute(query).mappings()]
        if not keys:
            return
        yield partial(_delete_keys, table, keys)


def _delete_keys(table: sa.Table, keys: Sequence[dict[str, Any]], connection: sa.Connection) -> None:
    connection.execute(table.delete().where(*(each == sa.bindparam(each.name) for each in table.primary_key)), keys)


def _delete_jobs(ids: Sequence[int], last_end: float, connection: sa.Connection) -> None:
    for column in (*_OF_JOBS, jobs.c.id):
        connection.execute(column.table.delete().where(column.in_(ids)))
    move_horizon(connection, Kind.JOBS, last_end, last_job=max(ids))
