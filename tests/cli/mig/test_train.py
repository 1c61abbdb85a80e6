"""`rota mig train`."""

import json
import sys
from functools import partial
from importlib.util import find_spec

import numpy as np
import pytest

from rota import mig
from rota._mig.agent.planner import play
from rota._mig.agent.process import Process
from rota._mig.agent.training.batches import Curriculum, checks
from rota._mig.agent.weights import SHIPPED, shipped_weights
from rota._model.geometry import GEOMETRIES

needs_torch = pytest.mark.skipif(find_spec("torch") is None, reason="the extra `train` is not installed")

A100 = GEOMETRIES["A100"]


@pytest.fixture(autouse=True)
def _restore_subnormal_floats():
    """Training turns them off for this whole thread, and Hypothesis then refuses to make floats in later tests."""
    yield
    if torch := sys.modules.get("torch"):
        torch.set_flush_denormal(False)


@pytest.fixture
def train(run_here, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return partial(run_here, "mig", "train")


@needs_torch
def test_a_seed_gives_the_same_weights_which_plan_and_come_with_a_curve(train, tmp_path):
    flags = "--steps", 200, "--imitate", 2, "--gpu", "A30", "--mix", "poor_wide", "--seed", 5, "--json"
    (status, out, _), (_, again, _) = train("own.json", *flags), train("again.json", *flags)
    own, other = (json.loads((tmp_path / name).read_text()) for name in ("own.json", "again.json"))
    assert (status, out, own["arrays"]) == (0, again, other["arrays"])
    assert own["made_by"]["command"].endswith("own.json --steps 200 --imitate 2 --gpu A30 --seed 5 --mix poor_wide")
    assert json.loads(out)["kept"] == min(json.loads(out)["checks"], key=lambda each: sum(each["over_bound"].values()))
    assert "Learning curve" in (tmp_path / "own.html").read_text()
    assert mig.plan(mig.generate(5), planner="agent", weights=tmp_path / "own.json").makespan > 0


@needs_torch
@pytest.mark.parametrize("stage", ["imitation", "ppo"])
def test_each_stage_shortens_the_plans_of_an_untrained_policy(stage):
    import torch

    from rota._mig.agent.training import imitation, ppo
    from rota._mig.agent.training.policy import Optimizer, Policy

    torch.set_num_threads(1)
    policy, chance = Policy.untrained(1), torch.Generator().manual_seed(1)
    curriculum, check = Curriculum(1, A100, ["poor_wide"]), checks(A100, ["poor_wide"], 200)[10]
    before = ppo.makespans(policy, check).mean()
    if stage == "imitation":
        imitation.imitate(policy, imitation.demonstrate(curriculum.small(6)), chance)
    else:
        optimizer = Optimizer(policy)
        for _ in range(20):
            experience = ppo.explore(policy, curriculum.small(10), chance)
            ppo.improve(policy, optimizer, [experience], chance, rate=0.01, entropy_weight=0.01)
    assert ppo.makespans(policy, check).mean() < 0.8 * before


@needs_torch
def test_pytorch_and_numpy_play_the_same_policy():
    from rota._mig.agent.training.policy import Policy
    from rota._mig.agent.training.ppo import makespans

    lesson = checks(A100, ["mixed_wide"], 100)[15]
    processes = [Process(lesson.board, lesson.board.table(batch.times)) for batch in lesson.batches]
    for process in processes:
        list(play(process, shipped_weights()))
    lengths = [process.makespan for process in processes]
    np.testing.assert_allclose(makespans(Policy(shipped_weights()), lesson), lengths, rtol=1e-3)


def test_without_the_extra_it_says_what_to_install(train, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "torch", None)
    status, _, error = train("own.json")
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert "[train]" in error


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["kept.json"], "kept.json exists already"),
        (["page.json"], "page.html exists already"),
        (["nowhere/own.json"], "cannot be written"),
        (["own.json", "--mix", "por_wide"], "Did you mean 'poor_wide'"),
        (["own.json", "--steps", 0, "--weights", SHIPPED], "one of them above 0"),
        (["own.json", "--weights", "kept.json"], "not a whole file of weights"),
    ],
)
def test_a_mistake_is_refused_before_any_training_and_nothing_is_lost(train, tmp_path, words, cause):
    files = {"kept.json": "mine", "page.html": "mine too"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    status, _, error = train(*words)
    assert (status, {path.name: path.read_text() for path in tmp_path.iterdir()}) == (2, files)
    assert cause in error
