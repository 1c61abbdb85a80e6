"""Keeps the interpreter from holding up scheduling: its garbage collector, and its lock.

A full collection stops every thread while it visits every object, and a long queue has millions. So what survives one
is frozen, and the next visits only what is newer.
"""

import gc
import sys
import time
import weakref

from rota._model.units import DAY
from rota._scheduler.scheduler import Scheduler
from rota._server.control.background import repeat
from rota._server.control.controller import Controller
from rota._server.control.loop import ControlLoop

_LOOK_EVERY = 60.0  # seconds
_OLDEST_GENERATION = 2
_THRESHOLDS = 8000, 3, 2  # most of what a request makes is gone by then; full collections are as frequent as by default
# The control thread gives up the lock at each statement of a commit, and waits this long if a reader has it.
_SWITCH_INTERVAL = 0.0005


async def keep_heap(control: ControlLoop) -> None:
    """Frozen cycles are never freed, so all are looked at once a day, and when a scheduler has been thrown away."""
    known: weakref.ref[Scheduler] | None = None
    thawed_at = time.monotonic()

    async def thaw_if_due() -> float:
        nonlocal known, thawed_at
        present = weakref.ref(await control.read(Controller.scheduler_to_read))
        known = known or present
        if known != present or time.monotonic() - thawed_at > DAY:
            gc.unfreeze()
            gc.collect()
            known, thawed_at = present, time.monotonic()
        return _LOOK_EVERY

    sys.setswitchinterval(_SWITCH_INTERVAL)
    gc.set_threshold(*_THRESHOLDS)
    gc.freeze()
    gc.callbacks.append(_freeze_survivors)
    try:
        await repeat(control, thaw_if_due, "Garbage is left for now.")
    finally:
        gc.callbacks.remove(_freeze_survivors)


def _freeze_survivors(phase: str, facts: dict[str, int]) -> None:
    if phase == "stop" and facts["generation"] == _OLDEST_GENERATION:
        gc.freeze()
