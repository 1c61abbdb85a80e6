"""How long questions about the four measures take, after a year of made-up jobs on 10,000 GPUs.

python benchmarks/measures.py [--jobs 1000000] [--keep FOLDER]

The bar is on a year's question against a day's in the same database: its cost must not follow the period's length.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from itertools import islice
from pathlib import Path
from typing import Any

from rota._api.measures import Period, Scope
from rota._model.cluster import BudgetSpec, ClusterSpec, NodeSpec
from rota._model.units import DAY, HOUR, UNITS_PER_GPU
from rota._server.config.setup import Setup
from rota._server.control.controller import Present
from rota._server.monitoring.bookkeeping import commit_posting, prepare_posting
from rota._server.monitoring.measuring import Measurer
from rota._store.databases.opening import open_database
from rota._store.store import Store
from rota._store.utilisation import Busyness, HourKey, add_hours

START, YEAR = 1_800_000_000.0, 365 * DAY
QUEUED_PART = 10  # one job in this many comes again at the end, all within a minute, and waits
BAR = 5
CLUSTER = ClusterSpec(
    "large",
    tuple(NodeSpec(f"n{number}", 8) for number in range(1250)),
    tuple(BudgetSpec(f"team{team}", 1, tuple(BudgetSpec(f"p{n}", 1) for n in range(10))) for team in range(10)),
)
PROJECTS = list(CLUSTER.project_shares())
Row = tuple[float, list[Any], list[Any]]


def holder(number: int) -> tuple[str, str]:
    return PROJECTS[number % len(PROJECTS)], f"user{number}"


def journal(jobs: int) -> Iterator[Row]:
    """Only the fields that the books read. Each of 500 users works in one project."""
    draw, ends = random.Random(1), list[tuple[float, int]]()
    units = {path: round(CLUSTER.gpus * UNITS_PER_GPU * share) for path, _, share in CLUSTER.walk_budgets()}
    yield START, [], [{"type": "Allocated", "allocation": {"units_by_budget": units}}]
    for job in range(1, jobs + jobs // QUEUED_PART + 1):
        at = START + (YEAR * job / jobs if job <= jobs else YEAR + 60 * QUEUED_PART * (job - jobs) / jobs)
        while ends and ends[0][0] <= at:
            end, ended = heappop(ends)
            closed = {"type": "AttemptClosed", "job": ended, "outcome": "completed", "end": end}
            yield end, [], [closed, {"type": "JobMoved", "job": ended, "state": "completed"}]
        project, user = holder(draw.randrange(500))
        shape = {"roles": [{"gpus": 8, "nodes": 1}]}
        spec = {"id": job, "project": project, "user": user, "shape": shape, "min_runtime": 600, "grace": 30}
        decisions: list[Any] = [{"type": "JobMoved", "job": job, "state": "queued"}]
        if job <= jobs:
            members = [{"node": f"n{job % 1250}", "gpus": list(range(8))}]
            decisions.append({"type": "Start", "job": job, "members": members, "units": 8 * UNITS_PER_GPU})
            heappush(ends, (at + draw.uniform(60, 20 * HOUR), job))
        yield at, [{"type": "Submitted", "job": spec}], decisions


def fill(store: Store, setup: Setup, jobs: int, now: float) -> None:
    store.record_setup(START, setup.to_dict())
    rows = ((at, json.dumps(events), json.dumps(decisions)) for at, events, decisions in journal(jobs))
    with store.transaction() as connection:
        while batch := list(islice(rows, 10_000)):
            connection.exec_driver_sql("INSERT INTO steps (at, events, decisions) VALUES (?, ?, ?)", batch)
        for hour in range(int(START // HOUR), int(now // HOUR)):
            holders = random.Random(hour).sample(range(500), min(200, jobs // 5000 + 1))
            add_hours(connection, [(HourKey(hour, *holder(each), False), Busyness(HOUR, HOUR / 2)) for each in holders])
    began, commits, behind = time.process_time(), [], True
    while behind:
        posting, behind = prepare_posting(store, now)
        if posting:
            commits.append(cpu_time(lambda posting=posting: commit_posting(store, posting)))  # type: ignore[misc]
    print(
        f"reading the journal: {time.process_time() - began:.0f} s; longest commit {1000 * max(commits):.0f} ms",
        flush=True,
    )


def cpu_time(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def ask(measurer: Measurer) -> bool:
    questions: dict[str, Callable[[Period], object]] = {
        "the cluster's measures": lambda period: measurer.measures(Scope(), period),
        "the cluster's statement": lambda period: measurer.statement(Scope(), period),
        "the cluster's history": lambda period: measurer.history(Scope(), period),
        "a team's history": lambda period: measurer.history(Scope("team3"), period),
        "a user's measures": lambda period: measurer.measures(Scope(user="user7"), period),
    }
    met = True
    for name, question in questions.items():
        day, year = (
            min(cpu_time(lambda: question(Period(last=last))) for _ in range(3))  # noqa: B023
            for last in (DAY, YEAR - 1000)
        )
        met &= year <= BAR * day
        print(f"{name:26} a day {1000 * day:5.0f} ms, a year {1000 * year:5.0f} ms: {year / day:4.1f} (bar {BAR})")
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="a folder for the database, which a later run uses again")
    options = parser.parse_args()
    setup, now = Setup(CLUSTER, emulated=True), START + YEAR + 100
    with tempfile.TemporaryDirectory() as folder:
        store = Store(open_database((options.keep or Path(folder)) / "rota.db"))
        if store.last_setup() is None:
            fill(store, setup, options.jobs, now)
        met = ask(Measurer(Present(setup, store, now, ())))
        store.close()
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
