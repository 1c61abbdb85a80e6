"""Drives an ensemble's worker pool as a node's manager would."""

import os
import select
import time
from collections.abc import Callable

from rota._ensemble.work.board import WorkerSetup
from rota._ensemble.work.node import this_node
from rota._ensemble.work.parcels import count_of
from rota._ensemble.work.pool import Assignment, Pool
from rota._ensemble.work.results import Failure, unpack

CPU = min(os.sched_getaffinity(0))


class Driver:
    def __init__(self, setup: WorkerSetup, name: str = "here") -> None:
        self.pool, self.output = Pool(this_node(1, name), setup), setup.output
        self.results: dict[int, object] = {}  # a value or a Failure
        self.next_id = 0

    def start(self, parcels, cpus=(CPU,), **options) -> range:
        tasks = range(self.next_id, self.next_id + count_of(parcels))
        self.next_id = tasks.stop
        self.pool.start(Assignment(0, tasks.start, tasks.stop, parcels, cpus, **options))
        return tasks

    def step_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            select.select([self.pool], [], [], min(self.pool.timeout() or 0.02, 0.02))
            for done in self.pool.step():
                values, failures = unpack(done.results)
                assert len(values) == done.size
                for at, value in enumerate(values):
                    assert done.first + at not in self.results
                    self.results[done.first + at] = failures.get(at, value)

    def run(self, parcels, **options) -> list:
        tasks = self.start(parcels, **options)
        self.step_until(lambda: tasks[-1] in self.results)
        return [self.results[task] for task in tasks]


def failures_among(results: list) -> dict[int, Failure]:
    return {at: result for at, result in enumerate(results) if isinstance(result, Failure)}


def is_gone(pid: int | str) -> bool:
    try:
        with open(f"/proc/{int(pid)}/stat") as stat:  # noqa: PTH123
            return stat.read().rpartition(") ")[2][0] in "ZX"
    except OSError:
        return True
