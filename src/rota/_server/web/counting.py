"""Counts every request, for Prometheus."""

import time
from urllib.parse import parse_qs

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rota._server.monitoring.tallies import Tallies


def counting(app: ASGIApp, tallies: Tallies) -> ASGIApp:
    """A request is counted under its route's name, and never its path, which the caller chooses."""

    async def serve_and_count(scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        def count(status: int) -> None:
            waits = "wait" in parse_qs(scope["query_string"].decode("latin-1"))
            route = getattr(scope.get("route"), "name", "none")
            tallies.count_request(route, status, None if waits else time.perf_counter() - began)

        async def count_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                count(message["status"])
            await send(message)

        await app(scope, receive, count_and_send)

    return serve_and_count
