from dataclasses import replace
from itertools import islice

import pytest

from rota._api.measures import Period, Scope
from rota._api.users import AuditEntry, AuditFilter
from rota._errors import InputError, NotFoundError
from rota._export.scenarios import export_history
from rota._measures.wording import cautions
from rota._model.jobs import JobState
from rota._model.units import DAY, HOUR
from rota._server.answers import exports
from rota._server.jobs.lookups import no_such_array
from rota._server.monitoring.measuring import Measurer
from rota._store import pruning
from rota._store.audit import AuditLog
from rota._store.utilisation import Trace, read_traces, trace_rows, write_traces
from tests.support.control import Control, emulated
from tests.support.pruning import pieces_of, prune_all
from tests.support.tables import rows_of

LOOKBACK = 2 * HOUR
EVERYTHING = {"jobs": LOOKBACK, "events": HOUR, "measures": 3 * HOUR}


@pytest.fixture
def control(control):
    control.start(emulated(lookback=LOOKBACK))
    return control


def run(control, seconds=600, **fields):
    job = control.submit(**{"gpus": 2} | fields)
    control.pass_time(seconds)
    control.end(job)
    return job


def kept(control):
    return [row[0] for row in rows_of(control.store)["jobs"]]


def statement(control, since, **scope):
    return Measurer(control.controller.present()).statement(Scope(**scope), Period(since, control.now))


def test_old_jobs_go_and_leave_standings_statements_and_ids_as_they_were(control):
    began = control.now
    for project in "abab":
        last = run(control, HOUR - 7, project=project, labels={"sweep": "x"})
    control.start()
    before = control.reports.budgets(), statement(control, began + 100)
    prune_all(control, jobs=LOOKBACK, events=1)
    control.start()
    assert kept(control) == [2, 3, 4]
    assert (control.reports.budgets(), statement(control, began + 100)) == before

    control.pass_time(DAY)
    prune_all(control, jobs=LOOKBACK)
    control.start()
    assert (kept(control), control.submit()) == ([], last + 1)


def test_a_pruned_job_is_answered_with_the_setting_and_frees_its_key(control):
    job = run(control, key="once")
    control.pass_time(LOOKBACK - 1)
    prune_all(control, jobs=LOOKBACK)
    assert control.submit("once", gpus=2) == job
    control.pass_time(2)
    prune_all(control, jobs=LOOKBACK)
    with pytest.raises(NotFoundError, match=r"Job 1 is no longer kept.*retention\.jobs"):
        control.job(job)
    with pytest.raises(InputError, match=r"retention\.jobs"):
        control.submit(after=[job])
    with pytest.raises(NotFoundError, match="There is no job 2"):
        control.job(2)
    assert control.submit("once", gpus=2) == 2
    exported = export_history(exports.served_cluster(control.controller.present()), [], [])
    assert any("retention.jobs" in each for each in exported.assumptions)


def test_a_job_that_is_pruned_under_a_list_or_a_round_of_samples_fails_neither(control):
    gone, running = run(control), control.submit()
    control.pass_time(2 * LOOKBACK)
    prune_all(control, jobs=LOOKBACK)
    assert [job.id for job in control.reports.summaries([gone, running])] == [running]
    with control.store.transaction() as connection:
        write_traces(connection, trace_rows(((job, 1), Trace(0, 1, emulated=True)) for job in (gone, running)))
        assert list(read_traces(connection, [gone, running])) == [(running, 1)]


def test_the_audit_log_says_when_a_question_reaches_behind_what_is_kept(control):
    log = AuditLog(control.store)
    for _ in range(3):
        log.add(AuditEntry(0, control.now, "ada", None, "", "cancel_job", ""))
    control.pass_time(100)
    assert log.page(AuditFilter(), None, 10).pruned_until is None
    prune_all(control, events=10)
    assert log.page(AuditFilter(), None, 10).pruned_until == control.now - 10
    assert log.page(AuditFilter(since=control.now - 5), None, 10).pruned_until is None


def test_a_waiting_job_outlives_one_that_it_waited_for(control):
    first, second = control.submit(), control.submit()
    waiting = control.submit(after=[first, second])
    control.end(first)
    control.pass_time(2 * LOOKBACK)
    prune_all(control, jobs=LOOKBACK)
    control.start()
    assert (kept(control), control.job(waiting).state) == ([second, waiting], JobState.HELD)
    assert control.why(waiting)
    control.end(second)
    assert control.job(waiting).state is JobState.RUNNING


def test_an_array_stays_whole_until_its_last_task_is_due_and_a_pass_may_be_cut_off(control, monkeypatch):
    monkeypatch.setattr(pruning, "_JOBS_AT_ONCE", 2)
    control.submit(array="0-2")
    tasks = kept(control)
    for task in tasks:
        control.end(task)
        prune_all(control, jobs=LOOKBACK)
        assert kept(control) == tasks
        control.pass_time(2 * LOOKBACK)
    list(islice(pieces_of(control, jobs=LOOKBACK), 1))
    control.start()
    assert kept(control) == tasks[2:]
    assert control.job(tasks[2]).state is JobState.COMPLETED
    prune_all(control, jobs=LOOKBACK)
    assert kept(control) == []
    assert "retention.jobs" in str(no_such_array(control.store, 1))
    assert str(no_such_array(control.store, 9)) == "There is no array 9."


def test_nothing_goes_before_the_books_have_read_it(control):
    run(control)
    control.pass_time(DAY)
    before = rows_of(control.store)
    prune_all(control, booked=False, **EVERYTHING)
    assert all(rows_of(control.store)[table] == before[table] for table in ("jobs", "steps", "setups"))
    prune_all(control, **EVERYTHING)
    assert all(rows_of(control.store)[table] == before[table][-1:] for table in ("steps", "setups"))


def test_pruned_measures_shorten_a_period_that_reaches_them_and_change_no_other(control):
    began = control.now
    for index in range(12):
        job = run(control, 2000, project="ab"[index % 3 == 0])
    horizon = (control.now - 3 * HOUR) // HOUR * HOUR

    def later():
        return statement(control, horizon), statement(control, horizon + 77), statement(control, horizon, job=job)

    before = later()
    prune_all(control, **EVERYTHING)
    assert later() == before
    cut = statement(control, began)
    assert replace(cut, pruned_until=None) == before[0]
    assert "retention.measures" in next(cautions(cut))


def test_the_file_stops_growing(tmp_path):
    control, pages = Control(tmp_path), []
    control.start(emulated(lookback=LOOKBACK))
    for _ in range(6):
        for _ in range(20):
            run(control, 900)
        prune_all(control, **EVERYTHING)
        with control.store.transaction() as connection:
            pages.append(connection.exec_driver_sql("PRAGMA page_count").scalar())
    control.store.close()
    assert pages[-1] - pages[2] <= 2 < pages[1] - pages[0]


def test_a_pruned_attempt_does_not_come_back_into_the_window_with_its_hours_sum(control):
    control.pass_time(HOUR - control.now % HOUR)
    run(control, 600, gpus=8)
    control.pass_time(1200)
    recent = run(control, 600, gpus=1)
    control.pass_time(LOOKBACK - 1200)  # the window's edge is now between the two, in the hour that they share
    control.start()
    before = control.reports.budgets()
    prune_all(control, jobs=LOOKBACK)
    control.start()
    assert (kept(control), control.reports.budgets()) == ([recent], before)
