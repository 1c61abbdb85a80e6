"""The measures of a server. Its clock starts at no whole hour, so every period here has ragged ends."""

from dataclasses import replace

import pytest

from rota._api.measures import Period, Scope
from rota._api.nodes import NodeOrder, ResumeOrder
from rota._api.orders import JobEdit
from rota._errors import InputError, NotFoundError
from rota._model.cluster import BudgetSpec, NodeSpec, NodeState
from rota._model.units import DAY, HOUR, gpu_hours
from rota._scheduler.events import Exit
from rota._server.jobs.orders import JobOrders
from rota._server.monitoring import book_reading, bookkeeping
from rota._server.monitoring.bookkeeping import commit_posting, prepare_posting
from rota._server.monitoring.measuring import Measurer
from rota._store.utilisation import Busyness, HourKey, add_hours
from tests.support.books import post_books
from tests.support.control import ADA, emulated


@pytest.fixture
def statement(control):
    """The same before the latest steps are posted as after."""

    def statement(since=0.0, until=None, **scope):
        def ask():
            return Measurer(control.controller.present()).statement(Scope(**scope), Period(since, until))

        unposted = ask()
        post_books(control.store, control.now)
        assert ask() == unposted
        return unposted

    return statement


def with_cluster(setup, **changes):
    return replace(setup, cluster=replace(setup.cluster, **changes))


def by_name(lines):
    return {line.name: line.measures for line in lines}


def time_of(measures):
    return measures.allocated_gpu_hours, measures.owed_gpu_hours, measures.funded_gpu_hours, measures.free_gpu_hours


def test_one_projects_surplus_does_not_hide_anothers_shortfall(control, statement):
    control.submit(gpus=8, min_runtime=8 * HOUR)
    waiting = control.submit(gpus=2, project="b", min_runtime=HOUR)
    control.pass_time(2 * HOUR)
    whole = statement()
    a, b = by_name(whole.budgets).values()
    assert (time_of(a), a.impact, a.occupancy) == ((8, 8, 16, 0), 1, 1)
    assert (time_of(b), b.impact, b.waiting_gpu_hours) == ((8, 4, 0, 0), 0, 4)
    assert (whole.total.availability, whole.total.occupancy, whole.total.impact) == (1, 1, 0.666667)
    assert (whole.total.utilisation, whole.total.measured, whole.total.idle_gpu_hours) == (None, 0, None)
    assert time_of(statement(job=waiting).total) == (None, 4, 0, 0)
    assert time_of(statement(control.now - 5400, control.now - 900, budget="a").total) == (5, 5, 10, 0)


def test_what_a_project_is_owed_is_shared_among_its_jobs_by_demand(control, statement):
    first = control.submit(gpus=6, min_runtime=HOUR)
    control.pass_time(HOUR)
    second = control.submit(gpus=2, min_runtime=HOUR)
    control.pass_time(HOUR)
    control.end(first)
    control.pass_time(HOUR)
    assert [statement(job=job).total.owed_gpu_hours for job in (first, second)] == [4 + 3, 1 + 2]
    assert statement(job=first).total.until == control.now - HOUR
    assert time_of(statement(user="ada").total) == (None, 10, 16, 0)


def test_a_draining_node_is_neither_healthy_nor_assigned_but_is_charged(control, statement):
    control.start(emulated(nodes=2))
    control.submit(gpus=16, min_runtime=8 * HOUR)
    control.pass_time(HOUR)
    control.orders.take_out(NodeState.DRAIN, NodeOrder(("n1",)))
    control.pass_time(HOUR)
    total = statement().total
    assert (total.availability, total.occupancy, total.assigned_gpu_hours) == (0.75, 1, 24)
    assert time_of(total) == (24, 12, 32, 0)


def test_a_closed_project_keeps_its_history_under_the_shares_of_its_time(control, statement):
    job = control.submit(gpus=8, project="b", min_runtime=HOUR)
    control.pass_time(HOUR)
    control.end(job)
    tree = (BudgetSpec("a", 3, (BudgetSpec("x", 1), BudgetSpec("y", 2))), BudgetSpec("c", 1))
    control.controller.change_setup(with_cluster(control.setup, budgets=tree))
    control.pass_time(HOUR)
    allocated = {name: each.allocated_gpu_hours for name, each in by_name(statement().budgets).items()}
    assert allocated == {"a": 4 + 6, "a/x": 2, "a/y": 4, "b": 4, "c": 2}
    assert time_of(statement(budget="b").total) == (4, 4, 8, 0)
    assert list(by_name(statement(budget="a").budgets)) == ["a/x", "a/y"]


def test_budgets_weigh_gpus_by_type_and_hardware_does_not(control, statement):
    nodes = NodeSpec("n0", 8, "H100"), NodeSpec("n1", 8, "T4")
    control.start(with_cluster(control.setup, nodes=nodes, gpu_weights={"H100": 2, "T4": 0.5}))
    control.submit(gpus=4, gpu_type="H100", min_runtime=HOUR)
    control.submit(gpus=4, gpu_type="T4", min_runtime=0)
    control.pass_time(HOUR)
    total = statement().total
    assert (time_of(total), total.occupancy) == ((20, 8, 8, 2), 0.5)


def test_a_held_job_is_owed_nothing_and_an_edit_counts_from_then_on(control, statement):
    blocker = control.submit(gpus=8, min_runtime=8 * HOUR)
    control.submit(gpus=1, project="b", min_runtime=HOUR, after=[blocker])
    queued = control.submit(gpus=2, project="b", min_runtime=HOUR)
    control.pass_time(HOUR)
    JobOrders(control.controller, ADA).edit(queued, JobEdit(min_runtime=0))
    control.pass_time(HOUR)
    assert statement(budget="b").total.owed_gpu_hours == 2


def test_a_job_that_ended_while_the_server_was_away_counts_until_its_true_end(control, statement):
    job = control.submit(gpus=8, min_runtime=HOUR)
    control.crash()
    control.pass_time(HOUR)
    control.end(job)
    control.pass_time(DAY)
    post_books(control.store, control.now)
    control.start()
    total = statement().total
    assert (time_of(total), total.availability) == ((200, 4, 8, 0), 1)
    assert gpu_hours(control.store.attempts(job)[0].charge) == 8


def test_a_late_report_takes_back_what_was_booked_after_the_end(control, statement):
    job, start = control.submit(gpus=8, min_runtime=8 * HOUR), control.now
    for order in (
        lambda: control.orders.take_out(NodeState.DRAIN, NodeOrder(("n0",))),
        lambda: control.orders.resume(ResumeOrder(("n0",))),
    ):
        control.pass_time(2 * HOUR)
        order()
    control.pass_time(2 * HOUR)
    assert statement().total.assigned_gpu_hours == 32
    now, control.now = control.now, start + HOUR
    control.end(job, Exit.FINISHED)
    control.now = now
    control.pass_time(0)
    total = statement().total
    assert (total.assigned_gpu_hours, total.funded_gpu_hours, total.owed_gpu_hours) == (8, 8, 4)


def test_a_posting_that_is_committed_twice_counts_once(control, statement):
    control.submit(gpus=8, min_runtime=HOUR)
    for hours in 1, 2:
        control.pass_time(HOUR)
        control.submit(gpus=0)
        posting, _ = prepare_posting(control.store, control.now)
        assert [commit_posting(control.store, posting) for _ in range(2)] == [True, False]
        assert statement().total.funded_gpu_hours == 8 * hours


def test_a_long_journal_is_answered_for_as_far_as_it_has_been_read(control, statement, monkeypatch):
    monkeypatch.setattr(book_reading, "_MOST_UNPOSTED_STEPS", 3)
    monkeypatch.setattr(bookkeeping, "_STEPS_IN_POSTING", 2)
    for _ in range(4):
        control.submit(gpus=1, min_runtime=8 * HOUR)
        control.pass_time(HOUR)
    early = Measurer(control.controller.present()).statement(Scope(), Period())
    assert (early.complete, early.total.funded_gpu_hours) == (False, 1)
    post_books(control.store, control.now)
    assert (statement().complete, statement().total.funded_gpu_hours) == (True, 10)


def test_the_books_outlive_the_jobs_and_the_journal(control, statement):
    job = control.submit(gpus=8, min_runtime=HOUR)
    control.pass_time(HOUR)
    control.end(job)
    before = statement()
    with control.store.transaction() as connection:
        for table in "steps", "attempts", "requests", "jobs":
            connection.exec_driver_sql(f"DELETE FROM {table}")
    assert statement() == before


def test_utilisation_comes_with_the_part_that_was_measured(control, statement):
    control.submit(gpus=4, min_runtime=HOUR)
    control.submit(gpus=4, project="b", min_runtime=HOUR)
    with control.store.transaction() as connection:
        add_hours(
            connection, [(HourKey(int(control.now // HOUR) + 1, "a", "ada", False), Busyness(4 * HOUR, 3 * HOUR))]
        )
    control.pass_time(4 * HOUR)
    whole = statement()
    assert (whole.total.utilisation, whole.total.measured, whole.total.idle_gpu_hours) == (0.75, 0.125, 1)
    assert [each.utilisation for each in by_name(whole.budgets).values()] == [0.75, None]
    history = Measurer(control.controller.present()).history(Scope(), Period(), HOUR)
    assert [point.utilisation for point in history.points] == [None, 0.75, None, None, None]


def test_a_history_gives_each_budgets_use_against_its_allocation(control):
    control.pass_time(-control.now % HOUR)
    since, job = control.now, control.submit(gpus=8, min_runtime=HOUR)
    control.pass_time(1.5 * HOUR)
    control.end(job)
    control.pass_time(1.5 * HOUR)
    history = Measurer(control.controller.present()).history(Scope(), Period(since), HOUR)
    assert [point.occupancy for point in history.points] == [1, 0.5, 0]
    assert [(use.path, use.allocated, use.owed, use.funded) for use in history.budgets] == [
        ("a", (4, 4, 4), (4, 2, 0), (8, 4, 0)),
        ("b", (4, 4, 4), (0, 0, 0), (0, 0, 0)),
    ]


def test_a_period_before_the_server_or_after_now_is_empty(control, statement):
    control.pass_time(HOUR)
    for since, until in (0, 10), (control.now + 1, control.now + 2):
        assert statement(since, until).total.availability is None
        assert Measurer(control.controller.present()).history(Scope(), Period(since, until)).points == ()


@pytest.mark.parametrize(
    ("scope", "period", "error", "words"),
    [
        (Scope(budget="aa"), Period(), NotFoundError, "no budget 'aa'. Did you mean 'a'"),
        (Scope(user="nobody"), Period(), NotFoundError, "no user 'nobody'"),
        (Scope(job=7), Period(), NotFoundError, "no job 7"),
        (Scope("a", job=7), Period(), InputError, "job alone"),
        (Scope(), Period(5, 4), InputError, "begin before"),
        (Scope(), Period(5, last=4), InputError, "not both"),
        (Scope(), Period(), InputError, "more than 400 points"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(control, scope, period, error, words):
    control.pass_time(HOUR)
    with pytest.raises(error, match=words):
        Measurer(control.controller.present()).history(scope, period, step=1)
