"""FAR, the heuristic of Villarrubia, Costero, Igual and Olcoz (JPDC 204, 2025), written from its description.

It lists a family of size choices, schedules each from the top of the tree of placements down, and evens out the
shortest schedule. Here a task may lack sizes, and several GPUs are several trees that draw on the same tasks.
"""

import math
from bisect import bisect_left, insort
from collections import deque
from collections.abc import Iterator, Mapping
from heapq import heapify, heappop, heappush, heapreplace
from itertools import product

from rota._mig.batch import Batch
from rota._mig.layout import Seat
from rota._mig.plans import Step, makespan

_MOST_ROUNDS = 100
_SAME_TIME = 1e-9

_Task = tuple[float, int]  # its seconds at the chosen size, and its index. Lists of them are kept shortest first.
_Layout = dict[Seat, list[_Task]]


def far(batch: Batch) -> list[Step]:
    shortest, layout = math.inf, _Layout()
    for tasks_by_size, longest, work in _size_choices(batch):
        if work / (batch.geometry.slices * batch.gpus) >= shortest:
            break  # each choice has at least the work of the one before
        if longest < shortest:
            length, tried = _list_schedule(batch, tasks_by_size)
            if length < shortest:
                shortest, layout = length, tried
    listed = _timed(batch, layout)
    refined = _timed(batch, _Refinement(batch, layout, listed).finish())
    return min(listed, refined, key=makespan)  # refining ignores reconfiguration, so it can lose


def _size_choices(batch: Batch) -> Iterator[tuple[dict[int, list[_Task]], float, float]]:
    """Tasks by size, the longest time and the total work: at least work first, then as the longest task grows."""
    tasks_by_size: dict[int, list[_Task]] = {size: [] for size in batch.geometry.sizes}
    longest_first = []
    work = 0.0
    for task, times in enumerate(batch.times):
        size = _least_work(times, above=0)
        insort(tasks_by_size[size], (times[size], task))
        longest_first.append((-times[size], task, size))
        work += size * times[size]
    heapify(longest_first)
    while True:
        _, task, size = longest_first[0]
        times = batch.times[task]
        yield tasks_by_size, times[size], work
        if size == max(times):
            return
        larger = _least_work(times, above=size)
        tasks_by_size[size].remove((times[size], task))
        insort(tasks_by_size[larger], (times[larger], task))
        heapreplace(longest_first, (-times[larger], task, larger))
        work += larger * times[larger] - size * times[size]


def _least_work(times: Mapping[int, float], *, above: int) -> int:
    return min((size * seconds, size) for size, seconds in times.items() if size > above)[1]


def _list_schedule(batch: Batch, tasks_by_size: dict[int, list[_Task]]) -> tuple[float, _Layout]:
    """The placement that comes free first takes the longest task of its size or, with none left, is split."""
    geometry = batch.geometry
    waiting = {size: tasks.copy() for size, tasks in tasks_by_size.items()}
    left = len(batch.times)
    layout: _Layout = {}
    driver_free = [0.0] * batch.gpus
    # The description leaves ties open. Here the larger goes first, then the one that blocks fewer slices.
    ranks = [(-place.size, place.width) for place in geometry.placements]
    open_seats = [(0.0, ranks[0], (gpu, 0)) for gpu in range(batch.gpus)]
    length = 0.0
    while left:
        free, rank, seat = heappop(open_seats)
        gpu, place_id = seat
        size = geometry.placements[place_id].size
        if waiting[size]:
            if seat not in layout:
                layout[seat] = []
                free = driver_free[gpu] = max(driver_free[gpu], free) + geometry.create_s[size]
            task = waiting[size].pop()
            layout[seat].append(task)
            left -= 1
            free += task[0]
            length = max(length, free)
            heappush(open_seats, (free, rank, seat))
        else:
            if seat in layout:
                driver_free[gpu] = max(driver_free[gpu], free) + geometry.destroy_s[size]
            for child in geometry.children[place_id]:
                heappush(open_seats, (free, ranks[child], (gpu, child)))
    return length, {seat: tasks[::-1] for seat, tasks in layout.items()}


def _timed(batch: Batch, layout: _Layout) -> list[Step]:
    """Run each placement before those beneath it, serving creates and destroys in the order they are asked for."""
    geometry = batch.geometry
    in_the_way = set()
    for gpu, place_id in (seat for seat, tasks in layout.items() if tasks):
        above = geometry.placements[place_id].parent
        while above is not None:
            in_the_way.add((gpu, above))
            above = geometry.placements[above].parent
    steps: list[Step] = []
    driver_free = [0.0] * batch.gpus
    open_seats = [(0.0, (gpu, 0), False) for gpu in range(batch.gpus)]
    while open_seats:
        free, seat, has_run = heappop(open_seats)
        gpu, place_id = seat
        size, first = geometry.placements[place_id].size, geometry.placements[place_id].slice
        start = max(driver_free[gpu], free)
        if not has_run and layout.get(seat):
            free = driver_free[gpu] = start + geometry.create_s[size]
            steps.append(Step("create", size, first, start, free, gpu=gpu))
            for seconds, task in reversed(layout[seat]):
                steps.append(Step("run", size, first, free, free + seconds, task, gpu))
                free += seconds
            heappush(open_seats, (free, seat, True))
        elif seat in in_the_way:
            if has_run:
                driver_free[gpu] = start + geometry.destroy_s[size]
                steps.append(Step("destroy", size, first, start, driver_free[gpu], gpu=gpu))
            for child in geometry.children[place_id]:
                heappush(open_seats, (free, (gpu, child), False))
    return steps


class _Refinement:
    """Moves and swaps tasks between placements of one size, from the slices that finish last to those that idle."""

    def __init__(self, batch: Batch, layout: _Layout, steps: list[Step]) -> None:
        self._geometry = batch.geometry
        self._places = batch.geometry.placements
        seats = product(range(batch.gpus), range(len(self._places)))
        self._layout = {seat: layout.get(seat, []).copy() for seat in seats}
        self._finish = [[0.0] * self._places[0].width for _ in range(batch.gpus)]
        blocked = {(place.size, place.slice): place.blocked for place in self._places}
        for step in steps:
            if step.op == "run":
                for number in blocked[step.size, step.slice]:
                    self._finish[step.gpu][number] = max(self._finish[step.gpu][number], step.end)

    def finish(self) -> _Layout:
        for _ in range(_MOST_ROUNDS):
            if not self._round():
                break
        return self._layout

    def _round(self) -> bool:
        """Relieve every slice that finishes last. False once one of them cannot be."""
        length = max(map(max, self._finish))
        leaves = (seat for seat in self._layout if not self._geometry.children[seat[1]])
        queue = deque(leaf for leaf in leaves if self._end(leaf) >= length - _SAME_TIME)
        seen = set(queue)
        while queue:
            gpu, place_id = seat = queue.popleft()
            if not self._relieve(seat, length):
                parent = self._places[place_id].parent
                if parent is None:
                    return False
                if (gpu, parent) not in seen:
                    seen.add((gpu, parent))
                    queue.append((gpu, parent))
        return True

    def _relieve(self, seat: Seat, length: float) -> bool:
        tasks, size = self._layout[seat], self._places[seat[1]].size
        if not tasks:
            return False
        other = min((each for each in self._layout if self._places[each[1]].size == size), key=self._end)
        if other == seat:
            return False
        margin = length - self._end(other)
        if movable := [task for task in tasks if _SAME_TIME < task[0] < margin - _SAME_TIME]:
            self._move(min(movable, key=lambda task: abs(task[0] - margin / 2)), seat, other)
        elif pair := _best_swap(tasks, self._layout[other], margin):
            self._move(pair[0], seat, other)
            self._move(pair[1], other, seat)
        else:
            return False
        return True

    def _move(self, task: _Task, source: Seat, target: Seat) -> None:
        self._layout[source].remove(task)
        insort(self._layout[target], task)
        for (gpu, place_id), change in ((source, -task[0]), (target, task[0])):
            for number in self._places[place_id].blocked:
                self._finish[gpu][number] += change

    def _end(self, seat: Seat) -> float:
        place = self._places[seat[1]]
        return max(self._finish[seat[0]][place.slice : place.slice + place.width])


def _best_swap(ours: list[_Task], theirs: list[_Task], margin: float) -> tuple[_Task, _Task] | None:
    """The pair whose difference lies within the margin, and nearest to half of it."""
    pairs = []
    for task in ours:
        at = bisect_left(theirs, (task[0] - margin / 2, 0))
        for other in theirs[max(at - 1, 0) : at + 1]:
            if _SAME_TIME < task[0] - other[0] < margin - _SAME_TIME:
                pairs.append((abs(task[0] - other[0] - margin / 2), task, other))
    return min(pairs)[1:] if pairs else None
