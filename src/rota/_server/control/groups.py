"""Group commit: requests of one kind that come while the control thread is busy share its next call."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import Context
from typing import Generic, TypeVar

from rota._server.control.controller import Controller
from rota._server.control.loop import ControlLoop
from rota._server.control.turns import callers_turn, charge_caller

Item = TypeVar("Item")
T = TypeVar("T")

_LARGEST_GROUP = 32  # which bounds how long other work waits


class Groups(Generic[Item, T]):
    """Use it on the event loop. Nobody waits for a group to fill, and users take their turns as with any call."""

    def __init__(
        self, control: ControlLoop, work: Callable[[Controller, Sequence[Item]], Sequence[T | Exception]]
    ) -> None:
        """`work` gives each item's result. What it raises is the result of all."""
        self._control = control
        self._work = work
        self._waiting: deque[tuple[Item, asyncio.Future[tuple[T | Exception, float]]]] = deque()
        self._server: asyncio.Task[None] | None = None

    async def call(self, item: Item) -> T:
        async with callers_turn():
            served: asyncio.Future[tuple[T | Exception, float]] = asyncio.Future()
            self._waiting.append((item, served))
            if self._server is None:
                self._server = asyncio.create_task(self._serve(), context=Context())  # in no one user's turn
            result, seconds = await served
        charge_caller(seconds)
        if isinstance(result, Exception):
            raise result
        return result

    async def _serve(self) -> None:
        try:
            while self._waiting:
                await self._serve_group()
        finally:
            self._server = None

    async def _serve_group(self) -> None:
        group = [self._waiting.popleft() for _ in range(min(len(self._waiting), _LARGEST_GROUP))]

        def timed(controller: Controller) -> tuple[Sequence[T | Exception], float]:
            began = time.thread_time()
            return self._work(controller, [item for item, _ in group]), time.thread_time() - began

        try:
            results, seconds = await self._control.call(timed)
        except Exception as error:
            results, seconds = [error] * len(group), 0.0
        for (_, served), result in zip(group, results, strict=True):
            if not served.cancelled():
                served.set_result((result, seconds / len(group)))
