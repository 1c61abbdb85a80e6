"""The history of budgets, and requests for more. The tree itself is kept with the server's setup."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from rota._api.budgets import Aspect, BudgetChange, BudgetEdit, BudgetRequest, ChangeState, Move, RequestState
from rota._model.jobs import JobState
from rota._plain import from_plain, to_plain
from rota._store import outbox
from rota._store.job_states import IS_UNFINISHED
from rota._store.schema import budget_changes, budget_requests, grants, jobs, users
from rota._store.store import Store

_ROWS_AT_ONCE = 200


@dataclass(frozen=True, slots=True)
class Entry:
    """A change, with what is needed to start, end or undo it."""

    change: BudgetChange
    revision: int = 0  # its place among those that have taken effect; 0 until it has
    edits: tuple[BudgetEdit, ...] = ()  # of one that is scheduled
    held: tuple[Move, ...] = ()  # what it set; an end or an undo goes back to each `before`

    @property
    def due_at(self) -> float | None:
        change = self.change
        return {ChangeState.SCHEDULED: change.start, ChangeState.TEMPORARY: change.until}.get(change.state)


@dataclass(frozen=True, slots=True)
class Batch:
    """What is committed together."""

    at: float
    entries: Sequence[Entry] = ()  # new, or in place of those with their ids
    requests: Sequence[BudgetRequest] = ()  # likewise
    roles: Sequence[Move] = ()
    notices: Sequence[outbox.Notice] = ()

    def write(self, connection: sa.Connection) -> None:
        for entry in self.entries:
            _save(connection, budget_changes, entry.change.id, entry, due_at=entry.due_at, revision=entry.revision)
        for request in self.requests:
            _save(connection, budget_requests, request.id, request, state=request.state.value)
        for move in self.roles:
            _save_role(connection, move)
        for notice in self.notices:
            outbox.post(connection, self.at, notice)


@dataclass(frozen=True, slots=True)
class AffectedJob:
    id: int
    running: bool


class BudgetStore:
    """Any thread may read. Only the control thread writes, so an id that is next stays so until it is used."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def commit(self, batch: Batch) -> None:
        with self._store.transaction() as connection:
            batch.write(connection)

    def next_id(self) -> int:
        return self._highest(budget_changes.c.id) + 1

    def next_request_id(self) -> int:
        return self._highest(budget_requests.c.id) + 1

    def revision(self) -> int:
        return self._highest(budget_changes.c.revision)

    def entry(self, change_id: int) -> Entry | None:
        return next(iter(self._entries(budget_changes.c.id == change_id)), None)

    def pending(self, due_by: float | None = None) -> list[Entry]:
        """Those that have yet to start or end."""
        due_at = budget_changes.c.due_at
        return self._entries(due_at.is_not(None) if due_by is None else due_at <= due_by)

    def since(self, revision: int) -> list[Entry]:
        return sorted(self._entries(budget_changes.c.revision > revision), key=lambda entry: entry.revision)

    def newest_first(self, before: int, pending_only: bool) -> Iterator[BudgetChange]:
        """Those with ids below `before`, or all with 0."""
        table = budget_changes
        query = sa.select(table.c.record).order_by(table.c.id.desc()).limit(_ROWS_AT_ONCE)
        query = query.where(table.c.due_at.is_not(None)) if pending_only else query
        while records := self._records(query.where(table.c.id < before) if before else query):
            yield from (from_plain(BudgetChange, record["change"]) for record in records)
            before = records[-1]["change"]["id"]

    def request(self, request_id: int) -> BudgetRequest | None:
        found = self._records(sa.select(budget_requests.c.record).where(budget_requests.c.id == request_id))
        return from_plain(BudgetRequest, found[0]) if found else None

    def requests(self, open_only: bool, before: int = 0, limit: int | None = None) -> list[BudgetRequest]:
        table = budget_requests
        query = sa.select(table.c.record).order_by(table.c.id.desc()).limit(limit)
        query = query.where(table.c.state == RequestState.OPEN.value) if open_only else query
        records = self._records(query.where(table.c.id < before) if before else query)
        return [from_plain(BudgetRequest, record) for record in records]

    def unfinished_jobs(self, projects: Collection[str]) -> list[AffectedJob]:
        if not projects:
            return []
        query = sa.select(jobs.c.id, jobs.c.state).where(IS_UNFINISHED, jobs.c.project.in_(projects))
        with self._store.transaction() as connection:
            rows = sorted(map(tuple, connection.execute(query)))
        return [AffectedJob(job, state in (JobState.RUNNING, JobState.STOPPING)) for job, state in rows]

    def _entries(self, which: sa.ColumnElement[bool]) -> list[Entry]:
        records = self._records(sa.select(budget_changes.c.record).where(which))
        return sorted((from_plain(Entry, record) for record in records), key=lambda entry: entry.change.id)

    def _records(self, query: sa.Select[Any]) -> list[Any]:
        with self._store.transaction() as connection:
            return list(connection.scalars(query))

    def _highest(self, column: sa.Column[Any]) -> int:
        return int(self._records(sa.select(sa.func.max(column)))[0] or 0)


def _save(connection: sa.Connection, table: sa.Table, row_id: int, record: object, **columns: object) -> None:
    row = {"record": to_plain(record), **columns}
    if not connection.execute(table.update().where(table.c.id == row_id).values(row)).rowcount:
        connection.execute(table.insert(), {"id": row_id, **row})


def _save_role(connection: sa.Connection, move: Move) -> None:
    row = {"user": move.user, "role": "manager" if move.aspect is Aspect.MANAGER else "member", "budget": move.path}
    connection.execute(grants.delete().filter_by(**row))
    if move.after:
        if connection.scalar(sa.select(users.c.name).where(users.c.name == move.user)) is None:  # a personal owner
            connection.execute(users.insert(), {"name": move.user, "operator": False, "unseparated": False})
        connection.execute(grants.insert(), row)
