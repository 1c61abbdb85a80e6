"""The server's task that prunes. It searches on a thread of its own, and only its commits use the control thread."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import astuple
from functools import partial
from itertools import islice
from pathlib import Path

from rota._model.retention import RetentionSettings
from rota._model.units import HOUR, MINUTE
from rota._server.control.background import log_fault
from rota._server.control.controller import Controller
from rota._server.control.loop import ControlLoop, wait_for
from rota._server.retention.pruner import prune
from rota._store.store import Writer

_LOOK_EVERY = 2.0  # for new settings
_PASSES_IN_LIFETIME = 10
_REST_FOR_WORK = 3  # so a long pass takes a quarter of the time at most
_DRIFT = MINUTE


class SteadyClock:
    """The server's time, less any leap ahead since it started: a wrong date must not age every record at once."""

    def __init__(self, now: float) -> None:
        self._booted_at = now - _uptime()

    def limit(self, now: float) -> float:
        return min(now, self._booted_at + _uptime() + _DRIFT)


async def keep_pruning(control: ControlLoop, controller: Controller, repairs: Path) -> None:
    clock, heeded, due_at = SteadyClock(controller.now()), None, 0.0
    while not await wait_for(control.stopped, _LOOK_EVERY):
        retention = controller.setup.cluster.retention
        if retention == heeded and time.monotonic() < due_at:
            continue
        work = prune(control.store, controller.executor, repairs, retention, clock.limit(controller.now()))
        try:
            await _carry_out(control, work, retention)
        except Exception as error:
            log_fault(control, "Pruning is held up.", error)
        heeded, due_at = retention, time.monotonic() + min(HOUR, min(astuple(retention)) / _PASSES_IN_LIFETIME)


async def _carry_out(control: ControlLoop, work: Iterator[Writer | None], retention: RetentionSettings) -> None:
    """It ends at once if the settings change, as an operator may be taking back a mistake."""
    while True:
        began = time.monotonic()
        if not (piece := await asyncio.to_thread(_next_of, work)):
            return
        if not await control.call(partial(_commit, piece[0], retention)):
            return
        if await wait_for(control.stopped, min(MINUTE, _REST_FOR_WORK * (time.monotonic() - began))):
            return


def _next_of(work: Iterator[Writer | None]) -> list[Writer | None]:
    """Empty at the end. StopIteration cannot pass through a future."""
    return list(islice(work, 1))


def _commit(write: Writer | None, retention: RetentionSettings, controller: Controller) -> bool:
    if controller.setup.cluster.retention != retention:
        return False
    if write:
        with controller.store.transaction() as connection:
            write(connection)
    return True


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)
