"""A backup is an SQLite file with the source's tables at the source's version, whichever kind the source is."""

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from rota._errors import InputError
from rota._store.databases import terms
from rota._store.databases.copying import clone
from rota._store.databases.opening import Database, failing_as, reading
from rota._store.databases.sqlite import built_aside, checked_version, transaction_on
from rota._store.databases.versions import migrate, refuse_newer, version_of
from rota._store.errors import NewerSchemaError, StoreError
from rota._store.schema import jobs

_WATCH_SECONDS = 3 * terms.BEAT_SECONDS


@dataclass(frozen=True, slots=True)
class Contents:
    schema: str
    jobs: int
    next_job_id: int


def back_up(database: Database, file: Path) -> Contents:
    if (version := database.version()) is None:
        raise InputError(f"There is nothing to back up: no server has used {database}.")
    refuse_newer(version, f"The database {database}")
    with failing_as(f"Cannot back {database} up as {file}"), reading(database) as source, built_aside(file) as copy:
        clone(source, copy)
        return contents_of(copy)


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
        except NewerSchemaError as error:
            raise InputError(str(error)) from error
        with transaction_on(copy) as connection:
            migrate(connection)
            yield connection


def contents_of(connection: sa.Connection) -> Contents:
    count = connection.execute(sa.select(sa.func.count()).select_from(jobs)).scalar_one()
    return Contents(version_of(connection), count, terms.read_counters(connection)["job"] + 1)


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
