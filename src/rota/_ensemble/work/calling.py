"""Runs Python callables inside a worker."""

import functools
import os
from collections.abc import Callable
from time import monotonic
from typing import Any

from rota._ensemble.work.board import ATTEMPT, CURRENT, LIMIT, STARTED, Board, Order
from rota._ensemble.work.parcels import (
    CALLS,
    MAP,
    STARMAP,
    Parcel,
    Parcels,
    describe,
    load_alone,
    load_shared,
    pickle_alone,
)
from rota._ensemble.work.reporter import Reporter
from rota._ensemble.work.results import EXITED, RAISED, Failure, unpicklable
from rota._ensemble.work.task_id import TaskIdVariable

_REPORT_EVERY = 0.002  # seconds of results that a crash can cost
_TRIAL_WRITES = 64
_MOST_TRACEBACK = 16_000

_load_function = functools.lru_cache(maxsize=64)(load_alone)


class Caller:
    def __init__(self, board: Board, reporter: Reporter) -> None:
        self._cells, self._times, self._reporter = board.numbers, board.times, reporter
        self._task_id = TaskIdVariable(board)
        self._attempt = 0
        # Looking for output takes longer than the smallest tasks do. Half, as a processor's speed varies.
        self._too_quick_to_write = _quickest_write() / 2

    def run(self, alike: Parcels, first: int, order: Order) -> bool:
        """Whether it came to their end, and not to the pool's limit."""
        kind, _, body, _, shared = alike[0]
        self._set_attempt(order.attempt)
        items: list[Any] = []
        for parcel in alike:
            items += load_shared(parcel) if type(body) is bytes else parcel[2]
        try:
            if not self._turn_to(first):
                return False
            if type(body) is not bytes:
                return self._run_all(functools.partial(_load_and_call, alike[0]), False, items, first, order)
            try:
                function = _load_function(shared)
            except BaseException as error:
                return self._fail_all(unpicklable("function", error), range(first, first + len(items)))
            return self._run_all(function, kind == STARMAP, items, first, order)
        finally:
            self._times[STARTED] = 0.0

    def _run_all(self, function: Callable[..., Any], star: bool, items: list[Any], first: int, order: Order) -> bool:
        # The inner loop is the whole cost of a small task, so all that it needs is in local variables.
        cells, times, reporter, values = self._cells, self._times, self._reporter, self._reporter.values
        attempt, timed, remaining = order.attempt, order.time_limit is not None, iter(items)
        due, too_quick_to_write = reporter.last_report + _REPORT_EVERY, self._too_quick_to_write
        for tasks, all_digits, id_cell in self._task_id.spans(first, first + len(items)):
            began = monotonic()
            for task, digits, item in zip(tasks, all_digits, remaining, strict=False):
                if timed:
                    times[STARTED] = began
                cells[CURRENT] = task
                id_cell[0] = digits
                if task >= cells[LIMIT]:
                    return False
                try:
                    value = function(*item) if star else function(item)
                except BaseException as error:
                    self._retry_or_fail(error, function, item if star else (item,), task, order)
                    began = monotonic()
                    continue
                now = monotonic()
                if now - began >= too_quick_to_write:
                    reporter.end_output(task, attempt)
                    now = monotonic()
                values.append(value)
                if now > due:
                    times[STARTED] = 0.0
                    reporter.report()
                    now = monotonic()
                    due = now + _REPORT_EVERY
                began = now
        return True

    def _retry_or_fail(
        self, error: BaseException, function: Callable[..., Any], args: tuple[Any, ...], task: int, order: Order
    ) -> None:
        reporter, attempt = self._reporter, order.attempt
        while True:
            reporter.end_output(task, attempt, failed=not (isinstance(error, SystemExit) and not error.code))
            if isinstance(error, _Unloadable) or attempt > order.retries:
                reporter.fail(_failure_of(error)._replace(attempts=attempt))
                break
            attempt += 1
            self._set_attempt(attempt)
            self._times[STARTED] = monotonic()
            try:
                value = function(*args)
            except BaseException as again:
                error = again
            else:
                reporter.end_output(task, attempt)
                reporter.values.append(value)
                break
        self._set_attempt(order.attempt)

    def _turn_to(self, task: int) -> bool:
        self._times[STARTED] = monotonic()
        self._cells[CURRENT] = task
        return task < self._cells[LIMIT]

    def _fail_all(self, failure: Failure, tasks: range) -> bool:
        for task in tasks:
            if not self._turn_to(task):
                return False
            self._reporter.fail(failure)
        return True

    def _set_attempt(self, attempt: int) -> None:
        self._cells[ATTEMPT] = attempt
        if attempt != self._attempt:
            self._attempt = attempt
            os.environ["ROTA_TASK_ATTEMPT"] = str(attempt)


def _quickest_write() -> float:
    """The least time in which this machine writes to a pipe. It is 0 if the clock is too coarse to tell."""
    source, sink = os.pipe()
    times = []
    for _ in range(_TRIAL_WRITES):
        began = monotonic()
        os.write(sink, b"?")
        times.append(monotonic() - began)
    os.close(source)
    os.close(sink)
    return min(times)


class _Unloadable(BaseException):
    """Its argument is the Failure."""


def _load_and_call(parcel: Parcel, item: Any) -> Any:
    kind, _, _, _, shared = parcel
    loading = "arguments"
    try:
        item = load_alone(item)
        loading = "function"
        function = _load_function(shared[item[0]] if kind == CALLS else shared)
    except BaseException as error:
        raise _Unloadable(unpicklable(loading, error)) from None
    if kind == CALLS:
        return function(*item[1], **(item[2] or {}))
    return function(item) if kind == MAP else function(*item)


def _failure_of(error: BaseException) -> Failure:
    import traceback  # slow to import, and most workers never need it

    if isinstance(error, _Unloadable):
        failure: Failure = error.args[0]
        return failure
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))[-_MOST_TRACEBACK:]
    text = text.encode(errors="backslashreplace").decode()
    if isinstance(error, SystemExit):  # raised again by a future, it would end the submitter
        status = error.code if isinstance(error.code, int) else int(error.code is not None)
        return Failure(EXITED, f"it called exit({error.code!r})", int(status), text)
    message = describe(error).partition("\n")[0]
    pickled = pickle_alone(error) if isinstance(error, Exception) else b""
    if isinstance(pickled, tuple):
        return Failure(RAISED, f"{message} (the exception cannot be pickled: {pickled[0]})", None, text)
    return Failure(RAISED, message, None, text, pickled)
