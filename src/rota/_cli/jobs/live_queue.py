"""`rota queue --watch`."""

import os
import signal
import sys
import time
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from io import StringIO
from itertools import islice
from typing import TYPE_CHECKING

from rota._api import LARGEST_PAGE
from rota._api.records import JobSummary
from rota._api.selection import JobFilter
from rota._cli.jobs import views
from rota._errors import InputError, UnreachableError
from rota._model.units import counted

if TYPE_CHECKING:
    from rota._client.client import Client

_REFRESH_SECONDS = 1.0
_LINES_BESIDE_JOBS = 5  # the status, the headings, two footnotes, and what did not fit
_ENTER = "\x1b[?1049h\x1b[?25l\x1b[?7l"  # the spare screen, with no cursor and no wrapping
_LEAVE = "\x1b[?7h\x1b[?25h\x1b[?1049l"


def watch_queue(client: "Client", wanted: JobFilter, ended: JobFilter | None) -> None:
    if not sys.stdout.isatty() or os.environ.get("TERM") == "dumb":
        raise InputError("--watch needs a terminal. In a script, run `rota queue --json` again and again.")
    screen = _Screen()
    jobs, live = _fetch(client, wanted, ended, screen.room)  # before the screen changes, so that an error stays seen
    paused = client.server().paused
    seen_at, away = time.strftime("%X"), False
    with suppress(KeyboardInterrupt), screen.taken():
        while True:
            status = f"{counted(live, 'job')} running or waiting, at {seen_at}. "
            status += paused.text if paused else "Ctrl-C leaves."
            if away:
                status = f"The server is away, and jobs keep running. As of {seen_at}:"
            screen.draw([status, *_table(jobs[: screen.room], live, fold=not wanted.array)])
            time.sleep(_REFRESH_SECONDS)
            try:
                jobs, live = _fetch(client, wanted, ended, screen.room)
                paused = client.server().paused
                seen_at, away = time.strftime("%X"), False
            except UnreachableError:
                away = True


def _fetch(client: "Client", wanted: JobFilter, ended: JobFilter | None, room: int) -> tuple[list[JobSummary], int]:
    """No more jobs than fit, and how many run or wait in all."""
    page = client.queue_page(wanted, min(room, LARGEST_PAGE))
    left = min(room - len(page.jobs), LARGEST_PAGE)
    past = islice(client.jobs(where=ended, page_size=left), left) if ended and left else ()
    return list({job.id: job for job in (*page.jobs, *past)}.values()), page.total or len(page.jobs)


def _table(jobs: Sequence[JobSummary], live: int, *, fold: bool) -> list[str]:
    with redirect_stdout(StringIO()) as text:
        if jobs:
            views.print_list(jobs, fold=fold)
        if live > len(jobs):
            print(f"And {live - len(jobs):,} more.")
    return text.getvalue().splitlines()


class _Screen:
    """Writes only the lines that have changed, over the old ones, and so never flickers."""

    def __init__(self) -> None:
        self._shown: list[str] = []
        self._size: os.terminal_size | None = None

    @property
    def room(self) -> int:
        return max(1, _size().lines - _LINES_BESIDE_JOBS)

    @contextmanager
    def taken(self) -> Iterator[None]:
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        signal.signal(signal.SIGTSTP, self._suspend)
        _write(_ENTER)
        try:
            yield
        finally:
            _write(_LEAVE)

    def draw(self, lines: Sequence[str]) -> None:
        size = _size()
        if size != self._size:
            self._size, self._shown = size, ["\0"] * size.lines  # unlike any line
        # The last column is left free, as erasing from there would take its letter too.
        fitted = [_clipped(line, size.columns - 1) for line in [*lines, *[""] * size.lines][: size.lines]]
        changes = (f"\x1b[{row + 1};1H{line}\x1b[K" for row, line in enumerate(fitted) if line != self._shown[row])
        _write("".join(changes))
        self._shown = fitted

    def _suspend(self, *_: object) -> None:
        _write(_LEAVE)
        os.kill(os.getpid(), signal.SIGSTOP)
        _write(_ENTER)
        self._size = None


def _size() -> os.terminal_size:
    size = os.get_terminal_size(sys.stdout.fileno())
    return os.terminal_size((size.columns or 80, size.lines or 24))


def _write(text: str) -> None:
    """Past Python's buffer, which a signal's handler may not enter."""
    data = text.encode(sys.stdout.encoding, errors="replace")
    while data:
        data = data[os.write(sys.stdout.fileno(), data) :]


def _clipped(line: str, columns: int) -> str:
    for place, letter in enumerate(line):
        columns -= 2 if unicodedata.east_asian_width(letter) in "WF" else 1
        if columns < 0:
            return line[:place]
    return line
