"""The search against one that tries everything, on small clusters.

For a long hunt with fresh seeds: ROTA_FUZZ_EXAMPLES=20000 pytest tests/scheduler/topology/test_brute_force.py
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random

from rota._errors import InputError
from rota._model.cluster import BudgetSpec, ClusterSpec
from rota._model.jobs import JobSpec, Member, Role, Shape
from rota._model.reasons import Ground, Route
from rota._model.units import HOUR, NEVER
from rota._scheduler import restore
from rota._scheduler.admission import Admission
from rota._scheduler.decisions import Start, Stop
from rota._scheduler.planner import Planner
from rota._scheduler.rule_checks import check_rules
from rota._scheduler.search import Licence
from rota._scheduler.snapshot import JobRecord, RunRecord, Snapshot
from tests.scheduler.topology.chance import LEVELS, seeds, some_nodes, some_shape
from tests.support.rules import Vacancy, as_preferred, broken_rule, can_be_placed, shares, vacancy

BUDGETS = BudgetSpec("a", 1), BudgetSpec("weak", 1), BudgetSpec("strong", 1)
OPENINGS = 0.0, 1 * HOUR, 2 * HOUR, 3 * HOUR, 4 * HOUR


def requests(count: int) -> Iterator[tuple[Random, ClusterSpec, Shape]]:
    """Those whose rules make sense, whether or not they fit."""
    for seed in seeds(count):
        random = Random(seed)
        cluster = ClusterSpec(f"seed {seed}", tuple(some_nodes(random)), BUDGETS, LEVELS)
        shape = some_shape(random, cluster.nodes)
        try:
            check_rules(shape, cluster)
        except InputError:
            continue
        yield random, cluster, shape


def empty(cluster: ClusterSpec) -> dict[str, Vacancy]:
    return {node.name: vacancy(node) for node in cluster.nodes}


class Unwatched:
    def __getattr__(self, name):
        return lambda *arguments, **named: None


@dataclass(repr=False)
class Stage:
    """A planner with some runs on it, and a job that may stop those of project `weak`."""

    cluster: ClusterSpec
    shape: Shape
    runs: list[JobRecord]

    def __post_init__(self) -> None:
        self.planner = planner = Planner(self.cluster, 0.0)
        planner.watcher = Unwatched()
        waiting = JobRecord(JobSpec(99, "a", "ann", self.shape, HOUR, 60.0), 0.0)
        *others, self.job = restore.restore(planner, Snapshot([*self.runs, waiting]))
        exposed = sum(job.run.tally for job in others if ground(job) and not job.run.protected)
        self.licence = Licence(planner.fleet.up, (planner.fleet.available, planner.fleet.available + exposed), ground)

    def __repr__(self) -> str:
        return f"{self.cluster.name}: {self.shape}"

    def room(self, without=()) -> dict[str, Vacancy]:
        def left(node):
            held = [(run, member) for run in self.runs if run not in without for member in run.run.members]
            held = [(run.spec.shape.roles[0].cpus, member.gpus) for run, member in held if member.node == node.name]
            free = set(range(node.gpus)).difference(*(gpus for _, gpus in held))
            return vacancy(node, free, sum(cpus for cpus, _ in held))

        return {node.name: left(node) for node in self.cluster.nodes}

    def stoppable(self, at: float) -> list[JobRecord]:
        return [run for run in self.runs if run.spec.project == "weak" and run.run.protected_until <= at]

    def check(self, nodes, without=()) -> None:
        """The nodes, spares last, obey the rules and have the room."""
        assert not broken_rule(self.cluster, self.shape, nodes[: self.shape.nodes], nodes[self.shape.nodes :]), self
        room = self.room(without)
        assert can_be_placed(self.cluster, self.shape, {name: room[name] for name in nodes}), self

    def check_start(self, without=()) -> Start:
        (start,) = [decision for decision in self.planner.decisions if isinstance(decision, Start)]
        self.check([*(member.node for member in start.members), *start.spares], without)
        assert [len(member.gpus) for member in start.members] == [n for role in self.shape.roles for n in shares(role)]
        members = [*start.members, *(each for run in self.runs if run not in without for each in run.run.members)]
        assert max(Counter((member.node, gpu) for member in members for gpu in member.gpus).values()) == 1
        for member in start.members:
            islands = next(node.islands for node in self.cluster.nodes if node.name == member.node)
            if islands and self.shape.roles[member.role].rules.one_island:
                assert any(set(member.gpus) <= set(island) for island in islands), self
        return start


def ground(victim) -> Ground | None:
    return Ground.STANDING if victim.spec.project == "weak" else None


def stages(count: int, fullness: float, openings=OPENINGS) -> Iterator[Stage]:
    for random, cluster, shape in requests(count):
        if not Admission(cluster).fits(shape):
            continue
        idle = {node.name: random.sample(range(node.gpus), node.gpus) for node in cluster.nodes}
        cpus = {node.name: node.cpus or NEVER for node in cluster.nodes}
        runs = []
        while sum(map(len, idle.values())) > (1 - fullness) * cluster.gpus + 1:
            names = random.sample([name for name in idle if idle[name]] * 2, random.choice([1, 1, 1, 2]))
            names = list(dict.fromkeys(names))
            each = random.randint(1, min(len(idle[name]) for name in names))
            host = min(random.choice([0, 1, 2]), *(cpus[name] for name in names))
            members = tuple(Member(name, tuple(idle[name].pop() for _ in range(each))) for name in names)
            cpus |= {name: cpus[name] - host for name in names}
            role, project = Role(each * len(names), len(names), cpus=host), random.choice(["weak"] * 4 + ["strong"])
            spec, until = JobSpec(len(runs), project, "bob", Shape((role,)), HOUR, 60.0), random.choice(openings)
            runs.append(JobRecord(spec, 0.0, 1, run=RunRecord(0.0, members, until, 0, False)))
        yield Stage(cluster, shape, runs)


def mixed(outcomes: list[bool]) -> bool:
    """A test whose cases all went one way would show little."""
    return 0.15 < sum(outcomes) / len(outcomes) < 0.85


def test_a_shape_is_admitted_exactly_when_the_empty_cluster_can_hold_it():
    outcomes = []
    for _, cluster, shape in requests(700):
        outcomes.append(can_be_placed(cluster, shape, empty(cluster)))
        assert Admission(cluster).fits(shape) == outcomes[-1], (cluster, shape)
    assert mixed(outcomes)


def test_a_refusal_names_the_largest_size_that_would_be_admitted():
    named = 0
    for _, cluster, shape in requests(1200):
        shape = replace(shape, roles=shape.roles[:1])
        try:
            Admission(cluster).settle(shape)
            continue
        except InputError as refusal:
            message = str(refusal)

        def sized(gpus, nodes, group=shape.roles[0].rules.group, shape=shape):
            role = replace(shape.roles[0], gpus=gpus, nodes=nodes, rules=replace(shape.roles[0].rules, group=group))
            return replace(shape, roles=(role,))

        if largest := re.search(r"largest that fits is (\d+) GPUs? on (\d+)", message):
            gpus, nodes = map(int, largest.groups())
            each, named = gpus // nodes, named + 1
            assert Admission(cluster).settle(sized(gpus, nodes))
            if nodes < shape.nodes:
                assert not can_be_placed(cluster, sized(gpus + each, nodes + 1), empty(cluster)), (cluster, message)
            if regrouped := re.search(r"all (\d+) nodes in groups of (\d+)", message):
                assert Admission(cluster).settle(sized(each * int(regrouped[1]), *map(int, regrouped.groups())))
        elif "Not even one" in message:
            assert not any(can_be_placed(cluster, sized(gpus, 1), empty(cluster)) for gpus in range(1, 7)), message
    assert named > 100


def test_a_job_starts_whenever_there_is_room_and_as_it_prefers_whenever_that_is_possible():
    outcomes = []
    for stage in stages(1500, fullness=0.35):
        cluster, shape = stage.cluster, stage.shape
        outcomes.append(stage.planner.start(stage.job, stage.planner.fleet.up, Route.TURN))
        assert outcomes[-1] == can_be_placed(cluster, shape, stage.room()), stage
        if outcomes[-1]:
            start, liked = stage.check_start(), as_preferred(shape)
            labelled = all(len(node.labels) == len(LEVELS) for node in cluster.nodes)
            if labelled and can_be_placed(cluster, liked, stage.room()):
                assert not broken_rule(cluster, liked, [member.node for member in start.members], start.spares), stage
    assert mixed(outcomes)


def test_a_job_preempts_whenever_that_would_make_room_and_then_starts():
    outcomes = []
    for stage in stages(1200, fullness=0.9, openings=(0.0, 0.0, 0.0, HOUR)):
        planner = stage.planner
        outcomes.append(planner.take(stage.job, stage.licence, Route.TURN))
        assert outcomes[-1] == can_be_placed(stage.cluster, stage.shape, stage.room(stage.stoppable(0))), stage
        stopped = [stage.runs[decision.job] for decision in planner.decisions if isinstance(decision, Stop)]
        assert all(run in stage.stoppable(0) and outcomes[-1] for run in stopped), stage
        if outcomes[-1]:
            for run in dict.fromkeys(run for node in planner.fleet.nodes for run in node.runs if run.stop_reason):
                planner.release(run)
            planner.start_claimants()
            stage.check_start(without=stopped)
    assert mixed(outcomes)


def test_a_promise_is_for_the_soonest_time_that_the_rules_allow():
    dues = Counter()
    for stage in stages(1200, fullness=0.9):
        possible = (at for at in OPENINGS if can_be_placed(stage.cluster, stage.shape, stage.room(stage.stoppable(at))))
        promised = stage.planner.reserve(stage.job, stage.licence, Route.TURN)
        due = stage.job.claim.due if promised else None
        assert due == next(possible, None), stage
        if promised:
            stage.check(stage.job.claim.promise().nodes, without=stage.stoppable(due))
        dues[due] += 1
    assert set(dues) == {None, *OPENINGS}
