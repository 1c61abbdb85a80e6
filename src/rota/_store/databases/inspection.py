"""A thorough look at a database, which leaves it and its folder as they were."""

import sqlite3
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rota._store.databases.opening import Database, failing_as
from rota._store.databases.postgres import Postgres
from rota._store.databases.versions import refuse_newer, version_of
from rota._store.errors import StoreError
from rota._store.schema import SCHEMA_VERSION, metadata, setups, users


@dataclass(frozen=True, slots=True)
class Inspection:
    version: str
    setup: dict[str, Any] | None  # that the last server had
    accounts: dict[str, str]  # by user, of those whose jobs need an account of their own


def inspect(database: Database, in_use: bool) -> Inspection | None:
    """None if there is none yet. Raises StoreError if it is damaged, too new or out of reach."""
    if not database.exists():
        return None
    with failing_as(f"Cannot read the database {database}"), _reading(database, in_use) as connection:
        if not isinstance(database, Postgres) and (damage := _damage(connection)):
            raise StoreError(f"The database {database} is damaged: {damage}.")
        refuse_newer(version := version_of(connection), f"The database {database}")
        tables = set(sa.inspect(connection).get_table_names())
        if version == SCHEMA_VERSION and (missing := set(metadata.tables) - tables):
            raise StoreError(f"The database {database} is damaged: it lacks the table {min(missing)}.")
        separated = users.c.removed_at.is_(None) & users.c.account.is_not(None) & ~users.c.unseparated
        query = sa.select(users.c.name, users.c.account).where(separated)
        accounts = {row.name: row.account for row in connection.execute(query)} if users.name in tables else {}
        setup = connection.scalar(sa.select(setups.c.setup).order_by(setups.c.id.desc()).limit(1))
        return Inspection(version, setup, accounts)


def _damage(connection: sa.Connection) -> str | None:
    """Unlike the quick check at a server's start, this compares every index with its table."""
    verdict = str(connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar())
    if verdict != "ok":
        return verdict.splitlines()[-1]
    if orphan := connection.exec_driver_sql("PRAGMA foreign_key_check").first():
        return f"a row of {orphan[0]} refers to a missing one of {orphan[2]}"
    return None


def _reading(database: Database, in_use: bool) -> AbstractContextManager[sa.Connection]:
    if isinstance(database, Postgres):
        return database.transaction()
    uri = f"{database.path.absolute().as_uri()}?mode=ro{_leaving_no_trace(database.path, in_use)}"
    return sa.create_engine("sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), poolclass=sa.NullPool).begin()


def _leaving_no_trace(path: Path, in_use: bool) -> str:
    """Even a reader makes the side files of a database that has none, and rewrites the index that a crash left."""
    if in_use:
        return ""
    if not Path(f"{path}-wal").exists():
        return "&immutable=1"
    return "&readonly_shm=1" if Path(f"{path}-shm").exists() else ""
