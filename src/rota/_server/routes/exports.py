"""The routes for `rota export`."""

import asyncio
from collections.abc import Callable
from typing import TypeVarTuple

from fastapi import Response

from rota._api import history
from rota._server.answers import exports
from rota._server.control.controller import Controller
from rota._server.routes.common import DEFAULT_PAGE, Control, Cursor, Limit, States, answer, new_router
from rota._server.web.access import Operator

Arguments = TypeVarTuple("Arguments")
router = new_router()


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
