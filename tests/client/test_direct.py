import socket
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from rota._client.direct import DirectClient

PATIENCE = httpx.Timeout(30)


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.close_connection = self.path in ("/hang-up", "/cut-short", "/silent")
        if self.path == "/silent":
            self.rfile.read()
            return
        self.send_response(200)
        self.send_header("Content-Length", len(body) + (self.path == "/cut-short"))
        self.send_header("Port", self.client_address[1])
        self.send_header("Path", self.path)
        self.end_headers()
        self.wfile.write(body)

    def finish(self):
        self.connection.shutdown(socket.SHUT_WR)
        self.server.hung_up.set()

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.hung_up = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def post(server):
    with closing(DirectClient()) as client:
        yield lambda path, timeout=PATIENCE, **options: client.request(
            "POST", f"http://127.0.0.1:{server.server_port}{path}", timeout=timeout, content="é", **options
        )


def test_requests_are_encoded_as_httpx_would_and_share_a_connection(post):
    first, second = post("/a b", params={"q": ["x&y", "é"]}), post("/")
    assert (first.text, first.headers["path"]) == ("é", "/a%20b?q=x%26y&q=%C3%A9")
    assert first.headers["port"] == second.headers["port"]


def test_a_connection_that_the_server_has_closed_is_not_used_again(post, server):
    post("/hang-up")
    assert server.hung_up.wait(30)
    assert post("/").text == "é"


def test_an_answer_that_is_cut_short_is_an_error(post):
    with pytest.raises(httpx.ReadError):
        post("/cut-short")


def test_a_late_answer_is_never_taken_for_the_next_ones(post):
    with pytest.raises(httpx.ReadTimeout):
        post("/silent", httpx.Timeout(30, read=0.01))
    assert post("/next").headers["path"] == "/next"


def test_a_header_with_a_line_break_is_refused_without_quoting_it(post):
    with pytest.raises(httpx.LocalProtocolError) as refusal:
        post("/", headers={"Key": "secret\nmore"})
    assert "secret" not in str(refusal.value)
