"""The routes for a whole array. Each of its tasks is a job, and has a job's routes."""

import asyncio
from collections.abc import Callable
from typing import Annotated

from fastapi import Path, Response

from rota._api import LARGEST_ID
from rota._api.arrays import JobArray
from rota._api.orders import Remark
from rota._model.units import counted
from rota._server.control.controller import Controller
from rota._server.control.loop import ControlLoop
from rota._server.jobs.lookups import find_array, no_such_array
from rota._server.jobs.orders import JobOrders
from rota._server.routes.common import Control, answer, new_router
from rota._server.users.people import Bearer, ForbiddenError
from rota._server.web.access import Who
from rota._server.web.audit import Audit

router = new_router()

ArrayId = Annotated[int, Path(ge=1, le=LARGEST_ID)]


@router.get("/arrays/{array_id}", response_model=JobArray)
async def get_array(control: Control, _caller: Who, array_id: ArrayId) -> Response:
    """An array, with the id and state of each task."""
    return await asyncio.to_thread(answer, await _array(control, array_id))


@router.post("/arrays/{array_id}/cancel", response_model=JobArray)
async def cancel_array(control: Control, caller: Who, audit: Audit, array_id: ArrayId) -> Response:
    """Cancel all of its unfinished tasks at one moment."""
    return await _order(control, caller, audit, array_id, lambda controller, ids: controller.cancel_all(ids, caller))


@router.post("/arrays/{array_id}/hold", response_model=JobArray)
async def hold_array(control: Control, caller: Who, audit: Audit, array_id: ArrayId, order: Remark) -> Response:
    """Hold all of its waiting tasks. Those that run carry on."""
    return await _order(
        control,
        caller,
        audit,
        array_id,
        lambda controller, ids: _orders(controller, caller).hold_all(ids, order.reason),
    )


@router.post("/arrays/{array_id}/release", response_model=JobArray)
async def release_array(control: Control, caller: Who, audit: Audit, array_id: ArrayId) -> Response:
    """Take the holds off all of its tasks, or off none if one is not the caller's to take off."""
    return await _order(
        control, caller, audit, array_id, lambda controller, ids: _orders(controller, caller).release_all(ids)
    )


def _orders(controller: Controller, caller: Bearer) -> JobOrders:
    return JobOrders(controller, caller.name, caller.user.operator)


async def _array(control: ControlLoop, array_id: int) -> JobArray:
    if (array := await asyncio.to_thread(find_array, control.store, array_id)) is None:
        raise await asyncio.to_thread(no_such_array, control.store, array_id)
    return array


async def _order(
    control: ControlLoop, caller: Bearer, audit: Audit, array_id: int, give: Callable[[Controller, list[int]], None]
) -> Response:
    array = await _array(control, array_id)
    if not caller.keeps(array.user, array.project):
        raise ForbiddenError(
            f"Array {array_id} belongs to {array.user}. Only they, a manager of {array.project} or an operator "
            "may do that."
        )
    ids = [task.id for task in array.unfinished]
    await control.call(lambda controller: give(controller, ids))
    audit.describe(f"array {array_id}", f"{array.name} of {array.user}, {counted(len(ids), 'unfinished task')}")
    return await asyncio.to_thread(answer, await _array(control, array_id))
