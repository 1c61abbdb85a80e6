import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

import rota
from rota._home import Address, Home
from rota._plain import to_plain
from tests.support.live import held_until


@contextmanager
def server_that(answer):
    """A stand-in on loopback. `answer` takes the request and gives a status and a body, or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if reply := answer(self):
                self.send_response(reply[0])
                self.end_headers()
                self.wfile.write(reply[1])

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_job_is_submitted_awaited_and_read(lab, monkeypatch):
    monkeypatch.chdir(lab.folder)
    monkeypatch.setenv("ROTA_PROJECT", "language/evals")
    job = lab.client.submit(rota.JobRequest(["pwd"], gpus=2))
    ended = lab.client.wait(job.id)
    assert (ended.state, ended.project, ended.exit_code) == (rota.JobState.COMPLETED, "language/evals", 0)
    assert lab.log(job.id) == f"{lab.folder}\n"
    assert next(lab.client.jobs("completed")).id == job.id


def test_waiting_can_time_out(lab):
    with pytest.raises(TimeoutError, match="still running"):
        lab.client.wait(lab.submit("sleep", "60"), timeout=0.1)


def test_followed_logs_cross_attempts(lab):
    job = lab.submit(*held_until("crossed", "echo attempt $ROTA_ATTEMPT"), gpus=8, min_runtime=0)
    chunks = lab.client.logs(job, follow=True)
    assert next(chunks) == b"ready\n"
    lab.submit("touch", "crossed", gpus=8)
    assert b"".join(chunks).endswith(b"ready\nattempt 2\n")


def test_a_log_larger_than_one_answer_comes_whole(lab):
    job = lab.submit("head", "-c", "2500000", "/dev/zero")
    assert sum(map(len, lab.client.logs(job, follow=True))) == 2_500_000


def test_errors_are_told_apart(lab):
    with pytest.raises(rota.NotFoundError):
        lab.client.job(2**70)
    with pytest.raises(rota.InputError, match="Did you mean 'vision'"):
        lab.submit("true", project="vison")
    with pytest.raises(rota.InputError, match="list of words"):
        lab.client.submit(rota.JobRequest("python train.py"))
    with rota.Client(token="wrong", home=lab.home.path) as client, pytest.raises(rota.AuthError):
        client.queue()
    with rota.Client() as client, pytest.raises(rota.UnreachableError, match="rota up"):
        client.submit(rota.JobRequest(["true"]))


@pytest.mark.parametrize("url", ["localhost:7600", "ftp://127.0.0.1", "http://", "http://127.0.0.1:99999"])
def test_a_malformed_address_is_bad_input(url):
    with rota.Client(url, "token") as client, pytest.raises(rota.InputError, match="not a server's address"):
        client.queue()


def test_a_submission_whose_answer_is_lost_is_repeated_and_makes_one_job(lab):
    posts = []

    def forward_and_lose_the_first_answer(request):
        url = lab.home.address().url + request.path
        reply = httpx.request(
            request.command, url, headers=dict(request.headers), content=request.body, trust_env=False
        )
        if request.command == "POST":
            posts.append(reply.json()["id"])
        return None if len(posts) == 1 else (reply.status_code, reply.content)

    with server_that(forward_and_lose_the_first_answer) as url, rota.Client(url, lab.home.token()) as client:
        job = client.submit(rota.JobRequest(["true"], project="vision"))
    assert posts == [job.id, job.id]


def test_fields_and_states_from_a_newer_server_are_tolerated(lab):
    newer = to_plain(lab.client.job(lab.submit("true"))) | {"state": "hibernating", "colour": "blue"}
    with server_that(lambda _: (200, json.dumps(newer).encode())) as url, rota.Client(url, "token") as client:
        assert client.job(1).state == "hibernating"


@pytest.mark.parametrize("status", [200, 404])
def test_some_other_web_server_gives_a_plain_error(status):
    with (
        server_that(lambda _: (status, b"<html>")) as url,
        rota.Client(url, "token") as client,
        pytest.raises(rota.RotaError, match=url),
    ):
        client.queue()


def test_a_proxy_in_the_environment_is_not_used_for_loopback(lab, monkeypatch):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{refusing.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        with rota.Client(home=lab.home.path) as client:
            assert client.server().cluster == "lab"


def test_the_homes_token_is_not_sent_to_another_server(lab):
    seen = []
    with server_that(seen.append) as url, rota.Client(url, home=lab.home.path) as client, pytest.raises(rota.AuthError):
        client.queue()
    assert not seen


def test_the_token_is_not_sent_to_whoever_took_a_dead_servers_port(tmp_path):
    seen, home = [], Home(tmp_path)
    home.ensure_token()
    with server_that(seen.append) as url, rota.Client(home=tmp_path) as client:
        home.publish(Address(url, 1))
        with pytest.raises(rota.UnreachableError):
            client.queue()
    assert not seen
