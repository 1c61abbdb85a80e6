import random

import pytest

from rota._errors import RotaError
from rota._supervisor.inside import frames
from rota._supervisor.inside.frames import Kind
from tests.support.agents import Agents
from tests.support.runs import PATIENCE, Runs, bash

SLEEPS = bash("echo ready; exec sleep 600")


@pytest.fixture(params=[Runs, Agents], ids=["one machine", "many"])
def runs(request, tmp_path):
    with request.param(tmp_path) as runs:
        yield runs


def test_bytes_pass_both_ways_once_and_in_order_though_calls_are_lost_and_repeated(runs):
    job = runs.launch_until_ready(SLEEPS, SLEEPS)
    if isinstance(runs, Agents):
        runs.network.chance = 0.2
    channel, reader, output = runs.executor.open_channel(job, 1, 1), frames.Reader(), b""
    channel.send(frames.request("exec", command=["bash", "-c", "echo $ROTA_NODE; cat"]))
    chunks = [random.Random(seed).randbytes(5000) for seed in range(15)]
    for chunk in (*chunks, b""):
        channel.send(frames.frame(Kind.INPUT, chunk))
    while data := channel.receive(PATIENCE):
        reader.feed(data)
        output += b"".join(content for kind, content in iter(reader.next, None) if kind == Kind.OUTPUT)
    assert (data, output) == (b"", b"n1\n" + b"".join(chunks))
    channel.close()


def test_a_channel_is_quiet_until_its_job_ends_and_none_opens_afterwards(runs):
    job = runs.launch_until_ready(SLEEPS)
    channel = runs.executor.open_channel(job, 1, 0)
    assert channel.receive(0.05) is None
    runs.stop(job)
    assert channel.receive(PATIENCE) == b""
    channel.close()
    with pytest.raises(RotaError, match="Rank 0 of job 1 is not running"):
        runs.executor.open_channel(job, 1, 0)
