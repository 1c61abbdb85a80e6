"""What the server's tasks share. A fault must end none of them, as that would end the server."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TypeVar

from rota._errors import RotaError
from rota._server.control.loop import ControlLoop, wait_for

T = TypeVar("T")
logger = logging.getLogger(__name__)

_PAUSE_AFTER_FAULT = 10.0  # seconds, at least


async def repeat(
    control: ControlLoop, work: Callable[[], Awaitable[float]], held_up: str, first_in: float = 0.0
) -> None:
    """Until the server stops. `work` returns the seconds until its next time, and `held_up` is for the log."""
    pause = first_in
    while not await wait_for(control.stopped, pause):
        try:
            pause = await work()
        except Exception as error:
            log_fault(control, held_up, error)
            pause = max(pause, _PAUSE_AFTER_FAULT)


def log_fault(control: ControlLoop, held_up: str, error: Exception) -> None:
    """A server that is stopping refuses all work, which is no news."""
    if not control.stopped.is_set():
        logger.error("%s %s", held_up, error, exc_info=None if isinstance(error, RotaError) else error)


def on_own_thread(work: Callable[[], T], name: str) -> asyncio.Future[T]:
    """A pool's thread would hold up the server's exit for as long as another machine does not answer."""
    done: Future[T] = Future()
    done.set_running_or_notify_cancel()

    def settle() -> None:
        try:
            done.set_result(work())
        except Exception as error:
            done.set_exception(error)

    threading.Thread(target=settle, name=name, daemon=True).start()
    return asyncio.wrap_future(done)
