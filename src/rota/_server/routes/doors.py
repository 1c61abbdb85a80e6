"""A WebSocket to the door of a rank's supervisor. Its frames are only relayed: see _supervisor/inside/frames.py."""

import asyncio
import json
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated

from fastapi import Query, WebSocket, WebSocketDisconnect

from rota._api import LARGEST_ID, records
from rota._errors import InputError, NotFoundError, RotaError
from rota._executors.base import Channel, Executor
from rota._model.jobs import JobState
from rota._server.control.controller import Controller
from rota._server.jobs.reports import Reports
from rota._server.routes.common import Control, new_router
from rota._server.web.access import JobId, JobOwner
from rota._server.web.audit import Audit
from rota._supervisor.inside import frames

_RECEIVE_SECONDS = 1.0  # how long a thread may linger once the visitor has gone

router = new_router()


@router.websocket("/jobs/{job_id}/door")
async def open_door(
    visitor: WebSocket,
    control: Control,
    _owner: JobOwner,
    audit: Audit,
    job_id: JobId,
    rank: Annotated[int, Query(ge=0, le=LARGEST_ID)] = 0,
) -> None:
    audit.describe(f"job {job_id}", f"rank {rank}")
    executor, attempt = await control.call(lambda controller: _find(controller, job_id, rank))
    # A thread for each direction, and not the shared ones, which a few long visits would use up.
    threads = ThreadPoolExecutor(2, "rota-door")
    opening = threads.submit(executor.open_channel, job_id, attempt, rank)
    try:
        relay = _Relay(visitor, await asyncio.wrap_future(opening), threads)
        await visitor.accept()
        with suppress(WebSocketDisconnect):
            if first := await relay.hear():
                audit.describe(f"job {job_id}", f"rank {rank}: {_purpose(first)}")
                await relay.carry(first)
    finally:
        # On a thread of its own, as closing may wait for the node, and both others may be waiting for it too.
        asyncio.get_running_loop().run_in_executor(None, _close, opening)
        threads.shutdown(wait=False)


class _Relay:
    def __init__(self, visitor: WebSocket, channel: Channel, threads: ThreadPoolExecutor) -> None:
        self._visitor = visitor
        self._channel = channel
        self._threads = threads

    async def hear(self) -> bytes | None:
        """None once the visitor has gone, or has sent text."""
        data: bytes | None = (await self._visitor.receive()).get("bytes")
        return data

    async def carry(self, first: bytes) -> None:
        """Until either end goes."""
        tasks = [asyncio.create_task(self._carry_in(first)), asyncio.create_task(self._carry_out())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()

    async def _carry_in(self, data: bytes | None) -> None:
        while data is not None:
            with suppress(RotaError):  # the supervisor's last words may still be on their way out
                await asyncio.wrap_future(self._threads.submit(self._channel.send, data))
            data = await self.hear()

    async def _carry_out(self) -> None:
        with suppress(RotaError):
            while (data := await self._receive()) != b"":
                if data:
                    await self._visitor.send_bytes(data)
        await self._visitor.close()

    async def _receive(self) -> bytes | None:
        return await asyncio.wrap_future(self._threads.submit(self._channel.receive, _RECEIVE_SECONDS))


def _find(controller: Controller, job_id: int, rank: int) -> tuple[Executor, int]:
    job = Reports(controller).job(job_id)
    if job.state not in (JobState.RUNNING, JobState.STOPPING):
        raise InputError(f"Job {job_id} is not running: it is {job.state}.")
    if rank >= job.nodes:
        raise NotFoundError(f"Job {job_id} has no rank {rank}. {records.rank_choice(job.nodes)}")
    return controller.executor, job.attempts[-1].number


def _close(opening: "Future[Channel]") -> None:
    if not opening.cancelled() and opening.exception() is None:
        opening.result().close()


def _purpose(first: bytes) -> str:
    """For the audit log: the service and the program or port, but no argument, as those may hold secrets."""
    reader = frames.Reader()
    reader.feed(first)
    with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
        _, content = reader.next() or (0, b"")
        request = json.loads(content)
        port = [f"{request['port']:d}"] if "port" in request else []
        return " ".join([request["service"], *request.get("command", [])[:1], *port])
    return "a request that could not be read"
