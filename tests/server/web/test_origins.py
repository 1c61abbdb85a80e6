"""Requests from another origin or with a foreign Host, and what is served without a token."""

import socket
from contextlib import closing

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from rota._api.listening import Listening
from rota._home import Home
from rota._server.process.listening import Listener
from rota._server.web.origins import OwnHosts
from tests.support.certificates import certificate, needs_openssl
from tests.support.live import CLUSTER
from tests.support.people import api

FOREIGN = [
    {"Host": "elsewhere.example"},
    {"Host": "localhost.elsewhere.example"},
    {"Host": "localhost@elsewhere.example"},
    {"Host": "192.0.2.1"},
    {"Host": "elsewhere.example", "Origin": "http://elsewhere.example"},
    {"Origin": "http://elsewhere.example"},
    {"Origin": "http://127.0.0.1:1"},  # another port of the same host, such as a job's
    {"Origin": "null"},
    {"Sec-Fetch-Site": "same-site"},
    {"Sec-Fetch-Site": "cross-site"},
]


def page(lab, path="/", **options):
    return httpx.get(lab.home.address().url + path, trust_env=False, verify=False, **options)


@pytest.mark.parametrize("headers", FOREIGN, ids=str)
def test_a_foreign_request_is_refused_even_with_a_token(lab, headers):
    with api(lab) as http:
        answers = [http.request(*route, headers=headers) for route in [("GET", "/queue"), ("POST", "/unpause")]]
    answers.append(page(lab, "/static/main.js", headers=headers))
    assert [(each.status_code, each.json()["error"]["code"]) for each in answers] == [(403, "forbidden")] * 3


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [("localhost", None, 404), ("elsewhere.example", None, 403), ("localhost", "http://localhost:1", 403)],
)
def test_so_is_a_foreign_websocket(lab, host, origin, status):
    own = socket.create_connection(("127.0.0.1", httpx.URL(lab.home.address().url).port))
    options = {"sock": own, "origin": origin, "additional_headers": {"Authorization": f"Bearer {lab.home.token()}"}}
    with (
        own,
        pytest.raises(InvalidStatus, match=str(status)),
        connect(f"ws://{host}/api/v1/jobs/999999/door", **options),
    ):
        pass


@pytest.mark.parametrize("host", ["localhost:9", "LOCALHOST.", "[::1]:9", socket.gethostname()])
def test_its_own_names_are_served_on_any_port_as_through_a_tunnel(lab, host):
    with api(lab) as http:
        assert http.get("/queue", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


def test_the_dashboard_may_be_linked_to_but_not_framed_and_no_data_comes_without_a_token(lab):
    front = page(lab, headers={"Sec-Fetch-Site": "cross-site"})
    policy = front.headers["Content-Security-Policy"]
    assert (front.status_code, front.headers["X-Frame-Options"], "unsafe" in policy) == (200, "DENY", False)
    assert policy.startswith("default-src 'none'") and "frame-ancestors 'none'" in policy
    assert page(lab, headers={"If-None-Match": front.headers["ETag"]}).status_code == 304
    assert {page(lab, path).status_code for path in ("/api/v1/queue", "/static/%2e%2e/gate.py", "/static/")} == {401}


def test_a_proxy_s_name_is_served_once_it_is_allowed(live):
    assert "bare name" in live.refused("up", "--allow-host", "https://rota.example")
    live.up(CLUSTER, "--allow-host", "Rota.example")
    with api(live) as http:
        for origin, status in {"https://rota.example": 201, "https://rota.example:8888": 403}.items():
            assert http.post("/sessions", headers={"Host": "rota.example", "Origin": origin}).status_code == status


@needs_openssl
def test_names_and_the_certificate_are_remembered_apart(tmp_path):
    cert, key = map(str, certificate(tmp_path, "server", "DNS:Head.example,DNS:*.gpu.example"))

    def hosts_after(asked):
        with closing(Listener(Home(tmp_path), asked, 0)) as listener:
            listener.publish(standby=False)
            names = ["head.example", "a.gpu.example", "alias.example", "ead.example", "a.b.gpu.example"]
            return [name for name in names if name in listener.hosts]

    assert hosts_after(Listening(None, cert, key)) == ["head.example", "a.gpu.example"]
    assert hosts_after(Listening(names=("alias.example",))) == ["head.example", "a.gpu.example", "alias.example"]
    assert hosts_after(Listening("127.0.0.1")) == ["alias.example"]


def test_beyond_loopback_any_address_will_do_but_not_any_name():
    hosts = OwnHosts(["0.0.0.0"], on_loopback=False)
    assert ("192.0.2.1" in hosts, "2001:db8::1" in hosts, "elsewhere.example" in hosts) == (True, True, False)
