"""A file that is too large to be checked whole at the start."""

import sqlite3
import threading
from contextlib import closing

import pytest

from rota._home import Home
from rota._server.process.leadership import Leadership
from rota._store.databases import soundness
from rota._store.databases.wal import log_of
from rota._store.errors import StoreError
from tests.support.control import Control
from tests.support.runs import until

PAGE = 4096


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(soundness, "SMALL", 0)
    monkeypatch.setattr(soundness, "_HEAD_START", 0)
    control = Control(tmp_path)
    control.start()
    control.submit(labels={"sweep": "x"})
    control.store.close()
    return Home(tmp_path)


def damage(home, table):
    with closing(sqlite3.connect(home.database)) as connection:
        (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table]).fetchone()
    with home.database.open("r+b") as file:
        file.seek((page - 1) * PAGE)
        file.write(b"\xff" * PAGE)


def assert_refused_untouched(home):
    before = home.database.read_bytes()
    with pytest.raises(StoreError, match="is damaged"):
        Leadership(home, None)
    assert home.database.read_bytes() == before


@pytest.mark.parametrize("table", ["jobs", "attempts", "counters"])
def test_damage_to_what_a_start_needs_is_refused_at_once(home, table):
    damage(home, table)
    assert_refused_untouched(home)


def test_a_file_that_was_cut_short_is_refused_at_once(home):
    home.database.write_bytes(home.database.read_bytes()[:-PAGE])
    assert_refused_untouched(home)


@pytest.mark.parametrize("met_by", ["the check", "a query"])
def test_damage_elsewhere_stops_the_server_before_it_changes_the_file(home, monkeypatch, met_by):
    damage(home, "requests")
    before, has_written, stopped = home.database.read_bytes(), threading.Event(), threading.Event()
    check_whole = soundness.check_whole

    def serve():
        with Leadership(home, None) as leadership:
            leadership.when_lost(stopped.set)
            assert leadership.take(shares_nodes=False)
            has_written.set()
            if met_by == "a query":
                with pytest.raises(StoreError):
                    leadership.store.kept_request(1)
            until(stopped.is_set)
            with pytest.raises(StoreError, match="is damaged"):
                leadership.store.skip_job_ids(through=100)

    with monkeypatch.context() as patch, pytest.raises(StoreError, match=r"is damaged.*rota restore"):
        patch.setattr(
            soundness,
            "check_whole",
            lambda reader: has_written.wait() and met_by == "the check" and check_whole(reader),
        )
        serve()
    assert stopped.is_set()
    assert home.database.read_bytes() == before
    assert log_of(home.database).stat().st_size  # what it had committed is kept
    assert_refused_untouched(home)


def test_a_sound_file_is_served_and_its_log_folded_in_at_the_end(home):
    with Leadership(home, None) as leadership:
        assert leadership.take(shares_nodes=False)
    assert not log_of(home.database).exists()
