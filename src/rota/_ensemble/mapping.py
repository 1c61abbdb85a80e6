"""A lazy `map`, as a source.

Three threads meet here. A reader copies items from the program's iterator, and may block there for as long as it
likes. The root takes whatever has been read when it has room, so batches size themselves and no item waits for
the next. The program takes results in order, which lets the reader go further.
"""

import marshal
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from functools import partial
from itertools import groupby, islice
from typing import Any

from rota._ensemble.frozen import Frozen, freeze
from rota._ensemble.identity import CONSTANTS, Occurrences, digest
from rota._ensemble.journal.past import Boundaries
from rota._ensemble.journal.records import Span
from rota._ensemble.payload import joined
from rota._ensemble.settings import Options
from rota._ensemble.submissions import Intake, Submission
from rota._ensemble.tree.ranges import IdSet
from rota._ensemble.work.parcels import MAP, STARMAP, Parcels, cut, pickle_alone, wrap
from rota._ensemble.work.results import unpack

_NUMBERS = CONSTANTS - {str, bytes}
_QUICK = 0.001  # seconds. A slower task is worth a key of its own, by which it is found wherever it moves
_MOST_AT_ONCE = 16_384
_MOST_KEYS_AT_ONCE = 1024
# Items read whose results the program has not taken: at first, at most, and however large they are.
_FIRST_WINDOW, _WIDEST_WINDOW, _NARROWEST_WINDOW = 256, 32_768, 4  # for each core
_MOST_IN_WINDOW = 900_000
_WINDOW_BYTES = 32 * 2**20
_LONGEST_FINISHED = 1_000_000  # items that `shutdown` still runs of a map that may be endless
_CUT_SHORT = "The executor was shut down before this map had run all of its input."


class LazyMap:
    def __init__(
        self,
        function: Frozen,
        name: str,
        items: Iterator[Any],
        *,
        star: bool,
        length: int | None,
        options: Options,
        stream: bytes,
        cores: int,
        wake: Callable[[], None],
    ) -> None:
        self._function, self._name, self._options, self._stream = function, name, options, stream
        self._kind = STARMAP if star else MAP
        self._length, self._cores, self._wake = length, cores, wake
        self._changed = threading.Condition()
        self._read: list[Any] = []  # the reader appends, and the root takes from the front
        self._attention = False  # the reader should look up after its next item
        self._reading = True
        self._dropping = False  # what was read but not started
        self._ending: BaseException | None = None  # raised after the last result
        self._position = 0  # of the first item in `_read`
        self._needed = 0  # the position to which the root must see before it can go on
        self._running = 0
        self._results: dict[int, tuple[int, Parcels]] = {}
        self._taken = 0
        self._heaviest = 1  # bytes, of a recent item or result
        self._quick = self._has_frozen = False
        self._begun = self._unheard = self._finishing = False
        self._boundaries: Boundaries | None = None
        self._occurrences = Occurrences()
        self._reader = threading.Thread(target=self._keep_reading, args=(items,), name="rota-map", daemon=True)

    # The program's side.

    def results(self, timeout: float | None) -> Iterator[Any]:
        iterator = self._iterate(None if timeout is None else time.monotonic() + timeout)
        weakref.finalize(iterator, self._go_unheard).atexit = False
        self._reader.start()
        return iterator

    def close(self, *, cancel: bool, troubled: bool) -> None:
        """The executor is shutting down. A map that may be endless cannot be run to its end."""
        endless = self._length is None or self._length - self._taken > _LONGEST_FINISHED
        if cancel:
            self._stop(CancelledError())
        elif self._reading and endless and (self._begun or troubled):
            self._stop(RuntimeError(_CUT_SHORT))
        else:
            with self._changed:
                self._finishing = True
                self._changed.notify_all()
            self._wake()

    def _iterate(self, deadline: float | None) -> Iterator[Any]:
        self._begun = True
        try:
            while piece := self._next_results(deadline):
                values, failures = unpack(piece)
                if failures:
                    yield from values[: min(failures)]
                    raise failures[min(failures)].error()
                yield from values
        finally:
            self._stop(None)
            self._go_unheard()

    def _next_results(self, deadline: float | None) -> Parcels | None:
        with self._changed:
            while self._taken not in self._results:
                if self.ended:
                    if self._ending:
                        raise self._ending
                    return None
                if not self._changed.wait(deadline and deadline - time.monotonic()):
                    raise TimeoutError
            size, results = self._results.pop(self._taken)
            self._taken += size
            self._heaviest -= self._heaviest // 16
            self._changed.notify_all()
        self._wake()
        return results

    def _go_unheard(self) -> None:
        """Nobody holds the results. If nobody ever looked, the tasks were wanted for their effects, and go on."""
        with self._changed:
            self._unheard = True
            self._taken += sum(size for size, _ in self._results.values())
            self._results = {}
            self._changed.notify_all()
        self._wake()

    def _stop(self, ending: BaseException | None) -> None:
        with self._changed:
            if self._reading or self._read:
                self._ending = ending
            self._reading, self._dropping, self._attention = False, True, True
            self._changed.notify_all()
        self._wake()

    def _limit(self) -> int:
        """The position to which items may be read and started."""
        taken = self._position if self._finishing and not self._unheard else self._taken
        widest = min(_WIDEST_WINDOW * self._cores, _MOST_IN_WINDOW, _WINDOW_BYTES // self._heaviest)
        window = min(_FIRST_WINDOW * self._cores + taken, widest)
        return taken + max(window, _NARROWEST_WINDOW * self._cores)

    # The reader's side.

    def _keep_reading(self, items: Iterator[Any]) -> None:
        read, ending = self._read, None
        try:
            while allowed := self._wait_to_read(before := self._count_read()):
                for item in islice(items, allowed):
                    if type(item) is int:  # this loop is most of what a quick task costs the root
                        read.append(item)
                    else:
                        read.append(item if type(item) in _NUMBERS else self._copy(item))
                    if self._attention:
                        self._attention = False
                        self._wake()
                        break
                else:
                    if self._count_read() < before + allowed:
                        break
        except BaseException as error:
            ending = error
        with self._changed:
            if self._reading:
                self._reading, self._ending = False, ending
            self._changed.notify_all()
        self._wake()

    def _count_read(self) -> int:
        with self._changed:
            return self._position + len(self._read)

    def _wait_to_read(self, read: int) -> int:
        with self._changed:
            while self._reading and (allowed := max(self._limit(), self._needed) - read) <= 0:
                self._changed.wait()
            return allowed if self._reading else 0

    def _copy(self, item: Any) -> Any:
        """The iterator is free to change an item once it has been asked for the next."""
        if isinstance(item, Future):
            item = item.result()
        kind = type(item)
        if kind is str or kind is bytes:
            size = len(item)
        elif kind in _NUMBERS or (kind is tuple and _NUMBERS.issuperset(map(type, item))):
            size = 8 * len(item) if kind is tuple else 0
        elif kind is tuple and CONSTANTS.issuperset(map(type, item)):
            size = sum([len(part) for part in item if type(part) not in _NUMBERS])
        else:
            if self._kind == STARMAP:
                item = tuple([part.result() if isinstance(part, Future) else part for part in item])
            item, self._has_frozen = freeze(item), True
            size = len(item.pickled)
        if size > self._heaviest:
            self._heaviest, self._attention = size, True
        return item

    # The root's side.

    @property
    def ended(self) -> bool:
        return not self._reading and not self._running and (self._dropping or not self._read)

    def pull(self, intake: Intake, room: int) -> int:
        if self._boundaries is None:
            self._boundaries = intake.boundaries(self._stream)
        with self._changed:
            room = min(room, self._limit() - self._position)
            if self._length is None and self._reading and self._position - self._taken > _LONGEST_FINISHED:
                self._stop(RuntimeError(_CUT_SHORT))  # results are piling up for a program that waits in `shutdown`
            if self._dropping or room <= 0:
                return 0
            self._attention = True  # before looking, so that the reader tells of an item that comes just after
            size, keyed = self._next_size(self._boundaries, room, intake.journaled)
            if not size:
                return 0
            items, position = self._read[:size], self._position
            self._running += size
            self._position += size
            del self._read[:size]
            if self._finishing:
                self._changed.notify_all()
        (self._start_keyed if keyed else self._start_span)(intake, position, items)
        return size

    def abandon(self, error: BaseException) -> None:
        with self._changed:
            if not self.ended:
                self._stop(error)
                self._ending, self._running = error, 0

    def _next_size(self, boundaries: Boundaries, room: int, journaled: bool) -> tuple[int, bool]:
        """How many items to take, and whether each gets a key of its own."""
        position, ready = self._position, len(self._read)
        if size := boundaries.spans.get(position):
            if ready < size and self._reading:
                self._needed = position + size
                self._changed.notify_all()
                return 0, False
            return min(size, ready), False
        if position < boundaries.reach or (journaled and not self._quick):
            size = min(ready, room, _MOST_KEYS_AT_ONCE)
            return next((at for at in range(size) if position + at in boundaries.spans), size), True
        return min(ready, room, _MOST_AT_ONCE), False

    def _start_keyed(self, intake: Intake, position: int, items: list[Any]) -> None:
        prefix = b"%b%d" % (self._function.identity, self._kind)
        keys = [self._occurrences.key(digest(prefix + marshal.dumps(_identity(item), 2))) for item in items]
        recorded = [intake.replay(key) for key in keys]
        for is_new, group in groupby(range(len(items)), lambda at: recorded[at] is None):
            indexes = list(group)
            first, stop = indexes[0], indexes[-1] + 1
            if is_new:
                self._start(intake, position + first, stop - first, self._pack(items[first:stop]), keys[first:stop])
            else:
                results = joined(filter(None, recorded[first:stop]))
                self._deliver(position, first, stop - first, results, None)

    def _start_span(self, intake: Intake, position: int, items: list[Any]) -> None:
        new, span = IdSet([(position, position + len(items))]), None
        if intake.journaled:
            identities = list(map(_identity, items)) if self._has_frozen else items
            key = digest(b"%b%d" % (self._stream, position) + marshal.dumps(identities, 2))
            span = Span(key, position, len(items))
            for start, size, results in intake.replay_span(key):
                for first, stop in new.take(start, start + size):
                    self._deliver(first, 0, stop - first, cut(results, first - start, stop - first), None)
        for first, stop in new:
            self._start(intake, first, stop - first, self._pack(items[first - position : stop - position]), None, span)

    def _start(
        self,
        intake: Intake,
        position: int,
        size: int,
        parcels: Parcels,
        keys: list[bytes] | None,
        span: Span | None = None,
    ) -> None:
        deliver = partial(self._deliver, position)
        intake.start(Submission(size, parcels, self._options, deliver, self._name, keys, span, self._stream, position))

    def _pack(self, items: list[Any]) -> Parcels:
        if not self._has_frozen or Frozen not in set(map(type, items)):
            return wrap(self._kind, items, self._function.pickled)
        pickles = tuple([item.pickled if type(item) is Frozen else pickle_alone(item) for item in items])
        return [(self._kind, len(items), pickles, 0, self._function.pickled)]

    def _deliver(self, position: int, index: int, size: int, results: Parcels, seconds: float | None) -> None:
        if seconds is not None:
            self._quick = seconds < _QUICK * size
        with self._changed:
            self._running -= size
            self._heaviest = max(self._heaviest, _bytes_in(results) // size)
            if self._unheard:
                self._taken += size
            else:
                self._results[position + index] = (size, results)
            self._changed.notify_all()


def _identity(item: Any) -> Any:
    return [item.identity] if type(item) is Frozen else item  # no item is a list, since lists get frozen


def _bytes_in(results: Parcels) -> int:
    bodies = [parcel[2] for parcel in results if parcel[2]]
    return sum([len(body) if type(body) is bytes else sum(map(len, body)) for body in bodies])
