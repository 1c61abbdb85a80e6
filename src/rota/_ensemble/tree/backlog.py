"""The tasks that wait at one manager, in a lane for each kind of need, so that one kind never hides another."""

from collections.abc import Iterable
from heapq import heapify, heappop, heappush, heapreplace
from itertools import count
from typing import Any

from rota._ensemble.tree.messages import Batch, Needs
from rota._ensemble.tree.policies import Order, TaskInfo
from rota._ensemble.tree.runs import IdSet


class Lane:
    __slots__ = ("heap", "needs", "size")

    def __init__(self, needs: Needs) -> None:
        self.needs = needs
        self.size = 0
        # The order's key, the first id still here, a tie-breaker, and the batch, which is cut only as tasks leave.
        self.heap: list[tuple[Any, int, int, Batch]] = []

    def __lt__(self, other: "Lane") -> bool:
        return self.heap[0] < other.heap[0]

    @property
    def head(self) -> Batch:
        return self.heap[0][3]


class Backlog:
    def __init__(self, order: Order) -> None:
        self._order = order
        self._serials = count()
        self.lanes: dict[Needs, Lane] = {}  # none is empty
        self.size = 0

    def add(self, batch: Batch) -> None:
        key = self._order(TaskInfo(*batch.needs, batch.estimate))
        lane = self.lanes.get(batch.needs)
        if lane is None:
            lane = self.lanes[batch.needs] = Lane(batch.needs)
        heappush(lane.heap, (key, batch.first, next(self._serials), batch))
        lane.size += batch.size
        self.size += batch.size

    def take(self, lane: Lane, most: int) -> Batch:
        """Tasks from the lane's first batch."""
        key, first, serial, batch = lane.heap[0]
        stop = first + most
        if stop < batch.first + batch.size:
            heapreplace(lane.heap, (key, stop, serial, batch))
        else:
            stop = batch.first + batch.size
            heappop(lane.heap)
            if not lane.heap:
                del self.lanes[lane.needs]
        lane.size -= stop - first
        self.size -= stop - first
        return batch.cut(first, stop)

    def take_many(self, needs: Needs, most: int) -> list[Batch]:
        taken = []
        while most > 0 and (lane := self.lanes.get(needs)):
            taken.append(self.take(lane, most))
            most -= taken[-1].size
        return taken

    def take_all(self) -> list[Batch]:
        return [batch for needs in list(self.lanes) for batch in self.take_many(needs, self.size)]

    def runs(self) -> Iterable[tuple[int, int]]:
        return ((first, batch.stop) for lane in self.lanes.values() for _, first, _, batch in lane.heap)

    def remove(self, ids: IdSet) -> None:
        for lane in list(self.lanes.values()):
            kept = []
            for entry in lane.heap:
                key, first, _, batch = entry
                gone = ids.within(first, batch.stop)
                if not gone:
                    kept.append(entry)
                    continue
                rest = IdSet([(first, batch.stop)])
                for start, stop in gone:
                    rest.take(start, stop)
                    lane.size -= stop - start
                    self.size -= stop - start
                kept += [(key, start, next(self._serials), batch.cut(start, stop)) for start, stop in rest]
            heapify(kept)
            lane.heap = kept
            if not kept:
                del self.lanes[lane.needs]
