"""Users take turns on the control thread: each has one call at most in its line, however many requests they send."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Executor
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")


class Turns:
    """One user's. Use it on the event loop."""

    def __init__(self, charge: Callable[[float], object]) -> None:
        """`charge` is told the seconds of processor time that each call took."""
        self.next = asyncio.Lock()
        self._charge = charge

    async def run(self, thread: Executor, work: Callable[[], T]) -> T:
        seconds = 0.0

        def timed() -> T:
            nonlocal seconds
            began = time.thread_time()
            try:
                return work()
            finally:
                seconds = time.thread_time() - began

        try:
            return await asyncio.get_running_loop().run_in_executor(thread, timed)
        finally:
            self._charge(seconds)


# Of the user whose request this is. None for the server's own work, and on a personal server.
CALLERS_TURNS: ContextVar[Turns | None] = ContextVar("CALLERS_TURNS", default=None)
