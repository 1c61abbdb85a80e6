"""Backup and restore. A backup is an SQLite file with the source's tables, whichever kind the source is."""

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from rota._errors import InputError, RotaError
from rota._store import terms
from rota._store.copying import clone, drop_tables
from rota._store.database import Database, failing_as, new_backup_path, reading
from rota._store.errors import StoreError
from rota._store.postgres import Postgres, end_other_servers_transactions
from rota._store.schema import jobs
from rota._store.sqlite import SIDE_FILES, SqliteFile, built_aside, checked_version, transaction_on
from rota._store.versions import migrate, refuse_newer, version_of

_WATCH_SECONDS = 3 * terms.BEAT_SECONDS


@dataclass(frozen=True, slots=True)
class Contents:
    schema: str
    jobs: int
    next_job_id: int


@dataclass(frozen=True, slots=True)
class Restored:
    contents: Contents
    kept: Path | None  # what the database held before


def back_up(database: Database, file: Path) -> Contents:
    if database.version() is None:
        raise InputError(f"There is nothing to back up: no server has used {database}.")
    with failing_as(f"Cannot back {database} up as {file}"), reading(database) as source, built_aside(file) as copy:
        clone(source, copy)
        return _contents(copy)


@contextmanager
def opened_backup(file: Path, scratch: Path) -> Iterator[sa.Connection]:
    """A private copy of a backup, checked and brought to the current version. The file itself is only read."""
    if not file.is_file():
        raise InputError(f"There is no file {file}.")
    with failing_as(f"Cannot restore {file}"), tempfile.TemporaryDirectory(prefix="restore-", dir=scratch) as folder:
        copy = Path(folder, "backup.db")
        shutil.copyfile(file, copy)
        with suppress(FileNotFoundError):  # a crashed server's own file has its last commits beside it
            shutil.copyfile(f"{file}-wal", f"{copy}-wal")
        try:
            refuse_newer(checked_version(copy), f"The backup {file}")
        except sqlite3.DatabaseError as error:
            raise InputError(f"{file} is damaged, or is not a backup of Rota's ({error}).") from error
        except StoreError as error:
            raise InputError(str(error)) from error
        with transaction_on(copy) as connection:
            migrate(connection)
            yield connection


def restore(backup: sa.Connection, target: Database, floors: Mapping[str, int], keep_in: Path) -> Restored:
    """Put an opened backup in place of the target. No counter ends below its floor, or below the target's own."""
    with failing_as(f"Cannot restore into {target}"):
        _raise_counters(backup, floors)
        if isinstance(target, Postgres):
            kept = _restore_postgres(backup, target, keep_in)
        else:
            kept = _restore_sqlite(backup, target, keep_in)
        return Restored(_contents(backup), kept)


def counters_in(database: Database) -> dict[str, int]:
    """Empty if the database is missing, damaged or out of reach."""
    with suppress(StoreError), failing_as("Cannot read it"):
        if database.version() is not None:
            with reading(database) as connection:
                return terms.read_counters(connection)
    return {}


def has_live_server(database: Database) -> bool:
    """Whether a server's beat is heard. It takes a few seconds to tell that one has died."""
    deadline, first = time.monotonic() + _WATCH_SECONDS, counters_in(database).get("beat")
    while first and time.monotonic() < deadline:
        time.sleep(terms.BEAT_SECONDS / 4)
        if counters_in(database).get("beat") not in (first, 0):
            return True
    return False


def set_aside(database: SqliteFile, keep_in: Path, label: str) -> Path:
    """Move the file as it is, damaged or not."""
    kept = new_backup_path(keep_in, label)
    for suffix in ("", *SIDE_FILES):
        with suppress(FileNotFoundError):
            Path(f"{database.path}{suffix}").rename(f"{kept}{suffix}")
    return kept


def _restore_sqlite(backup: sa.Connection, target: SqliteFile, keep_in: Path) -> Path | None:
    _raise_counters(backup, counters_in(target))
    with built_aside(target.path) as copy:
        clone(backup, copy)
        kept = set_aside(target, keep_in, "replaced") if target.path.exists() else None
        for suffix in SIDE_FILES:  # SQLite would play a deleted database's log into this one
            Path(f"{target.path}{suffix}").unlink(missing_ok=True)
    return kept


def _restore_postgres(backup: sa.Connection, target: Postgres, keep_in: Path) -> Path | None:
    """In one transaction, so that a failure leaves the target as it was."""
    kept = None
    if has_tables := target.version() is not None:
        if has_live_server(target):
            raise RotaError(f"A server is using {target}. Stop it, and any standby, with `rota down`.")
        with target.transaction() as connection:
            end_other_servers_transactions(connection)
    with target.transaction() as connection:
        if has_tables:
            connection.exec_driver_sql("LOCK TABLE counters")  # which every server reads before it commits
            _raise_counters(backup, terms.read_counters(connection))
            kept = new_backup_path(keep_in, "replaced")
            with built_aside(kept) as copy:
                clone(connection, copy)
            drop_tables(connection)
        clone(backup, connection)
    return kept


def _raise_counters(backup: sa.Connection, floors: Mapping[str, int]) -> None:
    """Nodes remember jobs by their ids, and refuse a lower term than they have seen."""
    own = terms.read_counters(backup)
    for name in own.keys() & floors.keys():
        terms.set_counter(backup, name, max(own[name], floors[name]))
    terms.set_counter(backup, "term", terms.term_after(own.get("term", 0), floors.get("term", 0)))
    terms.let_go(backup)


def _contents(connection: sa.Connection) -> Contents:
    count = connection.execute(sa.select(sa.func.count()).select_from(jobs)).scalar_one()
    return Contents(version_of(connection), count, terms.read_counters(connection)["job"] + 1)
