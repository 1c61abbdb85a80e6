import pytest

from rota._executors.base import Ended
from rota._executors.verdict import judge
from rota._model.units import HOUR
from rota._scheduler.events import Exit
from rota._supervisor.handles import Result
from rota._supervisor.records import End, StopCause


def test_a_preempted_job_runs_again_with_the_same_environment(control):
    victim = control.submit(gpus=8, min_runtime=0, env={"A": "1"})
    claimant = control.submit(gpus=8, project="b")
    assert control.executor.stopped == {(victim, 1)}
    control.end(victim, Exit.SUCCESS)
    assert control.why(victim).interruptions[0].reason.facts["for_job"] == claimant
    control.end(claimant)
    assert control.executor.launched[victim, 2].ranks[0].variables == {"A": "1"}


def test_it_wakes_by_itself_when_protection_ends(control):
    victim = control.submit(gpus=8)
    control.submit(gpus=8, project="b")
    control.pass_time(HOUR - 1)
    assert not control.executor.stopped
    control.pass_time(1)
    assert control.executor.stopped == {(victim, 1)}


@pytest.mark.parametrize(("exit", "code"), [(Exit.FINISHED, 0), (Exit.FAILURE, 3)])
def test_a_job_left_alone_has_its_own_exit_code(control, exit, code):
    job = control.submit()
    control.end(job, exit, code)
    assert control.job(job).exit_code == code


@pytest.mark.parametrize(
    ("state", "stop"),
    [
        ("cancelled", lambda control, job: control.cancel(job)),
        ("failed", lambda control, _: control.pass_time(HOUR)),
        ("preempted", lambda control, _: control.submit(gpus=8, project="b")),
    ],
)
def test_a_job_that_exits_0_when_stopped_for_good_is_no_success(control, state, stop):
    job = control.submit(gpus=8, min_runtime=0, resumable=False, time_limit=HOUR)
    stop(control, job)
    control.end(job, Exit.SUCCESS, 0)
    assert (control.job(job).state, control.job(job).exit_code) == (state, 1)


def test_a_job_that_dies_of_its_signal_is_preempted_even_if_the_clock_was_set_back(control):
    victim = control.submit(gpus=8, min_runtime=0)
    control.submit(gpus=8, project="b")
    control.now -= 90
    end = End(control.now, control.now, -15, StopCause.ORDERED)
    control.executor.end(judge(victim, 1, [Result(control.now, None, end, launched=True)]))
    control.controller.advance()
    assert control.job(victim).state == "queued"


def test_cancelling_an_ended_job_changes_nothing(control):
    job = control.submit()
    control.end(job)
    before = control.job(job)
    control.cancel(job)
    assert control.job(job) == before


def test_a_job_that_ends_while_it_is_being_described_is_described_as_it_was(control):
    job = control.submit()
    reports = control.reports
    control.executor.end(Ended(job, 1, control.now, Exit.FINISHED, 0))
    assert reports.job(job).state == "running"
    assert control.job(job).state == "completed"


def test_an_end_reported_twice_is_charged_once(control):
    job = control.submit(gpus=2)
    for _ in range(2):
        control.pass_time(HOUR)
        control.end(job)
    assert control.job(job).attempts[0].charged_gpu_hours == 2
    assert control.reports.budgets().budgets[0].used_gpu_hours == 2


def test_the_queue_has_running_jobs_first_and_then_the_real_order(control):
    running, low, high = control.submit(gpus=8), control.submit(gpus=8), control.submit(gpus=8, priority=1)
    first = control.queue(cursor=0, limit=2)
    rest = control.queue(cursor=first.next, limit=2)
    assert [job.id for job in (*first.jobs, *rest.jobs)] == [running, high, low]
    assert rest.next is None


def test_attempts_stopped_before_they_launch_do_not_count_against_the_node(control):
    for _ in range(control.setup.cluster.policy.launch_failure_limit):
        control.cancel(job := control.submit())
        control.end(job, Exit.NOT_LAUNCHED, None)
    assert control.node().state == "up"


@pytest.mark.parametrize(("after_the_order", "outcome"), [(-0.5, "failed"), (0, "preempted")])
def test_a_job_that_fails_just_before_a_stop_order_has_failed(control, after_the_order, outcome):
    victim = control.submit(gpus=8, min_runtime=0)
    control.pass_time(60)
    control.submit(gpus=8, project="b")
    control.executor.end(Ended(victim, 1, control.now + after_the_order, Exit.FAILURE, 3))
    assert control.job(victim).attempts[0].outcome == outcome
