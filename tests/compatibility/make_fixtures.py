"""Writes this version's fixtures from real runs. Run as root: python -m tests.compatibility.make_fixtures

It is for a release that changes a stored format. A version's folder is written once, and never again.
"""

import gzip
import hashlib
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

import rota
from rota._hardware.cards.costs import Cost, store_cost
from rota._hardware.cards.keeper import Keeper
from rota._hardware.cards.opening import open_emulated
from rota._mig.agent.network import SHAPES
from rota._mig.agent.weights import write_weights
from rota._model.geometry import Spot
from rota._slurm.commands import folder as stand_ins
from rota._store.databases.opening import open_database
from rota._store.schema import metadata
from rota._store.server_tokens import record_server_token
from rota._store.store import Store
from rota.ensemble import Executor
from tests.compatibility import readings
from tests.support.agents import Agents
from tests.support.checkouts import repository
from tests.support.live import Live, held_until
from tests.support.people import add_user, api
from tests.support.runs import PATIENCE, bash, until

STAGE, HOST = Path("/tmp/rota-fixtures"), "fixtures"  # these end up in the files, and say nothing of the machine
CHECKOUT = Path(__file__).parents[2]
LATER = round(time.time()) + 3600 * 86400  # as far ahead as anything may be planned
CLUSTER = """\
name: kept
topology: [rack]
nodes:
  - {names: "n[1-3]", gpus: 2, gpu_type: H100, labels: {rack: r1}}
  - {names: sliced, gpus: 1, gpu_type: A100, mig: all, labels: {rack: r2}}
budgets:
  language: {share: 3, children: {pretrain: 3, evals: 1}}
  vision: 1
monitoring: {sample_every: 0.5s, idle_after: 1s, startup: 0s}
notices: {chat: {url_file: /no/such/webhook}}
"""
KEEP_ALL = "retention: {snapshots: forever}\n"
COMMANDS = "".join(
    f"{'until [ -e go ]; do sleep 0.05; done; ' * (task > 3)}echo {task} >> ran; echo output of {task}\n"
    for task in range(1, 7)
)


def write_home(live: Live, out: Path) -> None:
    facts, jobs = {"began": time.time(), "later": LATER}, {}
    _prune_a_past(live)
    _run_as_owner(live, jobs, facts)
    facts["token"] = add_user(live, "researcher", member_of=["vision", "language/evals"], lifetime=None)
    add_user(live, "lead", manages=["language"], lifetime=None)
    with rota.Client(live.home.address().url, facts["token"]) as researcher:
        researcher.set_secret("API_KEY", "not a real secret")
        researcher.ask_for_budget("vision", "40%", "A deadline")
        _change_the_cluster(live)
        _leave_unfinished(live, researcher, jobs)
    with api(live, facts["token"]) as browser:
        facts["session"] = browser.post("/sessions").json()["secret"]
    live("login", live.home.address().url, "--token", facts["token"], ROTA_HOME=str(out / "client"))
    (out / "files/budgets.yaml").write_text(live("budget", "export").stdout)
    live("export", "--now", out / "exported")
    until(lambda: _rows(live, "book_jobs"))
    facts |= {"ended": time.time(), "jobs": jobs}
    live("down")
    (live.folder / "stop").touch()
    until((live.home.runs / f"{jobs['outlives the server']}.1/0/end.json").exists)
    until(lambda: not live.processes())
    with closing(Store(open_database(live.home.database))) as store:
        record_server_token(store, live.home)  # as a server does where a standby may share its database
    if empty := [table for table in metadata.tables if not _rows(live, table)]:
        raise SystemExit(f"Put something in these tables too: {', '.join(empty)}")
    with closing(sqlite3.connect(live.home.database)) as database:
        database.execute("VACUUM")
    left_out = shutil.ignore_patterns("*.lock", "server.log", "mig", "control", "door", "requeue")
    shutil.copytree(live.home.path, out / "home", ignore=left_out)
    (out / "facts.json").write_text(json.dumps(facts, indent=1) + "\n")


def _prune_a_past(live: Live) -> None:
    """Enough jobs for the books to strike balances, of which retention then leaves only that."""
    live.up(CLUSTER + "policy: {lookback: 1m}\nretention: {jobs: 1m}\n")
    live.client.pause()
    for _ in range(2):
        live.client.cancel_array(live.client.job(live.submit("true", array="1-150")).array.id)
    time.sleep(60)  # the shortest retention
    until(lambda: _rows(live, "book_balances") and not _rows(live, "jobs"))
    live("config", "apply", live.write("cluster.yaml", CLUSTER + KEEP_ALL), "--yes")
    live.client.unpause()


def _run_as_owner(live: Live, jobs: dict, facts: dict) -> None:
    def run(name: str, *command: str, **fields: object) -> rota.Job:
        request = rota.JobRequest(command, name=name, **{"project": "vision", "folder": str(live.folder)} | fields)
        jobs[name] = live.client.submit(request, clean_env=True).id
        return live.client.wait(jobs[name], PATIENCE)

    run("completed", "echo", "héllo", labels={"sweep": "first"}, notify=["end"])
    run("failed", *bash("echo attempt $ROTA_ATTEMPT; exit 3"), project="language/pretrain", min_runtime=0)
    run("gang", *bash("echo rank $ROTA_NODE_RANK"), gpus=4, nodes=2, pack=("rack",))
    run("sliced", "true", slices=2)
    live.write("tasks.txt", "true\ntrue\n")
    run("ensemble", *bash("rota ensemble run tasks.txt --quiet"), env={"PATH": f"{Path(sys.executable).parent}:/bin"})
    code = repository(live.folder / "code", {"train.sh": "echo frozen\n"})
    facts["snapshot"] = run("snapshot", "sh", "train.sh", snapshot=True, folder=str(code)).code.snapshot.digest
    jobs["idle"] = live.submit(*bash('ln -s 0 "$ROTA_RUN_DIR/utilisation"; sleep 600'), name="idle", gpus=1)
    until(lambda: live.client.job(jobs["idle"]).warnings)
    live.client.cancel(jobs["idle"])
    live.client.wait(jobs["idle"], PATIENCE)


def _change_the_cluster(live: Live) -> None:
    client = live.client
    client.change_budgets(rota.BudgetProposal([rota.BudgetEdit("audio", "create", "10%")], reason="A new group"))
    client.change_budgets(rota.BudgetProposal([rota.BudgetEdit("language/evals", share=2)], until=LATER))
    client.drain("n3", reason="A loose cable")
    client.plan_maintenance("n2", start=LATER, until=LATER + 3600, reason="Firmware")
    revoked = live.json("token", "create", "--user", "lead", "--label", "lost", "--expires", "never")
    live("token", "revoke", revoked["token"]["id"])


def _leave_unfinished(live: Live, researcher: rota.Client, jobs: dict) -> None:
    def submit(name: str, *command: str, **fields: object) -> int:
        request = rota.JobRequest(command, name=name, **{"project": "vision", "folder": "/"} | fields)
        jobs[name] = researcher.submit(request, clean_env=True).id
        return jobs[name]

    live.until_ready(submit("outlives the server", *held_until("stop"), folder=str(live.folder)))
    live.client.pause("An upgrade")
    waiting = submit("waiting", *bash('echo "$GREETING ${#API_KEY}"'), env={"GREETING": "hi"}, secrets=["API_KEY"])
    submit("dependent", "true", after=[waiting], project="language/evals")
    submit("held", "true", hold=True)
    jobs["array"] = researcher.job(submit("array", *bash("echo task $ROTA_ARRAY_INDEX"), array="0-1%1")).array.id


def _rows(live: Live, table: str) -> int:
    with closing(sqlite3.connect(live.home.database)) as reader:
        return reader.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def write_ensembles(live: Live, out: Path) -> None:
    """One of commands, killed after three of its six tasks; and one of Python calls."""
    live.write("commands.txt", COMMANDS)
    live.spawn("ensemble", "run", "commands.txt", "--workers", 1, "--journal", "commands.journal")
    until((live.folder / "ran").exists)
    until(lambda: live.json("ensemble", "status", "commands.journal")["succeeded"] == 3)
    for process in live.processes():
        with suppress(psutil.NoSuchProcess):
            process.kill()
    with Executor(workers=1, journal=live.folder / "calls.journal") as executor:
        results = [executor.submit(os.urandom, size).result().hex() for size in (8, 9)]
    live.write("calls.json", json.dumps(results) + "\n")
    shutil.copytree(live.folder, out / "ensemble")


def write_tools(live: Live, out: Path) -> None:
    shutil.copytree(Path(__file__).with_name("samples"), out / "files")
    shutil.copytree(CHECKOUT / "examples/sizing/pilot", live.folder / "pilot")
    pilot = ["--model=llama3-8b", "--seq=8192", "--global-batch=64", "--sharding=zero3", "--recompute=full"]
    live("size", "pilot", *sorted(live.folder.glob("pilot/*")), *pilot, "--out", out / "files/calibration.yaml")
    live.write("jobs.csv", "id,submit,start,duration,gpus,project\n1,0,5,600,1,vision\n2,60,605,900,2,language\n")
    live("import", "csv", "jobs.csv", "--out", out / "imported")
    live.write("tasks.csv", "task,1,command\nfirst,0.1,echo first >> ran\nsecond,0.1,test -e go\n")
    live("mig", "run", "tasks.csv", "--emulate", "A100", "--logs", out / "mig/logs", status=1)
    shutil.copy(live.folder / "tasks.csv", out / "mig")
    card = open_emulated("A100", out / "mig/cards", time_scale=0)
    Keeper(card, out / "mig/cards", name="fixture").create(Spot(3, 4), "job 7")
    store_cost(out / "mig/cards", card.uuid, Cost(3, 0.25, 0.5))
    pattern = {name: np.arange(np.prod(shape)).reshape(shape) % 3 / 64 for name, shape in SHAPES.items()}
    write_weights(out / "mig/weights.json", pattern, {"by": "a pattern, which packs small"})
    with mock.patch.object(sys, "executable", "/usr/bin/python3"):
        stand_ins.install(out / "slurm-bin")
    (out / "completion.bash").write_text(live("--show-completion", "bash").stdout)


def write_node(folder: Path, out: Path) -> None:
    """A node's share of a job that ended while no server ran."""
    with Agents(folder, nodes=1) as agents:
        job = agents.launch_until_ready(held_until("go"))
        agents.kill_server()
        (agents.folder / "go").touch()
        until((agents.run_folder(job) / "end.json").exists)
        shutil.copytree(agents.root / "n0", out / "node", ignore=shutil.ignore_patterns("control", "door", "requeue"))


def finish(out: Path, scratch: Path) -> None:
    for path in [path for path in out.rglob("*") if path.is_file()]:
        if path.suffix == ".lock":
            path.unlink()
        elif found := [each for each in (str(CHECKOUT), sys.prefix) if os.fsencode(each) in path.read_bytes()]:
            raise SystemExit(f"{path} has a path of this machine: {found[0]}")
        elif path.stat().st_size > 50_000:
            Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
            path.unlink()
    expected = {"files": readings.files(readings.unpacked(out, scratch / "files"))}
    with Live(scratch) as live:
        readings.unpacked(out, scratch)
        live("up", "--detach")
        expected["served"] = readings.served(live, readings.facts_of(scratch))
    lines = (
        f"{json.dumps(f'{part} {key}')}: {json.dumps(value)}"
        for part in expected
        for key, value in expected[part].items()
    )
    assert all(expected["files"].values()), "a reading found nothing"
    (out / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    (out / "SHA256SUMS").write_text(readings.checksums(out))


def _stage(name: str) -> Path:
    (STAGE / name).mkdir()
    return STAGE / name


def main() -> None:
    if (target := readings.FIXTURES / rota.__version__).exists():
        raise SystemExit(f"{target} is there, and a released version's fixtures are never written again.")
    if socket.gethostname() != HOST:
        script = f'hostname {HOST} && exec "$0" -m {__spec__.name}'
        raise SystemExit(subprocess.call(["unshare", "--uts", "sh", "-c", script, sys.executable]))
    os.umask(0o022)
    STAGE.mkdir()
    try:
        plain = {"PATH": "/usr/bin:/bin", "HOME": str(STAGE), "LANG": "C.UTF-8", "ROTA_TEST_COLD": "1"}
        with mock.patch.dict(os.environ, plain, clear=True):
            out = _stage("out")
            for write in (write_tools, write_ensembles, write_home):
                with Live(_stage(write.__name__)) as live:
                    live.folder = live.folder.rename(live.root / "lab")
                    write(live, out)
            write_node(_stage("node"), out)
            finish(out, _stage("reading"))
        shutil.copytree(out, target)
        with readings.RELEASED.open("a") as released:
            print(
                f"{hashlib.sha256((out / 'SHA256SUMS').read_bytes()).hexdigest()}  {target.name}/SHA256SUMS",
                file=released,
            )
    finally:
        shutil.rmtree(STAGE)


if __name__ == "__main__":
    main()
