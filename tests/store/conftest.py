"""Every test here that takes `database`, `control` or `sql` runs on SQLite and on PostgreSQL."""

from contextlib import closing

import pytest

from rota._store.databases.opening import connect
from rota._store.databases.postgres import Postgres
from rota._store.databases.sqlite import SqliteFile
from tests.support.control import Control, FaultyStore


@pytest.fixture
def new_database(request, tmp_path_factory):
    def new_database(kind):
        if kind == "sqlite":
            return SqliteFile(tmp_path_factory.mktemp("sqlite") / "rota.db")
        return Postgres(request.getfixturevalue("postgres").new_database())

    return new_database


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, new_database):
    """With no tables yet."""
    return new_database(request.param)


@pytest.fixture
def control_on(tmp_path):
    started = []

    def control_on(database):
        started.append(control := Control(tmp_path))
        control.store.close()
        control.store = FaultyStore(connect(database))
        control.start()
        return control

    yield control_on
    for control in started:
        control.store.close()


@pytest.fixture
def control(control_on, database):
    return control_on(database)


@pytest.fixture
def sql(control):
    def execute(statement):
        with control.store.transaction() as connection, closing(connection.exec_driver_sql(statement)) as result:
            return result.all() if result.returns_rows else None

    return execute
