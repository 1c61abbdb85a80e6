import json
import subprocess
import sys

import pytest

from rota._model.units import HOUR
from rota._plain import to_plain
from rota._simulator.figures import measure
from rota._simulator.runs_file import write_runs
from rota._simulator.summary import JobCounts, summarise
from rota._simulator.waits import Waits
from tests.support.reference import REFEREE, needs
from tests.support.traces import job, simulated, write_busy_scenario


def test_a_project_is_owed_its_share_only_while_it_asks(simulate):
    figures = measure(simulate(job("x", duration=HOUR), job("y", duration=HOUR, project="b"), until="4h"))
    a, b = figures.projects.values()
    assert (a.owed_gpu_hours, a.funded_gpu_hours, a.delivered, a.wait.max) == (4, 8, 2, 0)
    assert (b.owed_gpu_hours, b.funded_gpu_hours, b.delivered, b.wait.max) == (8, 8, 1, HOUR)
    assert (figures.occupancy, figures.delivered, a.share_of_capacity) == (1, 1, 0.25)


def test_free_time_is_neither_owed_nor_waited_for(simulate):
    figures = measure(simulate(job("free", duration=HOUR, min_runtime=0)))
    assert (figures.projects["a"].free_gpu_hours, figures.delivered, figures.wait_all.count) == (8, None, 0)


def test_a_wait_that_has_not_ended_counts_up_to_the_end(simulate):
    trial = simulate(job("x", duration=HOUR), job("y", submit=60), until="10m", measure_from="1m")
    assert measure(trial).wait_all == Waits(1, 540, 540, 540, 540)


def test_preemptions_are_counted_by_ground(simulate):
    jobs = job("free", duration=HOUR, min_runtime=0), job("funded", submit=10)
    figures = measure(simulate(*jobs, faults=[("n1", 1000, 1100, "drain")]))
    assert figures.preemptions_by_ground == {"free": 1, "drain": 1}


def test_every_job_is_accounted_for(simulate):
    jobs = job("done"), job("runs", duration=HOUR), job("waits", submit=200), job("late", submit=600)
    counts = summarise(simulate(*jobs, until="10m")).jobs
    assert counts == JobCounts(4, completed=1, unfinished=1, never_ran=1, not_submitted=1)


def test_a_minimum_runtime_lowered_to_the_cap_is_told_of_and_makes_no_debug_job(simulate):
    summary = summarise(simulate(job("long"), overrides=["policy.max_min_runtime=10m"]))
    assert summary.notes == ["The minimum runtime of 1 job was lowered to 10m, the cap set by policy.max_min_runtime."]
    assert summary.figures.wait_debug.count == 0


def test_it_says_so_when_all_jobs_end_before_measuring_begins(simulate):
    summary = summarise(simulate(job("quick"), measure_from="1d"))
    assert summary.figures.occupancy is None
    assert summary.notes[0].startswith("Nothing was measured")


@needs(REFEREE)
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_referee_finds_no_broken_rule_and_the_same_figures(tmp_path, seed):
    trial = simulated(write_busy_scenario(tmp_path, seed))
    write_runs(trial.simulation, tmp_path / "runs.csv")
    judged = subprocess.run([sys.executable, REFEREE, tmp_path, tmp_path / "runs.csv"], capture_output=True, text=True)
    verdict, ours = json.loads(judged.stdout), to_plain(measure(trial))
    assert (verdict.pop("broken_rules"), verdict.pop("examples")) == (0, [])
    assert verdict.pop("demand_over_capacity") == pytest.approx(ours["demand_over_capacity"], abs=0.0051)
    ours["share_of_capacity"] = {path: project["share_of_capacity"] for path, project in ours["projects"].items()}
    assert verdict == {name: ours[name] for name in verdict}
    assert verdict["delivered_worst_week"] is not None
