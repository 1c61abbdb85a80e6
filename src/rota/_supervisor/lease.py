"""How long a run may go on without word from a server.

The deadline is on CLOCK_BOOTTIME, which nobody can set and which counts the time that a machine is suspended.
"""

import math
import time
from contextlib import suppress
from pathlib import Path

_REREAD = 1.0  # seconds; a deadline may be brought forward, and a timeout does not count time suspended


class Lease:
    def __init__(self, file: str) -> None:
        """With no file it never runs out."""
        self._file = file
        self._deadline = math.inf
        self._read_at = -math.inf
        if file:
            try:
                self._read()
            except (OSError, ValueError) as error:
                raise OSError(f"the lease in {file} cannot be read ({error})") from None

    def has_run_out(self) -> bool:
        now = _now()
        if self._file and (now >= self._deadline or now >= self._read_at + _REREAD):
            with suppress(OSError, ValueError):  # the last deadline stays in force
                self._read()
        return now >= self._deadline

    def next_look(self) -> float:
        """Seconds until `has_run_out` should be asked again."""
        return min(self._deadline, self._read_at + _REREAD) - _now() if self._file else math.inf

    def _read(self) -> None:
        self._read_at = _now()
        deadline = float(Path(self._file).read_bytes())
        if math.isnan(deadline):
            raise ValueError("it is not a number")
        self._deadline = deadline


def _now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)
