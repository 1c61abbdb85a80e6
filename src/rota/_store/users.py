"""The tables of users and tokens. Each method is one transaction."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from rota._api.users import Token, User
from rota._model.jobs import JobState
from rota._plain import from_plain, to_plain
from rota._store.job_states import IS_UNFINISHED
from rota._store.schema import grants, jobs, tokens, users
from rota._store.store import Store, Writer


@dataclass(frozen=True, slots=True)
class UnfinishedJob:
    id: int
    user: str
    account: str | None
    live: bool  # it has processes


class UserStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    def read(self) -> tuple[dict[str, User], dict[str, Token]]:
        """The users who have not been removed, by name, and every token, by its digest."""
        with self._store.transaction() as connection:
            granted: dict[tuple[str, str], list[str]] = defaultdict(list)
            for grant in connection.execute(sa.select(grants)):
                granted[grant.user, grant.role].append(grant.budget)
            present = {
                row["name"]: replace(
                    from_plain(User, row),
                    manages=tuple(sorted(granted[row["name"], "manager"])),
                    member_of=tuple(sorted(granted[row["name"], "member"])),
                )
                for row in connection.execute(sa.select(users).where(users.c.removed_at.is_(None))).mappings()
            }
            rows = connection.execute(sa.select(tokens).order_by(tokens.c.id)).mappings()
            return present, {row["digest"]: from_plain(Token, row) for row in rows}

    def has_known(self, name: str) -> bool:
        """Whether there is such a user, or was."""
        with self._store.transaction() as connection:
            return connection.scalar(sa.select(users.c.name).where(users.c.name == name)) is not None

    def unfinished_jobs(self, user: str | None = None) -> list[UnfinishedJob]:
        query = (
            sa.select(jobs.c.id, jobs.c.owner, jobs.c.program, jobs.c.state).where(IS_UNFINISHED).order_by(jobs.c.id)
        )
        live = (JobState.RUNNING, JobState.STOPPING)
        with self._store.transaction() as connection:
            rows = connection.execute(query if user is None else query.where(jobs.c.owner == user))
            return [UnfinishedJob(row.id, row.owner, row.program.get("account"), row.state in live) for row in rows]

    def save(
        self, changed: Sequence[User], new_token: tuple[str, Token] | None = None, also: Writer | None = None
    ) -> None:
        """Add or replace users, and move their unfinished jobs to their accounts. A token comes after its digest."""
        with self._store.transaction() as connection:
            for user in changed:
                _save_user(connection, user)
                _move_jobs(connection, user)
            if new_token:
                digest, token = new_token
                row = {name: value for name, value in to_plain(token).items() if name != "id"}
                connection.execute(tokens.insert(), {**row, "digest": digest})
            if also:
                also(connection)

    def remove(self, name: str, at: float, also: Writer | None = None) -> None:
        with self._store.transaction() as connection:
            connection.execute(users.update().where(users.c.name == name), {"removed_at": at})
            connection.execute(grants.delete().where(grants.c.user == name))
            _revoke(connection, tokens.c.user == name, at)
            if also:
                also(connection)

    def revoke(self, token_id: int, at: float) -> None:
        with self._store.transaction() as connection:
            _revoke(connection, tokens.c.id == token_id, at)


def _save_user(connection: sa.Connection, user: User) -> None:
    row: dict[str, Any] = {column.name: getattr(user, column.name, None) for column in users.columns}
    if not connection.execute(users.update().where(users.c.name == user.name).values(row)).rowcount:
        connection.execute(users.insert(), row)
    connection.execute(grants.delete().where(grants.c.user == user.name))
    for role, budgets in (("manager", user.manages), ("member", user.member_of)):
        for budget in budgets:
            connection.execute(grants.insert(), {"user": user.name, "role": role, "budget": budget})


def _move_jobs(connection: sa.Connection, user: User) -> None:
    query = sa.select(jobs.c.id, jobs.c.program).where(IS_UNFINISHED, jobs.c.owner == user.name)
    for job in connection.execute(query).all():
        if job.program.get("account") != user.account:
            moved = {**job.program, "account": user.account}
            connection.execute(jobs.update().where(jobs.c.id == job.id), {"program": moved})


def _revoke(connection: sa.Connection, which: sa.ColumnElement[bool], at: float) -> None:
    connection.execute(tokens.update().where(which, tokens.c.revoked_at.is_(None)), {"revoked_at": at})


def digest_of(secret: str) -> str:
    """A token is 256 random bits, so a slow or salted hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="backslashreplace")).hexdigest()
