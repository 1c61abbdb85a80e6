"""A forecast does a bounded amount of work, and does not pretend to know what lies beyond it."""

from itertools import count

import pytest

from rota._forecast.forecast import Question, forecast
from rota._forecast.front import front_of
from rota._model.cluster import BudgetSpec, ClusterSpec, NodeSpec
from rota._model.jobs import JobSpec, Role, Shape
from rota._scheduler.snapshot import JobRecord, Snapshot

CLUSTER = ClusterSpec("test", (NodeSpec("n0", 8),), (BudgetSpec("a", 1), BudgetSpec("b", 1)))
ONE_GPU = Shape((Role(1, 1),))


def record(job: int, project: str = "a", **terms) -> JobRecord:
    return JobRecord(JobSpec(job, project, "ada", ONE_GPU, 60.0, 30.0, **terms), queued_at=0.0)


def ask(jobs, job, clock=lambda: 0.0):
    return forecast(Question(CLUSTER, 0.0, front_of(Snapshot(jobs), job.spec.id), (), job, submitted=True), clock)


@pytest.fixture(scope="module")
def flood():
    return [record(job) for job in range(1, 100_001)]


def test_a_job_of_another_project_is_forecast_past_a_flood(flood):
    job = record(100_001, "b")
    assert len(front_of(Snapshot([*flood, job]), job.spec.id).snapshot.jobs) <= 4000
    assert ask([*flood, job], job).start == 0


def test_the_last_job_of_a_flood_does_not_jump_the_jobs_that_were_left_out(flood):
    answer = ask(flood, flood[-1], clock=count(step=1e-4).__next__)
    assert answer.start is None
    assert answer.reached == pytest.approx(4000 / 8 * 60, rel=0.01)


def test_a_forecast_that_runs_out_of_time_says_how_far_it_got(flood):
    answer = ask(flood[:1000], flood[999], clock=count(step=0.1).__next__)
    assert answer.start is None
    assert 0 < answer.reached < 1000 / 8 * 60


def test_no_held_job_is_kept_without_the_jobs_that_it_waits_for():
    chain = [record(1), *(record(job, after=(job - 1,)) for job in range(2, 5001))]
    kept = [job.spec.id for job in front_of(Snapshot(chain), 5000).snapshot.jobs]
    assert kept == list(range(1, len(kept) + 1))
    assert len(kept) < 5000
