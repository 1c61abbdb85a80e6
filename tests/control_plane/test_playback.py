"""A real server runs real processes, and its journal is then played back through the simulator's driver."""

import copy
from contextlib import closing

import pytest

from rota._api.budgets import BudgetEdit, BudgetProposal
from rota._store.databases.opening import open_database
from rota._store.store import Store
from tests.support.live import CLUSTER, Live, held_until
from tests.support.playback import DivergedError, play_back, read_journal
from tests.support.runs import PATIENCE, until


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    """The journal, the clusters, and each job's attempts as the tables have them."""
    with Live(tmp_path_factory.mktemp("recorded")) as live:
        live.up(CLUSTER + "policy: {retry_backoff: 0.2s, express_gpus: 0}\n")
        ids = _a_busy_few_seconds(live)
        live.kill_server()
        with closing(Store(open_database(live.home.database))) as store:
            return *read_journal(store), {job: store.attempts(job) for job in ids}


def _a_busy_few_seconds(live: Live) -> list[int]:
    client = live.client
    free = live.submit(*held_until("end"), gpus=4, min_runtime=0)
    brief = live.submit(*held_until("end"), gpus=4, min_runtime=0.5)
    live.until_ready(free)
    gang = live.submit(*held_until("go"), gpus=8, project="language/pretrain")  # waits for a promise, then preempts
    live.until_ready(gang)
    doomed = live.submit("true")
    flaky = live.submit("false", retries=1, project="language/evals")
    follower = live.submit("true", after_any=[flaky], min_runtime=0)
    client.change_budgets(BudgetProposal([BudgetEdit("vision", share=5)]))
    client.hold(doomed)

    live.kill_server()
    live.write("go")
    live("up", "--detach")
    client.wait(gang, PATIENCE)

    client.cancel(doomed)
    until(lambda: client.job(brief).state == "running")
    client.apply_config(client.config().cluster | {"policy": {"retry_backoff": "0.1s"}}, live.folder / "cluster.yaml")
    client.mark_down("n2")
    client.resume("n2")
    live.write("end")
    ids = [free, brief, gang, doomed, flaky, follower]
    for job in ids:
        client.wait(job, PATIENCE)
    return ids


def _entries(steps: list[dict], part: str, kind: str) -> list[dict]:
    return [entry for step in steps for entry in step[part] if entry["type"] == kind]


def test_a_live_run_played_back_gives_the_same_decisions_and_attempts(record):
    steps, clusters, attempts_by_job = record
    simulation = play_back(steps, clusters)
    simulated = [
        (each.work.spec.id, each.number, each.start, each.members, each.outcome) for each in simulation.attempts
    ]
    live = [
        (job, each.number, each.started_at, each.members, each.outcome)
        for job, attempts in attempts_by_job.items()
        for each in attempts
    ]
    assert sorted(simulated) == live
    assert {"completed", "preempted", "failed"} <= {outcome for *_, outcome in live}
    assert len(_entries(steps, "events", "Built")) == 3
    assert _entries(steps, "events", "Reshared")
    assert simulation.unfinished == 0


@pytest.mark.parametrize(
    ("part", "kind", "change"),
    [
        ("decisions", "Start", {"members": [{"node": "n2", "gpus": [0], "role": 0, "spot": None}]}),
        ("decisions", "AttemptClosed", {"charge": 1}),
        ("events", "AttemptEnded", {"exit": "finished"}),
        ("events", "Reshared", {"setup": 1}),
    ],
)
def test_a_record_that_has_been_tampered_with_is_noticed(record, part, kind, change):
    steps = copy.deepcopy(record[0])
    _entries(steps, part, kind)[0].update(change)
    with pytest.raises(DivergedError):
        play_back(steps, record[1])
