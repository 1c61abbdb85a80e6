import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from rota._home import Home
from rota._server.process.leadership import Leadership
from rota._store.databases import terms
from rota._store.errors import DeposedError, StoreError
from tests.support.runs import until
from tests.support.tables import opened, rows_of


def pulse(store):
    with store.transaction() as connection:
        return terms.read_pulse(connection)


def take_over(store, seen=None):
    seen = seen or pulse(store)
    with store.transaction() as connection:
        term = terms.take_over(connection, seen, floor=0)
    store.term = term or 0
    return term


@pytest.fixture
def rival(database, control):
    take_over(control.store)
    with opened(database) as store:
        yield store


def test_each_takeover_raises_the_term_past_any_that_a_lost_database_had(control, rival):
    assert take_over(rival) > control.store.term > time.time() - 600


def test_a_deposed_server_commits_nothing_and_starts_nothing(control, rival):
    running = control.submit(gpus=8)
    control.submit(gpus=8)
    take_over(rival)
    before = rows_of(rival)
    for attempt in (control.submit, lambda: control.end(running), lambda: control.store.record_setup(0, {})):
        with pytest.raises(DeposedError):
            attempt()
    assert rows_of(rival) == before
    assert list(control.executor.launched) == [(running, 1)]


def test_a_beat_that_comes_just_in_time_keeps_the_lead(control, rival):
    seen = pulse(rival)
    with control.store.transaction() as connection:
        terms.beat(connection)
    assert take_over(rival, seen) is None
    control.submit()


def test_of_two_that_take_over_at_once_one_leads(database, rival):
    seen = pulse(rival)

    def attempt(_):
        with opened(database) as store:
            try:
                return take_over(store, seen)
            except StoreError:
                return None

    with ThreadPoolExecutor() as threads:
        assert len(list(filter(None, threads.map(attempt, range(4))))) == 1


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_write_begun_before_a_takeover_is_not_committed_after_it(control, rival):
    with pytest.raises(StoreError), control.store.transaction() as connection:
        terms.set_counter(connection, "job", 77)
        take_over(rival)
    assert rival.next_job_id() == 1


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_server_frozen_with_its_locks_does_not_hold_up_a_takeover(control, rival):
    with pytest.raises(StoreError), control.store.transaction() as connection:
        terms.set_counter(connection, "job", 77)
        terms.fence(connection, control.store.term)  # all that is left is to commit
        age = "SELECT clock_timestamp() - transaction_timestamp() > interval '1s'"
        until(lambda: connection.exec_driver_sql(age).scalar())
        assert take_over(rival)
        rival.skip_job_ids(through=5)
    assert rival.next_job_id() == 6


@pytest.fixture
def pair(postgres, tmp_path):
    """A leader, and a standby."""
    url, homes = postgres.new_database(), [Home(tmp_path / name) for name in "ab"]
    with homes[0].claim(), homes[1].claim(), Leadership(homes[0], url) as first, Leadership(homes[1], url) as second:
        assert (first.take(shares_nodes=True), second.take(shares_nodes=True)) == (True, False)
        yield first, second


def test_a_standby_gives_up_once_a_newer_leader_has_migrated(pair):
    leader, standby = pair
    with leader.store.transaction() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreError, match="newer Rota"):
        standby.wait_to_take(threading.Event())


def test_a_long_outage_of_postgresql_deposes_nobody(pair, postgres):
    (leader, standby), give_up = pair, threading.Event()
    with ThreadPoolExecutor() as threads:
        took_over = threads.submit(standby.wait_to_take, give_up)
        postgres.stop()
        try:
            until(lambda: not leader.is_held)
        finally:
            postgres.start()
            with suppress(AssertionError):
                until(lambda: leader.is_held or took_over.done())
            give_up.set()
    assert (leader.is_held, took_over.result()) == (True, False)
