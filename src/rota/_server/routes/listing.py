"""The routes that list jobs by a filter, cancel many at once, and give back a job's request."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from fastapi import Depends, Query, Response

from rota._api import LARGEST_ID, records
from rota._api.queue import QueuePage
from rota._api.resubmission import KeptRequest
from rota._api.selection import JobFilter, JobIds, check_filter
from rota._errors import NotFoundError
from rota._model.jobs import JobState
from rota._model.reasons import Reason
from rota._model.units import counted
from rota._server.control.controller import Controller
from rota._server.control.loop import ControlLoop
from rota._server.jobs.queue_pages import Excerpt, ids_to_look_for
from rota._server.jobs.reports import Reports
from rota._server.jobs.summaries import Reasons, Summaries, present_reasons
from rota._server.routes.common import DEFAULT_PAGE, Control, Cursor, Forecasts, Limit, States, answer, new_router
from rota._server.users.people import ForbiddenError
from rota._server.web.access import JobId, JobKeeper, Who
from rota._server.web.audit import Audit
from rota._server.web.sharing import Shared

router = new_router()

_TURN = 0.005  # seconds on the control thread

Texts = Annotated[list[str] | None, Query()]


async def _filter(
    caller: Who,
    user: Texts = None,
    mine: bool = False,
    project: Texts = None,
    state: States = None,
    name: Texts = None,
    label: Texts = None,
    node: Texts = None,
    array: Annotated[list[int] | None, Query()] = None,
) -> JobFilter:
    wanted = JobFilter(
        user=user or (),
        project=project or (),
        state=state or (),
        name=name or (),
        label=label or (),
        node=node or (),
        array=array or (),
    )
    check_filter(wanted)
    return replace(wanted, user=[*wanted.user, caller.name]) if mine else wanted


Wanted = Annotated[JobFilter, Depends(_filter)]


@router.get("/jobs", response_model=records.JobPage)
async def list_jobs(
    control: Control, shared: Shared, wanted: Wanted, cursor: Cursor = 0, limit: Limit = DEFAULT_PAGE
) -> Response:
    """The jobs that meet a filter, newest first."""

    async def make() -> records.JobPage:
        summaries = await control.read(Summaries.at_present)
        # A search may read all of history, which must not hold up scheduling.
        ids = await asyncio.to_thread(summaries.store.matching_ids, wanted, cursor or None, limit + 1)
        found = await asyncio.to_thread(summaries.read, ids[:limit], await _reasons(control, ids[:limit]))
        still = tuple(job for _, job in found if not wanted.state or job.state in wanted.state)
        return records.JobPage(still, next=ids[limit - 1] if len(ids) > limit else None)

    return await shared(make, tuple(wanted.user))


@router.get("/queue", response_model=QueuePage)
async def list_queue(
    control: Control,
    forecaster: Forecasts,
    shared: Shared,
    wanted: Wanted,
    cursor: Cursor = 0,
    limit: Limit = DEFAULT_PAGE,
    estimates: Annotated[bool, Query(description="Add expected starts from the latest shared forecast")] = False,
) -> Response:
    """Of the jobs that meet a filter: the running ones, then the waiting ones in the order they will be tried."""

    async def make() -> QueuePage:
        ids = await asyncio.to_thread(ids_to_look_for, control.store, wanted)
        excerpt = await control.read(lambda controller: Excerpt.take(controller, cursor, limit, wanted, ids))
        starts = forecaster.latest_starts() if estimates and excerpt.counts.queued + excerpt.counts.held else None
        return await asyncio.to_thread(excerpt.page, await _reasons(control, excerpt.ids), starts)

    return await shared(make, tuple(wanted.user))


async def _reasons(control: ControlLoop, ids: Sequence[int]) -> Reasons:
    """In short turns, between which the scheduler may step."""
    left, reasons = iter(ids), dict[int, tuple[JobState, Reason]]()

    def explain_some(controller: Controller) -> bool:
        scheduler, until = controller.scheduler_to_read(), time.monotonic() + _TURN
        for job_id in left:
            reasons.update(present_reasons(controller, scheduler, [job_id]))
            if time.monotonic() > until:
                return True
        return False

    while await control.read(explain_some):
        pass
    return reasons


@router.post("/cancel", response_model=records.JobPage)
async def cancel_jobs(control: Control, caller: Who, audit: Audit, request: JobIds) -> Response:
    """Cancel these jobs at one moment, or none if one is not the caller's to cancel."""
    ids = list(dict.fromkeys(request.ids))

    def cancel(controller: Controller) -> records.JobPage:
        found = controller.store.jobs_by_id([job_id for job_id in ids if 1 <= job_id <= LARGEST_ID])
        for job_id in ids:
            if job_id not in found:
                raise NotFoundError(f"There is no job {job_id}. Nothing was cancelled.")
            job = found[job_id].spec
            if not caller.keeps(job.user, job.project):
                raise ForbiddenError(
                    f"Job {job_id} belongs to {job.user}. Only they, a manager of {job.project} or an operator "
                    "may cancel it. Nothing was cancelled."
                )
        controller.cancel_all(ids, caller)
        return records.JobPage(Reports(controller).summaries(ids), next=None)

    page = await control.call(cancel)
    owners = ", ".join(sorted({job.user for job in page.jobs}))
    audit.describe(" ".join(f"job {job_id}" for job_id in ids), f"{counted(len(ids), 'job')} of {owners or 'nobody'}")
    return answer(page)


@router.get("/jobs/{job_id}/request", response_model=KeptRequest)
async def get_request(control: Control, _caller: JobKeeper, job_id: JobId) -> Response:
    """The request that made a job, without the values of its variables."""
    kept = await control.call(lambda controller: controller.store.kept_request(controller.job(job_id).spec.first_id))
    if kept is None:
        raise NotFoundError(f"Job {job_id} is from before Rota kept requests. `rota show {job_id}` has its command.")
    return answer(kept)
