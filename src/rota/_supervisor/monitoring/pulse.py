"""Whether one run shows life. Only the executor sees the whole gang, so it is what decides on a stall."""

import math
import os
import time
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

from rota._supervisor.workplace import Workplace

_WIDTH = 16


class Pulse(StrEnum):
    """Each word is about the last stall timeout."""

    UNKNOWN = "unknown"  # it has not run for that long, or is not watched
    PRINTING = "printing"
    SILENT = "silent"
    BEATING = "beating"
    FLAT = "flat"  # it has sent heartbeats, and they have stopped; what it prints makes no difference


def look_interval(stall_timeout: float) -> float:
    """Seconds between looks at a run, by its supervisor and by the executor."""
    return min(max(stall_timeout / 10, 0.1), 2.0)


def read_pulse(path: Path) -> Pulse:
    with suppress(OSError, ValueError):
        return Pulse(path.read_text().strip())
    return Pulse.UNKNOWN


class PulseTaker:
    """Keeps a file of one word up to date. With a timeout of 0 it does nothing."""

    def __init__(self, path: Path, workplace: Workplace, stall_timeout: float) -> None:
        self._path = path
        self._workplace = workplace
        self._timeout = stall_timeout
        self._started_at = self._life_at = self._next_look = math.inf
        self._marks: tuple[int | None, int | None] = None, None
        self._written = Pulse.UNKNOWN

    def begin(self) -> None:
        """Call it just before the command runs."""
        if self._timeout:
            self._workplace.invite_stacks()
            self._started_at = self._life_at = self._next_look = time.monotonic()

    def note_output(self) -> None:
        if not self._sends_heartbeats():
            self._life_at = time.monotonic()

    def look_if_due(self) -> float:
        """Returns the seconds until the next look."""
        if (now := time.monotonic()) >= self._next_look:
            self._next_look = now + look_interval(self._timeout)
            # Only the changing of a mark counts, so no two clocks are compared.
            marks = self._workplace.heartbeat_stamp() or self._marks[0], self._workplace.checkpoint_stamp()
            if marks != self._marks:
                self._marks, self._life_at = marks, now
            if (pulse := self._pulse(now)) is not self._written:
                self._write(pulse)
        return self._next_look - now

    def _sends_heartbeats(self) -> bool:
        return self._marks[0] is not None

    def _pulse(self, now: float) -> Pulse:
        if now - self._started_at < self._timeout:
            return Pulse.UNKNOWN
        if now - self._life_at < self._timeout:
            return Pulse.BEATING if self._sends_heartbeats() else Pulse.PRINTING
        return Pulse.FLAT if self._sends_heartbeats() else Pulse.SILENT

    def _write(self, pulse: Pulse) -> None:
        try:
            with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
                file.write(pulse.ljust(_WIDTH))
            self._written = pulse
        except OSError:  # a full disk must not leave a word that is no longer true
            with suppress(OSError):
                self._path.unlink()
            self._written = Pulse.UNKNOWN
