"""The routes for a log, and for its length, by which a reader can follow a huge one from near its end."""

import asyncio
import json
import time
from bisect import bisect_left
from collections.abc import Callable
from typing import Annotated

from fastapi import Path, Query, Response

from rota._api import LARGEST_ID, LOG_COMPLETE_HEADER
from rota._server.control.loop import wait_for
from rota._server.routes.common import Control, Wait, new_router
from rota._server.web.access import JobId, LogReader

router = new_router()

_FIRST_GUESS = 1 << 12
# A log is a file that another process writes, so a waiting request looks again: soon, then less often.
_FIRST_LOG_PAUSE = 0.02
_LONGEST_LOG_PAUSE = 0.25


@router.get(
    "/jobs/{job_id}/attempts/{attempt}/log",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}},
)
async def read_log(
    control: Control,
    _caller: LogReader,
    job_id: JobId,
    attempt: Annotated[int, Path(ge=1, le=LARGEST_ID)],
    rank: Annotated[int, Query(ge=0, le=LARGEST_ID)] = 0,
    offset: Annotated[int, Query(ge=0, le=LARGEST_ID)] = 0,
    tail: Annotated[int, Query(ge=0, le=1 << 20, description="This many bytes from the end, and no offset")] = 0,
    wait: Wait = 0,
) -> Response:
    """Up to 1 MiB of a rank's output. An empty answer with `Rota-Log-Complete: true` is the end."""
    offset = -tail or offset
    deadline, pause = time.monotonic() + wait, _FIRST_LOG_PAUSE
    with control.watching(job_id) as changed:
        complete = await control.report(lambda reports: reports.log_is_complete(job_id, attempt, rank))
        output = await control.read_log(job_id, attempt, rank, offset)
        while not (output or complete or changed.is_set()) and (left := deadline - time.monotonic()) > 0:
            await wait_for(changed, min(pause, left))
            pause = min(2 * pause, _LONGEST_LOG_PAUSE)
            output = await control.read_log(job_id, attempt, rank, offset)
    headers = {LOG_COMPLETE_HEADER: json.dumps(complete), "X-Content-Type-Options": "nosniff"}
    return Response(output, headers=headers, media_type="application/octet-stream")


@router.get("/jobs/{job_id}/attempts/{attempt}/log/size")
async def measure_log(
    control: Control,
    _caller: LogReader,
    job_id: JobId,
    attempt: Annotated[int, Path(ge=1, le=LARGEST_ID)],
    rank: Annotated[int, Query(ge=0, le=LARGEST_ID)] = 0,
) -> dict[str, int]:
    """The bytes of a rank's output so far."""
    await control.report(
        lambda reports: reports.log_is_complete(job_id, attempt, rank)
    )  # refuses a log that does not exist
    executor = await control.call(lambda controller: controller.executor)
    return {"bytes": await asyncio.to_thread(_size, lambda at: not executor.read_log(job_id, attempt, rank, at, 1))}


def _size(is_past_end: Callable[[int], bool]) -> int:
    """By about 35 reads of one byte for a gigabyte, which every node's agent can answer whatever its version."""
    beyond = _FIRST_GUESS
    while not is_past_end(beyond):
        beyond *= 16
    return bisect_left(range(beyond), True, key=is_past_end)
