"""A quick run of the simulation. For many seeds: python -m tests.control_plane --seeds 10000"""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.control_plane.bugs import BUGS
from tests.control_plane.world import worlds

QUICK = (*range(30), 48)  # in the last, a job runs on a node that is cut off while there is room for it elsewhere


@pytest.fixture(scope="module")
def runner():
    with worlds() as runner:
        yield runner


@pytest.fixture(scope="module")
def results(runner):
    return [runner.run(seed) for seed in QUICK]


def test_every_promise_is_kept_and_every_job_finishes(results):
    if failed := next((result for result in results if result.error), None):
        pytest.fail(failed.report(), pytrace=False)


def test_the_quick_seeds_meet_the_faults_and_states_that_matter(results):
    met = sum((result.story.faults + result.story.states for result in results), Counter())
    wanted = {
        *("crash before a commit", "crash after a commit", "crash amid the acts", "died while recovering"),
        *("error before a commit", "error after a commit", "answer to a client lost", "server deposed"),
        *("call lost", "answer lost", "call delayed", "call repeated", "partition both ways", "partition of answers"),
        *("server's clock jumps back", "server's clock jumps on", "launch refused", "node loses power"),
        *("one machine", "many machines", "attempt preempted", "attempt node_failed", "promise", "budgets changed"),
    }
    assert wanted - met.keys() == set()


def test_promises_are_kept_through_a_crash_on_each_side_of_each_commit(runner, results):
    shortest = min((result for result in results if result.story.states["promise"]), key=lambda each: each.commits)
    for result in runner.crashing_at_each_commit(shortest.seed):
        assert not result.error, result.report()
        assert result.story.faults.keys() & {"crash before a commit", "crash after a commit"}


def test_a_seed_tells_the_same_story_again_and_under_another_hash_seed(runner, results):
    stormy = max(results, key=lambda result: len(result.story.faults) * result.story.states["many machines"])
    assert runner.run(stormy.seed).story.digest() == stormy.story.digest()
    told = subprocess.check_output(
        [sys.executable, "-m", "tests.control_plane", "--seed", str(stormy.seed)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"},
        text=True,
    )
    assert told.split()[-1] == stormy.story.digest()
    assert len({result.story.digest() for result in results}) == len(results)


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_caught(runner, monkeypatch, name):
    bug = BUGS[name]
    bug.plant(monkeypatch)
    tried = map(runner.run, sorted(QUICK, key=lambda seed: seed != bug.likely_seed))
    caught = next((result for result in tried if result.promise == bug.promise), None)
    assert caught, f"No seed broke the promise that {bug.promise}."
    assert f"python -m tests.control_plane --seed {caught.seed}" in caught.report()
