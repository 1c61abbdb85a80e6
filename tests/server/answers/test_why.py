"""What `why` and a dry run say, over a virtual clock."""

from dataclasses import replace

import pytest

from rota._errors import InputError
from rota._model.cluster import BudgetSpec
from rota._model.settings import PolicySettings
from rota._model.units import DAY, HOUR, MINUTE, format_duration
from rota._scheduler.events import Exit
from tests.support.control import emulated


def said(explanation) -> str:
    return "\n".join(explanation.text)


def waits_by_flags(explanation) -> dict[str, float]:
    return {each.flags: each.start - explanation.at for each in explanation.estimate.sooner}


def test_an_estimate_is_marked_as_one_and_states_what_it_assumes(control):
    control.submit(gpus=8, time_limit=3 * HOUR)
    why = control.why(control.submit(gpus=8))
    assert why.estimate.start == pytest.approx(control.now + 3 * HOUR, abs=1)
    assert "Estimated start, not a promise: in about 3h." in why.text
    assert "run to its time limit" in said(why)


def test_estimates_learn_from_the_jobs_that_have_ended(control):
    for _ in range(5):
        job = control.submit(gpus=8)
        control.pass_time(20 * MINUTE)
        control.end(job)
    control.submit(gpus=8)
    why = control.why(control.submit(gpus=8))
    assert "in about 20m" in said(why)
    assert "as long as like ones have" in said(why)


def test_a_start_that_is_out_of_sight_is_not_made_up(control):
    control.submit(gpus=8, time_limit=30 * DAY)
    why = control.why(control.submit(gpus=8))
    assert why.estimate.start is None
    assert "not within 2d" in said(why)


def test_a_promised_start_is_not_called_an_estimate(control):
    control.submit(gpus=8, time_limit=DAY)
    why = control.why(control.submit(gpus=8, project="b"))
    assert why.promised_start == control.now + HOUR + 5 * MINUTE
    assert "promised a start within 1h5m" in said(why)
    assert "stimate" not in said(why)


def test_only_changes_that_help_are_suggested_and_they_do_help(control):
    control.submit(gpus=6, min_runtime=8 * HOUR)
    job = control.submit(gpus=4, project="b")
    assert waits_by_flags(control.why(job)) == {"--gpus 2": 0}
    control.cancel(job)
    assert control.job(control.submit(gpus=2, project="b")).state == "running"


def test_short_and_free_jobs_are_pointed_to_the_gap_before_a_promise(control):
    control.submit(gpus=4, min_runtime=3 * HOUR, time_limit=DAY)
    control.submit(gpus=8, project="b")
    why = control.why(control.submit(gpus=4, min_runtime=8 * HOUR))
    assert waits_by_flags(why) == {"--min-runtime 15m": 0, "--free": 0, "--min-runtime 2h": 0}


def test_on_a_server_with_one_project_nobody_is_said_to_have_a_better_claim(control):
    control.start(emulated(projects="a"))
    control.submit(gpus=8, time_limit=DAY)
    why = control.why(control.submit(gpus=8))
    assert "are its own project's" in why.reason.text
    assert "claim" not in said(why) and "stand" not in said(why).lower()
    assert waits_by_flags(why)["--priority 1"] == pytest.approx(HOUR, abs=MINUTE)


def test_standings_are_compared_level_by_level(control):
    budgets = BudgetSpec("a", 1, (BudgetSpec("x", 1), BudgetSpec("y", 1))), BudgetSpec("b", 1), BudgetSpec("idle", 2)
    control.start(replace(control.setup, cluster=replace(control.setup.cluster, budgets=budgets)))
    control.submit(gpus=6, project="a/x")
    control.submit(gpus=2, project="b")
    why = control.why(control.submit(project="a/y"))
    assert [(level.path, [rival.path for rival in level.rivals]) for level in why.levels] == [
        ("a", ["b"]),
        ("a/y", ["a/x"]),
    ]
    assert "Its budget, a, stands at 0.375: behind b (0.125)." in said(why)
    assert "Within a, its project, y, stands at 0: ahead of x (0.750)." in said(why)


def test_a_preemption_by_promise_quotes_the_standings_of_when_it_was_made(control):
    victim = control.submit(gpus=8)
    claimant = control.submit(gpus=8, project="b", min_runtime=8 * HOUR)
    control.start()  # the grounds outlive the server
    control.pass_time(HOUR)
    a, b = control.reports.budgets().budgets
    assert a.standing < b.standing
    expected = f"job {claimant} of b: that job was promised these GPUs 1h earlier, when a stood at 0.250 and b at 0 "
    assert expected in said(control.why(victim))
    assert "It will then be queued again" in said(control.why(victim))
    control.end(victim, Exit.SUCCESS)
    control.end(claimant)
    control.end(victim)
    assert expected in said(control.why(victim))


def test_a_preemption_for_a_long_wait_says_so(control):
    control.start(emulated(projects="a"))
    victim = control.submit(gpus=1)
    control.submit(gpus=8)
    control.pass_time(DAY)
    assert f"after a wait of {format_duration(PolicySettings().long_wait)}" in control.why(victim).reason.text


def test_a_voided_promise_is_reported_even_when_a_new_one_replaces_it(control):
    control.start(emulated(nodes=2))
    first, _ = control.submit(gpus=8), control.submit(gpus=8, min_runtime=2 * HOUR)
    job = control.submit(gpus=8, project="b")
    promised = control.why(job).promised_start
    control.crash()
    control.end(first)
    one_node = replace(control.setup.cluster, nodes=control.setup.cluster.nodes[1:])
    control.start(replace(control.setup, cluster=one_node))
    why = control.why(job)
    assert why.promised_start > promised
    assert "An earlier promise of a start was withdrawn. Node n0" in said(why)


def test_a_held_job_gets_an_estimate_from_what_it_waits_for(control):
    first = control.submit(time_limit=2 * HOUR)
    why = control.why(control.submit(after=[first]))
    assert why.text[1:3] == (f"It waits for job {first} to end.", "Estimated start, not a promise: in about 2h.")


def test_an_ended_job_says_how_it_ended(control):
    job = control.submit()
    control.end(job, Exit.FAILURE, 3, detail="It exited with status 3.")
    assert control.why(job).text == (f"Job {job} (emulated) failed.", "It exited with status 3.")


def test_answers_keep_up_with_the_clock_between_steps(control):
    job = control.submit(gpus=2)
    control.now += 45 * MINUTE
    why = control.why(job)
    assert (why.reason.facts["left"], why.budget.used_gpu_hours) == (15 * MINUTE, 1.5)


@pytest.mark.parametrize("hours", [0, 30, 200])
def test_a_standing_is_the_sum_of_its_terms(control, hours):
    control.submit(gpus=8)
    control.pass_time(hours * HOUR)
    budget = control.reports.budgets().budgets[0]
    terms = [each.weight * each.committed_gpu_hours / each.allocated_gpu_hours for each in budget.windows]
    assert budget.standing == pytest.approx(sum(terms))


@pytest.mark.parametrize(
    "fields", [{"gpus": 2}, {"gpus": 8}, {"gpus": 8, "project": "b"}, {"gpus": 8, "min_runtime": 0}, {"after": [1]}]
)
def test_a_dry_run_changes_nothing_and_says_what_why_then_says(control, fields):
    control.submit(gpus=6)
    before = control.store.snapshot(since=0), control.controller.scheduler().snapshot(), control.store.next_job_id()
    dry = control.dry_run(**fields)
    assert before == (control.store.snapshot(since=0), control.controller.scheduler().snapshot(), 2)
    real = control.why(control.submit(**fields))
    for field in ("state", "reason", "position", "waiting", "promised_start"):
        assert getattr(dry, field) == getattr(real, field)
    assert real.estimate in (None, dry.estimate)


def test_a_dry_run_refuses_what_submitting_would(control):
    with pytest.raises(InputError, match="largest that fits is 8 GPUs"):
        control.dry_run(gpus=9)
