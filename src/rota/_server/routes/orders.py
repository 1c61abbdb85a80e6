"""The routes for orders about jobs, and for the pause of all starts."""

from collections.abc import Callable

from fastapi import Response

from rota._api import records
from rota._api.orders import JobEdit, ProtectOrder, Remark, RequeueOrder
from rota._model.units import counted, format_duration
from rota._plain import to_plain
from rota._server.control.controller import Controller
from rota._server.jobs.orders import JobOrders
from rota._server.jobs.reports import Reports
from rota._server.routes.common import Control, answer, new_router
from rota._server.users.people import Bearer
from rota._server.web.access import JobId, JobKeeper, Operator
from rota._server.web.audit import Audit

router = new_router()


@router.post("/jobs/{job_id}/hold", response_model=records.Job)
async def hold_job(control: Control, caller: JobKeeper, audit: Audit, job_id: JobId, order: Remark) -> Response:
    """Keep a waiting job from starting until it is released."""
    job = await _order(control, caller, job_id, lambda orders: orders.hold(job_id, order.reason))
    return _audited(audit, job, order.reason)


@router.post("/jobs/{job_id}/release", response_model=records.Job)
async def release_job(control: Control, caller: JobKeeper, audit: Audit, job_id: JobId) -> Response:
    """Take a hold off a job. Only an operator may take off an operator's."""
    job = await _order(control, caller, job_id, lambda orders: orders.release(job_id))
    return _audited(audit, job, f"now {job.state}")


@router.post("/jobs/{job_id}/requeue", response_model=records.Job)
async def requeue_job(
    control: Control, caller: JobKeeper, audit: Audit, job_id: JobId, order: RequeueOrder
) -> Response:
    """Give a running job its stop signal and grace now, and then queue it again."""
    job = await _order(control, caller, job_id, lambda orders: orders.requeue(job_id, hold=order.hold))
    return _audited(audit, job, "to be held" if order.hold else "")


@router.post("/jobs/{job_id}/edit", response_model=records.Job)
async def edit_job(control: Control, caller: JobKeeper, audit: Audit, job_id: JobId, edit: JobEdit) -> Response:
    """Change a waiting job's limits. They are checked as at submission."""
    job = await _order(control, caller, job_id, lambda orders: orders.edit(job_id, edit))
    changes = (f"{name} {value}" for name, value in to_plain(edit).items() if value is not None and value is not False)
    return _audited(audit, job, ", ".join(changes))


@router.post("/jobs/{job_id}/protect", response_model=records.Job)
async def protect_job(control: Control, caller: Operator, audit: Audit, job_id: JobId, order: ProtectOrder) -> Response:
    """Protect a funded job for its next `duration` of running, whatever the cap. Its project is charged as usual."""
    job = await _order(control, caller, job_id, lambda orders: orders.protect(job_id, order.duration))
    return _audited(audit, job, f"{counted(job.gpus, 'GPU')} for {format_duration(order.duration)}, {job.project} pays")


@router.post("/pause", response_model=records.ServerInfo)
async def pause_starts(control: Control, caller: Operator, audit: Audit, order: Remark) -> Response:
    """Start no job until further notice. Running jobs carry on, and promised starts are withdrawn."""

    def pause(controller: Controller) -> records.ServerInfo:
        JobOrders(controller, caller.name, operator=True).pause(order.reason)
        return Reports(controller).server()

    server = await control.call(pause)
    audit.describe("all starts", order.reason)
    return answer(server)


@router.post("/unpause", response_model=records.ServerInfo)
async def unpause_starts(control: Control, caller: Operator, audit: Audit) -> Response:
    """Let jobs start again."""

    def unpause(controller: Controller) -> records.ServerInfo:
        JobOrders(controller, caller.name, operator=True).unpause()
        return Reports(controller).server()

    server = await control.call(unpause)
    audit.describe("all starts", "")
    return answer(server)


async def _order(control: Control, caller: Bearer, job_id: int, give: Callable[[JobOrders], None]) -> records.Job:
    def order(controller: Controller) -> records.Job:
        give(JobOrders(controller, caller.name, caller.user.operator))
        return Reports(controller).job(job_id)

    return await control.call(order)


def _audited(audit: Audit, job: records.Job, detail: str) -> Response:
    audit.describe(f"job {job.id}", f"{job.name} of {job.user}{f': {detail}' if detail else ''}")
    return answer(job)
