import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from rota._errors import InputError
from rota._executors.base import Ended
from rota._model.jobs import JobState
from rota._scheduler.events import Exit
from rota._store.databases.opening import connect
from rota._store.databases.postgres import Postgres
from rota._store.errors import StoreError
from tests.support.tables import opened

pytest.importorskip("psycopg", reason="the extra `postgres` is not installed")


@pytest.mark.parametrize(
    "url",
    [
        "",
        "mysql://ada:hunter2@localhost/rota",
        "postgresql://ada:hun@ter2@localhost/rota",
        "postgresql://ada:hun/ter2@localhost/rota",
        "postgresql://ada:%zzter2@localhost/rota",
        "postgresql://ada:hunter2@localhost/rota?colour=red",
        "postgresql://ada:hunter2@[::1/rota",
    ],
)
def test_a_wrong_url_is_refused_without_being_quoted(url):
    with pytest.raises(InputError, match="Write it like") as raised:
        Postgres(url)
    assert "ter2" not in str(raised.value)


@pytest.mark.parametrize("url", ["postgres://ada:hunter2@db:5433/rota", "postgresql://ada@db:5433/rota?password=x"])
def test_a_database_is_shown_without_its_password(url):
    assert str(Postgres(url)) == "postgresql://ada@db:5433/rota"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(InputError, match=r"rota\[postgres\]"):
        Postgres("postgresql:///rota")


def test_a_wrong_password_or_name_is_reported_in_one_line(postgres):
    url = postgres.new_database()
    for wrong, cause in ((url.replace("s3cret", "hunter2"), "password authentication"), (url + "x", "does not exist")):
        with pytest.raises(StoreError, match=cause) as raised:
            connect(Postgres(wrong))
        assert not any(part in str(raised.value) for part in ("hunter2", "s3cret", "\n"))


def test_another_programs_database_is_left_alone(new_database):
    database = new_database("postgres")
    with database.transaction() as connection:
        connection.exec_driver_sql("CREATE TABLE invoices (id int)")
    with pytest.raises(StoreError, match="not Rota's, such as invoices"):
        connect(database)


def test_a_database_that_cannot_hold_every_name_is_refused(postgres):
    with pytest.raises(StoreError, match="LATIN1"):
        connect(Postgres(postgres.new_database("ENCODING 'LATIN1' TEMPLATE template0")))


def test_a_database_from_a_newer_version_is_refused(new_database):
    with opened(database := new_database("postgres")) as store, store.transaction() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreError, match="newer Rota"):
        connect(database)


def test_two_servers_may_find_it_empty_at_once(new_database):
    database = new_database("postgres")
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda _: database.create(), range(2)))
    with opened(database) as store:
        assert store.next_job_id() == 1


def test_what_ends_while_postgresql_is_away_is_recorded_once_it_is_back(postgres, new_database, control_on):
    control = control_on(new_database("postgres"))
    first, second = control.submit(gpus=8), control.submit(gpus=8)
    postgres.stop()
    try:
        control.executor.end(Ended(first, 1, control.now, Exit.FINISHED, 0))
        with pytest.raises(StoreError):
            control.pass_time(0)
        assert list(control.executor.launched) == [(first, 1)]
    finally:
        postgres.start()
    control.pass_time(5)
    assert [control.store.job(job).state for job in (first, second)] == [JobState.COMPLETED, JobState.RUNNING]
