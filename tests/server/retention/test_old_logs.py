import os

import pytest

from rota._care.repairs import remove_old_repairs
from rota._errors import NotFoundError
from rota._executors.folders import highest_job_in
from rota._model.units import DAY, HOUR
from rota._server.retention import passes, pruner
from tests.support.agents import Agents
from tests.support.control import Control
from tests.support.pruning import prune_all
from tests.support.runs import Runs, bash


@pytest.fixture
def control(tmp_path_factory):
    control = Control(tmp_path_factory.mktemp("home"))
    control.start()
    yield control
    control.store.close()


@pytest.mark.parametrize("machines", [Runs, lambda folder: Agents(folder, nodes=1)], ids=["local", "agents"])
def test_logs_go_once_their_job_has_been_over_long_enough(control, tmp_path, machines, monkeypatch):
    monkeypatch.setattr(pruner, "_LISTED_AT_ONCE", 2)
    with machines(tmp_path) as runs:
        unfinished, recent, old = (runs.run(bash("echo hello")).job for _ in range(3))
        stray = runs.launch_until_ready(bash("echo ready; sleep 1000"))
        assert [control.submit() for _ in range(4)] == [unfinished, recent, old, stray]
        control.end(old)
        control.end(stray)
        control.pass_time(2 * HOUR)
        control.end(recent)

        def with_logs():
            return [job for job in (unfinished, recent, old, stray) if runs.run_folder(job).parent.exists()]

        prune_all(control, executor=runs.executor, logs=HOUR)
        assert with_logs() == [unfinished, recent, stray]
        assert control.reports.log_is_complete(recent, 1, 0)
        with pytest.raises(NotFoundError, match=r"log of job 3 is no longer kept.*retention\.logs"):
            control.reports.log_is_complete(old, 1, 0)

        runs.stop(stray)
        control.pass_time(8 * DAY)
        prune_all(control, executor=runs.executor, jobs=7 * DAY)
        assert with_logs() == [unfinished]
        assert highest_job_in(runs.run_folder(old).parents[1]) == stray


def test_a_node_that_did_not_answer_catches_up_later(control, tmp_path):
    with Agents(tmp_path, nodes=1) as agents:
        job = agents.run(bash("true")).job
        control.end(control.submit())
        control.pass_time(2 * HOUR)
        agents.network.stop_agent("n0")
        prune_all(control, executor=agents.executor, logs=HOUR)
        assert agents.run_folder(job).exists()
        agents.network.start_agent("n0")
        agents.run(bash("true"))
        prune_all(control, executor=agents.executor, logs=HOUR)
        assert not agents.run_folder(job).exists()


def test_old_repairs_go_but_for_each_nodes_latest(tmp_path):
    for name, at in (("n0/1.000Z", 1), ("n0/2.000Z", 2), ("n1/1.000Z", 1), ("n1/8.000Z", 8), ("n1/9.000Z", 9)):
        (tmp_path / name).mkdir(parents=True)
        os.utime(tmp_path / name, (at, at))
    remove_old_repairs(tmp_path, before=5)
    left = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.glob("*/*"))
    assert left == ["n0/2.000Z", "n1/8.000Z", "n1/9.000Z"]


def test_a_clock_that_leaps_ahead_ages_nothing():
    clock = passes.SteadyClock(1000.0)
    assert clock.limit(1001.0) == 1001.0
    assert clock.limit(1000.0 + 3650 * DAY) < 1000.0 + HOUR
