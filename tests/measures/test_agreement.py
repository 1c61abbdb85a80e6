"""A server's books against the simulator's figures for the same schedule."""

import pytest
import yaml

from rota._api.measures import Period, Scope
from rota._files.scenario import read_scenario
from rota._model.units import DAY, HOUR
from rota._plain import to_plain
from rota._server.config.setup import Setup
from rota._server.control.controller import Present
from rota._server.monitoring import bookkeeping
from rota._server.monitoring.measuring import Measurer
from rota._simulator.figures import measure
from rota._simulator.measures import measured_sheet
from rota._simulator.trial import Trial
from rota._store.schema import steps
from tests.support.books import post_books
from tests.support.traces import job, write_busy_scenario, write_scenario


@pytest.fixture(autouse=True)
def small_postings(monkeypatch):
    monkeypatch.setattr(bookkeeping, "_STEPS_IN_POSTING", 70)
    monkeypatch.setattr(bookkeeping, "_CHANGES_BETWEEN_BALANCES", 5)


def journalled(trial, store):
    """Runs a simulation, and leaves in a store the journal that a server would have written for it."""
    scheduler, rows = trial.simulation.scheduler, []
    decide = scheduler.step

    def step(now, events=()):
        decisions = decide(now, events)
        tagged = ([{"type": type(each).__name__, **to_plain(each)} for each in part] for part in (events, decisions))
        rows.append(dict(zip(("at", "events", "decisions"), (now, *tagged), strict=True)))
        return decisions

    scheduler.step = step
    trial.run()
    setup = Setup(trial.scenario.cluster, emulated=True)
    with store.transaction() as connection:
        for table in "steps", "setups":
            connection.exec_driver_sql(f"DELETE FROM {table}")
        connection.execute(steps.insert(), rows)
    store.record_setup(0.0, setup.to_dict())
    return Measurer(Present(setup, store, trial.end, ()))


def assert_alike(ours, theirs):
    assert [line.name for line in (*ours.budgets, *ours.users)] == [
        line.name for line in (*theirs.budgets, *theirs.users)
    ]
    for one, other in zip((*ours.budgets, *ours.users), (*theirs.budgets, *theirs.users), strict=True):
        assert to_plain(one.measures) == pytest.approx(to_plain(other.measures), abs=2e-6)
    assert to_plain(ours.total) == pytest.approx(to_plain(theirs.total), abs=2e-6)


def test_a_servers_books_agree_with_the_simulators_figures(control, tmp_path):
    trial = Trial(read_scenario(write_busy_scenario(tmp_path / "scenario", days=4), ()))
    measurer = journalled(trial, control.store)
    post_books(control.store, trial.end)
    live, figures = measurer.statement(Scope(), Period(trial.measure_from)), measure(trial)
    assert_alike(live, measured_sheet(trial).statement("lab"))
    assert round(live.total.impact, 4) == figures.delivered < 1
    assert live.total.assigned_gpu_hours == pytest.approx(
        trial.levels.held.gpu_seconds([trial.measure_from, trial.end])[0] / HOUR
    )
    for line in live.budgets:
        ours, theirs = line.measures, figures.projects[line.name]
        assert (ours.owed_gpu_hours, ours.funded_gpu_hours, ours.free_gpu_hours) == pytest.approx(
            (theirs.owed_gpu_hours, theirs.funded_gpu_hours, theirs.free_gpu_hours), rel=1e-4
        )
    assert sum(line.measures.owed_gpu_hours for line in live.users) == pytest.approx(live.total.owed_gpu_hours)
    points = measurer.history(Scope(), Period(trial.measure_from), step=DAY / 7).points
    assert sum(point.owed_gpu_hours for point in points) == pytest.approx(live.total.owed_gpu_hours)


def test_they_agree_on_weights_slices_and_a_gang_that_replaces_a_member(control, tmp_path):
    jobs = [
        job("gang", gpus=16, duration=5 * HOUR, restart_member="true"),
        job("slice", gpus=1, slices=3, project="b", duration=2 * HOUR),
        job("free", gpus=1, slices=2, project="b", duration=HOUR, min_runtime=0),
    ]
    folder = write_scenario(tmp_path / "scenario", jobs, [("n1", HOUR, 2 * HOUR, "down")], until="4h")
    cluster = yaml.safe_load((folder / "cluster.yaml").read_text())
    cluster["nodes"] = [
        {"names": "n[1-3]", "gpus": 8, "gpu_type": "H100"},
        {"names": "m1", "gpus": 1, "gpu_type": "A100", "mig": True},
    ]
    (folder / "cluster.yaml").write_text(yaml.safe_dump(cluster | {"gpu_weights": {"H100": 2}}))
    trial = Trial(read_scenario(folder, ()))
    live = journalled(trial, control.store).statement(Scope(), Period(0))
    assert any(attempt.stays for attempt in trial.simulation.attempts)
    assert_alike(live, measured_sheet(trial).statement("lab"))
    a, b = (line.measures for line in live.budgets)
    assert (a.funded_gpu_hours, b.funded_gpu_hours, b.free_gpu_hours) == pytest.approx((128, 6 / 7, 2 / 7), abs=1e-3)
