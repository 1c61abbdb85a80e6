"""The archives of snapshots. They are in the database, so that a standby and a backup have them.

Each user's are apart from every other's: knowing a digest gets nobody an archive, nor word that there is one.
"""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from rota._api.code import PART_SIZE
from rota._errors import NotFoundError
from rota._store.schema import archive_parts, archives, jobs
from rota._store.store import Store


@dataclass(frozen=True, slots=True)
class Archive:
    digest: str
    size: int
    complete: bool
    used_at: float


class Archives:
    """One user's."""

    def __init__(self, store: Store, owner: str) -> None:
        self._store, self._owner = store, owner

    def all(self) -> list[Archive]:
        """The one that has gone unused for longest comes first."""
        return self._select(sa.true())

    def find(self, digest: str) -> Archive | None:
        return next(iter(self._select(archives.c.digest == digest)), None)

    def begin(self, digest: str, size: int, now: float) -> None:
        row = {"owner": self._owner, "digest": digest, "size": size, "complete": False, "used_at": now}
        with self._store.transaction() as connection:
            connection.execute(archives.insert(), row)

    def add_part(self, digest: str, offset: int, data: bytes) -> None:
        with self._store.transaction() as connection:
            connection.execute(archive_parts.delete().where(self._part(digest, offset)))
            row = {"owner": self._owner, "digest": digest, "number": offset // PART_SIZE, "data": data}
            connection.execute(archive_parts.insert(), row)

    def read(self, digest: str, offset: int) -> bytes:
        """From the offset to the end of its part."""
        with self._store.transaction() as connection:
            data = connection.scalar(sa.select(archive_parts.c.data).where(self._part(digest, offset)))
        if data is None:
            raise NotFoundError(f"The server lacks part of snapshot {digest[:12]}.")
        return bytes(data[offset % PART_SIZE :])

    def is_intact(self, digest: str, size: int) -> bool:
        """A transaction for each part, so that no step waits for all of them."""
        found = hashlib.sha256()
        for offset in range(0, size, PART_SIZE):
            found.update(self.read(digest, offset))
        return found.hexdigest() == digest

    def mark_complete(self, digest: str) -> None:
        with self._store.transaction() as connection:
            connection.execute(archives.update().where(self._among(archives, [digest])).values(complete=True))

    def mark_used(self, digests: Collection[str], now: float) -> None:
        if digests:
            with self._store.transaction() as connection:
                connection.execute(archives.update().where(self._among(archives, digests)).values(used_at=now))

    def remove(self, digest: str) -> None:
        with self._store.transaction() as connection:
            for table in (archive_parts, archives):
                connection.execute(table.delete().where(self._among(table, [digest])))

    def _select(self, condition: sa.ColumnElement[bool]) -> list[Archive]:
        query = sa.select(archives).where(archives.c.owner == self._owner, condition).order_by(archives.c.used_at)
        with self._store.transaction() as connection:
            return [Archive(row.digest, row.size, row.complete, row.used_at) for row in connection.execute(query)]

    def _among(self, table: sa.Table, digests: Collection[str]) -> sa.ColumnElement[bool]:
        return (table.c.owner == self._owner) & table.c.digest.in_(digests)

    def _part(self, digest: str, offset: int) -> sa.ColumnElement[bool]:
        return self._among(archive_parts, [digest]) & (archive_parts.c.number == offset // PART_SIZE)


def archive_owners(store: Store) -> list[str]:
    with store.transaction() as connection:
        return list(connection.scalars(sa.select(archives.c.owner).distinct()))


def read_for_job(store: Store, job_id: int, digest: str, offset: int) -> bytes:
    with store.transaction() as connection:
        owner = connection.scalar(sa.select(jobs.c.owner).where(jobs.c.id == job_id))
    return Archives(store, owner or "").read(digest, offset)
