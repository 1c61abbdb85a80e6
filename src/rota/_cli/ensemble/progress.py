"""How an ensemble's progress is shown: a bar on a terminal, and anywhere else a line now and then."""

import os
import shutil
import sys
import time

from rota._cli.terminal import note
from rota._ensemble.pace import Pace
from rota._model.units import NEVER, format_duration

_BAR_WIDTH = 24
_CLEAR_LINE = "\r\x1b[K"
_FIRST_LINE_AFTER = 10.0  # seconds; the wait doubles, so that a long run's log stays short
_LONGEST_BETWEEN_LINES = 300.0


def rate_text(per_second: float) -> str:
    if per_second >= 1:
        return f"{per_second:,.{0 if per_second >= 10 else 1}f} a second"
    return f"{per_second * 60:.1f} a minute" if per_second * 60 >= 1 else f"{per_second * 3600:.1f} an hour"


class Meter:
    def __init__(self, total: int, *, silent: bool = False) -> None:
        self._total = total
        self._on_terminal = not silent and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._wait = _FIRST_LINE_AFTER
        self._next_line = NEVER if silent else time.monotonic() + self._wait
        self._pace = Pace(time.monotonic())

    def show(self, succeeded: int, failed: int, replayed: int) -> None:
        now, done = time.monotonic(), succeeded + failed
        rate = self._pace.rate(now, done - replayed)
        if self._on_terminal:
            filled = done * _BAR_WIDTH // max(self._total, 1)
            line = f"[{'#' * filled:<{_BAR_WIDTH}}] {self._text(rate, done, failed)}"
            print(_CLEAR_LINE + line[: shutil.get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True)
        elif now >= self._next_line:
            self._wait = min(2 * self._wait, _LONGEST_BETWEEN_LINES)
            self._next_line = now + self._wait
            note(self._text(rate, done, failed))

    def clear(self) -> None:
        if self._on_terminal:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)

    def _text(self, rate: float | None, done: int, failed: int) -> str:
        parts = [f"{done:,} of {self._total:,} done"]
        if failed:
            parts.append(f"{failed:,} failed")
        if rate:
            parts += [rate_text(rate), f"{format_duration((self._total - done) / rate)} left"]
        return ", ".join(parts)
