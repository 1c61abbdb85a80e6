"""Sets of task ids, kept as runs so that a million consecutive ids cost as much as one."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

Run = tuple[int, int]  # the first id, and the one after the last


def merged(runs: Iterable[Run]) -> list[Run]:
    """The same ids in order, in as few runs as possible."""
    result: list[Run] = []
    for run in sorted(runs):
        if not result or run[0] > result[-1][1]:
            result.append(run)
        elif run[1] > result[-1][1]:
            result[-1] = (result[-1][0], run[1])
    return result


def size(runs: Iterable[Run]) -> int:
    return sum(stop - first for first, stop in runs)


class IdSet:
    def __init__(self, runs: Iterable[Run] = ()) -> None:
        self._edges = [edge for run in merged(runs) for edge in run]  # first, stop, first, stop, ...

    def __bool__(self) -> bool:
        return bool(self._edges)

    def __iter__(self) -> Iterator[Run]:
        return zip(self._edges[::2], self._edges[1::2], strict=True)

    def __contains__(self, task: int) -> bool:
        return bisect_right(self._edges, task) % 2 == 1

    def add(self, first: int, stop: int) -> None:
        low, high = bisect_left(self._edges, first), bisect_right(self._edges, stop)
        self._edges[low:high] = ([] if low % 2 else [first]) + ([] if high % 2 else [stop])

    def within(self, first: int, stop: int) -> list[Run]:
        low, high = bisect_right(self._edges, first), bisect_left(self._edges, stop)
        edges = ([first] if low % 2 else []) + self._edges[low:high] + ([stop] if high % 2 else [])
        return list(zip(edges[::2], edges[1::2], strict=True))

    def take(self, first: int, stop: int) -> list[Run]:
        """Remove a run, and return the parts of it that were here."""
        found = self.within(first, stop)
        if found:
            low, high = bisect_left(self._edges, first), bisect_right(self._edges, stop)
            self._edges[low:high] = ([first] if low % 2 else []) + ([stop] if high % 2 else [])
        return found
