import asyncio
import time

import pytest
import sqlalchemy as sa

from rota._api.request import JobRequest
from rota._api.users import AuditEntry, AuditFilter, AuditOutcome
from rota._errors import InputError
from rota._server.control.loop import ControlLoop
from rota._server.users.people import People
from rota._server.web.audit import Change
from rota._server.web.job_desk import JobDesk
from rota._store.audit import AuditLog
from rota._store.errors import StoreError
from rota._store.schema import steps
from rota._store.users import digest_of
from tests.support.control import ADA


def ask(key=None, **fields):
    return JobRequest(["train"], **{"project": "a", "name": "x"} | fields), key


def submit_together(control, *asks):
    """Each one's job or error."""
    people = People(control.store, ADA, "token")
    caller = people.bearer(digest_of("token"), time.time())

    async def submit(loop, desk, request, key):
        change = Change(loop, AuditLog(control.store))
        await change.begin(AuditEntry(0, 1.0, "ada", None, "", "submit_job", ""), left_to_route=True)
        try:
            job = await desk.submit(request, caller, key, change)
        except Exception as error:
            await change.conclude(AuditOutcome.INVALID if isinstance(error, InputError) else AuditOutcome.UNKNOWN)
            return error
        await change.conclude(AuditOutcome.DONE)
        return job

    async def main():
        loop = ControlLoop(control.controller)
        desk = JobDesk(loop, people)
        return await asyncio.gather(*(submit(loop, desk, *each) for each in asks))

    return asyncio.run(main())


def steps_taken(control):
    with control.store.transaction() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(steps))


def audited(control):
    entries = AuditLog(control.store).page(AuditFilter(), None, 100).entries
    return sorted((entry.target, entry.outcome) for entry in entries)


def test_submissions_that_come_together_share_one_step_and_each_is_audited(control):
    before = steps_taken(control)
    jobs = submit_together(control, *(ask(name=name) for name in "pqr"))
    assert [(job.id, job.name, job.state) for job in jobs] == [(n, name, "running") for n, name in enumerate("pqr", 1)]
    assert steps_taken(control) == before + 1
    assert audited(control) == [(f"job {n}", "done") for n in (1, 2, 3)]


def test_one_that_is_refused_takes_no_id_and_fails_no_other(control):
    first, refused, second = submit_together(control, ask(), ask(gpus=9999), ask())
    assert (first.id, second.id) == (1, 2)
    assert isinstance(refused, InputError)
    assert audited(control) == [("", "invalid"), ("job 1", "done"), ("job 2", "done")]


def test_a_request_that_comes_together_with_its_repeat_makes_one_job(control):
    first, repeat, different = submit_together(control, ask("k"), ask("k"), ask("k", name="other"))
    assert first.id == repeat.id == 1
    assert "from a different request" in str(different)
    assert control.store.next_job_id() == 2


def test_singletons_that_come_together_still_wait_for_each_other(control):
    jobs = submit_together(control, ask(dependency="singleton"), ask(dependency="singleton"))
    assert [job.state for job in jobs] == ["running", "held"]


@pytest.mark.parametrize(("fault", "kept"), [("before", 0), ("after", 2)])
def test_a_failed_commit_acknowledges_none_and_keeps_no_job_without_its_entry(control, fault, kept):
    control.store.fault = fault
    assert all(isinstance(result, StoreError) for result in submit_together(control, ask(), ask()))
    assert not control.executor.launched
    assert control.store.next_job_id() - 1 == kept == sum(outcome == "done" for _, outcome in audited(control))
