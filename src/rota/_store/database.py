"""Opens the SQLite database: creating it, migrating it, or refusing it untouched."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rota._errors import RotaError
from rota._store.schema import SCHEMA_VERSION


class StoreError(RotaError):
    """The database could not be read or written."""


def open_database(path: Path) -> sa.Engine:
    try:
        if not path.exists():
            _create(path)
        version = _checked_version(path)
        path.chmod(0o600)  # SQLite gives its side files the same mode
        engine = _engine(path)
        if version != SCHEMA_VERSION:
            _migrate(engine)
    except (OSError, sa.exc.DBAPIError) as error:
        raise StoreError(f"Cannot open the database {path}: {getattr(error, 'orig', error)}.") from error
    return engine


def _create(path: Path) -> None:
    """Build it aside, so that a file at `path` without tables can only mean damage."""
    draft = path.with_name(f"{path.name}.new")
    for leftover in path.parent.glob(f"{draft.name}*"):
        leftover.unlink()
    draft.touch(mode=0o600)
    engine = _engine(draft)
    try:
        _migrate(engine)
    finally:
        engine.dispose()
    draft.rename(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _checked_version(path: Path) -> str:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as reader:
            (verdict,) = reader.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])
            row = reader.execute("SELECT version_num FROM alembic_version").fetchone()
            if row is None:
                raise sqlite3.DatabaseError("it has no version")
    except sqlite3.DatabaseError as error:
        raise StoreError(
            f"The database {path} is damaged, or is not Rota's ({error}). It was left as it is. "
            f"Restore it from a backup, or move {path.parent} aside to start afresh."
        ) from error
    version = str(row[0])
    if version > SCHEMA_VERSION:  # versions are numbers of one width
        raise StoreError(
            f"The database {path} was written by a newer Rota (schema {version}; this one reads up to "
            f"{SCHEMA_VERSION}). It was left as it is. Upgrade Rota to use it."
        )
    return version


def _engine(path: Path) -> sa.Engine:
    # Parameters are hidden so that no error or log can quote a job's environment.
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _record: Any) -> None:
        connection.isolation_level = None  # left to itself, sqlite3 keeps reads and DDL out of transactions
        for setting in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
            connection.execute(f"PRAGMA {setting}")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    return engine


def _migrate(engine: sa.Engine) -> None:
    from alembic import command, config  # slow to import, and most starts need no migration

    settings = config.Config()
    settings.set_main_option("script_location", "rota._store:migrations")
    with engine.begin() as connection:
        settings.attributes["connection"] = connection
        command.upgrade(settings, "head")
