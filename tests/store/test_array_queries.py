"""What arrays and dependencies ask of the database."""

import pytest
import sqlalchemy as sa

from rota._api.selection import JobFilter
from rota._errors import NotFoundError
from rota._model.units import MINUTE
from rota._server.jobs.lookups import find_array
from rota._store.schema import environments, requests
from tests.support.arrays import restart, states, submit_array


def rows_in(control, table):
    with control.store.transaction() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


def test_an_array_is_one_submission_with_one_environment_that_goes_with_its_last_task(control):
    request = {"array": "2,4,6", "key": "once", "env": {"SEED": "1"}}
    first = control.submit(**request)
    assert control.submit(**request) == first and control.store.next_job_id() == first + 3
    assert (rows_in(control, environments), rows_in(control, requests)) == (1, 1)
    variables = control.executor.launched[first + 2, 1].ranks[0].variables
    assert variables == {"SEED": "1", "ROTA_ARRAY_ID": str(first - 1), "ROTA_ARRAY_INDEX": "6"}
    control.end(first)
    control.end(first + 2)
    assert rows_in(control, environments) == 1
    control.end(first + 1)
    assert rows_in(control, environments) == 0


def test_an_arrays_id_is_no_jobs_and_finds_only_its_own_tasks(control):
    one, two = submit_array(control, "0-1"), submit_array(control, "0-1")
    assert control.store.matching_ids(JobFilter(array=[one])) == [one + 2, one + 1]
    assert find_array(control.store, two + 1) is None
    with pytest.raises(NotFoundError, match=f"is an array. Name a task, like {one}_0"):
        control.job(one)


def test_after_counts_minutes_from_the_start_even_across_a_restart(control):
    blocker, awaited = control.submit(gpus=8), control.submit()
    at_once, early = (control.submit(dependency=f"after:{awaited}{delay}") for delay in ("", "+10"))
    assert control.job(early).reason.text == f"It waits for 10m after the start of job {awaited}."
    control.end(blocker)
    assert control.job(at_once).state == "running"
    control.pass_time(4 * MINUTE)
    late = control.submit(dependency=f"after:{awaited}+10")
    control.end(awaited)
    restart(control)
    control.pass_time(6 * MINUTE - 1)
    assert [control.job(job).state for job in (early, late)] == ["held", "held"]
    control.pass_time(1)
    assert [control.job(job).state for job in (early, late)] == ["running", "running"]


def test_a_singleton_waits_for_every_earlier_namesake_and_an_array_of_them_runs_singly(control):
    running, _other = control.submit(name="x"), control.submit(name="y")
    middle = control.submit(name="x", dependency="singleton")
    array = submit_array(control, "0-1", name="x", dependency="singleton")
    control.cancel(middle)
    assert states(control, array) == "hh"
    control.end(running)
    assert states(control, array) == "rh"
