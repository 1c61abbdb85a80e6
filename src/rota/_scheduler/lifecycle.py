"""The life of a job, from its submission to its end."""

from collections.abc import Mapping

from rota._model.jobs import JobSpec, JobState, Outcome
from rota._model.reasons import (
    Cancelled,
    Exited,
    Ground,
    NodeLost,
    NoReplacement,
    NotLaunched,
    Preempted,
    ProjectGone,
    Reason,
    Requeued,
    TimeLimit,
)
from rota._model.units import charge_for
from rota._scheduler import restore
from rota._scheduler.decisions import AttemptClosed, JobMoved
from rota._scheduler.dependencies import Dependencies
from rota._scheduler.events import (
    AttemptEnded,
    CancelRequested,
    Exit,
    MembersLost,
)
from rota._scheduler.mending import Patches, Restarts
from rota._scheduler.node_states import NodeStates
from rota._scheduler.planner import Planner
from rota._scheduler.snapshot import Snapshot, Usage
from rota._scheduler.state import Job, Run
from rota._scheduler.waiting import ELIGIBLE, Waiting

_SUCCEEDED, _FAILED = Exited(success=True), Exited(success=False)
_FINAL_STATE_BY_OUTCOME = {
    Outcome.COMPLETED: JobState.COMPLETED,
    Outcome.FAILED: JobState.FAILED,
    Outcome.CANCELLED: JobState.CANCELLED,
    Outcome.TIMED_OUT: JobState.FAILED,
    Outcome.PREEMPTED: JobState.PREEMPTED,
    Outcome.NODE_FAILED: JobState.FAILED,
}


class Lifecycle:
    def __init__(
        self, planner: Planner, waiting: Waiting, nodes: NodeStates, restarts: Restarts, patches: Patches
    ) -> None:
        self._planner = planner
        self._waiting = waiting
        self._nodes = nodes
        self._restarts, self._patches = restarts, patches
        self.jobs: dict[int, Job] = {}  # until they end for good
        self.dependencies = Dependencies(planner, waiting, self.jobs)

    def restore(self, snapshot: Snapshot) -> None:
        planner = self._planner
        for job in restore.restore(planner, snapshot):
            self.jobs[job.id] = job
            self._waiting.arrays.join(job)
        # A job whose project is gone comes last, so that those which wait for it hear of its failure.
        for job in sorted(self.jobs.values(), key=lambda job: job.spec.project not in planner.ledger.projects):
            if not job.run and not job.state.final:
                self._settle(job, announce=False)
            elif job.run and any(member.lost for member in job.run.members):
                self._patches.watch(job.run)
            if job.run and job.failures:
                self._waiting.steer(job)

    def submit(self, spec: JobSpec) -> None:
        if spec.id not in self.jobs:
            job = self.jobs[spec.id] = restore.new_job(self._planner, spec, self._planner.now)
            self._waiting.arrays.join(job)
            self._settle(job, announce=True)

    def _settle(self, job: Job, *, announce: bool) -> None:
        """Hold a job that is not running, or queue it."""
        spec, planner = job.spec, self._planner
        if spec.project not in planner.ledger.projects:
            self._finish(job, JobState.FAILED, ProjectGone(spec.project))
        elif (spec.after or spec.after_any or spec.clauses) and (never := self.dependencies.register(job)):
            job.state = JobState.HELD  # as it is in no queue
            self._finish(job, JobState.CANCELLED, never)
        elif announce:
            self._waiting.enter(job, ELIGIBLE)
        else:
            self._waiting.restore(job)

    def _finish(self, job: Job, state: JobState, reason: Reason) -> None:
        ending = [(job, state, reason)]  # a list, not recursion: a chain of dependents may be long
        while ending:
            job, state, reason = ending.pop()
            if job.state.final:
                continue
            if job.state is JobState.QUEUED:
                self._planner.watcher.dequeue(job)
                self._planner.drop_claim(job)
            job.state = state
            del self.jobs[job.id]
            self._waiting.forget(job)
            self._planner.decisions.append(JobMoved(job.id, state, reason))
            for dependent, why in self.dependencies.heed_end(job):
                ending.append((dependent, JobState.CANCELLED, why))

    def cancel(self, event: CancelRequested) -> None:
        if (job := self.jobs.get(event.job)) is None:
            return
        if job.run is None:
            self._finish(job, JobState.CANCELLED, Cancelled(event.by))
        elif not isinstance(job.run.stop_reason, Cancelled):
            self._planner.stop(job.run, Cancelled(event.by))

    def end_attempt(self, event: AttemptEnded) -> None:
        job = self.jobs.get(event.job)
        if job is None or (run := job.run) is None or job.attempts != event.attempt:
            return
        planner = self._planner
        end = min(max(event.at, run.start), planner.now)
        outcome, reason = _judge(run, event)
        planner.release(run)
        self._charge(run, end)
        charge = charge_for(run.units, run.start, end)
        planner.decisions.append(AttemptClosed(job.id, job.attempts, outcome, end, charge))
        job.ran += end - run.start
        self._nodes.count_launch(run, event)
        again = outcome is Outcome.LAUNCH_FAILED or (
            job.spec.resumable and outcome in (Outcome.PREEMPTED, Outcome.NODE_FAILED)
        )
        # A failure may have crossed with a cancel, which still stands.
        if outcome is Outcome.FAILED and not isinstance(run.stop_reason, Cancelled):
            job.failures, job.failed_at = (*job.failures, event.node or ""), end
            again = len(job.failures) <= job.spec.retries
        if not again:
            self._finish(job, _FINAL_STATE_BY_OUTCOME[outcome], reason)
        elif job.spec.time_limit is not None and job.spec.counted(job.ran) >= job.spec.time_limit:
            self._finish(job, JobState.FAILED, TimeLimit(job.spec.time_limit))
        elif job.spec.project not in planner.ledger.projects:
            self._finish(job, JobState.FAILED, ProjectGone(job.spec.project))
        else:
            job.min_runtime = restore.next_min_runtime(job.spec, job.ran)
            job.gave_way = _gave_way(job, reason, self.jobs)
            self._waiting.enter(job, reason)
            interrupted = not run.leaving and outcome not in (Outcome.LAUNCH_FAILED, Outcome.FAILED)
            interrupted &= event.exit is not Exit.REQUEUE
            if interrupted and job.mendable and job.state is JobState.QUEUED and not planner.pause:
                self._restarts.begin(run)

    def lose_members(self, event: MembersLost) -> None:
        job, node = self.jobs.get(event.job), self._planner.fleet.node_by_name.get(event.node)
        if job and job.run and job.attempts == event.attempt and node in job.run.needs:
            if len(job.run.needs) == 1:
                self.end_attempt(AttemptEnded(event.job, event.attempt, Exit.LOST, self._planner.now, event.node))
            else:
                self._patches.lose(job.run, node)

    def _charge(self, run: Run, end: float) -> None:
        if run.units:
            ledger, job = self._planner.ledger, run.job
            ledger.meter(job.user, end, -run.units)
            if run.express and end < run.protected_until:
                ledger.book_express(job.user, end, run.units, end - run.protected_until)
            ledger.usage.append(Usage(job.spec.project, job.spec.user, run.units, run.start, end, run.express))


def _gave_way(job: Job, reason: Reason, jobs: Mapping[int, Job]) -> bool:
    """To a colleague's share. A gang that has waited long goes ahead whatever its user's share, and is left out."""
    if not isinstance(reason, Preempted) or reason.for_project != job.spec.project:
        return False
    if reason.long_wait:
        claimant = jobs.get(reason.for_job)
        return claimant is None or claimant.form.width == 1
    return reason.ground in (Ground.USER_SHARE, Ground.PROMISE, Ground.EXPRESS)


def _judge(run: Run, event: AttemptEnded) -> tuple[Outcome, Reason]:
    """After a stop signal any exit, 0 included, counts as stopped, unless the job said it had finished."""
    stop = run.stop_reason
    if event.exit is Exit.FINISHED:
        return Outcome.COMPLETED, _SUCCEEDED
    if event.exit is Exit.FAILURE and not event.signalled and run.stopped_at is not None and event.at < run.stopped_at:
        return Outcome.FAILED, _FAILED  # by itself, and the news crossed with the order to stop
    if isinstance(stop, Cancelled):
        return Outcome.CANCELLED, stop
    if isinstance(stop, TimeLimit) and event.exit is not Exit.REQUEUE:  # which goes on if it has time left
        return Outcome.TIMED_OUT, stop
    if event.exit is Exit.LOST:
        return Outcome.NODE_FAILED, NodeLost(event.node)
    if isinstance(stop, NoReplacement):
        return Outcome.NODE_FAILED, stop
    if event.exit is Exit.NOT_LAUNCHED:
        return Outcome.LAUNCH_FAILED, NotLaunched(event.node)
    if stop:
        return Outcome.PREEMPTED, stop
    if event.exit is Exit.REQUEUE:
        return Outcome.PREEMPTED, Requeued("the job itself")
    return (Outcome.COMPLETED, _SUCCEEDED) if event.exit is Exit.SUCCESS else (Outcome.FAILED, _FAILED)
