import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from rota._errors import InputError, RotaError
from rota._home import Home
from rota._model.units import NEVER
from rota._server.process.leadership import Leadership
from rota._store.databases.backups import back_up, counters_in
from rota._store.databases.choice import chosen_database, last_database
from rota._store.databases.opening import reading
from rota._store.databases.restoring import restore_for
from rota._store.databases.sqlite import SqliteFile
from rota._store.errors import StoreError
from rota._store.schema import SCHEMA_VERSION
from tests.support.tables import made_at_version, opened, rows_of


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    return "sqlite" if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return Home(tmp_path / "home")


@pytest.fixture
def file(tmp_path, control_on, new_database):
    """A backup with two jobs."""
    control = control_on(source := new_database("sqlite"))
    control.end(control.submit())
    control.submit()
    back_up(source, tmp_path / "backup.db")
    return tmp_path / "backup.db"


def without_counters(store):
    return {table: rows for table, rows in rows_of(store).items() if table != "counters"}


def test_every_row_arrives_from_either_database_in_either_and_work_goes_on(database, control, control_on, home, url):
    control.store.record_setup(0, {"z": NEVER, "a": "\0\udcff"})
    control.store.record_setup(control.now, control.setup.to_dict())
    control.end(control.submit(name="é"))
    running, waiting = control.submit(gpus=8), control.submit(gpus=8, env={"KEY": "\udcff"})
    file = home.path.parent / "backup.db"
    assert back_up(database, file).jobs == 3
    assert [(each.name, each.stat().st_mode & 0o777) for each in file.parent.glob("backup*")] == [("backup.db", 0o600)]

    restore_for(home, file, url, replace=False)
    with opened(last_database(home)) as store:
        assert repr(without_counters(store)) == repr(without_counters(control.store))
    restored = control_on(last_database(home))
    restored.end(running)
    assert (restored.store.running_ids(), restored.submit()) == ([waiting], waiting + 1)


def test_a_backup_taken_amid_writes_is_of_one_moment(database, control, tmp_path):
    done = threading.Event()

    def keep_submitting():
        while not done.is_set():
            control.submit()

    with ThreadPoolExecutor() as threads:
        writer = threads.submit(keep_submitting)
        try:
            found = [back_up(database, tmp_path / "backup.db") for _ in range(2)]
        finally:
            done.set()
    writer.result()
    assert all(contents.jobs == contents.next_job_id - 1 for contents in found)


def test_data_is_replaced_only_when_asked_and_a_copy_is_kept(file, home, url, control_on):
    restore_for(home, file, url, replace=False)
    later = control_on(last_database(home))
    newest, term = later.submit(), counters_in(last_database(home))["term"]
    before = without_counters(later.store)
    later.store.close()
    with pytest.raises(InputError, match="--replace"):
        restore_for(home, file, url, replace=False)

    restored = restore_for(home, file, url, replace=True)
    assert (restored.contents.jobs, restored.contents.next_job_id) == (2, newest + 1)
    assert counters_in(last_database(home))["term"] > term
    with opened(SqliteFile(restored.kept)) as kept:
        assert without_counters(kept) == before


def test_ids_leap_ahead_when_only_the_nodes_know_which_were_used(file, home):
    with closing(sqlite3.connect(file)) as backup, backup:
        backup.execute("""UPDATE setups SET setup = '{"many_machines": true}'""")
    assert restore_for(home, file, None, replace=False).contents.next_job_id == 1_000_003
    assert restore_for(home, file, None, replace=True).contents.next_job_id == 1_000_003


def test_a_damaged_database_is_kept_as_it_was(file, home):
    home.database.write_bytes(b"rubble")
    assert restore_for(home, file, None, replace=True).kept.read_bytes() == b"rubble"


def test_a_backup_can_replace_what_a_newer_version_has_migrated(file, home, url):
    restore_for(home, file, url, replace=False)
    with reading(last_database(home)) as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
        connection.exec_driver_sql("CREATE TABLE notes (job_id bigint REFERENCES jobs (id), note json)")
        connection.exec_driver_sql("INSERT INTO notes VALUES (1, '[1]')")
    kept = restore_for(home, file, url, replace=True).kept
    assert last_database(home).version() == SCHEMA_VERSION
    with closing(sqlite3.connect(kept)) as copy:
        assert copy.execute("SELECT * FROM notes").fetchall() == [(1, "[1]")]


@pytest.mark.parametrize("fault", ["cut short", "empty", "newer", "missing"])
def test_a_bad_file_is_refused_and_nothing_is_made(file, home, fault):
    if fault == "newer":
        with closing(sqlite3.connect(file)) as backup, backup:
            backup.execute("UPDATE alembic_version SET version_num = '9999'")
    elif fault == "missing":
        file.unlink()
    else:
        file.write_bytes(file.read_bytes()[: 20_000 * (fault == "cut short")])
    with pytest.raises(InputError, match={"newer": "newer Rota", "missing": "no file"}.get(fault, "is damaged")):
        restore_for(home, file, None, replace=True)
    assert [each.name for each in home.path.iterdir()] == ["server.lock"]


def test_nothing_is_restored_under_a_server_of_another_home(file, home, postgres, tmp_path):
    url = postgres.new_database()
    with Home(tmp_path / "other").claim(), Leadership(Home(tmp_path / "other"), url) as other:
        assert other.take(shares_nodes=True)
        with pytest.raises(RotaError, match="A server is using"):
            restore_for(home, file, url, replace=True)


def older_database(home, url):
    with made_at_version(database := chosen_database(home, url), "0001") as connection:
        connection.exec_driver_sql("UPDATE counters SET value = 41 WHERE name = 'job'")
    return database


def test_a_migration_is_preceded_by_a_backup_that_can_be_restored(home, url):
    database = older_database(home, url)
    with Leadership(home, url) as leadership:
        assert database.version() == "0001"  # an older server may still be leading
        leadership.take(shares_nodes=False)
    (backup,) = home.backups.iterdir()
    assert (SqliteFile(backup).version(), database.version()) == ("0001", SCHEMA_VERSION)
    assert restore_for(home, backup, url, replace=True).contents.next_job_id == 42


def test_there_is_no_migration_without_a_backup(home, url):
    database = older_database(home, url)
    home.backups.touch()
    with pytest.raises(StoreError, match="not migrated"), Leadership(home, url) as leadership:
        leadership.take(shares_nodes=False)
    assert database.version() == "0001"
