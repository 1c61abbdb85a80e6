"""Sets of task ids, kept as ranges so that a million consecutive ids cost as much as one."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

IdRange = tuple[int, int]  # the first id, and the one after the last


def merged(ranges: Iterable[IdRange]) -> list[IdRange]:
    """The same ids in order, in as few ranges as possible."""
    result: list[IdRange] = []
    for id_range in sorted(ranges):
        if not result or id_range[0] > result[-1][1]:
            result.append(id_range)
        elif id_range[1] > result[-1][1]:
            result[-1] = (result[-1][0], id_range[1])
    return result


def size(ranges: Iterable[IdRange]) -> int:
    return sum(stop - first for first, stop in ranges)


def gaps(first: int, stop: int, holes: Iterable[IdRange]) -> list[IdRange]:
    """What is left of a range without the holes, which lie within it in order."""
    edges = [first, *(edge for hole in holes for edge in hole), stop]
    return [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]


class IdSet:
    def __init__(self, ranges: Iterable[IdRange] = ()) -> None:
        self._edges = [edge for id_range in merged(ranges) for edge in id_range]  # first, stop, first, stop, ...

    def __bool__(self) -> bool:
        return bool(self._edges)

    def __iter__(self) -> Iterator[IdRange]:
        return zip(self._edges[::2], self._edges[1::2], strict=True)

    def __contains__(self, task: int) -> bool:
        return bisect_right(self._edges, task) % 2 == 1

    def add(self, first: int, stop: int) -> None:
        low, high = bisect_left(self._edges, first), bisect_right(self._edges, stop)
        self._edges[low:high] = ([] if low % 2 else [first]) + ([] if high % 2 else [stop])

    def within(self, first: int, stop: int) -> list[IdRange]:
        low, high = bisect_right(self._edges, first), bisect_left(self._edges, stop)
        edges = ([first] if low % 2 else []) + self._edges[low:high] + ([stop] if high % 2 else [])
        return list(zip(edges[::2], edges[1::2], strict=True))

    def take(self, first: int, stop: int) -> list[IdRange]:
        """Remove a range, and return the parts of it that were here."""
        found = self.within(first, stop)
        if found:
            low, high = bisect_left(self._edges, first), bisect_right(self._edges, stop)
            self._edges[low:high] = ([first] if low % 2 else []) + ([stop] if high % 2 else [])
        return found
