"""Every route against every role."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import httpx
import pytest
from fastapi.routing import iter_route_contexts
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from rota._home import Home
from rota._server.control.loop import ControlLoop
from rota._server.web.access import Who
from rota._server.web.app import create_app
from tests.support.live import Live
from tests.support.people import OWNER, SHARED_ACCOUNT, add_user, api
from tests.support.runs import until

# The jobs are the author's, in language/pretrain.
USERS = {
    "author": {"project": "language/pretrain"},
    "colleague": {"project": "language/pretrain"},
    "outsider": {"project": "vision"},
    "manager": {"manages": ["language"]},
    "sibling_manager": {"manages": ["language/evals"]},
    "operator": {"operator": True},
}
STRANGERS = ("no_token", "wrong_token", "expired", "revoked", "removed")

OPERATORS = {"owner", "operator"}
EVERY_USER = {"owner", *USERS}
KEEPERS = {"author", "manager", *OPERATORS}
JOB = {"command": ["/bin/true"], "project": "language/pretrain", "folder": "/"}
NO_SHARE = {"edits": [{"path": "language/pretrain", "share": "lots"}]}
NOWHERE = {"nodes": ["no-such-node"]}


@dataclass
class Route:
    allowed: set[str]
    status: int = 200  # for those who are allowed; 400 and 404 come from a request that is meant to change nothing
    body: object = None


ROUTES = {
    "GET /live": Route({*EVERY_USER, *STRANGERS}),
    "GET /openapi.json": Route(EVERY_USER),
    "GET /server": Route(EVERY_USER),
    "POST /server/stop": Route(OPERATORS),
    "POST /jobs": Route({"colleague", *KEEPERS}, 201, JOB),
    "POST /dry-run": Route({"colleague", *KEEPERS}, 400, JOB | {"gpus": 999}),
    "GET /jobs": Route(EVERY_USER),
    "GET /queue": Route(EVERY_USER),
    "GET /map": Route(EVERY_USER),
    "GET /ensembles": Route(EVERY_USER),
    "POST /ensembles": Route(EVERY_USER, 400, {}),
    "GET /jobs/{job_id}": Route(EVERY_USER),
    "GET /jobs/{job_id}/why": Route(EVERY_USER),
    "POST /jobs/{job_id}/cancel": Route(KEEPERS),
    "POST /cancel": Route(KEEPERS, 200, {"ids": [1]}),
    "GET /arrays/{array_id}": Route(EVERY_USER),
    "POST /arrays/{array_id}/cancel": Route(KEEPERS),
    "POST /arrays/{array_id}/hold": Route(KEEPERS, 200, {}),
    "POST /arrays/{array_id}/release": Route(KEEPERS),
    "GET /jobs/{job_id}/request": Route(KEEPERS),
    "GET /jobs/{job_id}/utilisation": Route(EVERY_USER),
    "GET /metrics": Route(EVERY_USER),
    "GET /notices": Route(OPERATORS),
    "POST /notices/test": Route(OPERATORS, 400, {}),
    "POST /jobs/{job_id}/hold": Route(KEEPERS, 400, {}),
    "POST /jobs/{job_id}/release": Route(KEEPERS, 400),
    "POST /jobs/{job_id}/requeue": Route(KEEPERS, 400, {}),
    "POST /jobs/{job_id}/edit": Route(KEEPERS, 400, {}),
    "POST /jobs/{job_id}/protect": Route(OPERATORS, 400, {"duration": 1}),
    "POST /pause": Route(OPERATORS, 400, {"reason": "two\nlines"}),
    "POST /unpause": Route(OPERATORS),
    "GET /jobs/{job_id}/attempts/{attempt}/log": Route({"author", *OPERATORS}),
    "GET /jobs/{job_id}/attempts/{attempt}/log/size": Route({"author", *OPERATORS}),
    "SOCKET /jobs/{job_id}/door": Route({"author"}, 400),
    "GET /budgets": Route(EVERY_USER),
    "GET /nodes": Route(EVERY_USER),
    "GET /overview": Route(EVERY_USER),
    "GET /measures": Route(EVERY_USER),
    "GET /measures/history": Route(EVERY_USER),
    "GET /measures/statement": Route(EVERY_USER),
    "POST /nodes/drain": Route(OPERATORS, 404, NOWHERE),
    "POST /nodes/down": Route(OPERATORS, 404, NOWHERE),
    "POST /nodes/resume": Route(OPERATORS, 404, NOWHERE),
    "POST /nodes/off": Route(OPERATORS, 404, NOWHERE),
    "POST /nodes/remove": Route(OPERATORS, 400, NOWHERE),
    "GET /maintenance": Route(EVERY_USER),
    "POST /maintenance": Route(OPERATORS, 404, NOWHERE | {"start": 0, "until": 1}),
    "POST /maintenance/{window_id}/cancel": Route(OPERATORS, 404),
    "POST /budgets/preview": Route(EVERY_USER, 400, {}),
    "GET /config": Route(OPERATORS),
    "GET /budgets/tree": Route(EVERY_USER),
    "GET /budgets/yaml": Route(EVERY_USER),
    "POST /budgets/check": Route({"manager", *OPERATORS}, 400, NO_SHARE),
    "POST /budgets/changes": Route({"manager", *OPERATORS}, 400, NO_SHARE),
    "GET /budgets/changes": Route(EVERY_USER),
    "GET /budgets/changes/{change_id}": Route(EVERY_USER),
    "GET /budgets/requests": Route(EVERY_USER),
    "POST /budgets/requests": Route({"colleague", *KEEPERS}, 400, {**NO_SHARE["edits"][0], "reason": "More"}),
    "POST /budgets/requests/{request_id}/decline": Route(EVERY_USER, 404, {}),
    "POST /config/check": Route(OPERATORS, 400, {}),
    "POST /config": Route(OPERATORS, 400, {}),
    "GET /export/cluster": Route(OPERATORS),
    "GET /export/jobs": Route(OPERATORS),
    "GET /export/node-changes": Route(OPERATORS),
    "GET /export/state": Route(OPERATORS),
    "GET /whoami": Route(EVERY_USER),
    "GET /users": Route(EVERY_USER),
    "GET /users/{user_id}": Route(EVERY_USER),
    "POST /users": Route(OPERATORS, 400, {"name": "author"}),
    "POST /users/{user_id}": Route(OPERATORS, 200, {}),
    "POST /users/{user_id}/remove": Route(OPERATORS, 400, {"jobs": "neither"}),
    "POST /sessions/code": Route(EVERY_USER, 201),
    "POST /sessions": Route(EVERY_USER, 201),
    "POST /sessions/end": Route(EVERY_USER, 400),
    "GET /tokens": Route(EVERY_USER),
    "POST /tokens": Route(EVERY_USER, 201, {}),
    "POST /tokens/{token_id}/revoke": Route({"author", *OPERATORS}),
    "GET /secrets": Route(EVERY_USER),
    "POST /secrets": Route(EVERY_USER, 200, {"name": "HF_TOKEN", "value": "their own"}),
    "POST /secrets/{secret_id}/remove": Route(EVERY_USER, 404),
    "POST /snapshots/{snapshot_id}": Route(EVERY_USER, 400, {"size": 1, "offset": 0, "data": ""}),
    "GET /audit": Route(OPERATORS),
}
QUESTIONS = {"POST /dry-run", "POST /ensembles", "POST /budgets/preview", "POST /config/check", "POST /budgets/check"}


class Shared(Live):
    tokens: dict[str, str]

    def populate(self) -> None:
        self.up()
        self.tokens = {}
        self.ask(self.home.token(), "POST", f"/users/{OWNER}", SHARED_ACCOUNT).raise_for_status()
        self.tokens = {name: add_user(self, name, **fields) for name, fields in USERS.items()}
        self.tokens |= {"owner": self.home.token(), "no_token": "", "wrong_token": "rota_" + "x" * 43}
        self.tokens["removed"] = add_user(self, "removed", operator=True)
        self.tokens["expired"] = self.new_token("operator", lifetime=0.001)[1]
        revoked, self.tokens["revoked"] = self.new_token("operator")
        self.ask("owner", "POST", f"/tokens/{revoked}/revoke").raise_for_status()
        self.ask("owner", "POST", "/users/removed/remove", {}).raise_for_status()
        self.ended = self.run("/bin/echo", "swordfish")
        self.client.wait(self.ended, 60)
        self.places = {"job_id": self.ended, "attempt": 1, "window_id": 1, "user_id": "author"}
        self.places |= {"secret_id": "UNSET", "snapshot_id": "0" * 64}
        self.places["array_id"] = self.ask("author", "POST", "/jobs", JOB | {"array": "0", "hold": True}).json()[
            "array"
        ]["id"]
        self.ask("author", "POST", f"/arrays/{self.places['array_id']}/cancel").raise_for_status()
        self.places |= {"change_id": 1, "request_id": 1}
        self.places["token_id"] = self.new_token("author")[0]

    def ask(self, who: str, method: str, path: str, body: object = None) -> httpx.Response:
        with api(self, self.tokens.get(who, who)) as http:
            return http.request(method, path, json=body)

    def new_token(self, user: str, **fields: object) -> tuple[int, str]:
        new = self.ask("owner", "POST", "/tokens", {"user": user, **fields}).json()
        return new["token"]["id"], new["secret"]

    def run(self, *command: str) -> int:
        return self.ask("author", "POST", "/jobs", JOB | {"command": command, "grace": 0}).json()["id"]

    def socket(self, who: str, path: str):
        token, url = self.tokens.get(who, who), self.home.address().url.replace("http", "ws", 1)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return connect(f"{url}/api/v1{path}", additional_headers=headers, proxy=None)

    def status(self, who: str, route: str) -> int:
        method, path = route.format(**self.places).split()
        if method != "SOCKET":
            return self.ask(who, method, path, ROUTES[route].body).status_code
        with pytest.raises(InvalidStatus) as refusal, self.socket(who, path):
            pass
        return refusal.value.response.status_code

    def entries(self, after: int = 0) -> list[dict]:
        return [each for each in self.ask("owner", "GET", "/audit").json()["entries"] if each["id"] > after]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Shared(tmp_path_factory.mktemp("shared")) as shared:
        shared.populate()
        yield shared


def in_process(control, tmp_path, use):
    """Calls `use(app, http)` with the real app over a paper executor."""

    async def main():
        with closing(ControlLoop(control.controller)) as loop:
            app = create_app(loop, control.store, home := Home(tmp_path))
            headers = {"Authorization": f"Bearer {home.token()}"}
            async with httpx.AsyncClient(
                transport=httpx.ASGITransport(app), headers=headers, base_url="http://app"
            ) as http:
                return await use(app, http)

    control.caretaker.close = lambda: None
    return asyncio.run(main())


def test_the_table_of_roles_has_every_route_of_the_app(control, tmp_path):
    async def routes(app, _http):
        found = iter_route_contexts(app.routes)
        return {
            f"{method} {each.path.removeprefix('/api/v1')}" for each in found for method in each.methods or ["SOCKET"]
        }

    assert in_process(control, tmp_path, routes) == ROUTES.keys()


@pytest.mark.parametrize("route", ROUTES)
def test_a_route_serves_its_audience_and_nobody_else_and_a_change_is_audited(shared, route):
    rule, latest = ROUTES[route], shared.entries()[0]["id"]
    expected = dict.fromkeys(STRANGERS, 401) | dict.fromkeys(sorted(EVERY_USER), 403)
    expected |= dict.fromkeys(rule.allowed, rule.status)
    answered = {}
    for who in expected:
        answered[who] = shared.status(who, route)
        if route == "POST /server/stop" and answered[who] == 200:
            until(lambda: not shared.home.claimed())
            shared("up", "--detach")
    assert answered == expected
    outcomes = {who: {403: "denied", 400: "invalid", 404: "invalid"}.get(expected[who], "done") for who in EVERY_USER}
    audited = {"owner" if each["token"] is None else each["user"]: each["outcome"] for each in shared.entries(latest)}
    assert audited == ({} if route.startswith("GET") or route in QUESTIONS else outcomes)


def test_a_route_that_names_no_audience_is_closed_even_to_the_owner(control, tmp_path):
    ran = []

    async def use(app, http):
        app.post("/forgotten")(lambda: ran.append(True))
        return await http.post("/forgotten")

    assert (in_process(control, tmp_path, use).status_code, ran) == (403, [])


def test_nothing_changes_while_the_audit_log_cannot_be_written(control, tmp_path):
    with control.store.transaction() as connection:
        connection.exec_driver_sql("CREATE TRIGGER full BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, 'full'); END")
    answer = in_process(control, tmp_path, lambda _, http: http.post("/api/v1/jobs", json=JOB | {"project": "a"}))
    assert (answer.status_code, control.store.job(1)) == (503, None)
    answer = in_process(control, tmp_path, lambda _, http: http.post("/api/v1/users", json={"name": "bo"}))
    assert (answer.status_code, "full" in answer.text) == (503, True)


def test_a_route_that_fails_midway_leaves_its_entry(control, tmp_path):
    async def use(app, http):
        @app.post("/things/{thing_id}")
        async def break_thing(_caller: Who, thing_id: int):
            raise ZeroDivisionError

        with pytest.raises(ZeroDivisionError):
            await http.post("/things/7")
        return (await http.get("/api/v1/audit")).json()["entries"]

    (entry,) = in_process(control, tmp_path, use)
    assert (entry["action"], entry["target"], entry["outcome"]) == ("break_thing", "thing 7", "unknown")


def test_checking_a_token_does_not_wait_for_the_control_thread(control, tmp_path):
    async def use(app, http):
        events, answered = asyncio.get_running_loop(), []

        def ask_while_busy(_controller):
            answered.append(asyncio.run_coroutine_threadsafe(http.get("/api/v1/whoami"), events).result(30))

        await app.state.control.call(ask_while_busy)
        return answered[0]

    assert in_process(control, tmp_path, use).status_code == 200


def test_only_those_who_may_cancel_a_job_see_its_command_and_folder(shared):
    seen = {who: shared.ask(who, "GET", f"/jobs/{shared.ended}") for who in EVERY_USER}
    assert {who for who in seen if "swordfish" in seen[who].text} == KEEPERS
    assert {who for who in seen if seen[who].json()["folder"]} == KEEPERS
    assert {who for who in seen if not seen[who].json()["redacted"]} == KEEPERS


def test_what_is_said_of_a_failed_launch_is_kept_from_others(shared):
    job = shared.ask("author", "POST", "/jobs", JOB | {"folder": "/no/swordfish"}).json()["id"]
    assert shared.client.wait(job, 60).attempts[0].detail
    assert shared.ask("colleague", "GET", f"/jobs/{job}").json()["attempts"][0]["detail"] is None
    for path in ("/jobs", f"/jobs/{job}", f"/jobs/{job}/why"):
        assert "swordfish" not in shared.ask("colleague", "GET", path).text


def test_only_an_operator_handles_other_users_tokens(shared):
    assert shared.ask("manager", "POST", "/tokens", {"user": "author"}).status_code == 403
    assert {shared.ask("manager", "GET", f"/tokens?{q}").status_code for q in ("user=author", "everyone=1")} == {403}
    assert {token["user"] for token in shared.ask("manager", "GET", "/tokens").json()["tokens"]} == {"manager"}


def test_revoking_a_token_ends_its_waiting_requests_and_its_sockets(shared):
    (token_id, token), job = shared.new_token("author"), shared.run("/bin/sleep", "120")
    until(lambda: shared.client.job(job).attempts[0].rendezvous)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(shared.ask, token, "GET", f"/jobs/{job}/attempts/1/log?wait=55")
        with shared.socket(token, f"/jobs/{job}/door") as door:
            shared.ask("author", "POST", f"/tokens/{token_id}/revoke")
            with pytest.raises(ConnectionClosed, match=r"1008.*revoked"):
                door.recv(timeout=30)
        assert "has been revoked" in waiting.result(30).json()["error"]["message"]
    assert shared.client.cancel(job).state == "stopping"  # so it was still running


def test_a_request_waits_no_longer_than_its_token_lasts(shared):
    job, began = shared.run("/bin/sleep", "120"), time.monotonic()
    answer = shared.ask(shared.new_token("author", lifetime=1)[1], "GET", f"/jobs/{job}/attempts/1/log?wait=55")
    assert (answer.status_code, time.monotonic() - began < 50) == (401, True)
    shared.client.cancel(job)


def test_an_operator_who_is_demoted_stops_following_another_users_output(shared):
    token, job = add_user(shared, "brief", operator=True), shared.run("/bin/sleep", "120")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(shared.ask, token, "GET", f"/jobs/{job}/attempts/1/log?wait=55")
        shared.ask(token, "GET", f"/jobs/{job}/attempts/1/log?wait=0.2").raise_for_status()
        shared.ask("owner", "POST", "/users/brief", {"operator": False})
        assert waiting.result(30).status_code == 403
    shared.client.cancel(job)


def test_neither_the_database_nor_the_audit_log_holds_a_token_or_a_variable(shared):
    secret = shared.tokens["author"]
    shared.ask("author", "POST", "/jobs", JOB | {"command": ["/bin/true", "swordfish"], "env": {"KEY": "swordfish"}})
    shared.ask("author", "POST", f"/tokens/{secret}/revoke")
    assert "swordfish" not in str(shared.entries())
    stored = b"".join(path.read_bytes() for path in [*shared.home.path.glob("rota.db*"), shared.home.server_log])
    assert not [who for who, token in shared.tokens.items() if token and token.encode() in stored]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        *(("/users", {"name": name, "operator": True}) for name in ("", "-x", "a b", "a/b", "a\0", "x" * 65)),
        ("/users", {"name": "x", "account": "a\0"}),
        ("/users", {"name": "x", "project": "language"}),
        ("/users", {"name": "x", "manages": "vision"}),
        ("/users/author", {"no_longer_member_of": ["vision"]}),
        ("/users/author", {"owner": True}),
        *(("/tokens", {"lifetime": lifetime}) for lifetime in (0, -1, 1e300, "nan")),
        ("/tokens", {"label": "two\nlines"}),
    ],
    ids=ascii,
)
def test_bad_input_changes_no_user_and_no_token(shared, path, body):
    def everything():
        return [shared.ask("owner", "GET", each).json() for each in ("/users", "/tokens?everyone=1")]

    before = everything()
    assert shared.ask("owner", "POST", path, body).status_code == 400
    assert everything() == before
