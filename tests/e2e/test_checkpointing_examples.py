"""The scripts in examples/checkpointing, with the real libraries on the CPU, over two emulated nodes."""

import re
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.pytorch import QUICK_START, needing
from tests.support.runs import PATH, until

EXAMPLES = Path(__file__).parents[2] / "examples" / "checkpointing"
STEPS = 200
SLOW = 180  # seconds; four processes import PyTorch at each start
CLUSTER = """\
name: lab
nodes:
  - {names: "n[1-2]", gpus: 2}
budgets:
  vision: {share: 1}
"""
# The indexes of emulated GPUs must not be taken for real ones.
ON_THE_CPU = ("env", "CUDA_VISIBLE_DEVICES=", "GLOO_SOCKET_IFNAME=lo", "OMP_NUM_THREADS=1", f"PATH={PATH}")


def train(live, script, *arguments, nodes):
    """With two workers in all."""
    command = (*ON_THE_CPU, "torchrun", EXAMPLES / script, *arguments, "--steps", STEPS)
    return int(live("run", "--nodes", nodes, "--gpus", 2, "--free", "--detach", "--", *command, **QUICK_START).stdout)


def a_worker(live, job):
    while live.client.job(job).state in ("queued", "running"):
        for process in live.processes():
            with suppress(psutil.Error):
                if "LOCAL_RANK" in process.environ():
                    return process
        time.sleep(0.2)  # looking through every process is too costly for `until`
    raise AssertionError(live.log(job))


def steps_said(word, log):
    return [int(step) for step in re.findall(rf"^{word} step (\d+)$", log, re.MULTILINE)]


def weights(path, key):
    import torch

    return {name: tensor.tolist() for name, tensor in torch.load(path)[key].items()}


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("script", "key"),
    [
        pytest.param("train_torch.py", "model", marks=needing("torch", "numpy")),
        pytest.param("train_lightning.py", "state_dict", marks=needing("lightning")),
    ],
)
def test_a_preempted_run_ends_with_the_very_weights_of_one_that_was_left_alone(live, script, key):
    live.up(CLUSTER)
    job = train(live, script, "preempted.pt", "--save-every", 0.02, nodes=2)
    held = a_worker(live, job)
    until((live.folder / "preempted.pt").exists)
    held.suspend()  # the other waits for it, so the run cannot end before the server has stopped it
    live.submit("true", gpus=4)
    until(lambda: live.client.job(job).state == "stopping")
    held.resume()
    assert live.client.wait(job, SLOW).state == "completed", live.log(job)

    first, second = (live.log(job, attempt=attempt) for attempt in (1, 2))
    periodic, *_, at_the_stop = steps_said("saved", first)
    assert periodic < at_the_stop < STEPS
    assert steps_said("resumed at", second) == [at_the_stop]
    assert steps_said("saved", second)[-1] == STEPS

    alone = train(live, script, "alone.pt", nodes=1)
    assert live.client.wait(alone, SLOW).state == "completed", live.log(alone)
    assert weights(live.folder / "preempted.pt", key) == weights(live.folder / "alone.pt", key)
