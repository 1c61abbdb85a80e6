"""Virtual time, the clocks that read it, and the story of what happened in it."""

import hashlib
from collections import Counter
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count

EPOCH = 1_799_999_900.0  # shortly before a whole hour, by which the store sums use


class Agenda:
    """`now` is true time, in seconds from the start. A task may itself call `run`, as a thread that waits would."""

    def __init__(self) -> None:
        self.now = 0.0
        self._tasks: list[tuple] = []
        self._numbers = count()

    def after(self, seconds: float, task: Callable, *arguments: object) -> None:
        heappush(self._tasks, (self.now + seconds, next(self._numbers), task, arguments))

    def run(self, until: float, is_done: Callable[[], object]) -> None:
        tasks = self._tasks
        while not is_done():
            if not tasks or tasks[0][0] > until:
                self.now = max(self.now, until)
                return
            self.now, _, task, arguments = heappop(tasks)
            task(*arguments)


class Clock:
    """One machine's, with the calls of the `time` module that Rota makes."""

    def __init__(self, agenda: Agenda, offset: float = 0.0, pace: float = 1.0) -> None:
        self._agenda = agenda
        self.offset = offset
        self.pace = pace  # of its uptime
        self.booted_at = -1000.0

    def time(self) -> float:
        return EPOCH + self._agenda.now + self.offset

    def monotonic(self) -> float:
        return (self._agenda.now - self.booted_at) * self.pace


class Story:
    def __init__(self, agenda: Agenda) -> None:
        self._agenda = agenda
        self._lines: list[tuple[float, int | None, object]] = []
        self.faults: Counter[str] = Counter()  # that fired
        self.states: Counter[str] = Counter()  # that were reached

    def tell(self, what: object, job: int | None = None) -> None:
        self._lines.append((self._agenda.now, job, what))

    def fault(self, kind: str, where: object = "") -> None:
        self.faults[kind] += 1
        self.tell(f"FAULT {kind} {where}")

    def text(self, jobs: tuple[int, ...] = ()) -> str:
        """Given jobs, it leaves out what befell only others."""
        lines = (line for line in self._lines if not jobs or line[1] is None or line[1] in jobs)
        return "\n".join(f"{at:9.3f}  {what}" for at, _, what in lines)

    def digest(self) -> str:
        return hashlib.sha256(repr((self._lines, sorted(self.faults.items()))).encode()).hexdigest()
