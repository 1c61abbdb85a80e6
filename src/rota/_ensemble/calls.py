"""Tasks that each have a future, as a source."""

import marshal
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from rota._ensemble.frozen import Frozen, freeze
from rota._ensemble.futures import TaskFuture
from rota._ensemble.identity import Occurrences, digest
from rota._ensemble.payload import joined
from rota._ensemble.settings import Options
from rota._ensemble.stand_ins import call_with_results
from rota._ensemble.submissions import Intake, Submission
from rota._ensemble.work.parcels import CALLS, STARMAP, Parcels, describe, pack_commands, pickle_alone, wrap
from rota._ensemble.work.results import NOT_STARTED, UNPICKLABLE, Failure, TaskError, unpack

# How a call's arguments are held.
CONSTANT = 0  # a tuple of values that cannot change, so they can be pickled later, many at once
PICKLED = 1  # a Frozen of (0, args, kwargs)
COMMAND = 2  # the command itself; there is no function, and the identity is in its place

_MOST_AT_ONCE = 4096


class Call(NamedTuple):
    future: TaskFuture
    form: int
    function: Frozen
    options: Options
    arguments: Any
    label: str
    upstream: bytes = b""


@dataclass(eq=False)
class _Dependant:
    call: Call
    inputs: int  # how many of its futures are arguments. They come first; the rest it only waits for
    left: int
    results: dict[int, tuple[bytes, Frozen]] = field(default_factory=dict)


class _Group:
    """A submission's futures. It lets go of each as it ends, so that a straggler keeps no other's result alive."""

    def __init__(self, futures: list[Any], unfinished: set["_Group"]) -> None:
        self.futures, self._left, self._unfinished = futures, len(futures), unfinished
        unfinished.add(self)

    def depart(self, index: int, size: int) -> None:
        for future in self.futures[index : index + size]:
            if future:
                future.claim()

    def deliver(self, index: int, size: int, results: Parcels, _seconds: float) -> None:
        _settle(self.futures[index : index + size], results)
        self.forget(index, size)

    def forget(self, index: int, size: int) -> None:
        self.futures[index : index + size] = [None] * size
        self._left -= size
        if not self._left:
            self._unfinished.remove(self)


class Calls:
    """Any thread may `add`."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self.added = 0
        self._queue: deque[tuple[Any, ...]] = deque()  # of Calls, as plain tuples for speed
        self._in_hand: list[tuple[Any, ...]] = []  # so that an error on the way leaves no future waiting
        self._dependants: set[_Dependant] = set()
        self._news: deque[tuple[_Dependant, int, Future[Any], Frozen | None]] = deque()
        self._groups: set[_Group] = set()
        self._occurrences = Occurrences()
        self._lock = threading.RLock()  # `close` may come from the garbage collector, at any moment
        self._closed = self._cancelling = False
        self._error: BaseException | None = None

    @property
    def ended(self) -> bool:
        return self._closed and not (self._queue or self._dependants or self._groups)

    def add(self, call: tuple[Any, ...], inputs: Sequence[Future[Any]] = (), after: Sequence[Future[Any]] = ()) -> None:
        with self._lock:
            self.check_open()
            self.added += 1
            if inputs or after:
                self._add_dependant(_Dependant(Call(*call), len(inputs), len(inputs) + len(after)), [*inputs, *after])
            else:
                self._queue.append(call)
        self._wake()

    def check_open(self) -> None:
        if self._closed:
            raise self._error or RuntimeError("cannot schedule new futures after shutdown")

    def close(self, cancel: bool) -> None:
        with self._lock:
            self._closed = True
            self._cancelling |= cancel
            waiting = self._unfinished() if cancel else []
        for future in waiting:
            future.cancel()
        self._wake()

    def pull(self, intake: Intake, room: int) -> int:
        heard = len(self._news)
        for _ in range(heard):
            self._hear(*self._news.popleft())
        size = min(len(self._queue), _MOST_AT_ONCE, _MOST_AT_ONCE if self._cancelling else room)
        self._in_hand = [self._queue.popleft() for _ in range(size)]
        for (form, function, options), alike in groupby(self._in_hand, _likeness):
            self._start(intake, form, function, options, list(alike))
        self._in_hand = []
        return size + heard

    def abandon(self, error: BaseException) -> None:
        with self._lock:
            self._closed, self._error = True, error
        for future in self._unfinished():
            if not future.done():
                _fail(future, error)
        self._queue.clear()

    def _unfinished(self) -> list[TaskFuture]:
        # In the order in which a future moves, so that one on the move is not missed.
        futures = [one.call.future for one in self._dependants.copy()]
        futures += [call[0] for call in self._queue.copy()]
        futures += [call[0] for call in self._in_hand.copy()]
        return futures + [future for group in self._groups.copy() for future in group.futures.copy() if future]

    def _start(self, intake: Intake, form: int, function: Frozen, options: Options, calls: list[Any]) -> None:
        fresh, keys, journaled = [], [], intake.journaled
        replayed: dict[TaskFuture, Parcels] = {}
        for call in calls:
            future, _, own_function, _, arguments, _, upstream = call
            if journaled:
                held = marshal.dumps(arguments, 2) if form == CONSTANT else arguments[1] if form == PICKLED else b""
                future.identity = digest(own_function.identity + held + upstream)
                key = self._occurrences.key(future.identity)  # even if cancelled, so that the next keeps its own
            if self._cancelling:
                future.cancel()
            if future.withdrawn:
                continue
            if journaled:
                if (results := intake.replay(key)) is not None:
                    replayed[future] = results
                    continue
                keys.append(key)
            fresh.append(call)
        if replayed:
            _settle(list(replayed), joined(replayed.values()))
        if fresh:
            group = _Group([call[0] for call in fresh], self._groups)
            parcels = _pack(form, function, options, [call[4] for call in fresh])
            labels = [call[5] for call in fresh]
            first = intake.start(Submission(len(fresh), parcels, options, group.deliver, labels, keys, watcher=group))
            for task, call in enumerate(fresh, first):
                call[0].task = task

    def _add_dependant(self, dependant: _Dependant, futures: list[Future[Any]]) -> None:
        self._dependants.add(dependant)
        for index, future in enumerate(futures):
            if isinstance(future, TaskFuture) and index < dependant.inputs:
                future.has_dependants = True
            future.add_done_callback(partial(self._tell, dependant, index, future.done()))
        dependant.call.future.add_done_callback(partial(self._tell, dependant, dependant.left, True))  # if cancelled

    def _tell(self, dependant: _Dependant, index: int, was_done: bool, future: Future[Any]) -> None:
        """In any thread. The root's does the rest, so that a failure runs down a long chain without recursion."""
        frozen = None
        if index < dependant.inputs and not future.cancelled() and future.exception() is None:
            frozen = (not was_done and getattr(future, "frozen", None)) or freeze(future.result())
        if dependant in self._dependants:
            self._news.append((dependant, index, future, frozen))
            self._wake()

    def _hear(self, dependant: _Dependant, index: int, future: Future[Any], frozen: Frozen | None) -> None:
        if dependant not in self._dependants:
            return
        if (error := CancelledError() if future.cancelled() else future.exception()) is None:
            dependant.results[index] = (getattr(future, "identity", b""), frozen or Frozen(b"", b""))
            if len(dependant.results) < dependant.left:
                return
            try:
                self._queue.append(_resolve(dependant))
            except TaskError as unpicklable:
                _fail(dependant.call.future, unpicklable)
        else:
            _fail(dependant.call.future, _upstream_error(error))
        self._dependants.remove(dependant)
        dependant.results.clear()


_likeness_of_calls = itemgetter(1, 2, 3)


def _likeness(call: tuple[Any, ...]) -> tuple[Any, ...]:
    return (COMMAND, None, call[3]) if call[1] == COMMAND else _likeness_of_calls(call)


def _pack(form: int, function: Frozen, options: Options, arguments: list[Any]) -> Parcels:
    if form == CONSTANT:
        return wrap(STARMAP, arguments, function.pickled)
    if form == PICKLED:
        return [(CALLS, len(arguments), tuple([frozen.pickled for frozen in arguments]), 0, (function.pickled,))]
    return pack_commands(arguments, env=options.env, folder=options.folder, ranks=options.ranks)


def _settle(futures: list[TaskFuture], results: Parcels) -> None:
    values, failures = unpack(results)
    for index, future in enumerate(futures):
        if not (future.claimed or future.claim()):
            continue
        if failures and index in failures:
            future.set_exception(failures[index].error())
        else:
            if future.has_dependants:
                future.frozen = freeze(values[index])
            future.set_result(values[index])


def _fail(future: TaskFuture, error: BaseException) -> None:
    if future.claim():
        future.set_exception(error)


def _resolve(dependant: _Dependant) -> Call:
    call = dependant.call
    results = [dependant.results[index] for index in range(dependant.left)]
    upstream = digest(b"".join(identity + frozen.identity for identity, frozen in results))
    if not dependant.inputs:
        return call._replace(upstream=upstream)
    function, inputs = call.function.pickled, tuple(frozen.pickled for _, frozen in results[: dependant.inputs])
    for pickled in (function, *inputs):
        if isinstance(pickled, tuple):
            raise TaskError(Failure(UNPICKLABLE, f"its function or an argument cannot be pickled: {pickled[0]}"))
    arguments = pickle_alone((0, (function, call.arguments.pickled, inputs), None))
    return call._replace(
        function=Frozen(pickle_alone(call_with_results), call.function.identity),
        arguments=Frozen(arguments, call.arguments.identity),
        upstream=upstream,
    )


class DependencyError(TaskError):
    """The task never ran, because one that it depends on failed. `__cause__` is that task's exception."""


def _upstream_error(error: BaseException) -> TaskError:
    """Its cause is the failure at the head of the chain."""
    cause = error.__cause__ if isinstance(error, DependencyError) and error.__cause__ else error
    how = "was cancelled" if isinstance(cause, CancelledError) else f"failed: {describe(cause)}"
    upstream = DependencyError(Failure(NOT_STARTED, f"a task that it depends on {how}"))
    upstream.__cause__ = cause
    return upstream
