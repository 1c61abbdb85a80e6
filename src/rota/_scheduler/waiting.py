"""A job between attempts: what holds it out of the queue, and which nodes it keeps off once it is in."""

from collections import Counter
from dataclasses import replace
from heapq import heappop, heappush

from rota._model.jobs import JobState, Shape
from rota._model.reasons import Eligible, Reason
from rota._model.units import NEVER
from rota._scheduler.arrays import Arrays
from rota._scheduler.decisions import JobMoved
from rota._scheduler.explain import reason_held, seats_when_empty
from rota._scheduler.planner import Planner
from rota._scheduler.preferences import Preferences
from rota._scheduler.state import Job
from rota._scheduler.tallies import NodeSet

ELIGIBLE = Eligible()
_FAILURES_TO_AVOID = 2  # one says little, as a job that is itself at fault must fail somewhere


class Waiting:
    def __init__(self, planner: Planner, preferences: Preferences) -> None:
        self._planner = planner
        self._preferences = preferences
        self.arrays = Arrays()
        self.held: dict[int, Job] = {}
        self.retries: list[tuple[float, int, int, Job]] = []  # a heap of (when, id, attempts so far, job)
        self.wary: dict[Job, NodeSet] = {}  # queued jobs that have failed, and the nodes that were up when steered

    def enter(self, job: Job, reason: Reason) -> None:
        """Queue a job that is in no queue, or else hold it."""
        planner = self._planner
        if job.failed_at is not None:
            if job.retry_at(planner.settings) <= planner.now:
                job.failed_at = None
            else:
                self._await_retry(job)
        if job.array:
            self.arrays.seat(job, job.array)
        if job.held_back:
            job.state, self.held[job.id] = JobState.HELD, job
            planner.decisions.append(JobMoved(job.id, JobState.HELD, reason_held(job, planner.settings, planner.now)))
        else:
            self.held.pop(job.id, None)
            job.state, job.queued_at = JobState.QUEUED, planner.now
            planner.decisions.append(JobMoved(job.id, JobState.QUEUED, reason))
            self.enlist(job)

    def restore(self, job: Job) -> None:
        """Put a job back where an earlier scheduler had it, which needs no telling."""
        if job.failed_at is not None:
            # The store cannot tell a job that still backs off from one that something else has held since.
            if (job.spec.hold or job.over_limit) and job.retry_at(self._planner.settings) <= self._planner.now:
                job.failed_at = None
            else:
                self._await_retry(job)
        if job.array:
            self.arrays.restore(job, job.array)
        if job.held_back:
            job.state, self.held[job.id] = JobState.HELD, job
        else:
            self.enlist(job)

    def reconsider(self, job: Job) -> None:
        """One of the things that held a job is gone."""
        if job.state is JobState.HELD and job.array:
            self.arrays.seat(job, job.array)
        if job.state is JobState.HELD and not job.held_back:
            self.enter(job, ELIGIBLE)

    def fill_arrays(self) -> None:
        for job in self.arrays.fill_places():
            self.enter(job, ELIGIBLE)

    def forget(self, job: Job) -> None:
        """It has ended for good."""
        self.held.pop(job.id, None)
        if job.array:
            self.arrays.leave(job, job.array)

    def enlist(self, job: Job) -> None:
        """Hand a queued job to the policy, unless it has GPUs in hand."""
        if job.failures:
            self.steer(job)
            self.wary[job] = self._planner.fleet.up
        self._preferences.insist(job)
        if not (job.claim and job.claim.holding):
            self._planner.watcher.enqueue(job)

    def steer(self, job: Job) -> None:
        """Work out where a job that is in no queue may go."""
        job.shape = self.shape_for(job)
        job.form = self._planner.fleet.forms.of(job.shape)

    def advance(self) -> None:
        planner = self._planner
        while self.retries and self.retries[0][0] <= planner.now:
            _, _, attempts, job = heappop(self.retries)
            if job.attempts == attempts:
                job.failed_at = None
                self.reconsider(job)
        for job, up in list(self.wary.items()):
            if job.state is not JobState.QUEUED:
                del self.wary[job]
            elif up != planner.fleet.up and not job.claim:
                self.wary[job] = planner.fleet.up
                if self.shape_for(job) != job.shape:
                    planner.watcher.dequeue(job)
                    self.enlist(job)

    def wake_at(self) -> float:
        return self.retries[0][0] if self.retries else NEVER

    def _await_retry(self, job: Job) -> None:
        entry = job.retry_at(self._planner.settings), job.id, job.attempts, job
        if entry not in self.retries:
            heappush(self.retries, entry)

    def shape_for(self, job: Job) -> Shape:
        """Its own, less the nodes that it keeps failing on, for as long as the others in service could hold it."""
        fleet, shape = self._planner.fleet, job.spec.shape
        own = job.run or job.claim
        settled = {"", *shape.exclude, *(node.spec.name for node in (own.needs if own else ()))}
        for name, failures in Counter(job.failures).most_common():
            if failures >= _FAILURES_TO_AVOID and name not in settled:
                narrower = replace(shape, exclude=(*shape.exclude, name))
                if seats_when_empty(fleet, fleet.forms.work_out(narrower), fleet.up):
                    shape = narrower
        return shape
