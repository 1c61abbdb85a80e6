"""What surrounds every route: the gate, the limits, and one form of error."""

import asyncio
import logging
import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

import rota
from rota._api import PREFIX
from rota._api.records import ErrorBody, Problem
from rota._api.request import RoleRequest
from rota._errors import AuthError, InputError, LimitError, NotFoundError, RotaError, suggest
from rota._home import Home
from rota._server.answers.forecaster import Forecaster
from rota._server.answers.previewer import Previewer
from rota._server.control.loop import ControlLoop
from rota._server.control.turns import ChargingThreads
from rota._server.jobs.ensemble_board import EnsembleBoard
from rota._server.jobs.intake import Caller
from rota._server.process import separation
from rota._server.routes.common import answer
from rota._server.routes.routers import ROUTERS
from rota._server.users.people import ForbiddenError, People
from rota._server.web.access import admit
from rota._server.web.allowances import Allowances
from rota._server.web.description import CODE_BY_STATUS, DescribedApi
from rota._server.web.gate import Gate
from rota._server.web.job_desk import JobDesk
from rota._server.web.sessions import Sessions
from rota._server.web.sizes import within_sizes
from rota._store.audit import AuditLog
from rota._store.store import Store

logger = logging.getLogger(__name__)

_LONGEST_QUOTE = 80


def create_app(control: ControlLoop, store: Store, home: Home) -> FastAPI:
    people = People(store, Caller.owner(), home.ensure_token())
    for warning in () if people.personal else separation.exposures(home):
        logger.warning("%s", warning)
    app = DescribedApi(
        title="Rota",
        version=rota.__version__,
        dependencies=[Depends(admit)],
        openapi_url=None,  # a route of our own serves it, so that it has an audience like any other
        docs_url=None,  # both pages load their scripts from other hosts
        redoc_url=None,
        redirect_slashes=False,
        separate_input_output_schemas=False,  # a request that is also an answer keeps its one name
        telemetry={"auto_configure": False},  # a submitter's OTEL_ variables must not make the server call out
    )
    asyncio.get_running_loop().set_default_executor(ChargingThreads())
    app.state.control = control
    app.state.home = home
    app.state.people = people
    app.state.audit_log = AuditLog(store)
    app.state.job_desk = JobDesk(control, people)
    app.state.ensembles = EnsembleBoard(control)
    app.state.forecaster = Forecaster(control)
    app.state.previewer = Previewer()
    for each in ROUTERS:
        app.router.routes += each.routes  # `include_router` would build them all again, at the first request
    # A request meets these from the last to the first.
    app.add_middleware(within_sizes, error=_error)
    app.add_middleware(Allowances, control=control, people=people, refusal=_refusal)
    app.add_middleware(Gate, control=control, people=people, sessions=Sessions(home), store=store, refusal=_refusal)
    for kind in (RotaError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _answer_error)
    return app


def _refusal(error: RotaError) -> Response:
    match error:
        case NotFoundError():
            return _error(404, str(error))
        case InputError():
            return _error(400, str(error))
        case ForbiddenError():
            return _error(403, str(error))
        case AuthError():
            return _error(401, str(error), {"WWW-Authenticate": "Bearer"})
        case LimitError():
            return _error(429, str(error), {"Retry-After": str(max(1, math.ceil(error.retry_after)))})
    return _error(503, str(error))


async def _answer_error(request: Request, error: Exception) -> Response:
    match error:
        case RotaError():
            return _refusal(error)
        case RequestValidationError():
            return _error(400, _describe(error.errors()[0], request))
        case HTTPException(status_code=404):
            return _error(404, f"There is no such route. {PREFIX}/openapi.json lists them.")
        case HTTPException():
            return _error(error.status_code, error.detail, dict(error.headers or {}))
    hanging_up = {"Connection": "close"}  # as Uvicorn will, which would fail the client's next request too
    return _error(500, "The server met an error of its own. Its log has the details.", hanging_up)


def _error(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return answer(ErrorBody(Problem(CODE_BY_STATUS.get(status, "bad_input"), message)), status, headers)


def _describe(failure: Mapping[str, Any], request: Request) -> str:
    """One sentence from one of Pydantic's errors. It never quotes the value, which may be a secret."""
    where, *path = failure["loc"]
    name = ".".join(map(str, path))[:_LONGEST_QUOTE]
    if failure["type"] == "json_invalid":
        return "The body is not valid JSON."
    if failure["type"] == "unexpected_keyword_argument":
        known = fields(RoleRequest if path[0] == "roles" else request.scope["route"].body_field.field_info.annotation)
        return f"Unknown field '{name}'. {suggest(name.rpartition('.')[2], (field.name for field in known))}"
    if failure["type"] == "sequence_str":
        return f"{name}: a list is needed, not a string."
    if where == "body" and not path:
        return "The body must be a JSON object, sent with 'Content-Type: application/json'."
    return f"{name}: {failure['msg']}."
