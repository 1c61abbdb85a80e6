"""The routes about the server itself."""

from fastapi import Request, Response

from rota._api import records
from rota._server.jobs.reports import Reports
from rota._server.routes.common import Control, answer, new_router
from rota._server.web.access import Operator, Public, Who

router = new_router()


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
