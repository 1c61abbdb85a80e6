"""How users share the server's threads: they take turns on the control thread, and pay for their time on any."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")


@dataclass(frozen=True, slots=True)
class Turns:
    """One user's."""

    charge: Callable[[float], object]  # told, on the event loop, the seconds of processor time that some work took
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


# Of the user whose request this is. None for the server's own work, and on a personal server.
CALLERS_TURNS: ContextVar[Turns | None] = ContextVar("CALLERS_TURNS", default=None)


def callers_turn() -> AbstractAsyncContextManager[None]:
    """Under it each user has one call at most in a thread's line, however many requests they send."""
    return turns.lock if (turns := CALLERS_TURNS.get()) else nullcontext()


def charge_caller(seconds: float) -> None:
    """For their part of work that was done for several."""
    if turns := CALLERS_TURNS.get():
        turns.charge(seconds)


class ChargingThreads(ThreadPoolExecutor):
    def submit(self, work: Callable[P, T], /, *arguments: P.args, **options: P.kwargs) -> Future[T]:
        if (turns := CALLERS_TURNS.get()) is None:
            return super().submit(work, *arguments, **options)
        events = asyncio.get_running_loop()

        def timed() -> T:
            began = time.thread_time()
            try:
                return work(*arguments, **options)
            finally:
                events.call_soon_threadsafe(turns.charge, time.thread_time() - began)

        return super().submit(timed)
