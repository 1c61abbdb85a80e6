"""Changing the cluster file under the real controller."""

from dataclasses import replace

import pytest

from rota._api.config import ConfigRequest
from rota._errors import InputError, RotaError
from rota._model.jobs import JobState
from rota._model.units import HOUR, MINUTE
from rota._server.config.changes import ConfigChanges
from tests.support.control import emulated


def request(**parts) -> ConfigRequest:
    """With no parts, the cluster that `control` starts with."""
    cluster = {"name": "test", "nodes": [{"names": "n0", "gpus": 8}], "budgets": {"a": 1, "b": 1}}
    return ConfigRequest(cluster | parts, "/cluster.yaml")


@pytest.fixture
def changes(control):
    return ConfigChanges(control.controller)


def test_the_same_file_changes_nothing(changes):
    change = changes.apply(request())
    assert (change.differences, change.applied) == ((), False)


def test_differences_are_in_plain_words_and_quote_no_command(changes):
    change = changes.check(
        request(
            nodes=[{"names": "n0", "gpus": 4}, {"names": "m[1-2]", "gpus": 2}],
            budgets={"a": {"share": 3, "users": {"ada": 2}}, "b": 1},
            policy={"lookback": "3d"},
            health={"checks": {"disk": "SECRET"}, "notify": "SECRET", "repair_limit": "20%"},
            jobs={"before": "SECRET", "after_timeout": "7m"},
            containers={"runtime": "podman", "options": ["SECRET"], "mounts": ["/data"]},
            faults={"fence": "SECRET", "lease": "2h"},
        )
    )
    texts = [f"{each.part}: {each.text}" for each in change.differences]
    assert "SECRET" not in str(change)
    assert set(texts) >= {
        "nodes: n0: GPUs from 8 to 4.",
        "nodes: m[1-2]: added, with 2 GPUs.",
        "budgets: a goes from 50% to 75% of the cluster, as its share goes from 1 to 3.",
        "budgets: In a, the share of ada goes from 1 to 2.",
        "budgets: b goes from 50% to 25% of the cluster.",
        "policy: lookback goes from 7d to 3d.",
        "health: repair_limit goes from 10% to 20%.",
        "health: The check disk is added.",
        "jobs: before is added.",
        "containers: mounts goes from none to /data:/data.",
        "faults: lease goes from 1h to 2h.",
    }
    assert changes.current().cluster["budgets"]["a"] == {"share": 1}


def test_new_shares_count_from_the_change_and_jobs_and_promises_are_kept(control, changes):
    running, waiting = control.submit(gpus=8, min_runtime=2 * HOUR), control.submit(gpus=8, project="b")
    control.pass_time(HOUR)
    before = control.job(running), control.job(waiting).promised_start
    assert changes.apply(request(budgets={"a": 3, "b": 1})).effects == ()
    assert before[1] and (control.job(running), control.job(waiting).promised_start) == before
    control.pass_time(30 * MINUTE)
    budget = control.reports.budgets().budgets[0]
    assert (budget.allocated_gpu_hours, budget.used_gpu_hours) == (4 + 3, 12)


@pytest.mark.parametrize(
    "parts",
    [{"nodes": [{"names": "n1", "gpus": 8}]}, {"nodes": [{"names": "n0", "gpus": 4}]}, {"budgets": {"b": 1}}],
)
def test_what_would_strand_a_running_job_is_refused(control, changes, parts):
    control.submit(gpus=8)
    with pytest.raises(InputError, match="job 1"):
        changes.apply(request(**parts))
    assert control.controller.setup == emulated()


def test_what_is_said_of_waiting_jobs_comes_true(control, changes):
    control.submit(gpus=4)
    large, orphan = control.submit(gpus=8), control.submit(gpus=8, project="b", min_runtime=0)
    dependent = control.submit(after=[orphan])
    effects = changes.apply(request(nodes=[{"names": "n0", "gpus": 4}], budgets={"a": 1})).effects
    assert effects[:2] == (
        f"Will fail, as the project is gone: job {orphan}.",
        f"Will be cancelled, for waiting on one that fails: job {dependent}.",
    )
    assert effects[-1] == f"Will wait until the cluster can hold such a job again: job {large}."
    assert [control.job(job).state for job in (orphan, dependent)] == [JobState.FAILED, JobState.CANCELLED]
    assert control.job(large).reason.kind == "nodes_missing"


def test_a_check_that_is_removed_no_longer_counts_against_a_node(control, changes):
    control.caretaker.has_checks, control.caretaker.sick = True, {"n0"}
    changes.apply(request(health={"checks": {"disk": "false"}, "repair_limit": 0}))
    control.submit(min_runtime=0)
    assert [cause.kind for cause in control.node().causes] == ["suspect"]
    control.caretaker.has_checks = False
    changes.apply(request())
    assert (control.node().causes, control.executor.stopped) == ((), set())


def test_a_change_made_since_the_check_is_not_overwritten(changes):
    mine = request(policy={"lookback": "3d"})
    checked = changes.check(mine)
    changes.apply(request(budgets={"a": 2, "b": 1}))
    with pytest.raises(InputError, match="since the check"):
        changes.apply(replace(mine, expected=checked.id))


def test_a_restart_with_a_replaced_file_keeps_the_change_but_a_new_file_wins(control, changes):
    changes.apply(request(budgets={"a": 1, "c": 1}))
    changes.apply(request(budgets={"a": 1, "d": 1}))
    for _ in range(2):
        control.start(emulated())
        assert control.reports.server().projects == ("a", "d")
    control.start(emulated(projects="ae"))
    assert control.reports.server().projects == ("a", "e")


@pytest.mark.parametrize("committed", [True, False])
def test_after_a_failed_commit_the_server_serves_what_the_store_holds(control, changes, monkeypatch, committed):
    record = control.store.record_setup

    def fail(*arguments):
        if committed:
            record(*arguments)
        raise RotaError("The connection was lost.")

    monkeypatch.setattr(control.store, "record_setup", fail)
    with pytest.raises(RotaError):
        changes.apply(request(budgets={"c": 1}))
    assert control.reports.server().projects == (("c",) if committed else ("a", "b"))
