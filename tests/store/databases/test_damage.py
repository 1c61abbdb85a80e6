"""The files of a server that was killed, with commits in the log, and then damaged."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from rota._home import Home
from rota._store.databases.backups import back_up
from rota._store.databases.opening import open_database
from rota._store.databases.restoring import restore_for
from rota._store.databases.sqlite import SqliteFile
from rota._store.databases.wal import log_of
from rota._store.errors import StoreError

COMMITS = 10
FRAME = 24 + 4096


def as_after_a_crash(folder, connection, statement):
    """The database and its log."""
    connection.execute("PRAGMA journal_mode=WAL")
    for number in range(COMMITS):
        connection.execute(statement.format(number + 1))
    return (folder / "rota.db").read_bytes(), (folder / "rota.db-wal").read_bytes()


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    open_database(folder / "rota.db").dispose()
    with closing(sqlite3.connect(folder / "rota.db", isolation_level=None)) as connection:
        return as_after_a_crash(folder, connection, "UPDATE counters SET value = {} WHERE name = 'job'")


@pytest.fixture(scope="module")
def foreign(tmp_path_factory):
    folder = tmp_path_factory.mktemp("foreign")
    with closing(sqlite3.connect(folder / "rota.db", isolation_level=None)) as connection:
        return as_after_a_crash(folder, connection, "CREATE TABLE recipes{} (text)")


def flipped(data, start, length=1):
    return data[:start] + bytes(byte ^ 0xFF for byte in data[start : start + length]) + data[start + length :]


def lay_out(folder, database, log):
    if database is not None:
        (folder / "rota.db").write_bytes(database)
    (folder / "rota.db-wal").write_bytes(log)
    return folder / "rota.db"


DAMAGE = {
    "garbage": lambda database, log, _: (b"not a database\n" * 999, log),
    "emptied": lambda database, log, _: (b"", log),
    "missing": lambda database, log, _: (None, log),
    "cut short": lambda database, log, _: (database[: len(database) // 2], log),
    "pages in the middle": lambda database, log, _: (flipped(database, len(database) // 8192 * 4096, 8192), log),
    "another program's": lambda database, log, foreign: foreign,
    "another program's log": lambda database, log, foreign: (database, foreign[1]),
    "garbage for a log": lambda database, log, _: (database, b"not a log\n" * 999),
    "the log's header": lambda database, log, _: (database, flipped(log, 17)),
    "one byte amid the log": lambda database, log, _: (database, flipped(log, len(log) // 2 + 100)),
    "a frame's header": lambda database, log, _: (database, flipped(log, 32 + 3 * FRAME, 24)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_refused_with_the_way_out_and_no_byte_is_changed(tmp_path, own, foreign, damage):
    database, log = DAMAGE[damage](*own, foreign)
    path = lay_out(tmp_path, database, log)
    for use in (open_database, lambda path: back_up(SqliteFile(path), tmp_path / "backup.db")):
        with pytest.raises(StoreError, match=r"is (damaged|missing).*rota restore"):
            use(path)
        assert (path.read_bytes() if path.exists() else None) == database
        assert (tmp_path / "rota.db-wal").read_bytes() == log


def test_a_database_restored_from_itself_has_the_commits_before_the_damage_to_its_log(tmp_path, own):
    path = lay_out(tmp_path, own[0], log := flipped(own[1], 32 + 3 * FRAME + 100))
    restored = restore_for(Home(tmp_path), path, None, replace=True)
    assert restored.contents.next_job_id == 4
    assert log_of(restored.kept).read_bytes() == log


@pytest.mark.parametrize(
    ("tear", "commits"),
    [
        pytest.param(lambda log: log, COMMITS, id="whole"),
        pytest.param(lambda log: log + bytes(3 * FRAME), COMMITS, id="grown but not written"),
        pytest.param(lambda log: log[:-100], COMMITS - 1, id="cut"),
        pytest.param(lambda log: flipped(log, len(log) - 100), COMMITS - 1, id="torn"),
    ],
)
def test_what_a_power_cut_does_to_the_last_commit_is_no_damage(tmp_path, own, tear, commits):
    engine = open_database(lay_out(tmp_path, own[0], tear(own[1])))
    with engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT value FROM counters WHERE name = 'job'").scalar() == commits
    engine.dispose()


def test_what_a_reused_log_keeps_of_earlier_commits_and_of_a_rollback_is_no_damage(tmp_path, own):
    path = lay_out(tmp_path, *own)
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.executescript("""
            PRAGMA wal_checkpoint(RESTART); PRAGMA cache_size=1;
            UPDATE counters SET value = 20;
            BEGIN; CREATE TABLE spilled AS SELECT zeroblob(20000); ROLLBACK;
            UPDATE counters SET value = 21;
        """)
        shutil.copytree(tmp_path, tmp_path / "crashed", ignore=shutil.ignore_patterns("*-shm", "crashed"))
    open_database(tmp_path / "crashed" / "rota.db").dispose()
