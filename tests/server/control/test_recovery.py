from dataclasses import replace

import pytest

from rota._errors import InputError
from rota._model.units import HOUR
from rota._scheduler.events import AttemptEnded, Exit, HoldRequested
from rota._scheduler.scheduler import Scheduler
from rota._server.jobs.orders import JobOrders
from rota._store.errors import StoreError
from tests.support.control import emulated


def test_a_restart_during_an_hour_on_8_gpus_charges_exactly_8_gpu_hours(control):
    job = control.submit(gpus=8)
    control.pass_time(HOUR / 2)
    control.start()
    control.pass_time(HOUR / 2)
    control.end(job)
    assert [attempt.charged_gpu_hours for attempt in control.job(job).attempts] == [8]
    assert control.reports.budgets().budgets[0].used_gpu_hours == 8


def test_a_job_that_ends_while_the_server_is_away_is_charged_to_its_true_end(control):
    job = control.submit(gpus=8, time_limit=2 * HOUR)
    control.crash()
    control.pass_time(HOUR)
    control.end(job, Exit.FAILURE, 3)
    ended_at = control.now
    control.pass_time(5 * HOUR)
    control.start()
    after = control.job(job)
    assert (after.ended_at, after.exit_code, after.attempts[0].outcome) == (ended_at, 3, "failed")
    assert control.reports.budgets().budgets[0].used_gpu_hours == 8


def test_acts_that_a_crash_cut_off_are_carried_out_on_restart(control):
    running, cancelled = control.submit(), control.submit()
    control.cancel(cancelled)
    control.executor.launched.clear()
    control.executor.stopped.clear()
    control.start()
    assert (set(control.executor.launched), control.executor.stopped) == ({(running, 1)}, {(cancelled, 1)})


def test_a_promised_start_survives_a_restart(control):
    control.submit(gpus=8)
    waiting = control.submit(gpus=8, project="b")
    promised = control.job(waiting).promised_start
    control.start()
    assert promised is not None
    assert control.job(waiting).promised_start == promised


def test_nothing_is_launched_or_remembered_when_the_commit_fails(control):
    control.store.fault = "before"
    with pytest.raises(StoreError):
        control.submit(gpus=8)
    control.store.fault = None
    assert not control.executor.launched
    assert control.job(control.submit(gpus=8)).state == "running"


def test_a_commit_that_only_seemed_to_fail_makes_one_job_which_runs(control):
    control.store.fault = "after"
    with pytest.raises(StoreError):
        control.submit("key")
    control.store.fault = None
    control.pass_time(1)
    assert list(control.executor.launched) == [(1, 1)]
    assert control.submit("key") == 1


def test_an_ending_is_kept_until_it_can_be_committed(control):
    job = control.submit(gpus=8)
    control.pass_time(HOUR)
    control.store.fault = "before"
    with pytest.raises(StoreError):
        control.end(job)
    assert control.controller.wake_at > control.now  # it does not spin meanwhile
    control.store.fault = None
    control.pass_time(60)
    assert control.store.job(job).state == "completed"
    assert control.job(job).attempts[0].charged_gpu_hours == 8


def test_questions_are_answered_as_of_the_last_commit_while_no_other_can_be_made(control):
    job, waiting = control.submit(gpus=8), control.submit(gpus=8)
    held = control.submit(after=[waiting])
    before = [(each.id, each.state, each.reason.kind) for each in control.queue().jobs]
    control.store.fault = "before"
    with pytest.raises(StoreError):
        control.end(job)
    assert [(each.id, each.state, each.reason.kind) for each in control.queue().jobs] == before
    assert [control.why(each).state for each in (job, waiting, held)] == ["running", "queued", "held"]
    assert control.node().jobs == (job,)
    assert control.reports.budgets().budgets
    with pytest.raises(StoreError):
        control.cancel(waiting)

    control.store.fault = None
    control.pass_time(1)
    assert [(each.id, each.state) for each in control.queue().jobs] == [(waiting, "running"), (held, "held")]


def test_a_clock_set_back_across_a_restart_does_not_take_records_with_it(control):
    first = control.submit()
    control.now -= HOUR
    control.start()
    assert control.job(control.submit()).submitted_at >= control.job(first).submitted_at


def test_waiting_jobs_of_a_removed_project_fail_with_the_reason(control):
    control.submit(gpus=8)
    waiting = control.submit(gpus=8, project="b")
    control.start(emulated(projects="a"))
    assert (control.job(waiting).state, control.job(waiting).reason.kind) == ("failed", "project_gone")


@pytest.mark.parametrize("smaller", [emulated(nodes=1), emulated(nodes=2, gpus=4)])
def test_hardware_cannot_be_taken_from_under_a_running_job(control, smaller):
    control.start(emulated(nodes=2))
    job = control.submit(gpus=16)
    with pytest.raises(InputError, match=f"in use: .*n1.* job {job}"):
        control.start(smaller)
    control.start()
    assert control.job(job).state == "running"


def test_hardware_can_be_removed_once_the_job_on_it_has_ended_unseen(control):
    control.start(emulated(nodes=2))
    gone, waiting = control.submit(gpus=16), control.submit(gpus=8)
    control.crash()
    control.end(gone)
    control.start(emulated(nodes=1))
    assert (control.job(gone).state, control.job(waiting).state) == ("completed", "running")


def test_other_cards_behind_the_same_indexes_are_not_the_same_hardware(control):
    real = replace(emulated(gpus=1), emulated=False, config=None, gpu_ids=("GPU-a",))
    control.start(real)
    control.submit()
    with pytest.raises(InputError, match="CUDA_VISIBLE_DEVICES"):
        control.start(replace(real, gpu_ids=("GPU-b",)))


def test_jobs_for_pretend_gpus_never_reach_real_ones(control):
    control.submit()
    with pytest.raises(InputError, match="was emulated"):
        control.start(replace(emulated(), emulated=False))


def test_a_job_held_after_its_back_off_is_released_at_once_by_a_server_that_awaits_its_nodes(control):
    job = control.submit(retries=1)
    control.end(job, Exit.FAILURE, 1)
    JobOrders(control.controller, "ada").hold(job)
    control.pass_time(60)
    scheduler = Scheduler(control.setup.cluster, control.now, control.store.snapshot(since=0))
    scheduler.awaited = ("n0",)
    scheduler.step(control.now, [HoldRequested(job, None)])
    assert scheduler.state_of(job) == "queued"


def test_a_task_that_has_backed_off_keeps_its_place_in_line_through_a_restart(control):
    first = control.submit(array="0-2%1", retries=1)
    control.end(first, Exit.FAILURE, 1)
    control.pass_time(60)
    scheduler = Scheduler(control.setup.cluster, control.now, control.store.snapshot(since=0))
    scheduler.awaited = ("n0",)
    scheduler.step(control.now, [AttemptEnded(first + 1, 1, Exit.FINISHED, control.now)])
    assert (scheduler.state_of(first), scheduler.state_of(first + 2)) == ("queued", "held")
