"""What a researcher is told when a run goes wrong."""

import sys

from tests.support.pytorch import QUICK_START, needs_torch
from tests.support.runs import PATIENCE, until

DEADLOCK = """
import os, torch, torch.distributed as dist
from rota import job

rank = int(os.environ["ROTA_NODE_RANK"])
dist.init_process_group("gloo", rank=rank, world_size=2)
job.heartbeat()

def wait_for_peer():
    dist.recv(torch.zeros(1), src=1 - rank)

wait_for_peer()
"""


@needs_torch
def test_two_ranks_that_wait_for_each_other_are_ended_and_their_stacks_saved(lab):
    lab.write("deadlock.py", DEADLOCK)
    terms = "project: vision\nnodes: 2\nstall_timeout: 3s\nretries: 0\ngrace: 0s\nenv: {GLOO_SOCKET_IFNAME: lo}"
    command = f"while sleep 0.2; do echo chatter; done & exec {sys.executable} deadlock.py"
    job = int(lab("run", "-d", lab.write("hang.yaml", f"command: {command}\n{terms}"), **QUICK_START).stdout)
    assert "It stalled: no rank showed a sign of life for 3s." in lab("wait", job, status=1).stderr
    assert f"at the end of `rota logs {job} --attempt 1`" in lab("show", job).stdout
    for rank in (0, 1):
        assert "wait_for_peer" in lab.log(job, rank=rank).partition("The job has stalled.")[2]


def test_a_job_that_stalls_is_kept_for_another_attempt(lab):
    job = lab.submit("sleep", "600", stall_timeout=1)
    until(lambda: (attempts := lab.client.job(job).attempts) and attempts[0].stalled)
    assert lab.client.job(job).ended_at is None


def test_show_names_the_first_rank_to_fail_and_prints_its_last_lines_harmlessly(lab):
    fails = r"seq 100; printf '10%%\r99%%\n\033]0;title\007NaN at step '$((6*7))'\n'; exit 3"
    job = lab.submit("bash", "-c", f"[ $ROTA_NODE_RANK = 0 ] && exec sleep 600; {fails}", nodes=2)
    node = lab.client.wait(job, PATIENCE).attempts[0].ranks[1].node
    shown, _, lines = lab("show", job).stdout.partition("Last lines of rank 1 in attempt 1\n")
    assert f"rank 1 on {node}" in shown
    assert lines.splitlines()[-3:] == ["  100", "  99%", r"  \x1b]0;title\x07NaN at step 42"]
    assert len(lines.splitlines()) == 15
    assert not any(b"NaN at step 42" in file.read_bytes() for file in lab.home.path.glob("rota.db*"))


def test_the_owner_of_a_job_that_never_checkpoints_is_warned_wherever_they_look(lab):
    job = lab.submit("bash", "-c", "echo ready; exec sleep 600", gpus=8, min_runtime=0, checkpoint_file="never.pt")
    following = lab.spawn("logs", "-f", job)
    for attempt in (1, 2, 3):
        until(lambda attempt=attempt: lab.log(job).count("ready") == attempt)
        lab.client.wait(lab.submit("true", project="language/evals"), PATIENCE)
    warning = f"Warning: Job {job} has been preempted 3 times with no sign of a checkpoint."
    assert warning in lab("show", job).stdout
    assert warning in lab("why", job).stdout
    assert f"(!) `rota show` has a warning for job {job}." in lab("queue").stdout
    lab.client.cancel(job)
    assert following.communicate(timeout=PATIENCE)[1].count(warning) == 1
