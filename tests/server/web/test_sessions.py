"""Signing a browser in and out."""

import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from rota._home import Home
from rota._server.web.sessions import CODE_LIFETIME, MOST_PER_TOKEN, SESSION_LIFETIME, Sessions
from rota._store.users import digest_of
from tests.support.live import held_until
from tests.support.people import api
from tests.support.runs import until


def ask(lab, secret, method, path, body=None):
    with api(lab, secret) as http:
        return http.request(method, path, json=body)


def secret_from(lab, secret, path, body=None):
    return ask(lab, secret, "POST", path, body).raise_for_status().json()["secret"]


def test_a_code_opens_one_session_and_does_nothing_else(lab):
    link = lab("web", "--print").stdout.strip()
    address, _, code = link.partition("/#/?code=")
    assert (address, lab.home.token() in link) == (lab.home.address().url, False)
    assert ask(lab, code, "GET", "/queue").status_code == 401
    session = secret_from(lab, code, "/sessions")
    assert ask(lab, session, "GET", "/whoami").json()["user"]["owner"]
    assert ask(lab, code, "POST", "/sessions").status_code == 401
    kept = b"".join(file.read_bytes() for file in lab.home.path.iterdir() if file.is_file())
    assert (code.encode() in kept, session.encode() in kept) == (False, False)


def test_the_browser_is_given_a_private_file_and_not_the_code(lab):
    (browser := lab.write("browser", '#!/bin/sh\necho "$@" > arguments\n')).chmod(0o700)
    job = lab.submit("true")
    link = lab("web", job, BROWSER=str(browser)).stdout.strip()
    page = lab.home.path / "open-dashboard.html"
    assert (lab.folder / "arguments").read_text().strip() == page.as_uri()
    assert (f"/#/jobs/{job}?code=" in link, link in page.read_text()) == (True, True)
    assert stat.S_IMODE(page.stat().st_mode) == 0o600


def test_a_session_can_neither_run_code_nor_outlive_itself(lab):
    session, job = secret_from(lab, None, "/sessions"), lab.submit("sleep", "60", grace=0)
    for path in ("/jobs", "/tokens", "/users", "/sessions", "/sessions/code", "/config", "/secrets", "/server/stop"):
        assert ask(lab, session, "POST", path, {}).status_code == 403, path
    door = f"{lab.home.address().url.replace('http', 'ws')}/api/v1/jobs/{job}/door"
    headers = {"Authorization": f"Bearer {session}"}
    with pytest.raises(InvalidStatus, match="403"), connect(door, additional_headers=headers, proxy=None):
        pass
    assert ask(lab, session, "POST", f"/jobs/{job}/cancel").status_code == 200


def test_signing_out_ends_that_session_and_what_it_waits_for(lab):
    ending, other = (secret_from(lab, None, "/sessions") for _ in range(2))
    lab.until_ready(job := lab.submit(*held_until("never"), grace=0))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(ask, lab, ending, "GET", f"/jobs/{job}/attempts/1/log?offset=6&wait=30")
        assert ask(lab, ending, "GET", "/queue").status_code == 200
        ask(lab, ending, "POST", "/sessions/end").raise_for_status()
        assert waiting.result(timeout=20).status_code == 401
    assert [ask(lab, each, "GET", "/queue").status_code for each in (ending, other)] == [401, 200]


def test_sessions_and_codes_fall_with_their_token(lab):
    made = ask(lab, None, "POST", "/tokens", {}).json()
    session, code = (secret_from(lab, made["secret"], path) for path in ("/sessions", "/sessions/code"))
    ask(lab, None, "POST", f"/tokens/{made['token']['id']}/revoke").raise_for_status()
    assert "revoked" in ask(lab, session, "GET", "/queue").json()["error"]["message"]
    assert ask(lab, code, "POST", "/sessions").status_code == 401
    brief = secret_from(lab, secret_from(lab, None, "/tokens", {"lifetime": 1}), "/sessions")
    until(lambda: ask(lab, brief, "GET", "/queue").status_code == 401)


def test_codes_and_sessions_expire_and_only_sessions_outlast_a_restart(tmp_path):
    sessions = Sessions(Home(tmp_path))
    early, late, lost = (digest_of(sessions.make_code("t", 0).secret) for _ in range(3))
    kept, ended = (digest_of(sessions.open("t", 0, None).secret) for _ in range(2))
    sessions.end(ended)
    assert sessions.spend_code(early, CODE_LIFETIME - 1).token == "t"
    assert sessions.spend_code(late, CODE_LIFETIME) is None
    restarted = Sessions(Home(tmp_path))
    assert restarted.find(kept, SESSION_LIFETIME - 1).token == "t"
    assert (restarted.find(kept, SESSION_LIFETIME), restarted.find(ended, 0)) == (None, None)
    assert restarted.spend_code(lost, 0) is None


def test_one_token_s_sessions_push_out_only_its_own(tmp_path):
    sessions = Sessions(Home(tmp_path))
    opened = [digest_of(sessions.open(token, 0, None).secret) for token in ["other", *["t"] * (MOST_PER_TOKEN + 1)]]
    assert [digest for digest in opened if not sessions.find(digest, 0)] == [opened[1]]


@pytest.mark.parametrize("text", ["", "[]", '{"format": 2}', '{"format": 1, "sessions": [1]}'])
def test_a_damaged_list_of_sessions_does_not_stop_the_server(tmp_path, caplog, text):
    (tmp_path / "sessions.json").write_text(text)
    assert Sessions(Home(tmp_path)).find("any", 0) is None
    assert "sign in again" in caplog.text
