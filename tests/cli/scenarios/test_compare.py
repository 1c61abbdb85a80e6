import json
import signal

import psutil
import pytest

from rota._errors import InputError
from rota._model.units import DAY, HOUR
from rota._simulator.comparison import plan_variants
from tests.support.runs import PATIENCE, is_running, until
from tests.support.traces import job, write_scenario

RIVALS = job("x", duration=36000 * DAY, min_runtime=2 * HOUR), job("y", duration=36000 * DAY, project="b")


@pytest.fixture
def scenario(live):
    return write_scenario(live.folder / "scenario", RIVALS, until="2d")


def test_a_budget_change_shows_in_one_table_with_time_by_project(live, scenario):
    lines = live("compare", scenario, "--vary", "budgets.a.share=1,3").stdout.splitlines()
    rows = [line.split() for line in lines]
    assert lines[0].startswith("Simulated lab")
    assert rows[2:4] == [["policy", "rota", "rota"], ["budgets.a.share", "1", "3"]]
    project, before, after = rows[lines.index("GPU-hours held") + 1]
    assert (project, float(before), float(after)) == ("a", pytest.approx(192, abs=20), pytest.approx(288, abs=20))


def test_each_variant_gets_what_simulate_alone_would_give(live, scenario):
    shared = ["--set", "policy.lookback=1d", "--json"]
    compared = live("compare", scenario, "--policy", "rota,fifo", "--vary", "policy.max_min_runtime=1h,8h", *shared)
    variants = json.loads(compared.stdout)["variants"]
    assert [(each["policy"], *each["varied"].values()) for each in variants] == [
        ("rota", "1h"), ("rota", "8h"), ("fifo", "1h"), ("fifo", "8h"),
    ]  # fmt: skip
    alone = live("simulate", scenario, "--out", "out", "--no-report", *shared, "--set", "policy.max_min_runtime=1h")
    assert variants[0]["summary"] == json.loads(alone.stdout)
    assert "With policy rota, policy.max_min_runtime=1h: The minimum runtime of 1 job was lowered" in compared.stderr


@pytest.mark.parametrize(
    ("sweeps", "message"),
    [
        (["policy.lookback=1d,3"], "--vary policy.lookback=3"),
        (["policy.lookbak=1d,3d"], "Did you mean 'policy.lookback'"),
        (["policy.lookback"], "a key and its values are needed"),
        (["policy.lookback=1d,,3d"], "a key and its values are needed"),
        (["simulation.until=1d,2d"], "also given with --set"),
        (["budgets.b.share=1,0"], "With policy rota, budgets.b.share=0:\n.*has no share"),
        ([f"budgets.{name}.share={','.join(map(str, range(1, 21)))}" for name in "ab"], "400 variants"),
    ],
)
def test_every_variant_is_checked_before_any_runs(scenario, sweeps, message):
    with pytest.raises(InputError, match=message):
        plan_variants(scenario, ["rota"], sweeps, ["simulation.until=3d"])


@pytest.fixture
def long_comparison(live, scenario):
    """A comparison of three variants that would take minutes, and its two workers."""
    flags = "--set", "simulation.until=36000d", "--vary", "policy.lookback=1d,2d,3d", "--workers", "2"
    command = live.spawn("compare", scenario, *flags)
    parent = psutil.Process(command.pid)
    until(lambda: len(parent.children()) == 2)
    return command, parent.children()


def test_ctrl_c_leaves_nothing_running(long_comparison):
    command, workers = long_comparison
    for process in (*workers, command):  # as a terminal does
        process.send_signal(signal.SIGINT)
    assert command.communicate(timeout=PATIENCE) == ("", "")
    assert command.returncode == 130
    assert not any(worker.is_running() for worker in workers)


def test_workers_end_by_themselves_if_the_command_is_killed(long_comparison):
    command, workers = long_comparison
    command.kill()
    until(lambda: not any(map(is_running, workers)))


def test_a_worker_that_dies_is_reported_and_the_others_are_ended(long_comparison):
    command, workers = long_comparison
    workers[0].kill()
    assert "ended before it was done" in command.communicate(timeout=PATIENCE)[1]
    assert (command.returncode, workers[1].is_running()) == (1, False)
