import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import rota
from rota._errors import InputError, LimitError
from rota._files.cluster_file import cluster_from_dict
from rota._model.limits import LimitSettings
from rota._server.control.loop import ControlLoop
from rota._server.control.turns import CALLERS_TURNS, Turns
from rota._server.web import buckets
from rota._server.web.allowances import Allowance, Kind, kind_of
from tests.support.paper_server import CLUSTER, PaperServer

JOB = {"command": ["train"], "project": "a/x", "gpus": 0}
_numbers = count()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with PaperServer(tmp_path_factory.mktemp("allowances")) as server:
        yield server


@pytest.fixture
def new_user(server):
    """Makes one whose allowance is untouched, and gives their HTTP client."""
    made = []

    def new_user(**fields):
        made.append(http := server.http(token := server.add_user(f"user{next(_numbers)}", **fields)))
        http.token = token
        return http

    yield new_user
    for http in made:
        http.close()


def first_refusal(http):
    return next(answer for answer in (http.get("/whoami") for _ in range(1000)) if not answer.is_success)


def test_a_user_over_the_rate_is_told_the_limit_and_when_to_return_while_others_go_on(server, new_user):
    server.set_limits(request_rate=1, request_burst=3)
    flooder, other, operator = new_user(), new_user(), new_user(operator=True)
    refusal = first_refusal(flooder)
    assert (refusal.status_code, refusal.json()["error"]["code"]) == (429, "too_many")
    assert "limits.request_rate" in refusal.text and int(refusal.headers["Retry-After"]) >= 1
    assert other.post("/jobs", json=JOB).status_code == 201
    assert all(operator.get("/whoami").is_success for _ in range(10))


def test_a_large_request_costs_more_and_a_refused_one_leaves_no_trace(server, new_user):
    server.set_limits(request_rate=1, request_burst=5)
    flooder = new_user()
    assert flooder.post("/jobs", content=" " * (2 << 20)).status_code == 400
    before = server.owner.get("/audit").json()
    refusal = flooder.post("/jobs", json=JOB)
    assert refusal.status_code == 429 and 10 < int(refusal.headers["Retry-After"]) <= 31
    assert server.owner.get("/audit").json() == before


def test_the_client_waits_out_the_rate(server, new_user):
    server.set_limits(request_rate=1, request_burst=1)
    flooder = new_user()
    with rota.Client(server.url, flooder.token) as client:
        first_refusal(flooder)
        assert client.server().cluster == "paper"


def test_a_client_that_may_not_wait_for_news_asks_without_waiting(server, new_user):
    server.set_limits(open_requests=1)
    http = new_user()
    held, running = (http.post("/jobs", json=JOB | {"hold": hold}).json() for hold in (True, False))
    waiting = f"/jobs/{held['id']}?revision={held['revision']}&wait=50"

    def take_the_only_place():
        while http.get(waiting).status_code == 429:
            pass

    with ThreadPoolExecutor() as threads, rota.Client(server.url, http.token) as client:
        threads.submit(take_the_only_place)
        while (refusal := http.get(f"/jobs/{held['id']}?wait=0")).is_success:
            pass
        assert refusal.status_code == 429 and "limits.open_requests" in refusal.text
        door = f"{server.url.replace('http', 'ws')}/api/v1/jobs/{running['id']}/door"
        with pytest.raises(InvalidStatus, match="429"):
            connect(door, additional_headers={"Authorization": f"Bearer {http.token}"}, proxy=None)
        changes = client.watch(running["id"], timeout=30)
        next(changes)
        http.post(f"/jobs/{running['id']}/cancel").raise_for_status()
        assert [*changes][-1].state == "cancelled"
        server.owner.post(f"/jobs/{held['id']}/cancel").raise_for_status()


def test_unfinished_jobs_are_limited_until_some_end(server, new_user):
    server.set_limits(unfinished_jobs=3)
    with rota.Client(server.url, new_user().token) as client:

        def submit(key=None, **fields):
            return client.submit(rota.JobRequest(**JOB, hold=True, **fields), key=key)

        with pytest.raises(InputError, match="4 tasks, and the limit is 3"):
            submit(array="1-4")
        submit(array="1-2")
        last = submit("last")
        with pytest.raises(LimitError, match=r"3 unfinished jobs.*limits\.unfinished_jobs"):
            submit()
        assert submit("last").id == last.id
        client.cancel(last.id)
        assert submit().state == "held"


def test_a_limit_of_nothing_is_refused():
    with pytest.raises(InputError, match=r"request_rate.*1 or more"):
        cluster_from_dict(CLUSTER | {"limits": {"request_rate": 0}})


def admitted(allowance, *kinds, cost=0):
    """Of requests that come all at once, which are worked on."""

    async def ask(kind):
        with suppress(LimitError):
            async with allowance.admitting(kind):
                await asyncio.sleep(0)
                allowance.spend(cost)
                return True
        return False

    async def ask_all():
        return await asyncio.gather(*map(ask, kinds))

    return asyncio.run(ask_all())


def test_an_allowance_refills_at_its_rate_and_only_up_to_its_burst():
    clock = Mock()
    allowance = Allowance("bob", lambda: LimitSettings(request_rate=2, request_burst=4), clock)
    for clock.return_value, expected in ((10, 4), (11, 2), (1000, 4)):
        assert sum(admitted(allowance, *[Kind.WAITING] * 10)) == expected


def test_requests_in_line_are_refused_once_those_ahead_have_used_up_the_rate():
    allowance = Allowance("bob", LimitSettings, lambda: 1)
    assert sum(admitted(allowance, *[Kind.PLAIN] * 100, cost=5000)) == 2


def test_forecasts_are_limited_apart_from_other_requests():
    allowance = Allowance("bob", LimitSettings, lambda: 1)
    for _ in range(2):
        assert admitted(allowance, *[Kind.SIMULATION] * 3, Kind.PLAIN) == [True, True, False, True]


@pytest.mark.parametrize(
    ("address", "kind"),
    [
        ("/jobs/1?wait=5", Kind.WAITING),
        ("/jobs/1/attempts/1/log?offset=0&wait=5", Kind.WAITING),
        ("/queue?wait=5", Kind.PLAIN),
        ("/jobs/1/why", Kind.SIMULATION),
        ("/jobs/1/why?quick=true", Kind.PLAIN),
        ("/jobs/1/why?quick=true&quick=false", Kind.SIMULATION),
        ("/budgets/preview", Kind.SIMULATION),
    ],
)
def test_a_request_is_of_the_kind_that_its_route_makes_it(address, kind):
    path, _, query = address.partition("?")
    assert kind_of({"type": "http", "path": f"/api/v1{path}", "query_string": query.encode()}) is kind


@pytest.mark.parametrize("way", [ControlLoop.call, ControlLoop.read])
def test_a_user_waits_behind_one_call_of_a_user_who_has_sent_many(control, way):
    served, all_sent = [], threading.Event()

    async def main():
        loop, flooder, other = ControlLoop(control.controller), Turns(float), Turns(float)

        async def ask(turns, name):
            CALLERS_TURNS.set(turns)
            await way(loop, lambda _: all_sent.wait(30) and served.append(name))

        asked = asyncio.gather(*(ask(flooder, "flooder") for _ in range(20)), ask(other, "other"))
        asyncio.get_running_loop().call_soon(all_sent.set)
        await asked

    asyncio.run(main())
    assert served.index("other") == 1 and len(served) == 21


def test_refusals_come_at_once_until_there_have_been_hundreds(monkeypatch):
    pauses = []

    async def note(seconds):
        pauses.append(seconds)

    async def refuse(brake, times):
        for _ in range(times):
            await brake.before_refusing()

    monkeypatch.setattr(buckets, "asyncio", SimpleNamespace(sleep=note))
    monkeypatch.setattr(buckets, "time", SimpleNamespace(monotonic=lambda: 1.0))
    asyncio.run(refuse(brake := buckets.Brake(), 500))
    assert not pauses
    asyncio.run(refuse(brake, 2))
    assert pauses == [0.25, 0.25]
