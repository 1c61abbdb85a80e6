"""What a server answers while it does not lead: 503 to everything, so that clients and load balancers move on."""

import asyncio
import logging
import secrets
import socket
import threading
from collections.abc import Callable

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from rota._api import PREFIX
from rota._api.records import ErrorBody, Farewell, Problem
from rota._api.startup import StartRequest
from rota._home import Home
from rota._plain import to_plain
from rota._ray import engine
from rota._server.process.leadership import Leadership
from rota._server.process.signals import stop_on_signals
from rota._server.process.warm_links import WarmLinks

logger = logging.getLogger(__name__)

NO_JOBS = Farewell((), 0)

HttpFor = Callable[[ASGIApp], uvicorn.Server]


def come_to_lead(
    home: Home,
    leadership: Leadership,
    request: StartRequest,
    listener: socket.socket,
    http_for: HttpFor,
    announce: Callable[[], None],
    links: WarmLinks,
) -> bool:
    """True once this server leads; False if it is told to stop first. `announce` is called only if it stands by."""
    on_one_machine = request.settings is not None and not request.settings.many_machines
    ray = None if on_one_machine else request.engine or engine.remembered(home)
    # A head that is new has none of the leader's nodes.
    if leadership.take(shares_nodes=ray is not None and (ray.attached or engine.remembered(home) is not None)):
        return True
    from rota._ray.links import RayLinks  # a personal server starts no slower for it

    links.connect(RayLinks(engine.prepare(home, request.engine)))
    return asyncio.run(_stand_by(leadership, listener, http_for, home.ensure_token(), announce))


async def _stand_by(
    leadership: Leadership, listener: socket.socket, http_for: HttpFor, token: str, announce: Callable[[], None]
) -> bool:
    stop = threading.Event()
    stop_on_signals(stop.set)

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        sent = Headers(scope=scope).get("Authorization", "").encode()
        if _asks_to_stop(scope) and secrets.compare_digest(sent, f"Bearer {token}".encode()):
            stop.set()
            await JSONResponse(to_plain(NO_JOBS))(scope, receive, send)
        else:
            await _unavailable("This server stands by, while another leads.")(scope, receive, send)

    http = http_for(answer)
    serving = asyncio.create_task(http.serve([listener.dup()]))  # Uvicorn closes what it is given
    try:
        logger.info("Standing by for the server that leads %s.", leadership.database)
        await asyncio.to_thread(announce)
        return await asyncio.to_thread(leadership.wait_to_take, stop) and not stop.is_set()
    finally:
        http.should_exit = True
        await serving


def while_leading(app: ASGIApp, leadership: Leadership, stop: Callable[[], object]) -> ASGIApp:
    """Calls `stop`, on the running event loop, if the server is deposed or finds its database damaged."""
    events = asyncio.get_running_loop()
    leadership.when_lost(lambda: events.is_closed() or events.call_soon_threadsafe(stop))

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        if leadership.is_held or scope["type"] != "http" or _asks_to_stop(scope):
            await app(scope, receive, send)
        else:
            await _unavailable("The server has lost touch with its database.")(scope, receive, send)

    return answer


def _asks_to_stop(scope: Scope) -> bool:
    return (scope.get("method"), scope["path"]) == ("POST", f"{PREFIX}/server/stop")


def _unavailable(message: str) -> Response:
    return JSONResponse(to_plain(ErrorBody(Problem("unavailable", message))), 503, {"Connection": "close"})
