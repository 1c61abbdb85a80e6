"""The routes for ensembles' progress."""

from typing import Annotated

from fastapi import Depends, Query, Request, Response

from rota._api import LARGEST_ID
from rota._api.ensembles import Ensemble, EnsemblePage, EnsembleReport
from rota._server.jobs.ensemble_board import EnsembleBoard
from rota._server.routes.common import DEFAULT_PAGE, Cursor, Limit, answer, new_router
from rota._server.web.access import Who
from rota._server.web.audit import CHANGES_NOTHING
from rota._server.web.sharing import Shared

router = new_router()


async def _board(request: Request) -> EnsembleBoard:
    board: EnsembleBoard = request.app.state.ensembles
    return board


Board = Annotated[EnsembleBoard, Depends(_board)]


@router.get("/ensembles", response_model=EnsemblePage)
async def list_ensembles(
    board: Board,
    shared: Shared,
    _caller: Who,
    user: Annotated[list[str] | None, Query()] = None,
    job: Annotated[int | None, Query(ge=1, le=LARGEST_ID)] = None,
    cursor: Cursor = 0,
    limit: Limit = DEFAULT_PAGE,
) -> Response:
    """The ensembles that are running, or have been heard from in the last day."""
    return await shared(lambda: board.page(user or (), job, cursor, limit))


@router.post("/ensembles", response_model=Ensemble, dependencies=[CHANGES_NOTHING])
async def report_ensemble(board: Board, caller: Who, report: EnsembleReport) -> Response:
    """Tell of the progress of an ensemble that runs outside any job. It is not stored."""
    return answer(board.hear(caller.name, report))
