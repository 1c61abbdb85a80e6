"""Copies every row from one database to another, of either kind. It goes by the tables that it finds."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from rota._store.databases.postgres import is_postgres
from rota._store.databases.text import strict_json
from rota._store.databases.versions import VERSION_TABLE, create_tables, is_newer, version_of
from rota._store.schema import metadata

_ROWS_AT_ONCE = 1000


def clone(source: sa.Connection, target: sa.Connection) -> None:
    """Give an empty target the source's tables, at the source's version, and their rows."""
    version = version_of(source)
    if is_newer(version):
        _imitate(tables_of(source), target)
    else:
        create_tables(target, version)
    tables = tables_of(target).sorted_tables
    for table in reversed(tables):
        target.execute(table.delete())  # new tables have a few rows
    for table in tables:
        _copy_rows(table, source, target)
        if is_postgres(target):
            _advance_sequence(table, target)


def tables_of(connection: sa.Connection) -> sa.MetaData:
    found = sa.MetaData()
    found.reflect(connection)
    return found


def drop_tables(connection: sa.Connection) -> None:
    """Those that `clone` would copy."""
    found, newer = tables_of(connection), is_newer(version_of(connection))
    ours = [table for table in found.sorted_tables if newer or table.name in (*metadata.tables, VERSION_TABLE)]
    found.drop_all(connection, ours)


def _imitate(found: sa.MetaData, target: sa.Connection) -> None:
    """A newer Rota's tables, of which this one has no migrations, are kept without their constraints."""
    plain = sa.MetaData()
    for table in found.sorted_tables:
        sa.Table(table.name, plain, *(sa.Column(column.name, column.type.as_generic()) for column in table.columns))
    plain.create_all(target)


def _copy_rows(table: sa.Table, source: sa.Connection, target: sa.Connection) -> None:
    # JSON goes as text, so that it arrives as it was written.
    as_text = {column.name for column in table.columns if isinstance(column.type, sa.JSON)}
    columns: Sequence[sa.ColumnClause[Any]] = [
        sa.column(column.name, sa.Boolean if isinstance(column.type, sa.Boolean) else None) for column in table.columns
    ]
    untyped = sa.table(table.name, *columns)
    query = sa.select(*(sa.cast(each, sa.Text) if each.name in as_text else each for each in columns))
    query = query.order_by(*(untyped.c[key.name] for key in table.primary_key))
    for batch in source.execute(query.execution_options(yield_per=_ROWS_AT_ONCE)).partitions(_ROWS_AT_ONCE):
        rows = [dict(zip(table.columns.keys(), row, strict=True)) for row in batch]
        for row in rows:
            row.update({name: strict_json(row[name]) for name in as_text if row[name]})
        target.execute(untyped.insert(), rows)


def _advance_sequence(table: sa.Table, target: sa.Connection) -> None:
    """Rows that bring their own ids leave PostgreSQL's sequence behind. setval does nothing if there is none."""
    if (column := table.autoincrement_column) is not None:
        sequence = sa.func.pg_get_serial_sequence(table.name, column.name)
        target.execute(sa.select(sa.func.setval(sequence, sa.func.max(column))))
