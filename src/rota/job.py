"""For training code that runs as a Rota job. Outside Rota all of it is harmless.

    from rota import job

    for step in range(load_checkpoint(), steps):
        train(step)
        job.heartbeat()
        if job.should_stop():
            save_checkpoint(step + 1)
            job.checkpointed()
            sys.exit()
    job.finished()

Importing this module keeps Rota's stop signal from killing the process, unless the program has a handler of
its own for that signal. The process then has its grace period in which to notice `should_stop()`.
"""

import faulthandler
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

__all__ = ["attempt", "checkpointed", "finished", "heartbeat", "should_stop"]

# Shared with the supervisor. Files there, unlike a signal, reach every worker however it was started.
_folder = os.environ.get("ROTA_RUN_DIR")
_stop_mark = f"{_folder}/stop"
_polling_pid = 0
_BETWEEN_HEARTBEATS = 0.05  # seconds
_next_heartbeat = 0.0


def should_stop() -> bool:
    """Whether to checkpoint and exit now. It costs one system call, so ask at every step.

    Workers that checkpoint together may first hear True at different steps. Have them agree, with an
    all-reduce for instance, before they act on it.
    """
    global _polling_pid
    if not _folder:
        return False
    _polling_pid = os.getpid()
    return os.access(_stop_mark, os.F_OK)


def finished() -> None:
    """Declare the job's work done, so that it counts as completed even if it has been told to stop.

    Without this, any exit after the stop signal means "run me again". One worker may speak for all.
    """
    if _folder:
        Path(_folder, "finished").touch(0o600)


def heartbeat() -> None:
    """Say that the work has moved on. Most calls only read the clock, so call it at every step.

    From the first heartbeat, `--stall-timeout` goes by heartbeats and no longer by output. One worker may speak
    for all. Do not call it from a timer or a thread of its own, which would beat on through a deadlock.
    """
    global _next_heartbeat
    if _folder and (now := time.monotonic()) >= _next_heartbeat:
        _next_heartbeat = now + _BETWEEN_HEARTBEATS
        _touch("heartbeat")


def checkpointed() -> None:
    """Say that a checkpoint has been saved, so that Rota does not warn of lost work. One worker may speak for all."""
    if _folder:
        _touch("checkpointed")


def attempt() -> int:
    """Which attempt this is, from 1. Outside Rota it is 1."""
    return int(os.environ.get("ROTA_ATTEMPT", 1))


def _touch(mark: str) -> None:
    with suppress(OSError):  # never a reason for training to fail
        Path(f"{_folder}/{mark}").touch(0o600)


def _on_stop_signal(number: int, _frame: object) -> None:
    if os.access(_stop_mark, os.F_OK) and not _is_helper_process():
        return
    # Someone other than Rota wants this process gone, and counts on the signal's usual effect.
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def _is_helper_process() -> bool:
    """Whether this is, say, a pool's worker: it never asks whether to stop, and its parent will end it."""
    multiprocessing = sys.modules.get("multiprocessing")
    return bool(multiprocessing and multiprocessing.parent_process()) and _polling_pid != os.getpid()


def _survive_stop_signal() -> None:
    number = getattr(signal, os.environ.get("ROTA_STOP_SIGNAL", ""), None)
    if number and signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
        with suppress(ValueError, OSError):  # not the main thread, or a signal that cannot be handled
            signal.signal(number, _on_stop_signal)


def _offer_stacks() -> None:
    """The file is there if the job has a stall timeout. The handler is in C, so it works whoever holds the GIL."""
    with suppress(OSError):
        stacks = os.open(f"{_folder}/stacks", os.O_WRONLY | os.O_APPEND)
        faulthandler.register(signal.SIGRTMAX - 3, stacks, all_threads=True)  # the supervisor knows this signal


if _folder:
    _survive_stop_signal()
    _offer_stacks()
