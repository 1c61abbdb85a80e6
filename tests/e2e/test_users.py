"""An operator shares a server, and others log in, through the real command."""

import json
import shlex
import subprocess

import pytest

from tests.support.live import held_until
from tests.support.people import OWNER, SHARED_ACCOUNT, add_user, api, needs_accounts
from tests.support.runs import until

ID = ("--", "/usr/bin/id", "-un")


def submit_as(live, token, *command, **fields):
    with api(live, token) as http:
        return http.post("/jobs", json={"command": command, "folder": "/", "grace": 0, **fields})


@needs_accounts
def test_a_new_user_logs_in_with_the_printed_line_and_runs_as_their_own_account(live):
    live.up()
    line = live("user", "add", "ada", "--account", "nobody", "--project", "vision").stdout
    ada = {"ROTA_HOME": str(live.root / "ada")}
    pasted = line.replace("rota login", f"{shlex.join(live.program)} login")
    assert "as ada" in subprocess.run(["sh", "-c", pasted], env=live.env | ada, capture_output=True, text=True).stderr
    login = live.root / "ada" / "login.json"
    assert (login.stat().st_mode & 0o777, json.loads(login.read_text())["format"]) == (0o600, 1)

    live("down")
    live("up", "--detach")  # on the same port
    live.write("job.yaml", "command: [/usr/bin/id, -un]\nfolder: /\n")
    assert live("run", "job.yaml", **ada).stdout == "nobody\n"
    assert [path.name for path in login.parent.iterdir()] == ["login.json"]  # so no personal server was started
    assert "You may submit to vision" in live("run", "--project", "language/evals", *ID, status=1, **ada).stderr
    assert "needs a token" in live("queue", status=1, ROTA_URL="http://127.0.0.1:1", **ada).stderr

    live("token", "revoke", json.loads(live("whoami", "--json", **ada).stdout)["token"]["id"], **ada)
    assert "has been revoked" in live("queue", status=1, **ada).stderr
    live("logout", **ada)
    assert not login.exists()
    done = [(entry["user"], entry["action"]) for entry in live.json("audit") if entry["outcome"] == "done"]
    assert done == [("ada", "revoke_token"), ("ada", "submit_job"), (OWNER, "stop_server"), (OWNER, "add_user")]


@needs_accounts
def test_no_job_runs_as_root_once_there_is_a_second_user(live):
    live.up()
    running = live.submit(*held_until("go"), gpus=8)
    waiting = live.submit("/usr/bin/id", "-un", folder="/", gpus=8, after=[running])
    add = ("user", "add", "ada", "--account", "nobody", "--project", "vision")
    assert "jobs 1 and 2 would" in live.refused(*add)
    assert "job 1 running" in live.refused("user", "set", OWNER, "--account", "daemon")
    live.client.drain("all")
    live.write("go")
    live.client.wait(running, 60)
    assert "job 2 would" in live.refused(*add)
    live("user", "set", OWNER, "--account", "daemon")
    live(*add)
    live.client.resume("all")
    live.client.wait(waiting, 60)
    assert live.log(waiting) == "daemon\n"


@needs_accounts
def test_an_account_must_exist_and_be_neither_roots_nor_another_users(live):
    live.up()
    add_user(live, "ada", account="nobody", project="vision")
    refusals = {"root": "user id 0", "no-such-account": "there is no account", "nobody": "also the account of ada"}
    with api(live) as owner:
        for account, cause in refusals.items():
            assert cause in owner.post("/users", json={"name": "bob", "account": account, "operator": True}).text
        as_root = {"name": "bob", "account": "root", "operator": True, "unseparated": True}
        assert "user id 0" in owner.post("/users", json=as_root).text
    assert f"rota user set {OWNER} --account" in submit_as(live, None, "true", project="vision").text


def test_a_removed_users_jobs_are_settled_and_the_owner_stays(live):
    live.up()
    tokens = {name: add_user(live, name, project="vision") for name in ("ada", "bob")}
    jobs = {
        name: [submit_as(live, tokens[name], "/bin/sleep", "300", gpus=n).json()["id"] for n in (4, 8)]
        for name in tokens
    }
    assert "--cancel-jobs or --let-finish" in live.refused("user", "remove", "ada")
    assert live.json("user", "remove", "ada", "--let-finish")["finishing"] == jobs["ada"]
    assert live.json("user", "remove", "bob", "--cancel-jobs")["cancelled"] == jobs["bob"]
    until(lambda: [job.id for job in live.client.queue()] == jobs["ada"])
    assert {submit_as(live, token, "true").status_code for token in tokens.values()} == {401}
    with api(live) as owner:
        assert owner.post(f"/users/{OWNER}/remove", json={}).status_code == 400
        assert owner.post(f"/users/{OWNER}", json={"operator": False}).status_code == 400
        assert owner.post("/users", json={"name": "ada", "operator": True, **SHARED_ACCOUNT}).json()["warnings"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("login", "head:7600", "--token", "x"), "not a server's address"),
        (("login", "http://127.0.0.1:1"), "No token was given"),
        (("audit", "--since", "yesterday"), "--since"),
        (("token", "create", "--expires", "30"), "--expires"),
    ],
)
def test_bad_input_gets_one_message(live, arguments, cause):
    assert cause in live.refused(*arguments)
