"""The tasks that wait at one manager, in a queue for each kind of need, so that one kind never hides another."""

from collections.abc import Iterable
from heapq import heapify, heappop, heappush, heapreplace
from itertools import count
from typing import Any

from rota._ensemble.tree.messages import Batch, Needs
from rota._ensemble.tree.policies import Order, TaskInfo
from rota._ensemble.tree.ranges import IdRange, IdSet, gaps, size


class NeedsQueue:
    __slots__ = ("heap", "needs", "size")

    def __init__(self, needs: Needs) -> None:
        self.needs = needs
        self.size = 0
        # The order's key, the first id still here, a tie-breaker, and the batch, which is cut only as tasks leave.
        self.heap: list[tuple[Any, int, int, Batch]] = []

    def __lt__(self, other: "NeedsQueue") -> bool:
        return self.heap[0] < other.heap[0]

    @property
    def head(self) -> Batch:
        return self.heap[0][3]


class Backlog:
    def __init__(self, order: Order) -> None:
        self._order = order
        self._serials = count()
        self.queues: dict[Needs, NeedsQueue] = {}  # none is empty
        self.size = 0

    def add(self, batch: Batch) -> None:
        key = self._order(TaskInfo(*batch.needs, batch.estimate))
        queue = self.queues.get(batch.needs)
        if queue is None:
            queue = self.queues[batch.needs] = NeedsQueue(batch.needs)
        heappush(queue.heap, (key, batch.first, next(self._serials), batch))
        queue.size += batch.size
        self.size += batch.size

    def take(self, queue: NeedsQueue, most: int) -> Batch:
        """Tasks from the queue's first batch."""
        key, first, serial, batch = queue.heap[0]
        stop = first + most
        if stop < batch.first + batch.size:
            heapreplace(queue.heap, (key, stop, serial, batch))
        else:
            stop = batch.first + batch.size
            heappop(queue.heap)
            if not queue.heap:
                del self.queues[queue.needs]
        queue.size -= stop - first
        self.size -= stop - first
        return batch.cut(first, stop)

    def take_many(self, needs: Needs, most: int) -> list[Batch]:
        taken = []
        while most > 0 and (queue := self.queues.get(needs)):
            taken.append(self.take(queue, most))
            most -= taken[-1].size
        return taken

    def take_all(self) -> list[Batch]:
        return [batch for needs in list(self.queues) for batch in self.take_many(needs, self.size)]

    def ranges(self) -> Iterable[IdRange]:
        return ((first, batch.stop) for queue in self.queues.values() for _, first, _, batch in queue.heap)

    def remove(self, ids: IdSet) -> None:
        for queue in list(self.queues.values()):
            kept = []
            for entry in queue.heap:
                key, first, _, batch = entry
                gone = ids.within(first, batch.stop)
                if not gone:
                    kept.append(entry)
                    continue
                queue.size -= size(gone)
                self.size -= size(gone)
                rest = gaps(first, batch.stop, gone)
                kept += [(key, start, next(self._serials), batch.cut(start, stop)) for start, stop in rest]
            heapify(kept)
            queue.heap = kept
            if not kept:
                del self.queues[queue.needs]
