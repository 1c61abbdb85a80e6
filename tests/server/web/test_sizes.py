import json
import socket

import httpx
import pytest

from rota._server.process import http_server
from rota._server.web import sizes
from tests.support.paper_server import PaperServer

JOB = {"command": ["train"], "project": "a/x", "gpus": 0}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with PaperServer(tmp_path_factory.mktemp("sizes")) as server:
        server.token = server.add_user("bob")
        yield server


def exchange(server, sent: str) -> bytes:
    """All that comes back until the server hangs up."""
    address = httpx.URL(server.url)
    with socket.create_connection((address.host, address.port), timeout=30) as connection:
        connection.sendall(sent.encode())
        return connection.makefile("rb").read()


def submission(server, length: int) -> str:
    headers = {"Host": "localhost", "Authorization": f"Bearer {server.token}", "Content-Length": length}
    lines = (f"{name}: {value}\r\n" for name, value in (headers | {"Connection": "close"}).items())
    return f"POST /api/v1/jobs HTTP/1.1\r\n{''.join(lines)}\r\n"


def test_a_body_that_says_it_is_too_large_is_refused_before_it_is_sent(server):
    answer = exchange(server, submission(server, sizes.LARGEST_BODY + 1))
    assert answer.startswith(b"HTTP/1.1 413") and b"limit of 4" in answer


def test_a_body_of_no_stated_length_is_refused_once_it_is_too_large(server):
    with server.http(server.token) as http:
        assert http.post("/jobs", content=iter([b" " * (1 << 20)] * 5)).status_code == 413


def test_a_body_that_never_ends_is_refused_and_not_audited(server, monkeypatch):
    monkeypatch.setattr(sizes, "BODY_SECONDS", 0.05)
    before = server.owner.get("/audit").json()
    answer = exchange(server, submission(server, 100) + "{")
    assert answer.startswith(b"HTTP/1.1 408") and b"too_slow" in answer
    assert server.owner.get("/audit").json() == before


def test_a_head_that_never_ends_loses_its_connection(server, monkeypatch):
    monkeypatch.setattr(http_server, "HEAD_SECONDS", 0)
    assert exchange(server, "GET /api/v1/live HTTP/1.1\r\nHost: loc") == b""


def test_a_head_that_is_too_large_is_refused_in_words(server):
    with server.http(server.token) as http:  # the owner's idle connection may be being dropped
        answer = http.get("/server", headers={"Padding": "x" * sizes.LARGEST_HEAD})
    assert (answer.status_code, answer.json()["error"]["code"]) == (431, "too_large")


def test_a_head_without_end_is_not_kept_in_memory(server):
    begun = "GET /api/v1/live HTTP/1.1\r\nPadding: "
    assert exchange(server, begun.ljust(2 * sizes.LARGEST_HEAD + 1, "x")).startswith(b"HTTP/1.1 4")


def test_a_body_of_too_many_values_is_refused_but_commas_in_text_do_not_count(server):
    with server.http(server.token) as http:
        refusal = http.post("/jobs", json=JOB | {"command": [1] * sizes.MOST_VALUES})
        assert refusal.status_code == 413 and "50,000 values" in refusal.text
        text = json.dumps(["\\"] * 5000) + "," * sizes.MOST_VALUES
        assert http.post("/jobs", json=JOB | {"command": ["echo\\", text]}).status_code == 201
