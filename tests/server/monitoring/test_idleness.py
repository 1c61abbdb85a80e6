"""Jobs that hold idle GPUs, and the word that goes out about them and about nodes."""

import pytest

from rota._api.users import User
from rota._errors import InputError
from rota._model.units import HOUR, MINUTE
from rota._scheduler.events import Exit, ProtectionRequested
from rota._store.users import UserStore
from tests.support.people import OWNER
from tests.support.sampling import Sampled

EMAIL = {"email": {"host": "127.0.0.1", "sender": "rota@lab.test", "domain": "lab.test"}}
SLOWLY = {"sample_every": "5m"}


def flag(control, job):
    return next((each.facts for each in control.job(job).warnings if each.kind == "idle_gpus"), None)


def test_idle_gpus_are_flagged_after_start_up_with_their_cost_until_they_work(control):
    gpus = Sampled(control, **SLOWLY)
    job = control.submit(gpus=4)
    gpus.percent[job] = (90, 90, 0, 4)
    gpus.run_for(40 * MINUTE)
    assert flag(control, job) is None
    gpus.run_for(5 * MINUTE)
    [warning] = control.queue(0, 9).jobs[0].warnings
    assert warning.text == (
        "2 of its 4 GPUs stayed under 5% busy for 30m (emulated: the job stated so). "
        "That is 1 GPU-hours idle, for which its budget was charged 1."
    )
    assert control.job(job).reason.kind == "protected"
    gpus.percent[job] = 50
    gpus.run_for(5 * MINUTE)
    assert (flag(control, job), control.job(job).idle_gpu_hours) == (None, 1)


def test_a_new_attempt_begins_without_the_flag(control):
    gpus = Sampled(control, **SLOWLY)
    job = control.submit(gpus=1)
    gpus.percent[job] = 0
    gpus.run_for(HOUR)
    assert flag(control, job)
    control.end(job, Exit.LOST)
    assert (control.job(job).state, flag(control, job)) == ("running", None)


def test_what_is_unknown_is_never_idle_nor_part_of_a_figure(control):
    gpus = Sampled(control, **SLOWLY, startup="0s")
    unknown, patchy = control.submit(gpus=1), control.submit(gpus=2)
    gpus.percent[patchy] = (None, 0)
    gpus.run_for(20 * MINUTE)
    control.pass_time(HOUR)  # as when the server is away
    gpus.restart()
    gpus.run_for(5 * MINUTE)
    assert flag(control, patchy) is None
    gpus.run_for(5 * MINUTE)
    assert (flag(control, patchy)["gpus"], flag(control, patchy)["seconds"]) == (1, 30 * MINUTE)
    assert gpus.used(patchy).series[0].busy == (0,) * 4 + (None,) * 12 + (0,) * 2
    gpus.percent[patchy] = None
    gpus.run_for(5 * MINUTE)
    assert flag(control, patchy) is flag(control, unknown) is control.job(unknown).utilisation is None


def test_the_owner_and_the_nearest_manager_are_told_once_whatever_restarts(control):
    UserStore(control.store).save([User("max", manages=("a",)), User("bea", manages=("b",))])
    gpus = Sampled(control, EMAIL, **SLOWLY)
    job = control.submit(gpus=1)
    for percent, minutes in ((0, 50), (80, 5), (0, 35)):
        gpus.percent[job] = percent
        gpus.run_for(minutes * MINUTE)
        gpus.restart()
    assert sorted(user for user, _ in gpus.told()) == ["ada", "max"]
    assert "Job 1 (train) of ada in a holds idle GPUs. Its GPU stayed under 5% busy for 30m" in gpus.told()[0][1]


def test_the_policy_ends_protection_through_a_restart_and_why_says_so(control):
    gpus = Sampled(control, EMAIL, **SLOWLY, unprotect_after="1h")
    job = control.submit(gpus=8, min_runtime=8 * HOUR)
    gpus.percent[job] = 0
    gpus.run_for(70 * MINUTE)
    assert control.job(job).reason.kind == "protected"
    gpus.run_for(10 * MINUTE)
    gpus.restart()
    assert (control.job(job).state, control.job(job).reason.kind) == ("running", "forfeited")
    assert control.job(job).attempts[0].protected_until == control.now - 5 * MINUTE
    assert "by this cluster's rule for idle GPUs. All 8 of its GPUs" in control.why(job).text[1]
    assert ["has lost its protection" in text for _, text in gpus.told()].count(True) == 1

    other = control.submit(gpus=8, project="b")
    control.end(job, Exit.SUCCESS)
    assert (control.job(other).state, control.job(job).attempts[0].outcome) == ("running", "preempted")
    assert any(line.startswith("Attempt 1: Its protection was ended early") for line in control.why(job).text)


def test_the_policy_spares_a_job_that_is_mostly_busy_and_one_that_an_operator_protects(control):
    gpus = Sampled(control, **SLOWLY, unprotect_after="30m")
    mostly, granted, late = (control.submit(gpus=count, min_runtime=8 * HOUR) for count in (4, 2, 2))
    control.controller.order_jobs(ProtectionRequested(granted, 9 * HOUR, "op"))
    gpus.percent = {mostly: (0, 90, 90, 90), granted: 0, late: 0}
    gpus.run_for(50 * MINUTE)
    assert [control.job(job).reason.kind for job in (mostly, granted, late)] == ["protected", "protected", "forfeited"]
    control.controller.order_jobs(ProtectionRequested(late, 9 * HOUR, "op"))
    gpus.restart()
    gpus.run_for(10 * MINUTE)
    assert (control.job(late).reason.kind, control.job(late).attempts[0].forfeit) == ("protected", None)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"sample_every": "0.1s"}, "not between 0.5s and 10m"),
        ({"idle_after": "40s"}, "at least twice sample_every"),
        ({"unprotect_after": "10m"}, "before it was warned"),
        ({"idle_below": "150%"}, "above 100%"),
        ({"idle_belwo": "5%"}, "idle_below"),
    ],
)
def test_settings_that_make_no_sense_are_refused(control, settings, cause):
    with pytest.raises(InputError, match=cause):
        Sampled(control, **settings)


@pytest.mark.parametrize(("notices", "told"), [(EMAIL, {OWNER, "op"}), ({"chat": {"url_file": "/hook"}}, {OWNER})])
def test_each_operator_or_the_one_chat_hears_once_of_a_node_that_needs_a_person(control, notices, told):
    UserStore(control.store).save([User("op", operator=True), User("max", manages=("a",))])
    gpus = Sampled(control, notices)
    job = control.submit()
    for _ in range(4):
        for _ in range(3):
            control.end(job, Exit.NOT_LAUNCHED, None, node_at_fault="n0")
        control.pass_time(MINUTE)
    gpus.restart()
    control.pass_time(HOUR)
    text = "Node n0 needs a person, and takes no jobs. The findings: launches and relapses. `rota node` says why."
    assert sorted(gpus.told()) == sorted((user, text) for user in told)
