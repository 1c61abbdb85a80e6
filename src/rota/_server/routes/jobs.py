"""The HTTP API. Routes parse, call and answer; they decide nothing."""

import asyncio
import json
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, TypeVarTuple

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from starlette.requests import HTTPConnection

from rota._api import LARGEST_ID, LARGEST_PAGE, LOG_COMPLETE_HEADER, LONGEST_WAIT, PREFIX, history, records
from rota._api.request import JobRequest
from rota._model.jobs import JobState
from rota._plain import to_plain
from rota._server.answers import exports
from rota._server.answers.forecaster import Forecaster
from rota._server.answers.inquiries import Inquiry, inquire_about_job, inquire_about_request
from rota._server.control.controller import Controller
from rota._server.control.loop import ControlLoop, wait_for
from rota._server.jobs.reports import Reports
from rota._server.web.access import Everyone, JobKeeper, LogReader, Operator, Public, Who, admit, as_seen_by
from rota._server.web.audit import CHANGES_NOTHING, Audit, OwnAudit
from rota._server.web.job_desk import JobDesk
from rota._server.web.sharing import Shared

# A log is a file that another process writes, so a waiting request looks again: soon, then less often.
_FIRST_LOG_PAUSE = 0.02
_LONGEST_LOG_PAUSE = 0.25
DEFAULT_PAGE = 100

Arguments = TypeVarTuple("Arguments")


def new_router() -> APIRouter:
    return APIRouter(
        prefix=PREFIX,
        dependencies=[Depends(admit)],
        responses={"default": {"model": records.ErrorBody, "description": "Any error"}},
        generate_unique_id_function=lambda route: route.name,
    )


router = new_router()


async def _control(connection: HTTPConnection) -> ControlLoop:
    control: ControlLoop = connection.app.state.control
    return control


async def _forecaster(request: Request) -> Forecaster:
    forecaster: Forecaster = request.app.state.forecaster
    return forecaster


async def _desk(request: Request) -> JobDesk:
    desk: JobDesk = request.app.state.job_desk
    return desk


Desk = Annotated[JobDesk, Depends(_desk)]
Control = Annotated[ControlLoop, Depends(_control)]
Forecasts = Annotated[Forecaster, Depends(_forecaster)]
JobId = Annotated[int, Path(ge=1, le=LARGEST_ID)]
Cursor = Annotated[int, Query(ge=0, le=LARGEST_ID, description="The `next` of the page before")]
Limit = Annotated[int, Query(ge=1, le=LARGEST_PAGE)]
States = Annotated[list[JobState] | None, Query(max_length=len(JobState))]
Wait = Annotated[float, Query(ge=0, le=LONGEST_WAIT, description="Seconds to wait for something new")]


def answer(record: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """JSON in ASCII, which can carry the lone surrogates that stand for bytes that are not UTF-8."""
    return Response(json.dumps(to_plain(record)), status, headers, media_type="application/json")


@router.get("/live", openapi_extra={"security": []})
async def live(_anyone: Public) -> dict[str, bool]:
    """The only route that needs no token."""
    return {"live": True}


@router.get("/openapi.json", include_in_schema=False)
async def describe_api(request: Request, _caller: Who) -> Response:
    return answer(request.app.openapi())


@router.get("/server", response_model=records.ServerInfo)
async def describe_server(control: Control, _caller: Who) -> Response:
    """The server's version, and its cluster in brief."""
    return answer(await control.report(Reports.server))


@router.post("/server/stop", response_model=records.Farewell)
async def stop_server(control: Control, _caller: Operator) -> Response:
    """Stop the server. Its jobs keep running."""
    return answer(await control.stop())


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
        job = await control.report(lambda now: now.job(job_id))
        if wait and job.revision == revision and job.ended_at is None:
            await wait_for(changed, wait)
            job = await control.report(lambda now: now.job(job_id))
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


@router.get(
    "/jobs/{job_id}/attempts/{attempt}/log",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}},
)
async def read_log(
    control: Control,
    _caller: LogReader,
    job_id: JobId,
    attempt: Annotated[int, Path(ge=1, le=LARGEST_ID)],
    rank: Annotated[int, Query(ge=0, le=LARGEST_ID)] = 0,
    offset: Annotated[int, Query(ge=0, le=LARGEST_ID)] = 0,
    tail: Annotated[int, Query(ge=0, le=1 << 20, description="This many bytes from the end, and no offset")] = 0,
    wait: Wait = 0,
) -> Response:
    """Up to 1 MiB of a rank's output. An empty answer with `Rota-Log-Complete: true` is the end."""
    offset = -tail or offset
    deadline, pause = time.monotonic() + wait, _FIRST_LOG_PAUSE
    with control.watching(job_id) as changed:
        complete = await control.report(lambda now: now.log_is_complete(job_id, attempt, rank))
        output = await control.read_log(job_id, attempt, rank, offset)
        while not (output or complete or changed.is_set()) and (left := deadline - time.monotonic()) > 0:
            await wait_for(changed, min(pause, left))
            pause = min(2 * pause, _LONGEST_LOG_PAUSE)
            output = await control.read_log(job_id, attempt, rank, offset)
    headers = {LOG_COMPLETE_HEADER: json.dumps(complete), "X-Content-Type-Options": "nosniff"}
    return Response(output, headers=headers, media_type="application/octet-stream")


@router.get("/budgets", response_model=records.BudgetList)
async def list_budgets(control: Control, shared: Shared, _caller: Who) -> Response:
    """The budget tree, with use against allocation."""
    return await shared(lambda: control.report(Reports.budgets))


@router.get("/export/cluster", response_model=history.ServedCluster)
async def export_cluster(control: Control, _caller: Operator) -> Response:
    """The cluster in its file's form."""
    return await _answer_apart(exports.served_cluster, await control.call(Controller.present))


@router.get("/export/jobs", response_model=history.PastJobPage)
async def export_jobs(
    control: Control, _caller: Operator, state: States = None, cursor: Cursor = 0, limit: Limit = DEFAULT_PAGE
) -> Response:
    """What jobs asked for and how long they have run, newest first."""
    return await _answer_apart(exports.past_jobs, await control.call(Controller.present), state or (), cursor, limit)


@router.get("/export/node-changes", response_model=history.NodeChangePage)
async def export_node_changes(
    control: Control, _caller: Operator, cursor: Cursor = 0, limit: Limit = DEFAULT_PAGE
) -> Response:
    """Each time that a node left service or returned, oldest first."""
    return await _answer_apart(exports.node_changes, await control.call(Controller.present), cursor, limit)


@router.get("/export/state", response_model=history.ServerState)
async def export_state(control: Control, _caller: Operator) -> Response:
    """The unfinished jobs, the promises and the ledger, all as of one moment."""
    return await _answer_apart(exports.server_state, *await control.call(Controller.snapshot))


async def _answer_apart(read: Callable[[*Arguments], object], *arguments: *Arguments) -> Response:
    """For long answers, which would hold up scheduling or other requests."""
    return await asyncio.to_thread(lambda: answer(read(*arguments)))
