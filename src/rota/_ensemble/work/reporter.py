"""A worker's results on their way to the pool, and the marks that tell whose output is whose."""

import os
import select
import threading
import time
from typing import Any

from rota._ensemble.frames import framed
from rota._ensemble.work.board import END_OF_OUTPUT, PICKLING, READS, Board
from rota._ensemble.work.parcels import NOTHING, VALUES, CannotPickle, Parcels, wrap
from rota._ensemble.work.results import Failure, unpicklable

_SLOW_TASK = 0.025  # seconds; results do not wait for the end of a task that takes longer


class Reporter:
    def __init__(self, channel: int, board: Board, stamp: bytes) -> None:
        self.values: list[Any] = []  # not yet reported; always this one list
        self.last_report = 0.0
        self._failures = False  # whether there may be any among the values
        self._channel, self._cells, self._stamp = channel, board.numbers, stamp
        self._pid = os.getpid()
        self._output = os.dup(1)  # tasks may redirect theirs
        self._unread = select.poll()
        self._unread.register(os.open("/proc/self/fd/1", os.O_RDONLY | os.O_NONBLOCK), select.POLLIN)
        self._reads = 0
        self._lock = threading.Lock()
        self._running = threading.Event()
        threading.Thread(target=self._report_what_is_held, name="rota-reporter", daemon=True).start()

    def begin(self) -> None:
        self.last_report = time.monotonic()
        self._running.set()

    def fail(self, failure: Failure) -> None:
        with self._lock:
            self._failures = True
            self.values.append(_Failed(failure))

    def end_output(self, task: int, attempt: int, failed: bool = False) -> None:
        """Marks what is in the output pipe, or was just read from it, as this task's."""
        if os.getpid() != self._pid:
            os._exit(int(failed))  # a process that the task forked has come out of the task
        # In this order, since the pool counts a read before it makes it.
        if self._unread.poll(0) or self._cells[READS] != self._reads or failed or attempt > 1:
            self._reads = self._cells[READS] & ~1  # a read that is under way may yet take a later task's output
            os.write(self._output, END_OF_OUTPUT.pack(self._stamp, task, attempt, failed))

    def report(self, last: bool = False) -> None:
        if last:
            self._running.clear()
        with self._lock:
            count = len(self.values)
            if not count and not last:
                return
            values = self.values[:count]
            del self.values[:count]
            self._cells[PICKLING] = 1
            results = _pack_mixed(values) if self._failures else _pack(values)
            self._cells[PICKLING] = 0
            self._failures = False
            now = time.monotonic()
            unsent = memoryview(framed((count, results, now - self.last_report, last)))
            self.last_report = now
            while unsent:
                unsent = unsent[os.write(self._channel, unsent) :]

    def _report_what_is_held(self) -> None:
        while self._running.wait():
            seen = self.last_report, len(self.values)
            time.sleep(_SLOW_TASK)
            if self.values and seen == (self.last_report, len(self.values)):
                self.report()


class _Failed:
    """Stands among the values, where a task could have returned a Failure of its own."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def _pack_mixed(values: list[Any]) -> Parcels:
    results: Parcels = []
    start = 0
    for at, value in enumerate(values):
        if type(value) is _Failed:
            results += [*_pack(values[start:at]), value.failure.parcel()]
            start = at + 1
    return results + _pack(values[start:])


def _pack(values: list[Any]) -> Parcels:
    for value in values:
        if value is not None:
            break
    else:
        return [(NOTHING, len(values), None, 0, None)] if values else []
    results: Parcels = []
    for parcel in wrap(VALUES, values):
        body = parcel[2]
        if type(body) is bytes or tuple not in map(type, body):
            results.append(parcel)
            continue
        for item in body:
            if type(item) is tuple:
                results.append(unpicklable("result", CannotPickle(item[0])).parcel())
            else:
                results.append((VALUES, 1, (item,), 0, None))
    return results
