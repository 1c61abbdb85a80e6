"""Free jobs: they run on whatever no funded job can use, shared evenly among projects."""

from collections import defaultdict
from collections.abc import Iterator
from heapq import heapify, heappop, heappush

from rota._model.reasons import Ground, Route
from rota._model.units import NEVER
from rota._scheduler.fleet import Room
from rota._scheduler.ledger import Account
from rota._scheduler.lineup import Line
from rota._scheduler.planner import Planner
from rota._scheduler.policies.queue import Queue
from rota._scheduler.state import Job, Run
from rota._scheduler.tallies import Tally


def free_ground(victim: Job) -> Ground | None:
    return None if victim.min_runtime else Ground.FREE


class FreeJobs:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._queues: dict[Account, Queue] = {}
        self._gpus: dict[Account, float] = defaultdict(int)
        self._stuck: Room | None = None  # the room in which nothing fitted
        self.held: Tally = 0

    @property
    def waiting(self) -> bool:
        return bool(self._queues)

    def enqueue(self, job: Job) -> None:
        if (queue := self._queues.get(job.project)) is None:
            queue = self._queues[job.project] = Queue(self._planner)
        queue.add(job)
        self._stuck = None

    def dequeue(self, job: Job) -> None:
        if (queue := self._queues.get(job.project)) is not None and job in queue:
            queue.remove(job)
            if not queue:
                del self._queues[job.project]

    def began(self, run: Run) -> None:
        self.held += run.tally
        self._gpus[run.job.project] += run.job.form.extent or 1

    def left(self, run: Run) -> None:
        self.held -= run.tally
        self._gpus[run.job.project] -= run.job.form.extent or 1

    def serve(self) -> None:
        fleet = self._planner.fleet
        if not self._queues or not self._any_room() or fleet.no_more_room(self._stuck, fleet.open, fleet.up):
            return
        turns = [
            (self._gpus[project], place, queue, project) for place, (project, queue) in enumerate(self._queues.items())
        ]
        heapify(turns)
        while turns and self._any_room():
            _, place, queue, project = heappop(turns)
            for job in queue.fitting(fleet.open, fleet.up, NEVER):
                if self._planner.start(job, fleet.up, Route.FREE):
                    heappush(turns, (self._gpus[project], place, queue, project))
                    break
        self._stuck = fleet.room(fleet.open, fleet.up)

    def _any_room(self) -> bool:
        fleet = self._planner.fleet
        return fleet.longest_protection(fleet.open, fleet.up) > -NEVER

    def order(self) -> Iterator[Line]:
        for project in sorted(self._queues, key=self._gpus.__getitem__):
            yield self._queues[project].line(project, funded=False)
