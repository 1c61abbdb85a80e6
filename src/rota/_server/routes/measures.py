"""The routes for the four measures."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Literal, TypeVar

from fastapi import Depends, Query, Response

from rota._api import LARGEST_ID
from rota._api.measures import MeasureHistory, Measures, Period, Scope, Statement
from rota._measures.csv_file import statement_csv
from rota._model.units import LONGEST_DURATION
from rota._server.control.controller import Controller
from rota._server.control.loop import ControlLoop
from rota._server.monitoring.measuring import Measurer
from rota._server.routes.common import Control, new_router
from rota._server.web.access import Who
from rota._server.web.sharing import Shared

T = TypeVar("T")
router = new_router()

_LATEST_TIME = 1e12

Name = Annotated[str | None, Query(min_length=1, max_length=1000)]
Moment = Annotated[float | None, Query(ge=0, le=_LATEST_TIME, description="Seconds since 1970")]
Length = Annotated[float | None, Query(ge=1, le=LONGEST_DURATION, description="Seconds")]


async def _scope(
    budget: Name = None, user: Name = None, job: Annotated[int | None, Query(ge=1, le=LARGEST_ID)] = None
) -> Scope:
    return Scope(budget and (budget.strip("/") or None), user, job)


async def _period(since: Moment = None, until: Moment = None, last: Length = None) -> Period:
    return Period(since, until, last)


Of = Annotated[Scope, Depends(_scope)]
During = Annotated[Period, Depends(_period)]


@router.get("/measures", response_model=Measures)
async def get_measures(control: Control, shared: Shared, _caller: Who, scope: Of, period: During) -> Response:
    """Availability, occupancy, impact and utilisation: of the cluster, a budget, a user or a job."""
    return await shared(lambda: _ask(control, lambda measurer: measurer.measures(scope, period)))


@router.get("/measures/history", response_model=MeasureHistory)
async def get_measure_history(
    control: Control, shared: Shared, _caller: Who, scope: Of, period: During, step: Length = None
) -> Response:
    """The measures over time, and each budget's use against its allocation."""
    return await shared(lambda: _ask(control, lambda measurer: measurer.history(scope, period, step)))


@router.get("/measures/statement", response_model=Statement, responses={200: {"content": {"text/csv": {}}}})
async def get_statement(
    control: Control, shared: Shared, _caller: Who, scope: Of, period: During, format: Literal["json", "csv"] = "json"
) -> Response:
    """The measures by budget and by user, for a review."""
    if format == "csv":
        return await _ask(control, lambda measurer: _as_csv(measurer.statement(scope, period)))
    return await shared(lambda: _ask(control, lambda measurer: measurer.statement(scope, period)))


async def _ask(control: ControlLoop, ask: Callable[[Measurer], T]) -> T:
    return await asyncio.to_thread(ask, Measurer(await control.call(Controller.present)))


def _as_csv(statement: Statement) -> Response:
    headers = {"Content-Disposition": 'attachment; filename="statement.csv"', "X-Content-Type-Options": "nosniff"}
    return Response(statement_csv(statement).encode(errors="replace"), headers=headers, media_type="text/csv")
