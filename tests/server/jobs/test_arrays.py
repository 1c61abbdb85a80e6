"""Arrays and Slurm's kinds of dependency, through the real controller and store."""

import pytest

from rota._api.arrays import MOST_TASKS, parse_array, write_indexes
from rota._api.dependencies import parse_dependency
from rota._errors import InputError
from rota._model.units import HOUR, MINUTE
from rota._scheduler.events import Exit
from rota._server.jobs.orders import JobOrders
from tests.support.arrays import restart, states, submit_array


def fail(control, job):
    control.end(job, Exit.FAILURE, 1)


@pytest.mark.parametrize(
    ("text", "indexes", "limit"),
    [
        ("0-3", "0-3", None),
        ("7", "7", None),
        ("9, 1,5,1", "1,5,9", None),
        ("0-15:4%2", "0,4,8,12", 2),
        ("[1-2,8]%0", "1-2,8", None),
        (f"1-{MOST_TASKS}", f"1-{MOST_TASKS}", None),
    ],
)
def test_indexes_are_read_as_slurm_writes_them(text, indexes, limit):
    plan = parse_array(text)
    assert (write_indexes(plan.indexes), plan.limit) == (indexes, limit)


@pytest.mark.parametrize(
    ("parse", "text", "cause"),
    [
        (parse_array, "", "is not an index"),
        (parse_array, "5-1", "backwards"),
        (parse_array, "1-5:0", "step"),
        (parse_array, "1-5%", "to run at once"),
        (parse_array, "0-99999999999999999", "10,000 tasks at most"),
        (parse_array, "4000001", "4,000,000 at most"),
        (parse_dependency, "afterok:1,afterok:2?after:3", "not both"),
        (parse_dependency, "afterokk:1", "afterok"),
        (parse_dependency, "afterok", "needs a job's id"),
        (parse_dependency, "afterok:", "is not a job's id"),
        (parse_dependency, "afterok:1+5", "takes no delay"),
        (parse_dependency, "after:1+soon", "whole minutes"),
        (parse_dependency, "singleton:1", "takes no id"),
    ],
)
def test_bad_text_is_refused_with_its_cause(parse, text, cause):
    with pytest.raises(InputError, match=cause):
        parse(text)


def test_the_limit_holds_through_a_preemption_a_retry_and_restarts(control):
    array = submit_array(control, "0-4%2", gpus=4, min_runtime=0, retries=1)
    assert states(control, array) == "rrhhh"
    assert control.why(array + 3).reason.kind == "array_limit"
    funded = control.submit(gpus=8, project="b")
    control.end(array + 1, Exit.SUCCESS)
    control.end(array + 2, Exit.SUCCESS)
    restart(control)
    assert states(control, array) == "qqhhh"
    assert {budget.path: budget.queued_gpus for budget in control.reports.budgets().budgets}["a"] == 8
    control.end(funded)
    fail(control, array + 1)
    assert states(control, array) == "hrrhh"
    control.pass_time(HOUR)
    restart(control)
    assert states(control, array) == "hrrhh" and control.job(array + 1).reason.kind == "array_limit"
    control.end(array + 2)
    assert states(control, array) == "rcrhh"


def test_a_task_behind_the_limit_has_an_estimated_start(control):
    array = submit_array(control, "0-2%1", time_limit=HOUR)
    assert control.why(array + 3).estimate.start == pytest.approx(control.now + 2 * HOUR, abs=15 * MINUTE)


def test_a_whole_array_is_held_and_released_while_its_running_task_carries_on(control):
    array, orders = submit_array(control, "0-2%1"), JobOrders(control.controller, "ada")
    tasks = range(array + 1, array + 4)
    orders.hold_all(tasks)
    control.end(array + 1)
    assert states(control, array) == "chh"
    orders.release_all(tasks)
    assert states(control, array) == "crh"


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    ("dependency", "endings", "expected"),
    [
        ("afternotok:2", "f", "running"),
        ("afternotok:2", "c", "cancelled"),
        ("afterok:1_1", "fc", "running"),
        ("afterok:1", "c", "held"),
        ("afterok:1", "cc", "running"),
        ("afterok:1", "f", "cancelled"),
        ("afternotok:1", "f", "held"),
        ("afternotok:1", "fc", "running"),
        ("afternotok:1", "cc", "cancelled"),
        ("1", "ff", "running"),
        ("afterok:2:3", "c", "held"),
        ("afterok:2?afterok:3", "c", "running"),
        ("afterok:2?afterok:3", "f", "held"),
        ("afterok:2?afterok:3", "ff", "cancelled"),
        ("aftercorr:1", "cf", "cancelled"),
    ],
)
def test_a_dependency_means_the_same_whenever_it_is_submitted(control, dependency, endings, expected, restarts):
    """Array 1 has the tasks 2 and 3. A dependent comes before, between and after their ends."""
    submit_array(control, "0-1")
    dependents = [control.submit(dependency=dependency)]
    for task, ending in enumerate(endings, 2):
        control.end(task) if ending == "c" else fail(control, task)
        dependents.append(control.submit(dependency=dependency))
        if restarts:
            restart(control)
    for job in map(control.job, dependents):
        assert job.state == expected
        assert expected != "cancelled" or job.reason.kind == "dependency_impossible"


def test_aftercorr_pairs_tasks_by_index(control):
    first = submit_array(control, "0-2")
    fail(control, first + 3)
    second = submit_array(control, "0-2", dependency=f"aftercorr:{first}")
    control.end(first + 2)
    assert states(control, second) == "hrx"


def test_after_takes_an_array_and_a_wrong_name_is_refused(control):
    array = submit_array(control, "0-1")
    job = control.job(control.submit(after=[array]))
    assert (job.dependency, job.reason.text) == (f"afterok:{array}", f"It waits for the success of array {array}.")
    assert control.dry_run(dependency=f"afternotok:{array}").state == "held"
    for dependency, cause in [("after:99", "no job 99"), (f"after:{array}_7", "no such index")]:
        with pytest.raises(InputError, match=cause):
            control.submit(dependency=dependency)
