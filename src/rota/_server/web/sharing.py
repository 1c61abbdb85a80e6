"""Answers that many dashboards share, so that a hundred of them cost the server little more than one."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query, Request, Response

from rota._plain import to_plain

_OLDEST = 10.0  # seconds

MaxAge = Annotated[float, Query(ge=0, le=_OLDEST, description="Accept an answer up to this many seconds old")]
Make = Callable[[], Awaitable[object]]


@dataclass(frozen=True, slots=True)
class _Answer:
    asked_at: float
    body: asyncio.Task[str]

    def serves(self, max_age: float, now: float) -> bool:
        if not self.body.done():
            return True
        return now - self.asked_at <= max_age and not self.body.cancelled() and not self.body.exception()


class Sharer:
    """For one request. The answer must be the same for every caller who gives the same route, query and `also`."""

    def __init__(self, request: Request, max_age: float) -> None:
        state = request.app.state
        if not hasattr(state, "shared_answers"):
            state.shared_answers = {}
        self._answers: dict[Hashable, _Answer] = state.shared_answers
        self._question = request.url.path, request.url.query
        self._max_age = max_age

    async def __call__(self, make: Make, also: Hashable = None) -> Response:
        body = await (self._shared(make, (self._question, also)) if self._max_age else _encoded(make))
        return Response(body, media_type="application/json")

    async def _shared(self, make: Make, key: Hashable) -> str:
        now, answers = time.monotonic(), self._answers
        if not (answer := answers.get(key)) or not answer.serves(self._max_age, now):
            for stale in [other for other, each in answers.items() if not each.serves(_OLDEST, now)]:
                del answers[stale]
            answer = answers[key] = _Answer(now, asyncio.create_task(_encoded(make)))
        return await asyncio.shield(answer.body)  # the others still want it if this caller goes away


async def _encoded(make: Make) -> str:
    record = await make()
    return await asyncio.to_thread(lambda: json.dumps(to_plain(record)))


async def _sharer(request: Request, max_age: MaxAge = 0) -> Sharer:
    return Sharer(request, max_age)


Shared = Annotated[Sharer, Depends(_sharer)]
