from dataclasses import replace

import pytest

from rota._api.nodes import NodeOrder, ResumeOrder, WindowRequest
from rota._errors import InputError
from rota._files.cluster_file import cluster_from_dict
from rota._model.cluster import NodeState
from rota._model.health import HealthScripts
from rota._model.units import HOUR, MINUTE
from rota._scheduler.events import Exit
from rota._server.answers import exports
from rota._server.config.setup import Setup
from rota._server.nodes.reports import NodeReports
from rota._server.nodes.targets import resolve
from rota._store.errors import StoreError

PODS = cluster_from_dict(
    {
        "topology": ["pod", "rack"],
        "nodes": [
            {"names": "a[1-2]", "gpus": 8, "labels": {"pod": "p1", "rack": "r1"}},
            {"names": "b[1-2]", "gpus": 8, "labels": {"pod": "p1", "rack": "r2"}},
            {"names": "c[1-2]", "gpus": 8, "labels": {"pod": "p2", "rack": "r1"}},
            {"names": "loose", "gpus": 8},
        ],
        "budgets": {"a": 1},
    }
)


@pytest.fixture
def cared_for(control):
    """With a check and a repair command."""
    control.caretaker.has_checks = True
    cluster = replace(control.setup.cluster, scripts=HealthScripts(repair=("mend", "--password=secret")))
    control.start(replace(control.setup, cluster=cluster))
    return control


def kinds(node) -> list[str]:
    return [cause.kind for cause in node.causes]


def fail_launches(control, job: int) -> None:
    for _ in range(control.setup.cluster.policy.launch_failure_limit):
        control.end(job, Exit.NOT_LAUNCHED, None, node_at_fault="n0")


def test_a_job_on_a_sick_node_keeps_its_protection_and_resumes_after_the_repair(cared_for):
    job = cared_for.submit()
    cared_for.caretaker.sick.add("n0")
    cared_for.pass_time(HOUR - 1)
    assert (cared_for.node().state, cared_for.executor.stopped, cared_for.caretaker.repairs) == ("drain", set(), {})
    cared_for.pass_time(1)
    cared_for.end(job, Exit.SUCCESS)
    cared_for.caretaker.sick.clear()
    cared_for.caretaker.end_repair()
    cared_for.pass_time(0)
    assert (cared_for.job(job).attempt_count, cared_for.node().repairs.automatic) == (2, 1)


@pytest.mark.parametrize("fault", ["before", "after"])
def test_a_repair_is_neither_lost_nor_doubled_when_its_commit_fails(cared_for, fault):
    cared_for.caretaker.sick.add("n0")
    cared_for.pass_time(MINUTE)
    cared_for.caretaker.sick.clear()
    cared_for.store.fault = fault
    cared_for.caretaker.end_repair()
    with pytest.raises(StoreError):
        cared_for.pass_time(0)
    cared_for.store.fault = None
    cared_for.pass_time(1)
    assert (cared_for.node().state, len(cared_for.caretaker.repairs)) == ("up", 1)


def test_failing_launches_lead_to_a_repair_even_if_the_server_crashes_at_once(cared_for):
    job = cared_for.submit()
    for _ in range(2):
        cared_for.end(job, Exit.NOT_LAUNCHED, None, node_at_fault="n0")
    cared_for.executor.end(replace(cared_for.store.attempts(job)[0].ending, attempt=3))
    cared_for.controller.advance()
    cared_for.start()
    cared_for.pass_time(0)
    [repair] = cared_for.caretaker.repairs
    assert [finding.check for finding in repair.findings] == ["launches"]


def test_with_no_set_up_failing_launches_are_tried_again_and_then_a_person_is_told(control):
    job = control.submit()
    for _ in range(3):
        fail_launches(control, job)
        assert control.node().state == "drain"
        control.pass_time(MINUTE)
    fail_launches(control, job)
    control.start()
    control.pass_time(HOUR)
    assert (kinds(control.node()), len(control.caretaker.told)) == (["needs_person"], 1)
    control.orders.resume(ResumeOrder(("n0",)))
    assert control.job(job).state == "running"


def test_a_drain_says_when_the_node_will_be_empty(control):
    control.submit(min_runtime=HOUR, grace=60)
    control.submit(min_runtime=0, grace=600)
    control.orders.take_out(NodeState.DRAIN, NodeOrder(("n0",), "firmware"))
    assert control.node().empty_by == control.now + HOUR + 60
    assert control.node().causes[0].text == "Drained by ada: firmware."


def test_what_runs_on_a_down_node_is_killed_even_if_a_crash_comes_between(control):
    job = control.submit()
    control.orders.take_out(NodeState.DOWN, NodeOrder(("n0",)))
    assert control.executor.failed == {(job, 1, "n0")}
    control.executor.failed.clear()
    control.start()
    assert control.executor.failed == {(job, 1, "n0")}


def test_a_window_admits_only_jobs_that_can_be_gone_when_it_opens_across_a_restart(control):
    opens = control.now + 2 * HOUR
    control.orders.plan(WindowRequest(("n0",), opens, opens + HOUR))
    control.start()
    long, short = control.submit(min_runtime=2 * HOUR), control.submit(project="b", min_runtime=HOUR, grace=15 * MINUTE)
    assert (control.job(long).state, control.job(short).state) == ("queued", "running")
    control.pass_time(2 * HOUR)
    assert control.job(short).attempts[0].signalled_at + 15 * MINUTE == opens
    control.end(short, Exit.SUCCESS)
    control.pass_time(HOUR)
    assert (control.job(long).state, NodeReports(control.controller).windows().windows) == ("running", ())


def test_an_estimate_expects_a_node_back_from_maintenance_unless_it_is_also_drained(control):
    control.orders.plan(WindowRequest(("n0",), control.now + HOUR, control.now + 3 * HOUR))
    job = control.submit(min_runtime=4 * HOUR)
    assert control.why(job).estimate.start == control.now + 3 * HOUR
    control.orders.take_out(NodeState.DRAIN, NodeOrder(("n0",)))
    assert control.why(job).estimate.start is None


def test_a_window_names_the_jobs_that_were_already_protected_past_it(control):
    job = control.submit(min_runtime=4 * HOUR, grace=60)
    control.submit(min_runtime=0)
    window = control.orders.plan(WindowRequest(("all",), control.now + HOUR, control.now + 8 * HOUR))
    shown = NodeReports(control.controller).window(window)
    assert (shown.late_jobs, shown.empty_by) == ((job,), control.now + 4 * HOUR + 60)


@pytest.mark.parametrize(("start", "until"), [(-HOUR, HOUR), (HOUR, HOUR), (float("nan"), HOUR), (0, float("inf"))])
def test_an_impossible_window_is_refused(control, start, until):
    with pytest.raises(InputError, match="The window"):
        control.orders.plan(WindowRequest(("n0",), control.now + start, control.now + until))


def test_an_export_holds_none_of_the_operators_commands(cared_for):
    assert "secret" not in str(exports.served_cluster(cared_for.controller.present()))


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        ("a[1-2],c1 a1", "a1 a2 c1"),
        ("rack=r2", "b1 b2"),
        ("rack r2 loose", "b1 b2 loose"),
        ("p2/r1", "c1 c2"),
        ("rack=p1/r[1-2]", "a1 a2 b1 b2"),
        ("p2", "c1 c2"),
    ],
)
def test_targets_are_nodes_ranges_or_domains(targets, expected):
    assert resolve(PODS, targets.split()) == expected.split()


@pytest.mark.parametrize(
    ("target", "message"),
    [("r1", "rack=p1/r1 and rack=p2/r1"), ("a[1-3]", "no node or domain 'a3'"), ("rak=r2", "Did you mean 'rack'")],
)
def test_a_wrong_or_ambiguous_target_is_refused(target, message):
    with pytest.raises(InputError, match=message):
        resolve(PODS, [target])


def test_the_overview_counts_what_is_whole_and_what_is_fragmented(control):
    control.start(Setup(PODS, emulated=True, config="/cluster.yaml"))
    control.orders.take_out(NodeState.DRAIN, NodeOrder(("p1", "loose")))
    control.submit(gpus=6)
    control.orders.resume(ResumeOrder(("p1/r1", "b1", "loose")))
    overview = NodeReports(control.controller).overview()
    assert [(each.path, each.idle_gpus, each.whole_nodes) for each in overview.domains if each.level == "rack"] == [
        (("p1", "r1"), 16, 2),
        (("p1", "r2"), 8, 1),
        (("p2", "r1"), 10, 1),
        (("", ""), 8, 1),
    ]
    assert [(each.level, each.whole, each.domains, each.fragmentation) for each in overview.levels] == [
        ("pod", 0, 2, 1.0),
        ("rack", 1, 3, round(18 / 34, 4)),
        ("node", 5, 7, round(2 / 42, 4)),
    ]
