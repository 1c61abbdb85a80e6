import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.support.echoing import echo_server, exchange, free_port
from tests.support.live import Live, held_until
from tests.support.runs import PATIENCE, until
from tests.support.supervising import needs_accounts


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Live(tmp_path_factory.mktemp("forward")) as site:
        site.up()
        yield site
        site.clear_queue()


@pytest.fixture(scope="module")
def echo(site):
    """A forward to an echoing job, and its local port."""
    port = free_port()
    site.until_ready(job := site.submit(*echo_server(port), gpus=0))
    return forward(site, job, port)


def forward(site, *arguments):
    client = site.spawn("forward", *arguments)
    return client, int(client.stdout.readline().rpartition(":")[2])


def says(client, words):
    return any(words in line for line in client.stderr)


def test_many_connections_and_large_transfers_pass_while_another_is_not_read(echo):
    _, port = echo
    with socket.create_connection(("127.0.0.1", port)) as clogged:
        clogged.settimeout(0.3)
        with suppress(TimeoutError):
            while True:
                clogged.sendall(bytes(1 << 20))
        sent = [os.urandom(16 << 20), b"", *(os.urandom(50_000) for _ in range(80))]
        with ThreadPoolExecutor(len(sent)) as threads:
            answers = list(threads.map(lambda data: exchange(port, data), sent))
    assert [answer == b"1" + data + b"bye" for data, answer in zip(sent, answers, strict=True)] == [True] * len(sent)


@needs_accounts
def test_other_accounts_on_this_machine_are_refused(echo):
    client, port = echo
    command = ["bash", "-c", f"head -c1 </dev/tcp/127.0.0.1/{port}"]
    run = {"cwd": "/", "capture_output": True, "timeout": PATIENCE}
    assert subprocess.run(command, check=True, **run).stdout == b"1"
    assert subprocess.run(command, user="nobody", check=False, **run).stdout == b""
    assert says(client, "Refused a connection from another account")


def test_a_listener_that_is_not_the_jobs_is_never_reached(site):
    site.until_ready(job := site.submit(*held_until("never"), gpus=1))
    port = free_port()
    client, local = forward(site, job, port)
    with socket.create_connection(("127.0.0.1", local), PATIENCE) as early, pytest.raises(ConnectionResetError):
        early.recv(1)
    assert says(client, f"Nothing in the job listens on port {port}")
    with socket.create_server(("127.0.0.1", port)) as other:
        with socket.create_connection(("127.0.0.1", local), PATIENCE) as late, pytest.raises(ConnectionResetError):
            late.recv(1)
        assert says(client, "is not part of the job")
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()
    site.client.cancel(job)
    site.client.wait(job, PATIENCE)


def test_it_waits_for_the_job_follows_it_and_ends_with_it(site):
    port, local = free_port(), free_port()
    site.until_ready(ahead := site.submit(*held_until("go"), gpus=8))
    job = site.submit(*echo_server(port), gpus=1, min_runtime=0)
    client, _ = forward(site, job, port, "--local-port", local)

    def greeting():
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", local), PATIENCE) as connection:
            return connection.recv(1)

    assert says(client, f"Job {job} is queued")
    site.client.cancel(ahead)
    until(lambda: greeting() == b"1")
    site.submit("true", gpus=8)
    until(lambda: greeting() == b"2")
    site.kill_server()
    site("up", "--detach")
    assert exchange(local, b"-") == b"2-bye"
    site.client.cancel(job)
    assert (client.wait(PATIENCE), says(client, f"Job {job} was cancelled")) == (0, True)
    assert "has ended" in site.refused("forward", job, port)


def test_a_mistake_gets_one_message(site, echo):
    job = site.client.queue()[0].id
    assert "70000 is not a port" in site.refused("forward", job, 70000)
    assert "no rank 1" in site.refused("forward", job, 80, "--rank", 1)
    assert "already in use" in site.refused("forward", job, 80, "--local-port", echo[1])
