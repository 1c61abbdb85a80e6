"""A server's ledger and measures against the referee's figures for the same schedule."""

import csv
import json
import random
import subprocess
import sys
from collections import Counter
from heapq import heappop, heappush
from itertools import count

import pytest
import yaml

from rota._api.measures import Period, Scope
from rota._api.nodes import NodeOrder, ResumeOrder
from rota._api.request import JobRequest
from rota._executors.base import Ended
from rota._export.scenarios import export_history
from rota._files.scenario_folder import write_folder
from rota._model.cluster import BudgetSpec, ClusterSpec, NodeSpec, NodeState
from rota._model.jobs import JobState
from rota._model.units import HOUR, gpu_hours
from rota._scheduler.events import Exit
from rota._server.answers import exports
from rota._server.config.setup import Setup
from rota._server.jobs.intake import Caller
from rota._server.monitoring.measuring import Measurer
from tests.support.books import post_books
from tests.support.reference import REFEREE, needs

STOP_TIME = 30
LENGTH, MEASURE_FROM = 30 * HOUR, 2.5 * HOUR
CLUSTER = ClusterSpec(
    "lab",
    tuple(NodeSpec(f"n{index}", 8) for index in range(4)),
    (BudgetSpec("a", 5, (BudgetSpec("x", 2), BudgetSpec("y", 1))), BudgetSpec("b", 3), BudgetSpec("c", 2)),
)


class BusyDay:
    """Plays the users, the nodes and the jobs' processes to a real controller."""

    def __init__(self, control):
        self.control, self.agenda, self.order = control, [], count()
        self.left, self.seen = {}, set()
        draw, origin = random.Random(1), control.now
        for at in [0, *(draw.randrange(int(LENGTH)) for _ in range(55))]:
            request = JobRequest(
                ["train"],
                project=draw.choice(["a/x", "a/x", "a/y", "b", "c"]),
                gpus=draw.choice([1, 2, 4, 8, 16]),
                min_runtime=draw.choice([0, 600, HOUR, 4 * HOUR]),
                resumable=draw.random() < 0.8,
            )
            self.plan(origin + at, self.submit, request, draw.choice(["ann", "bo"]), draw.randrange(300, 30000))
        for node, state, at in ("n0", NodeState.DOWN, 8), ("n1", NodeState.DRAIN, 14), ("n2", NodeState.DOWN, 21):
            self.plan(origin + at * HOUR + 7, lambda *order: control.orders.take_out(*order), state, NodeOrder((node,)))
            self.plan(origin + (at + 5) * HOUR, lambda order: control.orders.resume(order), ResumeOrder((node,)))
        for at in 3, 11, 25:
            self.plan(origin + at * HOUR, lambda: post_books(control.store, control.now))
        self.plan(origin + 17 * HOUR, control.start)  # a restart

    def plan(self, at, act, *arguments):
        heappush(self.agenda, (at, next(self.order), act, arguments))

    def submit(self, request, user, work):
        self.left[self.control.controller.submit(request, Caller(user, "/"))] = work

    def run(self, until):
        control = self.control
        while (at := min(self.agenda[0][0] if self.agenda else until, control.controller.wake_at)) < until:
            control.now = max(control.now, at)
            if self.agenda and self.agenda[0][0] <= at:
                _, _, act, arguments = heappop(self.agenda)
                act(*arguments)
            else:
                control.controller.advance()
            self.obey()
        control.now = until

    def obey(self):
        executor, now = self.control.executor, self.control.now
        orders = [
            *((key, Exit.FINISHED, self.left[key[0]]) for key in executor.launched),
            *((key, Exit.SUCCESS, STOP_TIME) for key in sorted(executor.stopped)),
            *((key[:2], Exit.LOST, 0) for key in sorted(executor.failed)),
        ]
        for key, exit, delay in orders:
            if (key, exit) not in self.seen:
                self.seen.add((key, exit))
                self.plan(now + delay, self.end, *key, exit)

    def end(self, job_id, number, exit):
        attempt, now = self.control.store.attempts(job_id)[number - 1], self.control.now
        if attempt.ended_at is None and not (exit is Exit.FINISHED and attempt.stopped_at):
            self.left[job_id] -= (attempt.stopped_at or now) - attempt.started_at
            self.control.executor.end(Ended(job_id, number, now, exit, 0))


def export_schedule(control, origin, folder):
    present = control.controller.present()
    jobs, changes = exports.past_jobs(present, (), 0, 1000).jobs, exports.node_changes(present, 0, 1000).changes
    write_folder(folder, export_history(exports.served_cluster(present), jobs, changes).text_by_file, "export")
    cluster = yaml.safe_load((folder / "cluster.yaml").read_text())
    times = {"until": LENGTH, "measure_from": MEASURE_FROM, "stop_time": STOP_TIME, "restart_cost": 0}
    cluster["simulation"] = times | {"checkpoint_every": 0.001}
    (folder / "cluster.yaml").write_text(yaml.safe_dump(cluster))
    with (folder / "runs.csv").open("w", newline="") as file:
        runs = csv.writer(file)
        runs.writerow(["job", "attempt", "node", "gpus", "start", "end", "outcome", "signalled"])
        for job_id, each in ((past.spec.id, each) for past in jobs for each in control.store.attempts(past.spec.id)):
            span = each.started_at - origin, (each.ended_at or control.now) - origin
            fate = each.outcome or "running", each.stopped_at and each.stopped_at - origin
            runs.writerows(
                [job_id, each.number, member.node, len(member.gpus), *span, *fate] for member in each.members
            )


@needs(REFEREE)
def test_a_servers_ledger_and_measures_agree_with_the_referee(control, tmp_path):
    control.start(Setup(CLUSTER, emulated=True, config="/cluster.yaml"))
    origin, folder = control.now, tmp_path / "scenario"
    BusyDay(control).run(origin + LENGTH)
    export_schedule(control, origin, folder)
    judged = subprocess.run([sys.executable, REFEREE, folder, folder / "runs.csv"], capture_output=True, text=True)
    verdict, measurer = json.loads(judged.stdout), Measurer(control.controller.present())
    with (folder / "runs.csv").open() as file:
        outcomes = Counter(row["outcome"] for row in csv.DictReader(file))
    assert verdict["examples"] == []
    assert outcomes["preempted"] > 10 and outcomes["node_failed"] and outcomes["running"] and verdict["delivered"] < 1

    statement = measurer.statement(Scope(), Period(origin + MEASURE_FROM))
    total, budgets = statement.total, {line.name: line.measures for line in statement.budgets}
    assert round(total.impact, 4) == verdict["delivered"]
    assert round(budgets[verdict["worst_project"]].impact, 4) == verdict["delivered_worst"]
    shares = {
        path: round(budgets[path].funded_gpu_hours / total.healthy_gpu_hours, 4) for path in CLUSTER.project_shares()
    }
    assert shares == verdict["share_of_capacity"]
    assert total.availability == pytest.approx(1 - 3 * 5 * HOUR / (4 * (LENGTH - MEASURE_FROM)), abs=1e-4)
    assert round(total.occupancy, 4) == verdict["occupancy"]  # the two meet, as demand never falls below capacity

    # The scheduler's own ledger, which standings go by, has the whole run in its lookback.
    whole = {line.name: line.measures for line in measurer.statement(Scope(), Period(origin)).budgets}
    for budget in control.reports.budgets().budgets:
        assert budget.used_gpu_hours == pytest.approx(whole[budget.path].funded_gpu_hours, abs=1e-4)
        assert budget.allocated_gpu_hours == pytest.approx(whole[budget.path].allocated_gpu_hours, abs=1e-4)
    for past in control.store.histories([JobState.COMPLETED, JobState.PREEMPTED], None, 8):
        charged = gpu_hours(sum(attempt.charge for attempt in control.store.attempts(past.spec.id)))
        assert measurer.measures(Scope(job=past.spec.id), Period()).funded_gpu_hours == pytest.approx(charged, abs=1e-6)
