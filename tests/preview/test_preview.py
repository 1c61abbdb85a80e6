from dataclasses import replace
from itertools import count
from random import Random

import pytest

from rota._api.history import NodeChange, PastJob
from rota._api.preview import Trend
from rota._cli.budgets.preview_views import print_preview
from rota._model.cluster import BudgetSpec, ClusterSpec, NodeSpec, NodeState
from rota._model.jobs import JobSpec, JobState, Role, Shape
from rota._model.units import DAY, HOUR
from rota._preview.preview import preview
from rota._preview.question import Question

NOW = 2 * DAY
EVEN = (BudgetSpec("a", 1), BudgetSpec("b", 1))
A_FAVOURED = (BudgetSpec("a", 3), BudgetSpec("b", 1))


def history(*owners: str, each: int = 40, hours: float = 4, gpus: int = 2) -> list[PastJob]:
    """Newest first. An owner is 'project' or 'project user'; by default each alone could nearly fill the cluster."""
    dice = Random(1)
    arrivals = sorted((dice.uniform(0, NOW / 2), owner) for owner in owners for _ in range(each))
    jobs = []
    for number, (at, owner) in enumerate(arrivals, 1):
        project, _, user = owner.partition(" ")
        spec = JobSpec(number, project, user or "ada", Shape((Role(gpus, 1),)), HOUR, 30.0)
        jobs.append(PastJob(spec, at, JobState.COMPLETED, NOW, 1, hours * HOUR * dice.uniform(0.5, 1.5)))
    return jobs[::-1]


def ask(jobs, after=A_FAVOURED, before=EVEN, clock=lambda: 0.0, **fields):
    return preview(Question(ClusterSpec("test", (NodeSpec("n0", 8),), before), after, NOW, jobs, **fields), clock)


def by_name(answer):
    return {effect.user or effect.budget: effect for effect in answer.effects}


def test_a_larger_share_gains_what_its_neighbour_loses():
    answer = ask(history("a", "b"))
    a, b = answer.effects
    assert (a.share_before, a.share_after, a.verdict) == (0.5, 0.75, "gains GPU time, waits less")
    assert b.verdict == "loses GPU time, waits longer"
    assert a.gpu_hours.after / (a.gpu_hours.after + b.gpu_hours.after) == pytest.approx(0.75, abs=0.05)
    assert 0.9 < (a.gpu_hours.before + b.gpu_hours.before) / (8 * (NOW - answer.since) / HOUR) <= 1
    assert answer.summary.startswith("More GPU time for a. Less GPU time for b. Longer waits for b.")
    assert (answer.jobs, answer.replays, answer.shortened) == (80, 6, False)


def test_a_tiny_change_is_said_to_be_too_small_to_trust():
    answer = ask(history("a", "b"), after=(BudgetSpec("a", 1.01), BudgetSpec("b", 1)))
    assert answer.summary == "No difference is large enough to trust."
    assert {effect.verdict for effect in answer.effects} == {"too small a difference to trust"}


def test_shares_change_nothing_on_a_cluster_with_room():
    answer = ask(history("a", "b", each=5, hours=0.1, gpus=1))
    assert "Shares matter only while budgets compete" in answer.summary
    assert {effect.verdict for effect in answer.effects} == {"no change"}


def test_users_are_shown_only_where_their_shares_change():
    after = (BudgetSpec("a", 1, user_shares={"ada": 4}), BudgetSpec("b", 1))
    found = by_name(ask(history("a ada", "a bob", "b cy", each=30), after))
    assert list(found) == ["a", "ada", "bob", "b"]
    assert (found["ada"].gpu_hours.trend, found["bob"].gpu_hours.trend) == (Trend.MORE, Trend.LESS)
    assert found["b"].gpu_hours.trend is Trend.UNCLEAR


def test_a_budget_adds_up_the_projects_below_it():
    def tree(share):
        return BudgetSpec("p", share, EVEN), BudgetSpec("q", 1)

    found = by_name(ask(history("p/a", "p/b", "q", each=25), tree(3), tree(1)))
    assert found["p"].gpu_hours.after == pytest.approx(found["p/a"].gpu_hours.after + found["p/b"].gpu_hours.after)
    assert found["p"].jobs == 50


@pytest.mark.parametrize("b", [(), (BudgetSpec("b", 0),)], ids=["closed", "no share"])
def test_jobs_that_could_no_longer_run_are_counted(b):
    answer = ask(history("a", "b", each=10), after=(BudgetSpec("a", 1), *b))
    assert by_name(answer)["b"].verdict == "its funded jobs could not have run"
    assert "10 jobs could not have run" in " ".join(answer.assumptions)


def test_a_project_that_is_divided_keeps_its_jobs():
    answer = ask(history("a", "b", each=10), after=(BudgetSpec("a", 1, EVEN), BudgetSpec("b", 1)))
    assert [effect.verdict for effect in answer.effects[:2]] == ["no change", "no funded jobs to go by"]
    assert "replayed as a whole" in " ".join(answer.assumptions)


def test_time_out_of_service_is_not_given_to_anyone():
    outage = [NodeChange(NOW / 2, "n0", NodeState.DOWN)]
    answer = ask(history("a", "b", each=20), node_changes=outage)
    assert sum(effect.gpu_hours.before for effect in answer.effects) <= 8 * NOW / 2 / HOUR


def test_jobs_from_before_the_period_that_still_run_are_replayed():
    older = [replace(job, state=JobState.RUNNING) for job in history("a", "b", each=6)]
    assert ask([], older=older).jobs == 12


def test_with_no_history_it_says_what_to_try():
    answer = ask([])
    assert (answer.replays, answer.effects) == (0, ())
    assert "no recent jobs" in answer.summary
    assert "rota generate" in answer.summary


def test_a_change_among_budgets_without_jobs_is_not_called_harmless():
    before, after = ((BudgetSpec("p", 1, inside), BudgetSpec("q", 1)) for inside in (EVEN, A_FAVOURED))
    assert "had no funded jobs lately" in ask(history("q", each=5), after, before).summary


def test_a_change_of_no_share_is_not_simulated():
    answer = ask(history("a"), after=(BudgetSpec("a", 2), BudgetSpec("b", 2)))
    assert (answer.replays, answer.summary[:16]) == (0, "No share changes")


def test_a_slow_simulation_shortens_the_period_and_says_so():
    ticks = count()
    answer = ask(history("a", "b", each=400, hours=0.4), clock=ticks.__next__, seconds=6000)
    assert answer.shortened
    assert answer.replays
    assert answer.jobs < 800
    assert "the period was shortened" in answer.assumptions[0]
    assert next(ticks) < 6010


def test_a_shortened_period_never_says_that_the_change_is_harmless():
    answer = ask(history("a", "b", each=5, hours=0.1, gpus=1), shortened=True)
    assert "too few to show a difference, though there may be one" in answer.summary


def test_with_no_time_at_all_it_claims_nothing():
    answer = ask(history("a", "b"), clock=count().__next__, seconds=5)
    assert (answer.replays, answer.effects) == (0, ())
    assert "could not be simulated in time" in answer.summary


def test_the_terminal_shows_the_period_the_changes_and_the_assumptions(capsys):
    print_preview(ask(history("a", "b", each=20)))
    out = capsys.readouterr().out
    assert "simulated on 40 jobs of the last 1d23h" in out
    assert "50.0% -> 75.0%" in out
    assert "waits longer" in out
    assert "The cluster begins empty" in out
