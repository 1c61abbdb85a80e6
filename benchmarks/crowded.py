"""A crowded cluster for dashboard.py: its database, made in bulk, and its server, whose jobs run on paper only.

python benchmarks/crowded.py HOME GPUS [--fleeting]
"""

import json
import random
import sys
import time
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from rota._api.request import JobRequest
from rota._api.startup import Settings, StartRequest
from rota._care.local import LocalCaretaker
from rota._executors.base import Ended
from rota._home import Home
from rota._model.units import DAY, HOUR, UNITS_PER_GPU, charge_for
from rota._scheduler.events import Exit
from rota._server import serve
from rota._server.config.setup import emulated_setup
from rota._server.control.controller import Controller
from rota._server.jobs.intake import Caller
from rota._server.monitoring.bookkeeping import commit_posting, prepare_posting
from rota._store.databases.opening import open_database
from rota._store.store import Store

PROJECTS = [f"group{group}/project{project}" for group in range(8) for project in range(8)]
USERS_EACH = 5
HISTORY = 180 * DAY
BOOKED = 8 * DAY
# GPUs, hours of minimum runtime, and how common it is.
_KINDS = [(1, 1, 30), (1, 0, 10), (2, 2, 20), (4, 4, 15), (4, 0, 4), (8, 4, 15), (16, 8, 4), (32, 8, 2)]
_KINDS_FOR_EACH_USER = 3
# What the store adds up as attempts end. None of these lasts more than five hours.
_USAGE_HOURS = """
    WITH later(hours) AS (VALUES (0), (1), (2), (3), (4), (5)),
    runs AS (
        SELECT project, owner, units,
            CAST(round(1000 * started_at) AS INT) start, CAST(round(1000 * ended_at) AS INT) stop
        FROM attempts JOIN jobs ON id = job_id WHERE units > 0
    ),
    parts AS (SELECT *, start / 3600000 + hours AS hour FROM runs CROSS JOIN later),
    cut AS (SELECT *, max(start, hour * 3600000) since, min(stop, (hour + 1) * 3600000) until FROM parts)
    INSERT INTO usage_hours SELECT hour, project, owner, 0, min(since), max(until), sum(units * (until - since))
    FROM cut WHERE since < until GROUP BY hour, project, owner
"""


def settings_for(gpus: int) -> Settings:
    nodes = [
        {"names": f"n{index:04}", "gpus": 8, "labels": {"pod": f"p{index // 128}", "rack": f"r{index // 16:02}"}}
        for index in range(gpus // 8)
    ]
    budgets: dict = {}
    for number, path in enumerate(PROJECTS):
        group, project = path.split("/")
        budgets.setdefault(group, {"share": 1, "children": {}})["children"][project] = {"share": 1 + number % 3}
    cluster = {"name": "crowded", "topology": ["pod", "rack"], "nodes": nodes, "budgets": budgets}
    return Settings(cluster, "/crowded.yaml", emulated=True)


class PaperExecutor:
    """Starts nothing, as no one machine could run thousands of jobs. A job ends when it is told to stop."""

    def start(self, on_ended, on_node=None) -> None:
        self._on_ended = on_ended

    def stop(self, job: int, attempt: int, *, terminate: bool = False) -> None:
        self._on_ended(Ended(job, attempt, time.time(), Exit.SUCCESS, 0))

    def read_log(self, *_) -> bytes:
        return b""

    def read_gpus(self, ranks, _window) -> dict:
        return {node: [(90,) * len(held.gpus) for held in own] for node, own in ranks.items()}

    def read_ensembles(self, attempts) -> dict:
        return {node: [[] for _ in own] for node, own in attempts.items()}

    def __getattr__(self, _name: str):
        return lambda *_, **__: None


def build(database: Path, gpus: int, queued: int, finished: int, history: float = HISTORY) -> None:
    """Rows are copies of those that a real controller wrote. The server then starts as many jobs as fit."""
    rng, now = random.Random(1), time.time()
    odds = [kind[2] for kind in _KINDS]
    owners = [
        (PROJECTS[user // USERS_EACH], f"user{user}", rng.choices(range(len(_KINDS)), odds, k=_KINDS_FOR_EACH_USER))
        for user in range(len(PROJECTS) * USERS_EACH)
    ]
    busy = [1 / (1 + place) ** 0.8 for place in range(len(owners))]  # a few people submit most of the jobs
    rng.shuffle(busy)
    samples, total = _samples(), finished + queued + gpus // 2
    rows = (
        _rows(job, samples[rng.choice(kinds)], project, user, now, finished, history, gpus // 8, rng)
        for job, (project, user, kinds) in enumerate(rng.choices(owners, busy, k=total), 1)
    )
    engine = open_database(database)
    with closing(engine.raw_connection()) as connection:
        connection.execute("PRAGMA synchronous=OFF")
        while batch := list(islice(rows, 20_000)):
            connection.execute("BEGIN")
            for table in ("jobs", "attempts", "labels"):
                if some := [each[table] for each in batch if table in each]:
                    places = ", ".join("?" * len(some[0]))
                    insert = f"INSERT INTO {table} ({', '.join(some[0])}) VALUES ({places})"
                    connection.executemany(insert, [tuple(row.values()) for row in some])
            connection.execute("COMMIT")
        connection.execute("UPDATE counters SET value = ? WHERE name = 'job'", [total])
        connection.execute(_USAGE_HOURS)
    engine.dispose()


def keep_books(database: Path, gpus: int) -> None:
    """For the last days only, as it is slow. measures.py shows what a longer period costs."""
    store, setup, now = Store(open_database(database)), emulated_setup(settings_for(gpus)), time.time()
    store.record_setup(now - BOOKED, setup.to_dict())
    units = {path: round(gpus * UNITS_PER_GPU * share) for path, _, share in setup.cluster.walk_budgets()}
    steps = [(now - BOOKED, [], [{"type": "Allocated", "allocation": {"units_by_budget": units}}])]
    with store.transaction() as connection:
        query = (
            "SELECT id, spec, submitted_at, members, units, ended_at FROM jobs LEFT JOIN attempts ON job_id = id "
            "WHERE id IN (SELECT job_id FROM attempts WHERE ended_at > ? UNION SELECT id FROM jobs WHERE state = ?)"
        )
        for job, spec, at, members, units, end in connection.exec_driver_sql(query, (now - BOOKED + DAY / 4, "queued")):
            decisions = [{"type": "JobMoved", "job": job, "state": "queued"}]
            steps.append((at, [{"type": "Submitted", "job": json.loads(spec)}], decisions))
            if end:
                decisions.append({"type": "Start", "job": job, "members": json.loads(members), "units": units})
                closed = {"type": "AttemptClosed", "job": job, "outcome": "completed", "end": end}
                steps.append((end, [], [closed, {"type": "JobMoved", "job": job, "state": "completed"}]))
        rows = [(at, *map(json.dumps, entries)) for at, *entries in sorted(steps, key=lambda step: step[0])]
        connection.exec_driver_sql("INSERT INTO steps (at, events, decisions) VALUES (?, ?, ?)", rows)
    behind = True
    while behind:
        posting, behind = prepare_posting(store, now)
        if posting:
            commit_posting(store, posting)
    store.close()


def _samples() -> list[tuple[dict, dict]]:
    """For each kind, the rows of a job that has completed and of its attempt."""
    with TemporaryDirectory() as folder:
        engine, setup = open_database(Path(folder, "rota.db")), emulated_setup(settings_for(128))
        caretaker = LocalCaretaker(setup.cluster, Path(folder), Path(folder))
        controller = Controller(setup, Store(engine), PaperExecutor(), caretaker, time.time)
        controller.recover()
        for gpus, hours, _ in _KINDS:
            request = JobRequest(["python", "train.py"], project=PROJECTS[0], gpus=gpus, min_runtime=hours * HOUR)
            job = controller.submit(replace(request, labels={"sweep": "SWEEP"}), Caller("USER", "/home/someone"))
            controller.report_end(Ended(job, 1, time.time(), Exit.FINISHED, 0))
            controller.advance()
        with engine.connect() as connection:
            jobs, attempts = (
                [dict(row) for row in connection.exec_driver_sql(f"SELECT * FROM {table} ORDER BY 1").mappings()]
                for table in ("jobs", "attempts")
            )
        engine.dispose()
    return list(zip(jobs, attempts, strict=True))


def _rows(
    job: int,
    sample: tuple[dict, dict],
    project: str,
    user: str,
    now: float,
    finished: int,
    history: float,
    nodes: int,
    rng: random.Random,
) -> dict[str, dict]:
    row, attempt = sample
    sweep = f"{user}-{job // 5000}"
    spec = row["spec"].replace(f'"id": {row["id"]},', f'"id": {job},', 1).replace(PROJECTS[0], project)
    row = row | {"id": job, "name": f"train-{job}", "project": project, "owner": user}
    row |= {"spec": spec.replace("USER", user), "program": row["program"].replace("SWEEP", sweep)}
    label = {"job_id": job, "key": "sweep", "value": sweep}
    if job > finished:
        at = now - HOUR / 2 + (job - finished) / 1000
        waiting = {"state": "queued", "reason": None, "attempt_count": 0}
        return {"jobs": row | waiting | dict.fromkeys(("submitted_at", "since", "queued_at"), at), "labels": label}
    start = now - DAY / 4 - history * (1 - job / finished)
    end = start + rng.uniform(0.1, 5) * HOUR
    members, first = json.loads(attempt["members"]), rng.randrange(nodes)
    members = [member | {"node": f"n{(first + rank) % nodes:04}"} for rank, member in enumerate(members)]
    attempt = attempt | {"job_id": job, "members": json.dumps(members), "started_at": start, "ended_at": end}
    attempt |= {"protected_until": start, "charge": charge_for(attempt["units"], start, end)}
    return {
        "jobs": row | {"submitted_at": start, "queued_at": start, "since": end},
        "attempts": attempt,
        "labels": label,
    }


class FleetingExecutor(PaperExecutor):
    """A job has finished as soon as it is launched."""

    def launch(self, launch) -> None:
        self._on_ended(Ended(launch.job, launch.attempt, time.time(), Exit.FINISHED, 0))


def _paper_engine(setup, home, *_):
    executor = FleetingExecutor() if "--fleeting" in sys.argv else PaperExecutor()
    return executor, LocalCaretaker(setup.cluster, home.repairs, setup.working_folder)


if __name__ == "__main__":
    serve.engine_for = _paper_engine
    request = StartRequest(settings_for(int(sys.argv[2])), port=0)
    serve.serve(Home(Path(sys.argv[1])), request, on_ready=lambda: print("ready", flush=True))
