"""For a while, a job may hold out for the placement that it prefers."""

from heapq import heappop, heappush

from rota._model.jobs import JobState
from rota._model.units import NEVER
from rota._scheduler.planner import Planner
from rota._scheduler.state import Job


class Preferences:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._ends: list[tuple[float, int, int, Job]] = []  # a heap of (when, id, attempts so far, job)

    def insist(self, job: Job) -> None:
        """Call this just before a job is enqueued."""
        if wait := job.spec.prefer_wait:
            insists = job.queued_at + wait > self._planner.now
            form = self._planner.fleet.forms.of(job.shape)
            job.form = form.preferred if insists and form.preferred else form
            if insists:
                heappush(self._ends, (job.queued_at + wait, job.id, job.attempts, job))

    def relax(self) -> None:
        planner = self._planner
        while self._ends and self._ends[0][0] <= planner.now:
            _, _, attempts, job = heappop(self._ends)
            if job.state is not JobState.QUEUED or job.attempts != attempts:
                continue
            if job.queued_at + job.spec.prefer_wait > planner.now:
                continue  # its wait has begun again, after a hold or an edit
            if listed := not (job.claim and job.claim.holding):
                planner.watcher.dequeue(job)
            job.form = planner.fleet.forms.of(job.shape)  # even with its GPUs in hand, as it may yet lose them
            if listed:
                planner.watcher.enqueue(job)

    def wake_at(self) -> float:
        return self._ends[0][0] if self._ends else NEVER
