import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.live import held_until

JOB = {"command": ["true"], "project": "vision"}


@pytest.fixture
def http(lab):
    headers = {"Authorization": f"Bearer {lab.home.token()}", "Content-Type": "application/json"}
    url = f"{lab.home.address().url}/api/v1"
    with httpx.Client(base_url=url, headers=headers, trust_env=False, verify=False, timeout=60) as http:
        yield http


def problem(response):
    assert set(response.json()) == {"error"}
    return response.status_code, response.json()["error"]["code"]


@pytest.mark.parametrize("authorization", [b"", b"Bearer", b"Bearer wrong", b"Basic abc", b"Bearer \xff"])
def test_every_route_but_liveness_needs_the_token(http, authorization):
    paths = http.get("/openapi.json").json()["paths"]
    routes = {(method, re.sub(r"{\w+}", "1", path.removeprefix("/api/v1"))) for path in paths for method in paths[path]}
    for method, path in routes - {("get", "/live")} | {("get", "/openapi.json"), ("get", "/nowhere")}:
        assert problem(http.request(method, path, headers={"Authorization": authorization})) == (401, "unauthorized")
    assert http.get("/live", headers={"Authorization": authorization}).status_code == 200


def test_openapi_describes_the_jobs_and_the_token(http):
    document = http.get("/openapi.json").json()
    assert {"command", "pack", "roles"} <= document["components"]["schemas"]["JobRequest"]["properties"].keys()
    assert document["components"]["securitySchemes"]["token"]["scheme"] == "bearer"


@pytest.mark.parametrize("page", ["/docs", "/redoc", "/api/v1/docs"])
def test_there_is_no_page_that_loads_scripts_from_elsewhere(http, page):
    assert problem(http.get(http.base_url.copy_with(path=page))) == (404, "not_found")


@pytest.mark.parametrize(
    "fields",
    [
        {"gpus": 2**63},
        {"gpus": 10**400},
        {"nodes": 2**63},
        {"gpus": 2**63, "nodes": 2**63},
        {"cpus": 10**30},
        {"gpus": 1.5},
        {"priority": -(2**63)},
        {"after": [2**63]},
        {"min_runtime": float("nan")},
        {"min_runtime": 10**400},
        {"grace": float("inf")},
        {"time_limit": -1},
        {"command": "true"},
        {"command": []},
        {"command": ["a\0b"]},
        {"command": ["\ud800"]},
        {"command": ["x" * 200_000]},
        {"env": {"A": "\0"}},
        {"env": {"\ud800": 1}},
        {"env": {"A": 1}},
        {"folder": "/\0"},
        {"name": "\udcff"},
        {"project": "\udcff"},
        {"signal": "\udcff"},
        {"gpu_type": "\0"},
        {"\udcff": 1},
    ],
    ids=lambda fields: ascii(fields)[:40],
)
def test_a_bad_field_is_answered_as_bad_input(http, fields):
    assert problem(http.post("/jobs", content=json.dumps(JOB | fields))) == (400, "bad_input")


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"null", b"\xff\xfe\xfd", b"[" * 100_000, b"9" * 5000], ids=len)
def test_a_body_that_is_no_job_is_answered_as_bad_input(http, body):
    assert problem(http.post("/jobs", content=body)) == (400, "bad_input")


@pytest.mark.parametrize(
    "path",
    [
        f"/jobs/{2**63}",
        "/jobs/-1",
        "/jobs/%00",
        "/jobs/1?wait=nan",
        "/jobs?limit=1001",
        "/jobs?state=asleep",
        f"/queue?cursor={2**63}",
        f"/jobs/1/attempts/1/log?offset={2**63}",
    ],
)
def test_a_bad_parameter_is_answered_as_bad_input(http, path):
    assert problem(http.get(path)) == (400, "bad_input")


def test_an_unknown_field_is_answered_with_the_nearest_one(http):
    assert "Did you mean 'gpus'?" in http.post("/jobs", json=JOB | {"gpu": 1}).json()["error"]["message"]


def test_a_command_sent_as_one_string_is_refused_in_plain_words(http):
    answer = http.post("/jobs", json=JOB | {"command": "python train.py"})
    assert answer.json()["error"]["message"] == "command: a list is needed, not a string."


def test_a_role_is_checked_like_a_job(http):
    answer = http.post("/jobs", json=JOB | {"roles": [{"name": "x", "pack": "node", "gpu": 1}]})
    assert answer.json()["error"]["message"] == "Unknown field 'roles.0.gpu'. Did you mean 'gpus'?"


def test_a_body_over_the_limit_is_refused_even_without_a_stated_length(http):
    assert problem(http.post("/jobs", content=(b" " * (1 << 20) for _ in range(5)))) == (413, "too_large")


def test_what_does_not_exist_is_not_found(http, lab):
    job = lab.submit("true")
    for path in ("/jobs/99999", f"/jobs/{job}/attempts/2/log", f"/jobs/{job}/attempts/1/log?rank=1"):
        assert problem(http.get(path)) == (404, "not_found")


def test_no_answer_and_no_log_of_the_servers_holds_a_jobs_environment(http, lab):
    request = JOB | {"command": ["sleep", "60"], "env": {"KEY": "swordfish", "PATH": "/usr/bin:/bin"}}
    answers = [http.post("/jobs", json=body) for body in (request, request | {"gpus": "many"})]
    job = answers[0].json()["id"]
    answers += [http.get(path) for path in ("/jobs", "/queue", f"/jobs/{job}", f"/jobs/{job}/why")]
    assert not any("swordfish" in text for text in (*(each.text for each in answers), lab.home.server_log.read_text()))


def test_simultaneous_requests_with_one_key_make_one_job(http):
    def submit(_):
        return http.post("/jobs", json=JOB, headers={"Idempotency-Key": "once"}).json()["id"]

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(submit, range(8)))) == 1


def test_lists_come_in_pages_newest_first(http, lab):
    ids = [lab.submit("true") for _ in range(3)]
    first = http.get("/jobs?limit=2").json()
    second = http.get(f"/jobs?limit=1&cursor={first['next']}").json()
    assert [job["id"] for job in first["jobs"] + second["jobs"]] == ids[::-1]


def test_a_waiting_request_is_held_until_the_job_changes(http, lab):
    job = lab.client.job(lab.submit(*held_until("changes")))
    began = time.monotonic()
    assert http.get(f"/jobs/{job.id}?revision={job.revision}&wait=0.2").json()["state"] == "running"
    assert time.monotonic() - began >= 0.2
    lab.write("changes")
    assert http.get(f"/jobs/{job.id}?revision={job.revision}&wait=50").json()["state"] == "completed"
    assert time.monotonic() - began < 25


def test_many_waiting_requests_do_not_hold_up_others(http, lab):
    job = lab.client.job(lab.submit(*held_until("crowd")))
    with ThreadPoolExecutor(60) as pool:
        waiting = [pool.submit(http.get, f"/jobs/{job.id}?revision={job.revision}&wait=50") for _ in range(60)]
        assert lab.client.wait(lab.submit("touch", "crowd"), timeout=25).state == "completed"
        assert {each.result().json()["state"] for each in waiting} == {"completed"}
