"""The routes for Prometheus and for a job's utilisation."""

import asyncio

from fastapi import Response

from rota._api.utilisation import JobUtilisation
from rota._server.control.controller import Controller
from rota._server.monitoring.metrics import CONTENT_TYPE, Scrape
from rota._server.routes.common import Control, answer, new_router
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
