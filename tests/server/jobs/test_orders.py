"""Retries, holds, edits, exclusions, pauses and granted protection, each across a restart of the server."""

import pytest

from rota._api.nodes import NodeOrder
from rota._api.orders import JobEdit
from rota._errors import InputError
from rota._model.cluster import NodeState
from rota._model.units import DAY, HOUR, MINUTE
from rota._scheduler.events import Exit
from rota._server.jobs.orders import JobOrders
from rota._server.users.people import ForbiddenError
from tests.support.control import Control, emulated


def owner(control: Control) -> JobOrders:
    return JobOrders(control.controller, "ada")


def operator(control: Control) -> JobOrders:
    return JobOrders(control.controller, "olga", operator=True)


def restart(control: Control, away: float = 0.0) -> None:
    control.crash()
    control.pass_time(away)
    control.start()


def crash(control: Control, job: int, **fields) -> None:
    control.end(job, Exit.FAILURE, 7, failed_rank=0, failed_node=node_of(control, job), **fields)


def node_of(control: Control, job: int) -> str:
    return control.job(job).attempts[-1].ranks[0].node


def state(control: Control, job: int) -> tuple[str, str]:
    found = control.job(job)
    return found.state, found.reason.kind


# Retries


def test_the_back_off_doubles_up_to_its_cap_and_then_the_retries_run_out(control):
    control.start(emulated(retry_backoff=10, max_retry_backoff=25))
    job = control.submit(retries=3)
    after = control.submit(after=[job])
    for used, wait in enumerate([10, 20, 25], 1):
        crash(control, job)
        due = control.now + wait
        restart(control, away=4)
        shown = control.job(job)
        assert (shown.state, shown.reason.kind, shown.retries_used, shown.retry_at) == (
            "held",
            "backing_off",
            used,
            due,
        )
        control.pass_time(MINUTE)
        assert control.job(job).attempts[-1].started_at == due
        assert state(control, after) == ("held", "after_jobs")
    crash(control, job)
    assert (control.job(job).state, control.job(job).exit_code, control.job(job).retries_used) == ("failed", 7, 3)
    assert state(control, after) == ("cancelled", "dependency_failed")


def test_a_retry_that_came_due_while_the_server_was_away_starts_at_once(control):
    control.start()
    job = control.submit(retries=1)
    crash(control, job)
    estimate = control.why(job).estimate
    assert (estimate.start, estimate.sooner) == (control.job(job).retry_at, ())
    restart(control, away=HOUR)
    assert (control.job(job).state, control.job(job).attempt_count) == ("running", 2)


def test_only_the_jobs_own_failures_use_retries(control):
    control.start()
    job = control.submit(retries=1)
    control.end(job, Exit.LOST, node_at_fault="n0")
    control.end(job, Exit.NOT_LAUNCHED)
    owner(control).requeue(job)
    control.end(job, Exit.FAILURE, 143)
    restart(control)
    assert (control.job(job).state, control.job(job).attempt_count, control.job(job).retries_used) == ("running", 4, 0)


def test_a_stall_timeout_brings_three_retries_unless_told_otherwise(control):
    control.start()
    usual, none = control.submit(stall_timeout=60), control.submit(stall_timeout=60, retries=0)
    crash(control, usual, stalled=True)
    crash(control, none, stalled=True)
    assert (control.job(usual).retries, control.job(usual).retries_used, control.job(none).state) == (3, 1, "failed")
    assert "It stalled on n0." in " ".join(control.why(usual).text)


def test_a_crash_that_crosses_with_a_cancel_is_not_retried(control):
    control.start()
    job = control.submit(retries=5)
    control.pass_time(10)
    control.cancel(job)
    control.now -= 1
    crash(control, job)
    assert control.job(job).ended_at


def test_a_node_that_a_job_keeps_failing_on_is_avoided_unless_it_is_the_only_one(control):
    control.start(emulated(2, retry_backoff=0))
    job = control.submit(retries=9)
    bad = node_of(control, job)
    other = control.submit(gpus=8, min_runtime=8 * HOUR)
    crash(control, job)
    assert node_of(control, job) == bad
    crash(control, job)
    restart(control)
    assert (control.job(job).state, control.job(job).avoided) == ("queued", (bad,))
    assert f"It keeps failing on {bad}" in " ".join(control.why(job).text)
    control.orders.take_out(NodeState.DRAIN, NodeOrder((node_of(control, other),), "a bad fan"))
    assert (control.job(job).state, node_of(control, job)) == ("running", bad)


# Holds and requeues


def test_a_held_job_gives_up_its_promise_and_waits_until_released(control):
    control.start()
    first, job = control.submit(gpus=8), control.submit(gpus=8, project="b")
    assert control.job(job).promised_start
    owner(control).hold(job, "wrong data")
    restart(control)
    control.end(first)
    assert (control.job(job).state, control.job(job).promised_start) == ("held", None)
    assert control.why(job).text[1] == "Held by ada until `rota release`: wrong data."
    assert "estimate" not in " ".join(control.why(job).text).lower()
    owner(control).release(job)
    assert control.job(job).state == "running"


def test_a_hold_and_a_dependency_must_both_be_gone(control):
    control.start()
    first = control.submit()
    one, other = control.submit(after=[first], hold=True), control.submit(after=[first], hold=True)
    owner(control).release(one)
    assert state(control, one) == ("held", "after_jobs")
    control.end(first)
    assert (control.job(one).state, state(control, other)) == ("running", ("held", "on_hold"))


def test_an_owner_can_neither_release_nor_replace_an_operators_hold(control):
    control.start()
    job = control.submit(hold=True)
    operator(control).hold(job)
    restart(control)
    owner(control).hold(job)
    with pytest.raises(ForbiddenError, match="only an operator"):
        owner(control).release(job)
    operator(control).release(job)
    assert control.job(job).state == "running"


def test_a_requeue_stops_a_protected_job_and_may_hold_it(control):
    control.start()
    job, once = control.submit(), control.submit(resumable=False)
    with pytest.raises(InputError, match="requeue 1 --hold"):
        owner(control).hold(job)
    with pytest.raises(InputError, match="not resumable"):
        owner(control).requeue(once)
    owner(control).requeue(job, hold=True)
    assert (control.executor.stopped, state(control, job)) == ({(job, 1)}, ("stopping", "requeued"))
    restart(control)
    control.end(job, Exit.SUCCESS)
    assert state(control, job) == ("held", "on_hold")


# Edits and exclusions


def test_an_edit_keeps_the_wait_and_the_promise_unless_the_job_asks_for_something_else(control):
    control.start()
    control.submit(gpus=8)
    job = control.submit(gpus=4, project="b")
    before = control.job(job)
    control.pass_time(10 * MINUTE)
    owner(control).edit(job, JobEdit(priority=3, retries=2, time_limit=DAY))
    restart(control)
    after = control.job(job)
    assert (after.priority, after.retries, after.time_limit) == (3, 2, DAY)
    assert (after.since, after.promised_start) == (before.since, before.promised_start)
    owner(control).edit(job, JobEdit(gpus=8, no_time_limit=True))
    assert (control.job(job).gpus, control.job(job).time_limit, control.job(job).since) == (8, None, control.now)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (JobEdit(), "nothing to change"),
        (JobEdit(min_runtime=DAY), "the most allowed is 8h"),
        (JobEdit(time_limit=MINUTE), "has run for 10m"),
        (JobEdit(retries=0), "on retry 1 already"),
        (JobEdit(retries=101), "100 or less"),
        (JobEdit(exclude=["n0"]), "excludes every node"),
        (JobEdit(gpus=2), "cannot be resized"),
    ],
)
def test_a_bad_edit_changes_nothing(control, edit, cause):
    control.start()
    job = control.submit(retries=1)
    control.pass_time(10 * MINUTE)
    crash(control, job)
    before = control.job(job)
    with pytest.raises(InputError, match=cause):
        owner(control).edit(job, edit)
    assert control.job(job) == before


def test_an_express_job_cannot_be_made_long_once_others_are_stopping_for_it(control):
    control.start()
    control.submit(gpus=8, min_runtime=20 * MINUTE)
    control.pass_time(HOUR)
    job = control.submit(gpus=8, min_runtime=5 * MINUTE)
    with pytest.raises(InputError, match="about to start"):
        owner(control).edit(job, JobEdit(min_runtime=8 * HOUR))


def test_a_job_is_neither_started_nor_promised_on_nodes_that_it_excludes(control):
    control.start(emulated(3))
    first = control.submit(gpus=8, exclude=["n[0-1]"])
    job = control.submit(gpus=8, project="b", exclude=["n1,n0"])
    restart(control)
    assert (node_of(control, first), list(control.job(job).reason.facts["nodes"])) == ("n2", ["n2"])
    owner(control).edit(job, JobEdit(exclude=["n0", "n2"]))
    assert node_of(control, job) == "n1"


def test_excluding_unknown_nodes_or_too_many_is_refused(control):
    control.start(emulated(3))
    with pytest.raises(InputError, match="no node 'n3' to exclude"):
        control.submit(exclude=["n[2-3]"])
    with pytest.raises(InputError, match=r"cannot do without n1.*The largest that fits is 16 GPUs"):
        control.submit(gpus=24, exclude=["n1"])


# Pauses


def test_during_a_pause_nothing_starts_and_nobody_is_stopped_for_a_start(control):
    control.start(emulated(2))
    control.submit(gpus=8)
    promised = control.submit(gpus=16, project="b")
    operator(control).pause("storage is down")
    small = control.submit(min_runtime=MINUTE)
    restart(control)
    control.pass_time(3 * HOUR)
    assert (len(control.executor.launched), control.executor.stopped) == (1, set())
    assert state(control, small) == state(control, promised) == ("queued", "paused")
    assert control.job(promised).promised_start is None
    assert control.dry_run().text[1] == control.reports.server().paused.text
    assert control.why(small).text[1] == "All starts were paused by olga: storage is down."
    operator(control).unpause()
    restart(control)
    assert control.reports.server().paused is None
    assert control.executor.stopped or control.job(small).state == "running"


# Granted protection


def test_granted_protection_is_promised_time_and_outlasts_the_cap(control):
    control.start()
    job = control.submit(gpus=8)
    control.pass_time(2 * HOUR)
    operator(control).protect(job, DAY)
    restart(control)
    assert control.reports.budgets().budgets[0].promised_gpu_hours == pytest.approx(8 * 24)
    control.submit(gpus=8, project="b")
    control.pass_time(DAY - 1)
    assert state(control, job) == ("running", "protected")
    control.pass_time(1)
    assert state(control, job) == ("stopping", "preempted")
    assert control.job(job).attempts[0].charged_gpu_hours == pytest.approx(8 * 26)


def test_a_grant_to_a_waiting_job_is_used_up_by_running_and_not_renewed_by_a_requeue(control):
    control.start()
    job = control.submit(hold=True)
    operator(control).protect(job, DAY)
    with pytest.raises(InputError, match="granted for this size"):
        owner(control).edit(job, JobEdit(gpus=8))
    restart(control)
    owner(control).release(job)
    until = control.now + DAY
    control.pass_time(10 * HOUR)
    owner(control).requeue(job)
    control.end(job, Exit.SUCCESS)
    assert [attempt.protected_until for attempt in control.job(job).attempts] == [until, until]
    assert control.job(job).granted_left == 14 * HOUR


def test_protection_that_would_break_a_promise_is_refused_until_that_job_is_held(control):
    control.start()
    job, promised = control.submit(gpus=8), control.submit(gpus=8, project="b")
    with pytest.raises(InputError, match=f"for 1h at most, as node n0 is promised to job {promised}"):
        operator(control).protect(job, DAY)
    operator(control).hold(promised)
    operator(control).protect(job, DAY)
    operator(control).release(promised)
    assert control.job(promised).promised_start >= control.now + DAY
