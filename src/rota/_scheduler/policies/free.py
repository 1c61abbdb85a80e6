"""Free jobs: they run on whatever no funded job can use, shared evenly among projects."""

from collections import Counter
from collections.abc import Iterator

from rota._model.reasons import Ground, Route
from rota._scheduler.lanes import Tally
from rota._scheduler.ledger import Account
from rota._scheduler.planner import Planner
from rota._scheduler.policies.queue import Queue
from rota._scheduler.state import Job, Run


def free_ground(victim: Job) -> Ground | None:
    return None if victim.min_runtime else Ground.FREE


class FreeJobs:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._queues: dict[Account, Queue] = {}
        self._gpus: Counter[Account] = Counter()
        self._stuck: tuple[Tally, int] | None = None  # the room in which nothing fitted
        self.held: Tally = 0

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
        self._gpus[run.job.project] += run.job.form.gpus or 1

    def left(self, run: Run) -> None:
        self.held -= run.tally
        self._gpus[run.job.project] -= run.job.form.gpus or 1

    def serve(self) -> None:
        fleet = self._planner.fleet
        if not self._queues or self._stuck == (fleet.open, fleet.epoch):
            return
        projects = list(self._queues)
        while projects:
            project = min(projects, key=self._gpus.__getitem__)
            queue = self._queues.get(project)
            jobs = queue.fitting(fleet.open, fleet.up) if queue else []
            if not any(self._planner.start(job, fleet.up, Route.FREE) for job in jobs):
                projects.remove(project)
        self._stuck = fleet.open, fleet.epoch

    def order(self) -> Iterator[Job]:
        for project in sorted(self._queues, key=self._gpus.__getitem__):
            yield from self._queues[project]
