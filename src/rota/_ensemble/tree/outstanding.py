"""What a manager has handed out and not yet had back, so that it can hand it out again."""

from bisect import bisect_right
from collections.abc import Iterator

from rota._ensemble.tree.messages import Batch
from rota._ensemble.tree.ranges import IdRange

Piece = tuple[int, int, Batch]  # a range of ids, and the batch that it lies in


class Outstanding:
    def __init__(self) -> None:
        self._stops: list[int] = []
        self._pieces: list[Piece] = []

    def __bool__(self) -> bool:
        return bool(self._pieces)

    def __iter__(self) -> Iterator[Piece]:
        return iter(self._pieces)

    def ranges(self) -> list[IdRange]:
        return [(first, stop) for first, stop, _ in self._pieces]

    def add(self, batch: Batch) -> list[Piece]:
        """Returns what the batch replaces, which is something only when a failure has left two copies of a task."""
        first, stop = batch.first, batch.first + batch.size
        replaced = self.take(first, stop)
        at = bisect_right(self._stops, first)
        self._stops.insert(at, stop)
        self._pieces.insert(at, (first, stop, batch))
        return replaced

    def take(self, first: int, stop: int) -> list[Piece]:
        """Remove a range, and return the parts of it that were here."""
        pieces = self._pieces
        low = high = bisect_right(self._stops, first)
        while high < len(pieces) and pieces[high][0] < stop:
            high += 1
        taken = pieces[low:high]
        if taken:
            kept = []
            start, end, batch = taken[0]
            if start < first:
                kept.append((start, first, batch))
                taken[0] = (first, end, batch)
            start, end, batch = taken[-1]
            if end > stop:
                kept.append((stop, end, batch))
                taken[-1] = (start, stop, batch)
            pieces[low:high] = kept
            self._stops[low:high] = [piece[1] for piece in kept]
        return taken
