"""The books behind the four measures: every change, and the balances of the accounts that changed in each hour.

A balance at some time has in it every change from before that time. An account with none there is as at its last.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from rota._measures.books import Account, Change, Key
from rota._measures.journal import LiveJob, Place
from rota._plain import from_plain
from rota._store.batches import IDS_PER_QUERY, in_batches
from rota._store.schema import book_accounts, book_balances, book_changes, book_jobs, book_places, setups, steps, users

Row = Mapping[str, Any]


_LATEST = (
    sa.select(book_balances.c.record)
    .where(
        book_balances.c.project == book_accounts.c.project,
        book_balances.c.user == book_accounts.c.user,
        book_balances.c.at <= sa.bindparam("at"),
    )
    .order_by(book_balances.c.at.desc())
    .limit(1)
    .scalar_subquery()
)
_BALANCES = sa.select(book_accounts.c.project, book_accounts.c.user, _LATEST)
_BALANCED_AT = sa.select(sa.func.max(book_balances.c.at)).where(book_balances.c.at <= sa.bindparam("at"))
_CHANGES = sa.select(*(book_changes.c[name] for name in ("at", "project", "user", "job_id", "amounts")))
_CHANGES_BETWEEN = _CHANGES.where(book_changes.c.at >= sa.bindparam("since"), book_changes.c.at < sa.bindparam("until"))


@dataclass(frozen=True, slots=True)
class Posting:
    """What some steps add to the books, as rows, so that the thread which writes has little else to do."""

    revision: int  # of the books that it was worked out from
    place: Row
    changes: Sequence[Row]
    stale_jobs: Sequence[int]
    jobs: Sequence[Row]
    accounts: Sequence[Row]  # new ones
    valid_until: int  # later balances lack a change that was reported late
    balances: Sequence[Row]


def post(connection: sa.Connection, posting: Posting) -> bool:
    """False, with nothing written, if the books have moved on since it was worked out."""
    advance = book_places.update().where(book_places.c.revision == posting.revision)
    row = {"revision": posting.revision + 1, "record": posting.place}
    if not connection.execute(advance.values(row)).rowcount:
        if posting.revision or read_place(connection)[0]:
            return False
        connection.execute(book_places.insert(), row)
    connection.execute(book_balances.delete().where(book_balances.c.at > posting.valid_until))
    for batch in in_batches(posting.stale_jobs):
        connection.execute(book_jobs.delete().where(book_jobs.c.job_id.in_(batch)))
    for table, rows in (
        (book_jobs, posting.jobs),
        (book_changes, posting.changes),
        (book_accounts, posting.accounts),
        (book_balances, posting.balances),
    ):
        if rows:
            connection.execute(table.insert(), rows)
    return True


def read_place(connection: sa.Connection) -> tuple[int, Place]:
    row = connection.execute(sa.select(book_places)).first()
    return (row.revision, from_plain(Place, row.record)) if row else (0, Place())


def steps_after(connection: sa.Connection, step: int, limit: int) -> Sequence[sa.Row[Any]]:
    return connection.execute(sa.select(steps).where(steps.c.id > step).order_by(steps.c.id).limit(limit)).all()


def setups_after(connection: sa.Connection, setup: int) -> list[tuple[int, float]]:
    query = sa.select(setups.c.id, setups.c.at).where(setups.c.id > setup).order_by(setups.c.id)
    return [(number, at) for number, at in connection.execute(query)]


def setup_text(connection: sa.Connection, setup: int) -> str | None:
    return connection.scalar(sa.select(sa.cast(setups.c.setup, sa.Text)).where(setups.c.id == setup))


def live_jobs(connection: sa.Connection, ids: Sequence[int], *, and_running: bool) -> dict[int, LiveJob]:
    chosen: list[sa.ColumnElement[bool]] = [book_jobs.c.job_id.in_(batch) for batch in in_batches(ids)]
    if and_running:
        chosen.append(book_jobs.c.running == sa.true())
    rows = (row for each in chosen for row in connection.execute(sa.select(book_jobs).where(each)))
    return {row.job_id: from_plain(LiveJob, row.record) for row in rows}


def account_keys(connection: sa.Connection) -> set[Key]:
    return {(project, user) for project, user in connection.execute(sa.select(book_accounts))}


def user_names(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(users.c.name)))


def balanced_at(connection: sa.Connection, at: int) -> int:
    """The last time up to `at` when balances were struck, or 0."""
    return connection.scalar(_BALANCED_AT, {"at": at}) or 0


def balances(connection: sa.Connection, at: int, keys: Collection[Key]) -> dict[Key, Account]:
    query = _BALANCES
    for column, names in zip(book_accounts.c, map(set, zip(*keys, strict=True)), strict=False):
        if len(names) <= IDS_PER_QUERY:
            query = query.where(column.in_(names))
    found = {(project, user): record for project, user, record in connection.execute(query, {"at": at})}
    return {key: Account(**(found.get(key) or {})) for key in keys}


def changes_between(connection: sa.Connection, since: int, until: int) -> list[Change]:
    return [Change(*row) for row in connection.execute(_CHANGES_BETWEEN, {"since": since, "until": until})]


def changes_of(connection: sa.Connection, job: int) -> list[Change]:
    return [Change(*row) for row in connection.execute(_CHANGES.where(book_changes.c.job_id == job))]


def change_rows(changes: Iterable[Change]) -> list[Row]:
    return [
        {"at": at, "project": project, "user": user, "job_id": job, "amounts": by}
        for at, project, user, job, by in changes
    ]
