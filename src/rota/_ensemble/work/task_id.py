"""Keeps ROTA_TASK_ID right for callables that take a fraction of a microsecond.

Setting a variable costs more than such a task, and the C library keeps every value that it was ever given. So
`os.environ` holds an object that looks the id up when asked, and the C library's environment, which child processes
inherit, holds a buffer whose last four digits are overwritten with one store.
"""

import ctypes
import functools
import os
from collections.abc import Iterator

from rota._ensemble.work.board import CURRENT, Board

_NAME = b"ROTA_TASK_ID"
_SPAN = 10_000  # ids that differ only in their last four digits


class TaskIdVariable:
    def __init__(self, board: Board) -> None:
        self._cells = board.numbers
        self._text = ctypes.create_string_buffer(40)
        self._putenv = ctypes.CDLL(None).putenv

    def spans(self, first: int, end: int) -> Iterator[tuple[range, memoryview, memoryview]]:
        """Ranges of ids, each with its tasks' last digits and the cell to store those in."""
        os.environ._data[_NAME] = self  # type: ignore[attr-defined]
        while first < end:
            leading, last = divmod(first, _SPAN)
            tasks = range(first, min(end, first - last + _SPAN))
            start = _NAME + (b"=%d" % leading if leading else b"=")
            self._text.raw = start.ljust(len(self._text), b"\0")
            cell = memoryview(self._text).cast("B")[len(start) : len(start) + 4].cast("I")
            digits = _last_digits(padded=leading > 0)[last : last + len(tasks)]
            cell[0] = digits[0]
            self._putenv(self._text)
            yield tasks, digits, cell
            first = tasks.stop

    def decode(self, *_: str) -> str:
        return str(self._cells[CURRENT])

    def __bytes__(self) -> bytes:
        return b"%d" % self._cells[CURRENT]


@functools.cache
def _last_digits(padded: bool) -> memoryview:
    texts = (b"%04d" if padded else b"%-4d") * _SPAN % tuple(range(_SPAN))
    return memoryview(texts.replace(b" ", b"\0")).cast("I")
