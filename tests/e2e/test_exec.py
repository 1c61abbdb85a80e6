import os
import shlex
import signal
import subprocess

import psutil
import pytest

import rota
from tests.support.echoing import echo_server, exchange
from tests.support.live import Live, held_until
from tests.support.ray_cluster import RayCluster, needs_ray_hosts
from tests.support.runs import PATIENCE, is_running, until
from tests.support.screens import BASH, Screen


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """An emulated cluster on which job 1 runs on two nodes."""
    with Live(tmp_path_factory.mktemp("exec")) as site:
        site.up()
        site.until_ready(site.submit(*held_until("never"), nodes=2, gpus=2))
        yield site
        site.clear_queue()


def nodes_of(site):
    return [rank.node for rank in site.client.job(1).attempts[-1].ranks]


def test_a_command_runs_on_the_chosen_node_and_its_status_is_passed_on(site):
    command = ("--", "sh", "-c", "echo $ROTA_NODE_RANK $PWD; echo oops >&2; exit 7")
    for choice, rank in [((), 0), (("--rank", 1), 1), (("--node", nodes_of(site)[1]), 1)]:
        result = site("exec", 1, *choice, *command, status=7)
        assert (result.stdout, result.stderr) == (f"{rank} {site.folder}\n", "oops\n")
    assert "cannot run 'no-such-program'" in site("exec", 1, "--", "no-such-program", status=127).stderr


def test_all_nodes_answer_with_their_names_on_each_line(site):
    result = site("exec", 1, "--all", "--", "sh", "-c", "echo a; printf b$ROTA_NODE; exit $ROTA_NODE_RANK", status=1)
    assert sorted(result.stdout.splitlines()) == [
        f"{n}: {line}" for n in sorted(nodes_of(site)) for line in ("a", f"b{n}")
    ]
    assert f"The command on {nodes_of(site)[1]} exited with status 1." in result.stderr


@pytest.mark.parametrize(("command", "kept"), [(["cat"], None), (["head", "-c5"], 5)])
def test_input_of_any_size_passes_unchanged_whether_or_not_it_is_read(site, command, kept):
    data = os.urandom(8 << 20)
    arguments = [*site.program, "exec", "1", "--", *command]
    result = subprocess.run(arguments, input=data, env=site.env, capture_output=True, timeout=PATIENCE, check=True)
    assert (result.stdout == data[:kept], result.stderr) == (True, b"")


@pytest.mark.parametrize("closes_pipe", [False, True])
def test_the_command_ends_when_its_client_is_interrupted_or_nobody_reads(site, closes_pipe):
    client = site.spawn("exec", 1, "--", "sh", "-c", "echo $$; exec yes")
    command = psutil.Process(int(client.stdout.readline()))
    client.stdout.close() if closes_pipe else client.send_signal(signal.SIGINT)
    assert (client.wait(PATIENCE), client.stderr.read()) == (141 if closes_pipe else -signal.SIGINT, "")
    until(lambda: not is_running(command))
    assert site.client.job(1).state == "running"


def test_the_client_is_told_when_the_job_ends_under_it(site):
    job = site.submit(*held_until("never"))
    site.until_ready(job)
    client = site.spawn("exec", job, "--", "sh", "-c", "echo in; sleep 600")
    assert client.stdout.readline() == "in\n"
    site.client.cancel(job)
    assert (client.wait(PATIENCE), "was cut off" in client.stderr.read()) == (1, True)
    site.client.wait(job, PATIENCE)
    assert f"Job {job} is not running" in site.refused("exec", job, "--", "true")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((1,), "nothing to run"),
        ((1, "--rank", 2, "--", "true"), "no rank 2"),
        ((1, "--node", "n9", "--", "true"), "not on 'n9'"),
        ((1, "--all", "--rank", 0, "--", "true"), "only one of"),
    ],
)
def test_a_mistake_gets_one_message(site, arguments, cause):
    assert cause in site.refused("exec", *arguments)


def test_the_server_refuses_a_wrong_token_job_or_rank(site):
    with rota.Client(token="wrong", home=site.home.path) as stranger, pytest.raises(rota.AuthError):
        stranger.exec(1, ["touch", "ran"])
    with pytest.raises(rota.NotFoundError, match="no rank 2"):
        site.client.exec(1, ["touch", "ran"], rank=2)
    with pytest.raises(rota.NotFoundError):
        site.client.exec(999, ["touch", "ran"])
    assert not (site.folder / "ran").exists()


@needs_ray_hosts
def test_a_command_a_terminal_and_a_forward_reach_a_job_on_another_host_through_ray(tmp_path):
    with RayCluster(tmp_path) as cluster:
        cluster.up()
        cluster.join("w1")
        cluster.until_up("w1")
        job = cluster.submit(*held_until("never"), gpus=1)
        cluster.until_ready(job)

        data, output = os.urandom(3 << 20), []
        assert cluster.client.exec(job, ["sh", "-c", "cat; exit 5"], stdin=[data], stdout=output.append) == 5
        assert (b"".join(output) == data) is True

        client = cluster.spawn("exec", job, "--node", "w1", "--", "sh", "-c", "echo $$; exec sleep 600")
        command = psutil.Process(int(client.stdout.readline()))
        assert command in cluster.processes_on("w1")
        client.kill()
        until(lambda: not is_running(command))

        with Screen(cluster, "shell", "--gpus", 1, *BASH) as screen:
            screen.enter(f"echo on-$ROTA_NODE $(stty size); {shlex.join(echo_server(8888))}")
            screen.expect("on-w1 30 100")
            screen.expect("ready\r")
            forward = cluster.spawn("forward", screen.job, 8888)
            port = int(forward.stdout.readline().rpartition(":")[2])
            assert (exchange(port, data) == b"1" + data + b"bye") is True
            screen.type("\x03")
            screen.enter("exit 6")
            assert (screen.wait(), forward.wait(PATIENCE)) == (6, 0)
