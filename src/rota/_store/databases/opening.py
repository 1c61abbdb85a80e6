"""Opens a database of either kind: creating it, migrating it after a backup, or refusing it untouched."""

import logging
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import count
from pathlib import Path

import sqlalchemy as sa

from rota._store.databases.copying import clone
from rota._store.databases.postgres import Postgres
from rota._store.databases.sqlite import SqliteFile, built_aside, transaction_on
from rota._store.databases.versions import migrate, refuse_newer, version_of
from rota._store.errors import StoreError, cause_of
from rota._store.schema import SCHEMA_VERSION

logger = logging.getLogger(__name__)

Database = SqliteFile | Postgres


def open_database(path: Path) -> sa.Engine:
    """An SQLite file that no other server uses, at the current version."""
    engine = connect(SqliteFile(path))
    with failing_as(f"Cannot open the database {path}"), engine.begin() as connection:
        upgrade(connection, path.parent / "backups")
    return engine


def connect(database: Database) -> sa.Engine:
    """Older tables are left for `upgrade`, as an older server may be using them."""
    with failing_as(f"Cannot open the database {database}"):
        if (version := database.version()) is None:
            database.create()
        else:
            refuse_newer(version, f"The database {database}")
        return database.engine()


def upgrade(connection: sa.Connection, backups: Path) -> None:
    if (version := version_of(connection)) == SCHEMA_VERSION:
        return
    with failing_as(f"The database was not migrated, as it could not first be backed up in {backups}"):
        backup = new_backup_path(backups, f"schema-{version}")
        with built_aside(backup) as copy:
            clone(connection, copy)
    logger.info("Migrating the database from schema %s to %s. It is backed up as %s.", version, SCHEMA_VERSION, backup)
    migrate(connection)


def reading(database: Database) -> AbstractContextManager[sa.Connection]:
    """One moment of a database that exists, whatever its version, and whoever uses it."""
    return database.transaction() if isinstance(database, Postgres) else transaction_on(database.path)


def new_backup_path(folder: Path, label: str) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    stem = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{label}"
    paths = (folder / f"{stem}{f'-{number}' * (number > 1)}.db" for number in count(1))
    return next(path for path in paths if not path.exists())


@contextmanager
def failing_as(what: str) -> Iterator[None]:
    """The driver's error is not chained, as a traceback would print the rows that it quotes."""
    try:
        yield
    except OSError as error:
        raise StoreError(f"{what}: {error.strerror or error}.") from error
    except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
        raise StoreError(f"{what}: {cause_of(error)}.") from None
