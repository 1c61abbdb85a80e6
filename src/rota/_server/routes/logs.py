"""How long a log is, so that a reader can follow a huge one from near its end."""

import asyncio
from bisect import bisect_left
from collections.abc import Callable
from typing import Annotated

from fastapi import Path, Query

from rota._api import LARGEST_ID
from rota._server.routes.jobs import Control, JobId, new_router
from rota._server.web.access import LogReader

router = new_router()

_FIRST_GUESS = 1 << 12


@router.get("/jobs/{job_id}/attempts/{attempt}/log/size")
async def measure_log(
    control: Control,
    _caller: LogReader,
    job_id: JobId,
    attempt: Annotated[int, Path(ge=1, le=LARGEST_ID)],
    rank: Annotated[int, Query(ge=0, le=LARGEST_ID)] = 0,
) -> dict[str, int]:
    """The bytes of a rank's output so far."""
    await control.report(lambda now: now.log_is_complete(job_id, attempt, rank))  # refuses a log that does not exist
    executor = await control.call(lambda controller: controller.executor)
    return {"bytes": await asyncio.to_thread(_size, lambda at: not executor.read_log(job_id, attempt, rank, at, 1))}


def _size(is_past_end: Callable[[int], bool]) -> int:
    """By about 35 reads of one byte for a gigabyte, which every node's agent can answer whatever its version."""
    beyond = _FIRST_GUESS
    while not is_past_end(beyond):
        beyond *= 16
    return bisect_left(range(beyond), True, key=is_past_end)
