"""The routes that submit a job, show it, cancel it and say why it waits."""

from dataclasses import replace
from typing import Annotated

from fastapi import Depends, Header, Query, Request, Response

from rota._api import records
from rota._api.request import JobRequest
from rota._server.answers.inquiries import Inquiry, inquire_about_job, inquire_about_request
from rota._server.control.controller import Controller
from rota._server.control.loop import wait_for
from rota._server.jobs.reports import Reports
from rota._server.routes.common import Control, Forecasts, Wait, answer, new_router
from rota._server.web.access import Everyone, JobId, JobKeeper, Who, as_seen_by
from rota._server.web.audit import CHANGES_NOTHING, Audit, OwnAudit
from rota._server.web.job_desk import JobDesk

router = new_router()


async def _desk(request: Request) -> JobDesk:
    desk: JobDesk = request.app.state.job_desk
    return desk


Desk = Annotated[JobDesk, Depends(_desk)]


@router.post("/jobs", response_model=records.Job, status_code=201)
async def submit_job(
    desk: Desk,
    caller: Who,
    audit: OwnAudit,
    request: JobRequest,
    idempotency_key: Annotated[str | None, Header(pattern=r"^[!-~]{1,200}$")] = None,
) -> Response:
    """Submit a job. The answer comes once it is on disk. A request repeated with its key gets the same job."""
    return answer(await desk.submit(request, caller, idempotency_key, audit), 201)


@router.get("/jobs/{job_id}", response_model=records.Job)
async def get_job(
    control: Control,
    caller: Who,
    job_id: JobId,
    revision: Annotated[int | None, Query(description="The revision that the caller already has")] = None,
    wait: Wait = 0,
) -> Response:
    """A job and its attempts. With `revision` and `wait`, the answer comes as soon as the job has moved on."""
    with control.watching(job_id) as changed:
        job = await control.report(lambda reports: reports.job(job_id))
        if wait and job.revision == revision and job.ended_at is None:
            await wait_for(changed, wait)
            job = await control.report(lambda reports: reports.job(job_id))
    return answer(as_seen_by(caller, job))


@router.post("/jobs/{job_id}/cancel", response_model=records.Job)
async def cancel_job(control: Control, caller: JobKeeper, audit: Audit, job_id: JobId) -> Response:
    """Cancel a job. If it runs, it gets its stop signal and grace. If it has ended, nothing changes."""

    def cancel(controller: Controller) -> records.Job:
        controller.cancel(job_id, caller)
        return Reports(controller).job(job_id)

    job = await control.call(cancel)
    audit.describe(f"job {job.id}", f"{job.name} of {job.user}, now {job.state}")
    return answer(job)


@router.get("/jobs/{job_id}/why", response_model=records.Explanation)
async def explain_job(
    control: Control,
    forecaster: Forecasts,
    caller: Who,
    job_id: JobId,
    quick: Annotated[bool, Query(description="Answer at once, from the latest shared forecast")] = False,
) -> Response:
    """Why a job waits, runs or has ended; when it will start; and what would start it sooner."""
    inquiry = await control.read(lambda controller: inquire_about_job(controller, job_id))
    inquiry = replace(inquiry, job=inquiry.job and as_seen_by(caller, inquiry.job))
    return answer(forecaster.explain_at_once(inquiry) if quick else await forecaster.explain(inquiry))


@router.post("/dry-run", response_model=records.Explanation, dependencies=[CHANGES_NOTHING])
async def dry_run(
    control: Control, forecaster: Forecasts, caller: Who, people: Everyone, request: JobRequest
) -> Response:
    """What `why` would say of a job if it were submitted now. Nothing is changed."""

    def inquire(controller: Controller) -> Inquiry:
        complete, submitter = people.submission(caller.name, request, controller.setup.cluster.project_shares())
        return inquire_about_request(controller, complete, submitter)

    return answer(await forecaster.explain(await control.call(inquire)))
