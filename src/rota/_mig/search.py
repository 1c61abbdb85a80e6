"""The default planner. From FAR's plan, it again and again takes a few tasks out and puts them back at their best.

Its effort is counted in rounds and its draws are seeded, so a table gets the same plan however busy the machine is.
"""

import random
from collections.abc import Iterator

from rota._mig.batch import Batch
from rota._mig.far import far
from rota._mig.layout import Layout, Seat
from rota._mig.plans import Step, makespan
from rota._mig.subsets import rearrange

_HANDFUL = 8  # tasks moved in a round; one more triples the larger part of its cost
_ALL_AT_ONCE = 10  # up to this many tasks, one round moves them all
_ROUNDS = 100
_SHORTEST_SWEEP = 12
_TRIALS = 400  # of simple moves on a GPU, at the end
_MOST_POLISHED = 8  # more GPUs than this share the trials
_NEGLIGIBLE_QUEUE, _NEGLIGIBLE_CREATE = 0.001, 0.005  # as shares of the makespan


def search(batch: Batch) -> list[Step]:
    start = far(batch)
    state = _Search(Layout(batch, start))
    state.explore()
    state.polish()
    # FAR's own timing of a layout may be the better one.
    return min(list(state.layout.steps()), start, key=makespan)


class _Search:
    def __init__(self, layout: Layout) -> None:
        self.layout, self.batch = layout, layout.batch
        self.chance = random.Random(0)
        self.ends = [layout.makespan(gpu) for gpu in range(self.batch.gpus)]
        self.best, self.best_end = dict(layout.seats), max(self.ends)

    def explore(self) -> None:
        """Leave the layout at the best that any round reached. A round may make it worse, to escape a dead end."""
        count = len(self.batch.times)
        scale = max(self.batch.lower_bound, *(min(times.values()) for times in self.batch.times))
        for softness in _softnesses(count, self.batch.gpus):
            self._round(_HANDFUL, softness * scale)
        if count <= _ALL_AT_ONCE:
            self._round(count, 0)
        for task, seat in self.best.items():
            self.layout.put(task, seat)

    def _round(self, handful: int, softness: float) -> None:
        gpus = self._pick_gpus()
        tasks = [task for gpu in gpus for task in self.layout.tasks(gpu)]
        if not tasks:
            return
        rearrange(self.layout, self.chance.sample(tasks, min(handful, len(tasks))), gpus, softness)
        for gpu in gpus:
            self.ends[gpu] = self.layout.makespan(gpu)
        if max(self.ends) < self.best_end:
            self.best, self.best_end = dict(self.layout.seats), max(self.ends)

    def _pick_gpus(self) -> list[int]:
        """Two at most, and half the time the one that ends last."""
        if self.batch.gpus == 1:
            return [0]
        pair = self.chance.sample(range(self.batch.gpus), 2)
        last = self.ends.index(max(self.ends))
        if last not in pair and self.chance.random() < 0.5:
            pair[0] = last
        return pair

    def polish(self) -> None:
        """Try simple moves, timed exactly, on the GPUs where reconfiguring matters.

        Rounds ignore the queue for the driver, and cannot give up an instance that has more than a handful of tasks.
        """
        ends = [self.layout.makespan(gpu) for gpu in range(self.batch.gpus)]
        unqueued = max(self._unqueued_end(gpu) for gpu in range(self.batch.gpus))
        floor = unqueued * (1 + _NEGLIGIBLE_QUEUE)
        if max(self.batch.geometry.create_s.values()) > unqueued * _NEGLIGIBLE_CREATE:
            floor = unqueued * (1 - _NEGLIGIBLE_CREATE)
        late = [gpu for gpu, end in enumerate(ends) if end > floor]
        for gpu in late:
            self._polish(gpu, ends[gpu], _TRIALS * min(len(late), _MOST_POLISHED) // len(late))

    def _unqueued_end(self, gpu: int) -> float:
        geometry, loads = self.batch.geometry, self.layout.loads(gpu)
        ends = (
            loads[place_id] - geometry.destroy_s[geometry.placements[place_id].size]
            for place_id in self.layout.busy(gpu)
        )
        return max(ends, default=0.0)

    def _polish(self, gpu: int, end: float, trials: int) -> None:
        layout, tasks = self.layout, self.layout.tasks(gpu)
        for _ in range(trials):
            move = self._simple_move(gpu, tasks)
            undo = {task: layout.seats[task] for task in move}
            for task, seat in move.items():
                layout.put(task, seat)
            if self._unqueued_end(gpu) <= end and (new_end := layout.makespan(gpu)) <= end:
                end = new_end
            else:
                for task, seat in undo.items():
                    layout.put(task, seat)

    def _simple_move(self, gpu: int, tasks: list[int]) -> dict[int, Seat]:
        """Two tasks change places, or one goes elsewhere, alone or with its instance. Empty if they cannot run so."""
        places, seats = self.batch.geometry.placements, self.layout.seats
        task, other = self.chance.choice(tasks), self.chance.choice(tasks)
        elsewhere = gpu, self.chance.randrange(len(places))
        kind = self.chance.random()
        if kind < 0.3:
            move = {task: seats[other], other: seats[task]}
        elif kind < 0.5:
            move = {mate: elsewhere for mate in tasks if seats[mate] == seats[task]}
        else:
            move = {task: elsewhere}
        return (
            move
            if all(places[place_id].size in self.batch.times[moved] for moved, (_, place_id) in move.items())
            else {}
        )


def _softnesses(count: int, gpus: int) -> Iterator[float]:
    """One for each round, as a share of the makespan. A sweep begins by saving work and ends by levelling slices."""
    sweep = max(_SHORTEST_SWEEP, count * min(gpus, 2))
    sweeps = 1 if count <= _HANDFUL and gpus <= 2 else max(1, round(_ROUNDS * min(gpus, 3) / sweep))
    first, last = 0.2, min(0.003, 0.3 * gpus / count)
    for _ in range(sweeps):
        for step in range(sweep):
            yield first * (last / first) ** (step / (sweep - 1))
