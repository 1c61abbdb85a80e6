"""A progress bar that shows only on a terminal, and leaves no trace."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN_DRAWS = 0.1
_BAR_WIDTH = 30
_CLEAR_LINE = "\r\x1b[K"


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None] | None]:
    """Gives a function to call with the part that is done, or None if nobody would see it."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield None
        return
    next_draw = 0.0

    def draw(done: float) -> None:
        nonlocal next_draw
        if (now := time.monotonic()) >= next_draw:
            next_draw = now + _SECONDS_BETWEEN_DRAWS
            line = f"{label} [{'#' * round(done * _BAR_WIDTH):<{_BAR_WIDTH}}] {done:.0%}"
            print(_CLEAR_LINE + line[: shutil.get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True)

    try:
        draw(0.0)
        yield draw
    finally:
        print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
