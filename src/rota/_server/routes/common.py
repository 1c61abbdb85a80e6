"""What all routes share: their router, their usual parameters and the form of an answer."""

import json
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from starlette.requests import HTTPConnection

from rota._api import LARGEST_ID, LARGEST_PAGE, LONGEST_WAIT, PREFIX, records
from rota._model.jobs import JobState
from rota._plain import to_plain
from rota._server.answers.forecaster import Forecaster
from rota._server.control.loop import ControlLoop
from rota._server.web.access import admit

DEFAULT_PAGE = 100


def new_router() -> APIRouter:
    return APIRouter(
        prefix=PREFIX,
        dependencies=[Depends(admit)],
        responses={"default": {"model": records.ErrorBody, "description": "Any error"}},
        generate_unique_id_function=lambda route: route.name,
    )


def answer(record: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """JSON in ASCII, which can carry the lone surrogates that stand for bytes that are not UTF-8."""
    return Response(json.dumps(to_plain(record)), status, headers, media_type="application/json")


async def _control(connection: HTTPConnection) -> ControlLoop:
    control: ControlLoop = connection.app.state.control
    return control


async def _forecaster(request: Request) -> Forecaster:
    forecaster: Forecaster = request.app.state.forecaster
    return forecaster


Control = Annotated[ControlLoop, Depends(_control)]
Forecasts = Annotated[Forecaster, Depends(_forecaster)]
Cursor = Annotated[int, Query(ge=0, le=LARGEST_ID, description="The `next` of the page before")]
Limit = Annotated[int, Query(ge=1, le=LARGEST_PAGE)]
States = Annotated[list[JobState] | None, Query(max_length=len(JobState))]
Wait = Annotated[float, Query(ge=0, le=LONGEST_WAIT, description="Seconds to wait for something new")]
