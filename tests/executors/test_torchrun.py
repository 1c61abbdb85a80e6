"""A bare `torchrun train.py`, with the real PyTorch on the CPU."""

import pytest

from rota._executors.base import Rank
from rota._model.jobs import Member
from rota._model.positions import Position
from rota._scheduler.events import Exit
from tests.support.pytorch import QUICK_START, needs_torch
from tests.support.runs import PATH, bash, until

pytestmark = needs_torch

TORCHRUN = ("torchrun", "train.py")
ENVIRONMENT = {"PATH": PATH, "GLOO_SOCKET_IFNAME": "lo"} | QUICK_START
# torchrun's own patience, scaled down from 30 s as the checkpoint is from 60 s.
IMPATIENT = {"TORCH_ELASTIC_SHUTDOWN_TIMEOUT": "1"}

ALL_REDUCE = """
import torch, torch.distributed as dist

dist.init_process_group("gloo")
total = torch.tensor([dist.get_rank() + 1])
dist.all_reduce(total)
print(f"rank {dist.get_rank()} of {dist.get_world_size()}: {total.item()}")
dist.barrier()
dist.destroy_process_group()
"""

SLOW_CHECKPOINT = """
import os, pathlib, sys, time
from rota import job

checkpoint = pathlib.Path("checkpoint" + os.environ["RANK"])
if checkpoint.exists():
    print(f"attempt {job.attempt()} resumed")
    sys.exit()
print("ready")
while not job.should_stop():
    time.sleep(0.01)
time.sleep(3)
checkpoint.touch()
"""


def stop_two_workers(runs, command, variables):
    (runs.folder / "train.py").write_text(SLOW_CHECKPOINT)
    rank = Rank(Member("n0", (0, 1)), command, variables=variables)
    job = runs.launch(rank, environment=ENVIRONMENT | IMPATIENT)
    until(lambda: runs.log(job).count("ready") == 2 or runs.report(job))
    assert not runs.stop(job).killed_after_grace
    return sorted(path.name for path in runs.folder.glob("checkpoint*"))


def test_an_all_reduce_spans_the_nodes_of_a_role_and_no_others(runs):
    (runs.folder / "train.py").write_text(ALL_REDUCE)
    ranks = Rank(Member("a", (0, 1)), TORCHRUN), Rank(Member("b", (0,)), TORCHRUN)
    apart = Rank(Member("c", (0,)), TORCHRUN, position=Position("other"))
    ended = runs.run(*ranks, apart, environment=ENVIRONMENT)
    assert ended.exit is Exit.FINISHED, runs.log(ended.job, ended.failed_rank)
    assert "rank 0 of 3: 6" in runs.log(ended.job, 0)
    assert "rank 2 of 3: 6" in runs.log(ended.job, 1)
    assert "rank 0 of 1: 1" in runs.log(ended.job, 2)


@pytest.mark.parametrize("command", [TORCHRUN, bash("torchrun train.py; true")], ids=["bare", "in a script"])
def test_a_checkpoint_slower_than_torchruns_patience_completes_and_is_resumed(runs, command):
    assert stop_two_workers(runs, command, variables={}) == ["checkpoint0", "checkpoint1"]
    runs.reports.clear()
    assert runs.run(command, job=1, attempt=2, environment=ENVIRONMENT).exit is Exit.FINISHED
    assert b"attempt 2 resumed" in runs.executor.read_log(1, 2, 0)


def test_left_to_its_own_patience_torchrun_would_cut_that_checkpoint_short(runs):
    assert stop_two_workers(runs, TORCHRUN, variables=IMPATIENT) == []
