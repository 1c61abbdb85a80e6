"""Which instance each task runs on. That is all there is to choose: the order follows from it."""

from collections.abc import Iterable, Iterator, Sequence

from rota._mig.batch import Batch, Outset
from rota._mig.plans import Step
from rota._mig.timing import time_instances

Seat = tuple[int, int]  # a GPU, and the index of one of its placements


class Layout:
    """Tasks put on placements. A GPU takes about as long as its heaviest path from the root to a leaf."""

    def __init__(self, batch: Batch, steps: Iterable[Step] = (), outsets: Sequence[Outset] = ()) -> None:
        """Start from where some plan's steps run each task. `makespan` and `steps` are only for GPUs with no outset."""
        self.batch = batch
        self.outsets = outsets or [Outset()] * batch.gpus
        self.seats: dict[int, Seat] = {}
        self._seconds: list[dict[int, dict[int, float]]] = [{} for _ in range(batch.gpus)]  # by placement, then task
        place_ids = {(place.size, place.slice): place_id for place_id, place in enumerate(batch.geometry.placements)}
        for step in steps:
            if step.task is not None:
                self.put(step.task, (step.gpu, place_ids[step.size, step.slice]))

    def put(self, task: int, seat: Seat) -> None:
        self.lift(task)
        gpu, place_id = self.seats[task] = seat
        size = self.batch.geometry.placements[place_id].size
        self._seconds[gpu].setdefault(place_id, {})[task] = self.batch.times[task][size]

    def lift(self, task: int) -> None:
        if task in self.seats:
            gpu, place_id = self.seats.pop(task)
            del self._seconds[gpu][place_id][task]
            if not self._seconds[gpu][place_id]:
                del self._seconds[gpu][place_id]

    def tasks(self, gpu: int) -> list[int]:
        return [task for tasks in self._seconds[gpu].values() for task in tasks]

    def busy(self, gpu: int) -> dict[int, float]:
        """The seconds of work on each placement in use."""
        return {place_id: sum(tasks.values()) for place_id, tasks in self._seconds[gpu].items()}

    def loads(self, gpu: int) -> list[float]:
        """For each placement, the time taken by it and all above it, were the driver never a queue."""
        geometry, busy, live = self.batch.geometry, self.busy(gpu), self.outsets[gpu].live
        loads: list[float] = []
        for place_id, place in enumerate(geometry.placements):
            load = 0.0 if place.parent is None else loads[place.parent]
            if place_id in live:
                load += live[place_id] + busy.get(place_id, 0.0) + geometry.destroy_s[place.size]
            elif place_id in busy:
                load += geometry.create_s[place.size] + busy[place_id] + geometry.destroy_s[place.size]
            loads.append(load)
        return loads

    def insert(self, task: int) -> None:
        """Put a task where it takes the least room, and of those places on the lightest. One must be open to it."""
        self.lift(task)
        places, times, choices = self.batch.geometry.placements, self.batch.times[task], []
        for gpu, outset in enumerate(self.outsets):
            loads = self.loads(gpu)
            for place_id, place in reversed(list(enumerate(places))):
                if place.parent is not None:
                    loads[place.parent] = max(loads[place.parent], loads[place_id])
                if place.size in times and place_id not in outset.barred:
                    choices.append((place.width * times[place.size], loads[place_id], (gpu, place_id)))
        self.put(task, min(choices)[2])

    def makespan(self, gpu: int) -> float:
        return time_instances(self.batch.geometry, self.busy(gpu)).makespan

    def steps(self) -> Iterator[Step]:
        geometry = self.batch.geometry
        for gpu, instances in enumerate(self._seconds):
            timing = time_instances(geometry, self.busy(gpu))
            for place_id, start in timing.creates.items():
                size, first = geometry.placements[place_id].size, geometry.placements[place_id].slice
                now = start + geometry.create_s[size]
                yield Step("create", size, first, start, now, gpu=gpu)
                # Shortest first costs nothing, and gives the most results soonest.
                for seconds, task in sorted((seconds, task) for task, seconds in instances[place_id].items()):
                    yield Step("run", size, first, now, now + seconds, task, gpu)
                    now += seconds
                if place_id in timing.destroys:
                    start = max(now, timing.destroys[place_id])  # they differ by rounding, if at all
                    yield Step("destroy", size, first, start, start + geometry.destroy_s[size], gpu=gpu)
