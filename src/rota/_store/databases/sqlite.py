"""A database in an SQLite file. Backups are such files too."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rota._disk import sync_folder
from rota._store.databases.soundness import check_to_start, check_whole, reader_of, refusal, way_out
from rota._store.databases.text import escape_text_for, to_json
from rota._store.databases.versions import VERSION_TABLE, create_tables
from rota._store.databases.wal import check_log, has_log, log_of
from rota._store.errors import StoreError, fault_of_machine

SIDE_FILES = ("-wal", "-shm", "-journal")
_LARGEST_IDLE_LOG = 64 << 20  # it grows during a long read, such as the check for damage


@dataclass(frozen=True, slots=True)
class SqliteFile:
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def exists(self) -> bool:
        return self.path.exists()

    def version(self) -> str | None:
        """None if there is no database yet. Nothing is changed."""
        if not self.path.exists():
            if has_log(self.path):
                raise StoreError(
                    f"The database {self.path} is missing, though {log_of(self.path)} is there. {way_out(self.path)}"
                )
            return None
        try:
            check_log(self.path)
            return checked_version(self.path, whole=False)
        except sqlite3.DatabaseError as error:
            if fault := fault_of_machine(error, self.path):
                raise StoreError(f"Cannot open the database {self.path}: {fault.strerror}.") from error
            raise StoreError(refusal(self.path, error)) from error

    def create(self) -> None:
        """Build it aside, so that a file without tables can only mean damage."""
        for leftover in self.path.parent.glob(f"{self.path.name}.new*"):
            leftover.unlink()
        with built_aside(self.path) as connection:
            create_tables(connection)

    def engine(self) -> sa.Engine:
        self.path.chmod(0o600)  # SQLite gives its side files the same mode
        return _engine(self.path, "journal_mode=WAL", f"journal_size_limit={_LARGEST_IDLE_LOG}")


def checked_version(path: Path, *, whole: bool = True) -> str:
    """Raises sqlite3.DatabaseError for a file that is damaged, or not Rota's."""
    with closing(reader_of(path)) as reader:
        if whole:
            check_whole(reader)
        else:
            check_to_start(reader, path)
        row = reader.execute(f"SELECT version_num FROM {VERSION_TABLE}").fetchone()
        if row is None:
            raise sqlite3.DatabaseError("it has no version")
    return str(row[0])


@contextmanager
def built_aside(path: Path) -> Iterator[sa.Connection]:
    """A transaction on an empty, private database, which appears at `path` whole or not at all."""
    descriptor, name = tempfile.mkstemp(prefix=f"{path.name}.new", dir=path.parent)
    os.close(descriptor)
    draft = Path(name)
    try:
        with transaction_on(draft) as connection:
            yield connection
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


@contextmanager
def transaction_on(path: Path) -> Iterator[sa.Connection]:
    """Leaves the file's kind of journal as it is, so that a backup stays one file."""
    engine = _engine(path)
    try:
        with engine.begin() as connection:
            yield connection
    finally:
        engine.dispose()


def _engine(path: Path, *settings: str) -> sa.Engine:
    # Parameters are hidden so that no error or log can quote a job's environment.
    url = sa.URL.create("sqlite", database=str(path))
    engine = sa.create_engine(url, hide_parameters=True, json_serializer=to_json)
    escape_text_for(engine)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: Any) -> None:
        connection.isolation_level = None  # left to itself, sqlite3 keeps reads and DDL out of transactions
        for setting in (*settings, "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
            connection.execute(f"PRAGMA {setting}")

    @sa.event.listens_for(engine, "handle_error")
    def name_a_full_disk(context: sa.engine.ExceptionContext) -> OSError | None:
        return fault_of_machine(context.original_exception, path)

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        connection.connection.cursor().execute("BEGIN")  # it cannot fail, and SQLAlchemy would take longer over it

    return engine
