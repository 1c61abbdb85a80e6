import random
import traceback
from dataclasses import replace

import pytest

from rota._api import LARGEST_ID
from rota._api.selection import JobFilter
from rota._model.jobs import JobSpec, JobState, Member, Role, Shape
from rota._model.reasons import Chosen, Eligible, Route
from rota._model.units import DAY, HOUR, NEVER
from rota._plain import from_plain, to_plain
from rota._scheduler.decisions import JobMoved, Start
from rota._scheduler.events import Exit
from rota._store.errors import StoreError
from rota._store.rows import Step
from tests.support.control import emulated
from tests.support.tables import rows_of


def do_something(control, chance):
    running = control.store.running_ids()
    action = chance.random()
    if action < 0.5 or not running:
        control.submit(
            project=chance.choice("ab"),
            gpus=chance.choice([0, 1, 4, 8, 16]),
            min_runtime=chance.choice([0, 600, HOUR]),
            time_limit=chance.choice([None, None, 2 * HOUR]),
            after_any=chance.sample(running, min(len(running), chance.choice([0, 0, 1]))),
        )
    elif action < 0.6:
        control.cancel(chance.randrange(1, control.store.next_job_id()))
    elif action < 0.8:
        control.end(chance.choice(running), chance.choice([Exit.SUCCESS, Exit.FAILURE, Exit.LOST]))
    else:
        control.pass_time(chance.randrange(3600))


@pytest.mark.parametrize("seed", range(2))
def test_its_snapshot_is_the_schedulers_own_after_every_step(control, seed):
    control.start(emulated(nodes=2))
    chance = random.Random(seed)
    for _ in range(120):
        do_something(control, chance)
        stored, own = control.store.snapshot(since=0), control.controller.scheduler().snapshot()
        assert list(stored.jobs) == list(own.jobs)
        assert sorted(map(repr, stored.usage)) == sorted(map(repr, own.usage))
        assert stored.allocations[-1] == own.allocations[-1]


def test_a_snapshot_leaves_out_what_ended_before_the_lookback(control):
    for _ in range(2):
        job = control.submit(gpus=2)
        control.pass_time(HOUR)
        control.end(job)
        control.pass_time(5 * DAY)
    snapshot = control.store.snapshot(since=control.now - 7 * DAY)
    assert (snapshot.jobs, len(snapshot.usage), len(snapshot.allocations)) == ([], 1, 1)


def test_a_step_is_kept_whole_or_not_at_all(control, sql):
    job = control.submit()
    steps = sql("SELECT count(*) FROM steps")
    impossible = Start(999, 1, (Member("n0", (0,)),), 0, 0, False, Chosen(Route.TURN))
    with pytest.raises(StoreError):
        control.store.record(Step(control.now, [], [JobMoved(job, JobState.QUEUED, Eligible()), impossible]))
    assert control.store.job(job).state is JobState.RUNNING
    assert sql("SELECT count(*) FROM steps") == steps


def test_the_journal_has_each_steps_events_and_decisions(control):
    control.submit()
    events, decisions = rows_of(control.store)["steps"][-1][2:]
    assert [event["type"] for event in events] == ["Submitted"]
    assert [decision["type"] for decision in decisions] == ["JobMoved", "Start"]


def test_an_id_is_not_used_again_once_its_job_is_deleted(control, sql):
    first = control.submit()
    control.end(first)
    sql("DELETE FROM attempts")
    sql("DELETE FROM requests")
    sql("DELETE FROM jobs")
    assert control.submit() == first + 1


def test_an_environment_is_kept_only_until_its_job_has_ended(control):
    job = control.submit(env={"KEY": "hunter2"})
    assert control.store.environment(job).explicit == {"KEY": "hunter2"}
    control.end(job)
    assert "hunter2" not in repr(rows_of(control.store))


def test_a_job_stored_by_another_version_is_still_read():
    spec = JobSpec(1, "a", "ada", Shape((Role(8, 1, name="trainer"),)), HOUR, 60)
    plain = to_plain(spec) | {"from_the_future": 1}
    del plain["shape"]["roles"][0]["name"]
    assert from_plain(JobSpec, plain) == replace(spec, shape=Shape((Role(8, 1),)))


def test_any_string_and_the_order_of_keys_come_back_from_json(control):
    setup = {"z": "nul \0, byte \udcff, half \ud83d, é, 🙂", "a": [NEVER, -NEVER, 'an "Infinity\\', 2**70], "\0": 0.1}
    control.store.record_setup(control.now + 1, setup)
    assert list(control.store.last_setup().items()) == list(setup.items())


def test_text_that_one_database_cannot_hold_is_escaped_on_both(control):
    job = control.submit(key="nul \0 byte \udcff é")
    assert control.store.job_requested_as("ada", "nul \0 byte \udcff é").spec.id == job
    assert control.store.job_requested_as("ada\0", "other") is None
    assert "nul \\x00 byte \\udcff é" in rows_of(control.store)["jobs"][0]


def test_large_ids_and_charges_fit(control):
    control.store.skip_job_ids(through=LARGEST_ID - 1)
    job = control.submit(gpus=8)
    control.now += 3000 * DAY
    control.end(job)
    assert job == LARGEST_ID
    assert control.store.attempts(job)[0].charge > 2**32
    assert control.store.matching_ids(JobFilter(), LARGEST_ID + 1, 10) == [job]


def test_the_reads_of_a_transaction_see_one_moment(control):
    with control.store.transaction() as connection:
        before = connection.exec_driver_sql("SELECT count(*) FROM jobs").scalar()
        control.submit()
        assert connection.exec_driver_sql("SELECT count(*) FROM jobs").scalar() == before


def test_no_error_quotes_a_row(control, sql):
    with pytest.raises(StoreError) as raised:
        sql("INSERT INTO setups (id, at, setup) VALUES (99, NULL, '\"hunter2\"')")
    assert "hunter2" not in "".join(traceback.format_exception(raised.value, limit=0))
