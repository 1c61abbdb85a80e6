import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from rota._store.databases.opening import open_database
from rota._store.errors import StoreError
from rota._store.schema import SCHEMA_VERSION, metadata
from tests.support.tables import made_at_version, opened


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "odd ?#% name" / "rota.db"
    path.parent.mkdir()
    open_database(path).dispose()
    return path


@pytest.fixture
def connection(path):
    engine = open_database(path)
    with engine.connect() as connection:
        yield connection
    engine.dispose()


def contents(connection):
    """Every table's columns, keys, indexes and rows."""
    inspector = sa.inspect(connection)
    return {
        name: (
            sorted(map(repr, inspector.get_columns(name))),
            inspector.get_pk_constraint(name),
            sorted(map(repr, inspector.get_foreign_keys(name) + inspector.get_indexes(name))),
            sorted(map(repr, inspector.get_unique_constraints(name) + inspector.get_check_constraints(name))),
            sorted(connection.exec_driver_sql(f"SELECT * FROM {name}")),
        )
        for name in inspector.get_table_names()
    }


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_migrations_build_the_tables_that_the_code_uses_and_that_a_new_database_has(new_database, kind):
    with made_at_version(new_database(kind), SCHEMA_VERSION) as migrated, opened(new_database(kind)) as new:
        context = MigrationContext.configure(migrated)
        assert compare_metadata(context, metadata) == []
        assert context.get_current_revision() == SCHEMA_VERSION
        with new.transaction() as connection:
            assert contents(connection) == contents(migrated)


def test_commits_go_through_a_fully_synced_log(connection):
    assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
    assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2


def test_only_the_owner_can_read_its_files(path, connection):
    connection.exec_driver_sql("UPDATE counters SET value = 1")
    modes = {file.name: file.stat().st_mode & 0o777 for file in path.parent.iterdir()}
    assert modes == {"rota.db": 0o600, "rota.db-wal": 0o600, "rota.db-shm": 0o600}


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda _: b"", id="emptied"),
        pytest.param(lambda _: b"not a database\n" * 100, id="replaced"),
        pytest.param(lambda data: data[: len(data) // 2], id="cut short"),
        pytest.param(lambda data: data[:-8192] + b"\xff" * 8192, id="overwritten inside"),
    ],
)
def test_a_damaged_database_is_refused_and_left_as_it_is(path, damage):
    damaged = damage(path.read_bytes())
    path.write_bytes(damaged)
    with pytest.raises(StoreError, match="is damaged"):
        open_database(path)
    assert path.read_bytes() == damaged


def test_a_database_from_a_newer_version_is_refused_and_left_as_it_is(path):
    with closing(sqlite3.connect(path)) as newer, newer:
        newer.execute("UPDATE alembic_version SET version_num = '9999'")
    before = path.read_bytes()
    with pytest.raises(StoreError, match="newer Rota"):
        open_database(path)
    assert path.read_bytes() == before


def test_a_creation_that_was_cut_short_is_begun_again(tmp_path):
    (tmp_path / "rota.db.new").write_bytes(b"half of a database")
    open_database(tmp_path / "rota.db").dispose()
    assert not (tmp_path / "rota.db.new").exists()
