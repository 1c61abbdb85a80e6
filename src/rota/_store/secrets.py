"""Users' secrets. They are not encrypted: docs/reference/code.md says who can read them."""

from collections.abc import Collection

import sqlalchemy as sa

from rota._plain import from_plain
from rota._store.job_states import IS_UNFINISHED
from rota._store.rows import Program
from rota._store.schema import jobs, secrets, users
from rota._store.store import Store


class Secrets:
    """One user's."""

    def __init__(self, store: Store, owner: str) -> None:
        self._store, self._owner = store, owner

    @property
    def _theirs(self) -> sa.ColumnElement[bool]:
        return secrets.c.owner == self._owner

    def times_set(self) -> dict[str, float]:
        query = sa.select(secrets.c.name, secrets.c.set_at).where(self._theirs)
        with self._store.transaction() as connection:
            return dict(sorted((row.name, row.set_at) for row in connection.execute(query)))

    def values(self, names: Collection[str]) -> dict[str, str]:
        if not names:
            return {}
        query = sa.select(secrets.c.name, secrets.c.value).where(self._theirs, secrets.c.name.in_(names))
        with self._store.transaction() as connection:
            return {row.name: row.value["text"] for row in connection.execute(query)}

    def set(self, name: str, value: str, now: float) -> None:
        with self._store.transaction() as connection:
            connection.execute(secrets.delete().where(self._theirs, secrets.c.name == name))
            row = {"owner": self._owner, "name": name, "value": {"text": value}, "set_at": now}
            connection.execute(secrets.insert(), row)

    def remove(self, names: Collection[str]) -> None:
        with self._store.transaction() as connection:
            connection.execute(secrets.delete().where(self._theirs, secrets.c.name.in_(names)))

    def jobs_by_name(self) -> dict[str, list[int]]:
        """The unfinished jobs that need each."""
        found: dict[str, list[int]] = {}
        for job_id, program in unfinished_programs(self._store, self._owner).items():
            for name in program.secrets:
                found.setdefault(name, []).append(job_id)
        return found


def unfinished_programs(store: Store, owner: str) -> dict[int, Program]:
    query = sa.select(jobs.c.id, jobs.c.program).where(IS_UNFINISHED, jobs.c.owner == owner).order_by(jobs.c.id)
    with store.transaction() as connection:
        return {row.id: from_plain(Program, row.program) for row in connection.execute(query)}


def removed_owners(store: Store) -> list[str]:
    """The users who are gone, and still have secrets."""
    query = sa.select(users.c.name).where(users.c.removed_at.is_not(None), users.c.name.in_(sa.select(secrets.c.owner)))
    with store.transaction() as connection:
        return list(connection.scalars(query))
