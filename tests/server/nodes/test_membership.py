"""Nodes that join, go silent and leave, under the real controller."""

from contextlib import closing
from dataclasses import replace

import pytest

from rota._api.nodes import NodeNames, NodeOrder
from rota._api.startup import Settings
from rota._errors import InputError
from rota._executors.base import NodeSeen, NodeSilent
from rota._model.cluster import NodeSpec, NodeState
from rota._model.geometry import GEOMETRIES
from rota._model.jobs import JobState
from rota._model.units import HOUR, MINUTE
from rota._scheduler.events import Exit
from rota._server.config.changes import ConfigChanges
from rota._server.config.setup import many_machines_setup
from rota._server.nodes.reports import NodeReports
from rota._server.nodes.roster import PATIENCE
from tests.server.config.test_changes import request
from tests.support.control import Control


def seen(name: str, gpus: int = 8, emulated: bool = False, **traits) -> NodeSeen:
    ids = tuple(f"GPU-{name}-{index}" for index in range(gpus))
    return NodeSeen(NodeSpec(name, gpus, "H100", **traits), ids, emulated, True, {"rota": "1", "ray": "2"})


class Many(Control):
    def begin(self, **parts) -> None:
        self.start(many_machines_setup(Settings({"budgets": {"a": 1, "b": 1}} | parts, "/cluster.yaml")))

    def hear(self, *news: NodeSeen | NodeSilent | str) -> None:
        for each in news:
            self.controller.roster.report(seen(each) if isinstance(each, str) else each)
        self.pass_time(1)

    def silence(self, name: str) -> None:
        self.hear(NodeSilent(name, self.now))

    def condition(self, name: str) -> tuple[str, ...]:
        node = self.node(name)
        return node.state, *(cause.kind for cause in node.causes)

    def allocations(self) -> int:
        return len(self.store.snapshot(0).allocations)


@pytest.fixture
def many(tmp_path):
    many = Many(tmp_path)
    with closing(many.store):
        many.begin()
        yield many


def promise_a_gang(many: Many) -> tuple[int, int]:
    many.hear("n1", "n2")
    running, gang = many.submit(gpus=8), many.submit(gpus=16, project="b")
    assert many.job(gang).promised_start
    return running, gang


def test_a_cluster_with_no_node_says_how_to_get_one(many):
    with pytest.raises(InputError, match="rota join"):
        many.submit()
    many.pass_time(HOUR)
    assert NodeReports(many.controller).overview().domains[0].nodes == 0
    assert [budget.allocated_gpu_hours for budget in many.reports.budgets().budgets] == [0, 0]


def test_a_node_joins_with_its_mig_gpus_and_stays_out_if_the_file_lists_more(many):
    many.begin(nodes=[{"names": "n2", "gpus": 2, "gpu_type": "H100", "mig": "all"}])
    many.hear(*(seen(name, 2, mig=(1,), geometry=GEOMETRIES["H100"]) for name in ("n1", "n2")))
    [rank] = many.job(many.submit(slices=2)).attempts[0].ranks
    assert (rank.node, rank.gpus) == ("n1", (1,))
    assert "GPU 0 under `mig`, but MIG mode is off" in many.node("n2").causes[0].text


def test_nodes_are_what_they_report_and_are_remembered(many):
    labels = [{"ray.io/gpu-domain": f"d{index // 2}", "pod": "p"} for index in range(4)]
    many.hear(*(seen(f"n{index}", labels=each, cpus=64) for index, each in enumerate(labels)))
    job = many.submit(gpus=16, pack="ray.io/gpu-domain")
    assert len({rank.domains["ray.io/gpu-domain"] for rank in many.job(job).attempts[0].ranks}) == 1
    cluster = many.controller.setup.cluster
    many.begin()
    assert many.controller.setup.cluster == cluster == many.executor.clusters[-1]
    assert cluster.topology == ("pod", "ray.io/gpu-domain")


def test_the_file_wins_and_says_what_is_missing(many):
    many.begin(nodes=[{"names": "n[1-3]", "gpus": 4, "cpus": 8, "labels": {"rack": "r1"}}])
    many.hear(seen("n1", cpus=64, memory=1 << 30, labels={"rack": "r9"}), seen("n2", gpus=3))
    node = many.node("n1")
    assert (node.gpus, node.cpus, node.memory, node.gpu_type, node.labels) == (4, 8, 1 << 30, "H100", {"rack": "r1"})
    assert many.node("n2").causes[0].text == "The cluster file lists 4 GPUs, but it has 3."
    assert many.condition("n3") == ("silent", "not_joined")
    assert [many.job(many.submit(gpus=3)).state for _ in range(2)] == [JobState.RUNNING, JobState.QUEUED]


def test_only_pretend_gpus_are_marked_emulated(many):
    many.hear("n1", seen("n2", emulated=True))
    assert (many.node("n1").emulated, many.node("n2").emulated) == (False, True)
    assert many.reports.server().emulated


def test_a_crowd_of_nodes_costs_few_rebuilds(many):
    before = len(many.executor.clusters)
    for index in range(200):
        many.controller.roster.report(seen(f"n{index}"))
        many.pass_time(0.005)
    many.pass_time(1)
    assert many.reports.server().nodes == 200
    assert len(many.executor.clusters) - before <= 4


def test_a_join_keeps_jobs_promises_and_charges(many):
    running, gang = promise_a_gang(many)
    many.pass_time(10 * MINUTE)

    def facts():
        budgets = [(each.used_gpu_hours, each.promised_gpu_hours) for each in many.reports.budgets().budgets]
        return many.job(running), many.job(gang).promised_start, budgets

    before = facts()
    many.controller.roster.report(seen("a0", gpus=0))
    assert facts() == before
    assert many.node("a0").state is NodeState.UP


def test_a_silent_node_keeps_its_jobs_and_gets_no_more(many):
    many.hear("n1")
    job = many.submit(gpus=1, min_runtime=MINUTE)
    many.silence("n1")
    since, later = many.now - 1, many.submit(gpus=1)
    many.orders.take_out(NodeState.DRAIN, NodeOrder(("n1",)))
    many.pass_time(HOUR)
    many.begin()
    assert (many.executor.stopped, many.executor.failed, many.job(later).state) == (set(), set(), JobState.QUEUED)
    assert many.node("n1").causes[0].facts["since"] == since
    assert any("n1 has been silent for 1h" in paragraph for paragraph in many.why(job).text)
    many.hear("n1")
    assert many.executor.stopped == {(job, 1)}


def test_a_node_that_answers_again_stops_nothing_and_takes_work(many):
    many.caretaker.has_checks = True
    many.hear("n1")
    many.submit(gpus=1, min_runtime=0)
    many.silence("n1")
    waiting = many.submit(gpus=1)
    many.hear("n1")
    assert (many.executor.stopped, many.job(waiting).state) == (set(), JobState.RUNNING)


@pytest.mark.parametrize("restart", [True, False])
def test_a_short_break_voids_no_promise_and_moves_no_allocation(many, restart):
    _, gang = promise_a_gang(many)
    before = many.job(gang).promised_start, many.allocations()
    many.begin() if restart else many.silence("n2")
    small = many.submit(gpus=1, min_runtime=0)
    many.pass_time(PATIENCE / 2)
    assert (many.condition("n2"), many.job(small).reason.kind) == (("silent", "silent"), "awaiting_nodes")
    many.hear("n1", "n2")
    assert (many.job(gang).promised_start, many.allocations()) == before
    assert many.job(small).state is JobState.RUNNING


def test_a_node_that_stays_away_after_a_restart_holds_up_nothing(many):
    _, gang = promise_a_gang(many)
    many.begin()
    many.hear("n2")
    small = many.submit(gpus=1)
    many.pass_time(PATIENCE)
    assert many.job(small).state is JobState.RUNNING
    assert many.why(gang).voided.text == "Node n1 stopped answering."


def test_only_off_vouches_for_a_silent_node(many):
    many.hear("n1")
    many.submit()
    with pytest.raises(InputError, match="still answers"):
        many.orders.declare_off(NodeOrder(("n1",)))
    many.silence("n1")
    many.orders.take_out(NodeState.DOWN, NodeOrder(("n1",)))
    assert many.executor.declared_off == []
    many.orders.declare_off(NodeOrder(("n1",), "unplugged"))
    assert many.executor.declared_off == ["n1"]
    assert many.node("n1").causes[0].text == "Declared off by ada: unplugged."
    many.hear("n1")
    many.silence("n1")
    many.begin()
    assert many.executor.declared_off == ["n1"]


def test_a_node_is_removed_only_once_silent_and_empty_and_may_come_again(many):
    many.hear("n1")
    job, order = many.submit(), NodeNames(("n1",))
    many.orders.take_out(NodeState.DRAIN, NodeOrder(("n1",)))
    with pytest.raises(InputError, match="still answers"):
        many.orders.remove(order)
    many.silence("n1")
    with pytest.raises(InputError, match="rota node off"):
        many.orders.remove(order)
    many.end(job, Exit.LOST, node_at_fault="n1")
    many.orders.remove(order)
    many.begin()
    assert (many.reports.server().nodes, many.why(job).reason.kind) == (0, "nodes_missing")
    many.hear("n1")
    assert (many.condition("n1"), many.job(job).state) == (("up",), JobState.RUNNING)


def test_a_node_that_comes_back_with_other_gpus_changes_once_its_jobs_have_left(many):
    many.hear("n1")
    job = many.submit(gpus=8)
    many.hear(seen("n1", gpus=7))
    assert (many.node("n1").gpus, many.condition("n1")) == (8, ("drain", "mismatch"))
    many.end(job)
    many.pass_time(1)
    assert (many.node("n1").gpus, many.condition("n1")) == (7, ("up",))


def test_an_upgraded_node_shows_its_versions(many):
    many.hear("n1")
    many.hear(replace(seen("n1"), versions={"rota": "2", "ray": "2"}))
    assert many.node("n1").versions == {"rota": "2", "ray": "2"}


def test_a_file_may_list_and_unlist_nodes_that_have_joined(many):
    many.hear("n1")
    changes = ConfigChanges(many.controller)
    changes.apply(request(nodes=[{"names": "n[1-2]", "gpus": 4}]))
    assert (many.node("n1").gpus, many.condition("n2")) == (4, ("silent", "not_joined"))
    with pytest.raises(InputError, match="file lists n2"):
        many.orders.remove(NodeNames(("n2",)))
    changes.apply(request(nodes=[]))
    many.begin()
    assert (many.controller.setup.cluster.nodes, many.controller.setup.cluster.name) == ((seen("n1").node,), "test")


@pytest.fixture
def ailing(many):
    """Node n1 fails its check while a protected job is on it."""
    many.caretaker.has_checks = True
    many.begin(health={"repair": "reboot"})
    many.hear("n1")
    many.submit()
    many.caretaker.sick.add("n1")
    many.pass_time(2 * MINUTE)
    return many


def test_a_silent_node_is_not_repaired(ailing):
    ailing.silence("n1")
    ailing.end(1, Exit.LOST, node_at_fault="n1")
    ailing.pass_time(HOUR)
    assert not ailing.caretaker.repairs
    ailing.hear("n1")
    assert len(ailing.caretaker.repairs) == 1


@pytest.mark.parametrize(("away", "told"), [(5 * MINUTE, 0), (HOUR, 1)])
def test_a_node_that_a_repair_reboots_is_checked_once_back_and_missed_if_late(ailing, away, told):
    ailing.end(1)
    ailing.silence("n1")
    ailing.caretaker.end_repair()
    ailing.caretaker.sick.clear()
    ailing.pass_time(away)
    ailing.hear("n1")
    ailing.pass_time(MINUTE)
    assert (ailing.condition("n1"), len(ailing.caretaker.told), len(ailing.caretaker.repairs)) == (("up",), told, 1)


def test_later_servers_count_a_shortened_lease_in_full_while_a_silent_node_may_hold_it(many):
    def leases_counted_by_a_new_server() -> list[float]:
        many.begin(faults={"lease": "5m"})
        return [cluster.faults.lease for cluster in many.executor.clusters[-2:]]

    many.hear("n1", "n2")
    many.silence("n1")
    assert leases_counted_by_a_new_server() == [HOUR, 5 * MINUTE]
    many.hear("n2", "n3")
    many.pass_time(50 * MINUTE)
    assert leases_counted_by_a_new_server() == [HOUR, 5 * MINUTE]
    many.pass_time(2 * HOUR)
    assert leases_counted_by_a_new_server() == [5 * MINUTE, 5 * MINUTE]


def test_a_lease_that_is_shortened_under_a_running_server_is_noted_for_the_next(many):
    many.hear("n1")
    shorter = {"budgets": {"a": 1, "b": 1}, "faults": {"lease": "5m"}}
    many.controller.change_setup(many.controller.setup.with_file(shorter, "/cluster.yaml"))
    many.begin(**shorter)
    assert [cluster.faults.lease for cluster in many.executor.clusters[-2:]] == [HOUR, 5 * MINUTE]


@pytest.mark.parametrize("written", [{}, {"topology": ["rack"]}])
def test_a_label_that_seems_a_misspelt_level_is_warned_of(many, caplog, written):
    many.begin(**written)
    many.hear(seen("n1", labels={"rack": "r1", "owner": "ana"}))
    assert "not a level" not in caplog.text
    many.hear(seen("n2", labels={"rakc": "r1"}))
    assert "Node n2 has the label 'rakc', which is not a level of the topology. Did you mean 'rack'?" in caplog.text
