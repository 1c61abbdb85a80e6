"""Looks into a database of either kind, past the store's own methods."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import sqlalchemy as sa

from rota._store.databases.opening import Database, connect
from rota._store.databases.postgres import Postgres
from rota._store.databases.sqlite import built_aside
from rota._store.databases.versions import migrate
from rota._store.schema import metadata
from rota._store.store import Store


def rows_of(store: Store) -> dict[str, list[tuple]]:
    with store.transaction() as connection:
        return {
            table.name: [tuple(row) for row in connection.execute(sa.select(table).order_by(*table.primary_key))]
            for table in metadata.sorted_tables
        }


def opened(database: Database) -> closing[Store]:
    return closing(Store(connect(database)))


@contextmanager
def made_at_version(database: Database, version: str) -> Iterator[sa.Connection]:
    with database.transaction() if isinstance(database, Postgres) else built_aside(database.path) as connection:
        migrate(connection, version)
        yield connection
