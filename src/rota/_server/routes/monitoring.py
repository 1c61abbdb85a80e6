"""The routes for Prometheus and for a job's utilisation, and the counting of every request."""

import asyncio
import time
from urllib.parse import parse_qs

from fastapi import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rota._api.utilisation import JobUtilisation
from rota._server.control.controller import Controller
from rota._server.monitoring.metrics import CONTENT_TYPE, Scrape
from rota._server.monitoring.tallies import Tallies
from rota._server.routes.jobs import Control, answer, new_router
from rota._server.web.access import JobId, Who
from rota._store.utilisation import job_utilisation

router = new_router()


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(control: Control, _caller: Who) -> Response:
    """In Prometheus's text format."""
    scrape = await control.read(Scrape.take)
    return Response(await asyncio.to_thread(scrape.text), media_type=CONTENT_TYPE)


@router.get("/jobs/{job_id}/utilisation", response_model=JobUtilisation)
async def get_utilisation(control: Control, _caller: Who, job_id: JobId) -> Response:
    """How busy a job's GPUs have been, in all and over time."""

    def read(controller: Controller) -> JobUtilisation:
        controller.job(job_id)  # refuses one that does not exist
        with controller.store.transaction() as connection:
            return job_utilisation(connection, job_id)

    return answer(await control.read(read))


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
