"""Secrets and inherited variables reach a job, and nothing else."""

import hashlib
import os
import pty
import sqlite3
import subprocess
from contextlib import closing
from textwrap import indent

from tests.support.people import OWNER, SHARED_ACCOUNT, add_user, api
from tests.support.runs import PATIENCE, until

MARK = "mArKeD"
SECRET, TOKEN, PLAIN = (f"{MARK}-{what}-4f9c" for what in ("secret", "token", "plain"))
USERS = {
    "author": {"project": "language/pretrain"},
    "colleague": {"project": "language/pretrain"},
    "manager": {"manages": ["language"]},
    "operator": {"operator": True},
}
# It proves that it has all three, and prints two of them, one a letter at a time.
CARELESS = """\
echo -n "$DB$HF_TOKEN$PLAIN" | sha256sum; echo "$HF_TOKEN" >&2
for ((i = 0; i < ${#DB}; i++)); do echo -n "${DB:i:1}"; sleep 0.005; done; echo; echo ready
[ $ROTA_ATTEMPT.$ROTA_NODE_RANK = 2.0 ] || sleep 100; exit 3
"""


def set_secret(live, name, value, **variables):
    command = [*live.program, "secret", "set", name]
    subprocess.run(command, input=f"{value}\n", env=live.env | variables, text=True, check=True, capture_output=True)


def digest_seen(lab, name):
    job = lab.submit("sh", "-c", f'printf %s "${name}" | sha256sum', secrets=[name])
    return lab.log(lab.client.wait(job, PATIENCE).id)


def digest(text):
    return f"{hashlib.sha256(text.encode()).hexdigest()}  -\n"


def test_a_secret_is_set_from_a_prompt_a_pipe_or_a_file_and_never_from_an_argument(lab):
    set_secret(lab, "PIPED", "through a pipe")
    lab("secret", "set", "FILED", "--file", lab.write("key", "two\nlines\n"))
    ours, theirs = pty.openpty()
    options = {"stdin": theirs, "stderr": theirs, "env": lab.env, "start_new_session": True}
    with subprocess.Popen([*lab.program, "secret", "set", "TYPED"], **options), os.fdopen(ours, "r+b", 0) as terminal:
        os.close(theirs)
        shown = b""
        for awaited, keys in ((b"(not shown): ", b"at a prompt\n"), (b"is set", b"")):
            while awaited not in shown:
                shown += terminal.read(1000)
            terminal.write(keys)
    assert b"at a prompt" not in shown
    values = {"FILED": "two\nlines", "PIPED": "through a pipe", "TYPED": "at a prompt"}
    assert [secret["name"] for secret in lab.json("secret", "list")] == list(values)
    assert {name: digest_seen(lab, name) for name in values} == {name: digest(text) for name, text in values.items()}
    for mistake in (["KEY", "hunter2"], ["KEY=hunter2"], ["KEY", "--value=hunter2"]):
        message = lab.refused("secret", "set", *mistake)
        assert "never an argument" in message
        assert "hunter2" not in message
    for name in values:
        lab.client.remove_secret(name)


def test_a_waiting_job_keeps_its_secret_from_being_removed_and_gets_its_newest_value(lab):
    lab.write("job.yaml", 'command: printf %s "$KEY" | sha256sum\nproject: vision\nsecrets: [KEY]')
    assert "not one of yours" in lab.refused("run", "job.yaml")
    lab.client.set_secret("KEY", "the first")
    job = int(lab("run", "job.yaml", "--hold", "--detach").stdout)
    assert f"still needed by job {job}" in lab.refused("secret", "remove", "KEY")
    lab.client.set_secret("KEY", "the second")
    lab.client.release(job)
    lab.client.wait(job, PATIENCE)
    assert lab.log(job) == digest("the second")
    lab("secret", "remove", "KEY")
    assert lab.client.secrets() == []


def every_answer(live, token, job):
    places = {"job_id": job, "attempt": 1, "user_id": "author", "array_id": job, "change_id": 1}
    with api(live, token) as http:
        routes = http.get("/openapi.json").json()["paths"]
        paths = [path.removeprefix("/api/v1").format(**places) for path in routes if "get" in routes[path]]
        assert {"/secrets", "/audit", "/export/state", f"/jobs/{job}/why"} <= set(paths)
        answers = {path: http.get(path).text for path in paths}
        for path in ("/jobs", "/dry-run", "/secrets"):
            for body in ({"command": ["x"], "inherited_env": {"A": f"{PLAIN}\0"}}, {"name": "A", "value": [SECRET]}):
                answers[f"{path} {list(body)}"] = http.post(path, json=body).text
    return answers


def every_trace(live, tokens, job):
    """By where it was found. The database's files are left out, and its two tables of values."""
    found = {(who, path): text for who in tokens for path, text in every_answer(live, tokens[who], job).items()}
    with closing(sqlite3.connect(f"file:{live.home.database}?mode=ro", uri=True)) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        for table in tables - {"secrets", "environments"}:
            found[table] = repr(database.execute(f"SELECT * FROM {table}").fetchall())
    for path in live.root.rglob("*"):
        if path.is_file() and not path.name.startswith(live.home.database.name):
            found[path] = path.read_text(errors="replace")
    return found | {process: repr(process.cmdline()) for process in live.processes() if process.name() != "sleep"}


def test_marked_values_appear_nowhere_through_preemption_and_failure(live):
    live.cold = True
    live.up()
    with api(live) as owner:
        owner.post(f"/users/{OWNER}", json=SHARED_ACCOUNT).raise_for_status()
    tokens = {name: add_user(live, name, **fields) for name, fields in USERS.items()} | {"owner": live.home.token()}
    author = {"ROTA_TOKEN": tokens["author"]}
    set_secret(live, "DB", SECRET, **author)
    live.write("job.yaml", "folder: /\nsecrets: [DB]\ngpus: 8\nmin_runtime: 0\ncommand: |\n" + indent(CARELESS, "  "))
    job = int(live("run", "job.yaml", "--detach", HF_TOKEN=TOKEN, PLAIN=PLAIN, **author).stdout)
    live.until_ready(job)
    traces = [every_trace(live, tokens, job)]
    live("export", live.folder / "running", "--now")

    live.client.wait(live.submit("/bin/true", gpus=8, folder="/"), PATIENCE)
    ended = live.client.wait(job, PATIENCE)
    assert [attempt.outcome for attempt in ended.attempts] == ["preempted", "failed"]
    assert live.log(job) == f"{digest(SECRET + TOKEN + PLAIN)}[hidden]\n[hidden]\nready\n" * 2
    live("export", live.folder / "ended")
    traces.append(every_trace(live, tokens, job))
    traces.append({command: repr(live(command, job)) for command in ("show", "why")})
    assert [where for found in traces for where, text in found.items() if MARK in text] == []
    assert '"DB"' in traces[1]["author", "/secrets"]
    assert '"DB"' not in traces[1]["operator", "/secrets"] + traces[1]["colleague", f"/jobs/{job}"]

    with api(live) as owner:
        owner.post("/users/author/remove", json={}).raise_for_status()
    live("down")
    until(lambda: not live.home.claimed())
    assert not [path for path in live.home.path.rglob("*") if path.is_file() and MARK.encode() in path.read_bytes()]
