"""Waiting jobs in a fixed order, grouped so that finding the next does not depend on how many there are."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from heapq import merge

from rota._scheduler.fleet import Fleet
from rota._scheduler.placement import may_fit
from rota._scheduler.policies.baselines.estimates import declared_length
from rota._scheduler.state import Form, Job

Rank = tuple[int, bool, float, int]  # the lowest goes first
Place = tuple[Rank, Job]


def rank(job: Job, priority: int) -> Rank:
    """By priority, then by arrival. A job that has lost its GPUs does not also lose its place."""
    return -priority, not job.ran, job.queued_at, job.id


def could_run(job: Job, fleet: Fleet) -> bool:
    """A job that waits for nodes to be repaired holds up nobody."""
    return may_fit(job.form, fleet.size, fleet.up)


class Line:
    def __init__(self) -> None:
        self._ranks: dict[Job, Rank] = {}
        self._in_order: dict[Form, list[Place]] = {}
        self._by_length: dict[Form, list[tuple[float, Place]]] = {}

    def __iter__(self) -> Iterator[Place]:
        return merge(*self._in_order.values())

    def add(self, job: Job, priority: int) -> None:
        self._ranks[job] = rank(job, priority)
        place = self._ranks[job], job
        insort(self._in_order.setdefault(job.form, []), place)
        insort(self._by_length.setdefault(job.form, []), (declared_length(job), place))

    def discard(self, job: Job) -> None:
        if job not in self._ranks:
            return
        place = self._ranks.pop(job), job
        in_order, by_length = self._in_order[job.form], self._by_length[job.form]
        del in_order[bisect_left(in_order, place)]
        del by_length[bisect_left(by_length, (declared_length(job), place))]
        if not in_order:
            del self._in_order[job.form], self._by_length[job.form]

    def contenders(self) -> list[Place]:
        """The first job of each shape, and the shortest, in order. Only these are tried."""
        places = []
        for form, in_order in self._in_order.items():
            places.append(in_order[0])
            if (shortest := self._by_length[form][0][1]) is not in_order[0]:
                places.append(shortest)
        places.sort()
        return places
