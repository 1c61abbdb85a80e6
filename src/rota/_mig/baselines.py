"""The simple planners that others are measured against. They take tasks in the table's order."""

from collections.abc import Mapping
from heapq import heapify, heapreplace
from itertools import chain, product

from rota._mig.batch import Batch
from rota._mig.plans import Step
from rota._mig.timetable import empty_timetables, steps_of
from rota._model.geometry import Geometry, Placement

_SHORTEST_TIME = 1e-9  # stands in for 0 in a speed-up

_Partition = tuple[Placement, ...]


def whole(batch: Batch) -> list[Step]:
    """No sharing: each task has a GPU to itself, at the largest size that can run it."""
    timetables = empty_timetables(batch.geometry, batch.gpus)
    place_by_size = {place.size: place for place in reversed(batch.geometry.placements)}
    free = [(0.0, gpu) for gpu in range(batch.gpus)]
    for task, times in enumerate(batch.times):
        start, gpu = free[0]
        size = max(times)
        timetables[gpu].run(task, times[size], place_by_size[size], not_before=start)
        heapreplace(free, (timetables[gpu].all_free, gpu))
    return steps_of(timetables)


def fixed(batch: Batch) -> list[Step]:
    """The one partition, for every GPU, that turns out best when each task takes the first instance to come free.

    Of instances that are free together, it takes the leftmost. The authors' figures follow a heap's order, and one
    different choice can change a batch's makespan by a fifth, either way.

    If no partition suits every task, the one that suits most goes first, and another is chosen for the rest.
    """
    timetables = empty_timetables(batch.geometry, batch.gpus)
    partitions = _partitions(batch.geometry)
    waiting = list(range(len(batch.times)))
    while waiting:
        tries = (_first_come(batch, waiting, partition) for partition in partitions)
        _, seats = min(tries, key=lambda tried: (-len(tried[1]), tried[0]))
        for task, (gpu, place) in seats.items():
            timetables[gpu].run(task, batch.times[task][place.size], place)
        waiting = [task for task in waiting if task not in seats]
    return steps_of(timetables)


def miso(batch: Batch) -> list[Step]:
    """MISO's rule, with every time known: take the partition that gives the next few tasks the most speed-up in all."""
    timetables = empty_timetables(batch.geometry, batch.gpus)
    partitions = _partitions(batch.geometry)
    speedups = [_speedups(times) for times in batch.times]
    free = [(0.0, gpu) for gpu in range(batch.gpus)]
    first = 0
    while first < len(speedups):
        _, places = max((_seat(speedups, first, partition) for partition in partitions), key=lambda seated: seated[0])
        gpu = free[0][1]
        for task, place in enumerate(places, first):
            timetables[gpu].run(task, batch.times[task][place.size], place)
        first += len(places)
        heapreplace(free, (timetables[gpu].mean_free, gpu))
    return steps_of(timetables)


def _partitions(geometry: Geometry, index: int = 0) -> list[_Partition]:
    """Every way to fill a placement with instances, each listed from left to right."""
    ways: list[_Partition] = [(geometry.placements[index],)]
    if children := sorted(geometry.children[index], key=lambda child: geometry.placements[child].slice):
        ways += (tuple(chain(*parts)) for parts in product(*(_partitions(geometry, child) for child in children)))
    return ways


def _first_come(
    batch: Batch, tasks: list[int], partition: _Partition
) -> tuple[float, dict[int, tuple[int, Placement]]]:
    """When the last task ends, and the GPU and place of each task that the partition can run."""
    free_by_size: dict[int, list[tuple[float, int, int]]] = {place.size: [] for place in partition}
    created = 0.0
    for at, place in enumerate(partition):
        created += batch.geometry.create_s[place.size]
        free_by_size[place.size] += ((created, gpu, at) for gpu in range(batch.gpus))
    for instances in free_by_size.values():
        heapify(instances)
    length, seats = 0.0, {}
    for task in tasks:
        times = batch.times[task]
        if choices := [free_by_size[size][0] for size in times if size in free_by_size]:
            start, gpu, at = min(choices)
            end = start + times[partition[at].size]
            heapreplace(free_by_size[partition[at].size], (end, gpu, at))
            seats[task] = gpu, partition[at]
            length = max(length, end)
    return length, seats


def _speedups(times: Mapping[int, float]) -> dict[int, float]:
    """Over one slice. A task that cannot run on one is taken to scale linearly up to its smallest size."""
    on_one_slice = min(times) * max(times[min(times)], _SHORTEST_TIME)
    return {size: on_one_slice / max(seconds, _SHORTEST_TIME) for size, seconds in times.items()}


def _seat(speedups: list[dict[int, float]], first: int, partition: _Partition) -> tuple[float, list[Placement]]:
    """The total speed-up of the tasks from `first` on, and their places. A place that can't run the next is skipped."""
    total, places = 0.0, list[Placement]()
    for place in partition:
        task = first + len(places)
        if task < len(speedups) and place.size in speedups[task]:
            total += speedups[task][place.size]
            places.append(place)
    return total, places
