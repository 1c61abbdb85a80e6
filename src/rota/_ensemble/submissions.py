"""What the root takes its tasks from."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from rota._ensemble.journal.past import Boundaries
from rota._ensemble.journal.records import Span
from rota._ensemble.settings import Options
from rota._ensemble.tree.ranges import IdSet
from rota._ensemble.work.parcels import Parcels


class Watcher(Protocol):
    """Hears of a submission's tasks, by index and count."""

    def depart(self, index: int, size: int) -> None:
        """They have left the root's queue. It may hear this twice."""

    def forget(self, index: int, size: int) -> None:
        """They were cancelled, and will have no results."""


@dataclass(slots=True)
class Submission:
    """Tasks with like options, which get consecutive ids."""

    size: int
    parcels: Parcels
    options: Options
    # Called, once they are in the journal, with the index of the first, the count, the results and the seconds taken.
    deliver: Callable[[int, int, Parcels, float], None]
    labels: list[str] | str  # one each, or the name of a mapped function
    keys: list[bytes] | None = None  # one each, unless there is a span or no journal
    span: Span | None = None
    stream: bytes = b""
    position: int = 0
    watcher: Watcher | None = None


class Submissions:
    """Those under way, by their tasks' ids."""

    def __init__(self) -> None:
        self._next_id = 0
        self._firsts: list[int] = []
        self._submissions: dict[int, Submission] = {}
        self._open = IdSet()

    def open(self, submission: Submission) -> int:
        first = self._next_id
        self._next_id += submission.size
        self._firsts.append(first)
        self._submissions[first] = submission
        self._open.add(first, self._next_id)
        return first

    def unfinished(self) -> int:
        return sum(stop - first for first, stop in self._open)

    def find(self, first: int, stop: int) -> list[tuple[Submission, int, int, int]]:
        """For the unfinished among these tasks: a submission, the first id, its index there, and how many follow."""
        found = []
        for task, end in self._open.within(first, stop):
            while task < end:
                start = self._firsts[bisect_right(self._firsts, task) - 1]
                submission = self._submissions[start]
                size = min(end, start + submission.size) - task
                found.append((submission, task, task - start, size))
                task += size
        return found

    def close(self, first: int, stop: int) -> list[tuple[Submission, int, int, int]]:
        """As `find`, and they are then finished."""
        found = self.find(first, stop)
        self._open.take(first, stop)
        for submission, task, index, _ in found:
            start = task - index
            if start in self._submissions and not self._open.within(start, start + submission.size):
                del self._submissions[start], self._firsts[bisect_right(self._firsts, start) - 1]
        return found


class Intake(Protocol):
    """The root, as a source sees it."""

    @property
    def journaled(self) -> bool: ...

    def start(self, submission: Submission) -> int:
        """Returns the id of its first task."""

    def replay(self, key: bytes, label: str | None = None) -> Parcels | None:
        """A task's recorded result, which counts as delivered. Reports then call the task by `label`."""

    def replay_span(self, key: bytes) -> list[tuple[int, int, Parcels]]:
        """The same for the parts of a span: the position, size and results of each."""

    def boundaries(self, stream: bytes) -> Boundaries: ...


class Source(Protocol):
    """Called only from the root's thread."""

    @property
    def ended(self) -> bool:
        """Whether it will start nothing more and has all of its results."""

    def pull(self, intake: Intake, room: int) -> int:
        """Start about `room` tasks at most, without waiting for any. Returns how many it started or replayed."""

    def abandon(self, error: BaseException) -> None:
        """The root has stopped."""
