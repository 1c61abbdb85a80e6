"""Orders about jobs: each is checked against the present, and refused with its cause or else committed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rota._api.orders import JobEdit
from rota._api.phrases import state_phrase
from rota._api.request import JobRequest, check_request
from rota._errors import InputError
from rota._model.jobs import Hold, JobSpec, JobState, Outcome, Shape
from rota._model.reasons import Cancelled, TimeLimit
from rota._model.units import LONGEST_DURATION, counted, format_duration
from rota._model.waits import Paused, Reclaiming
from rota._scheduler.events import EditRequested, HoldRequested, PauseRequested, ProtectionRequested, RequeueRequested
from rota._scheduler.restore import next_min_runtime
from rota._server.control.controller import Controller
from rota._server.jobs.order_reports import time_run
from rota._server.jobs.order_terms import excluded_nodes
from rota._server.remarks import checked_remark
from rota._server.users.people import ForbiddenError
from rota._store.rows import StoredJob

_LONGEST_NOTE = 200
_WAITING = (JobState.HELD, JobState.QUEUED)


@dataclass(frozen=True, slots=True)
class JobOrders:
    """The route has seen to it that `by` may give orders about the job."""

    controller: Controller
    by: str
    operator: bool = False

    def hold(self, job_id: int, note: str = "") -> None:
        job = self._live(job_id, "held")
        if job.state is JobState.RUNNING:
            raise InputError(f"Job {job_id} is running. To stop it and then hold it: `rota requeue {job_id} --hold`.")
        self.controller.order_jobs(HoldRequested(job_id, self._hold_on(job.spec, checked_remark(note, _LONGEST_NOTE))))

    def release(self, job_id: int) -> None:
        """A job that nobody holds is left as it is."""
        if (hold := self._live(job_id, "released").spec.hold) is None:
            return
        self._check_may_release(job_id, hold)
        self.controller.order_jobs(HoldRequested(job_id, None))

    def hold_all(self, job_ids: Sequence[int], note: str = "") -> None:
        """In one step, those of them that wait."""
        note, specs = checked_remark(note, _LONGEST_NOTE), self._specs(job_ids, _WAITING)
        self.controller.order_jobs(*(HoldRequested(spec.id, self._hold_on(spec, note)) for spec in specs))

    def release_all(self, job_ids: Sequence[int]) -> None:
        """In one step, or none of them."""
        holds = {spec.id: spec.hold for spec in self._specs(job_ids, list(JobState)) if spec.hold}
        for job_id, hold in holds.items():
            self._check_may_release(job_id, hold)
        self.controller.order_jobs(*(HoldRequested(job_id, None) for job_id in holds))

    def requeue(self, job_id: int, *, hold: bool = False) -> None:
        job = self._live(job_id, "requeued")
        if job.state in _WAITING:
            raise InputError(f"Job {job_id} is {job.state}, so there is no attempt to stop.")
        if not job.spec.resumable:
            raise InputError(f"Job {job_id} is not resumable, so stopping it would be its end. Use `rota cancel`.")
        held = [HoldRequested(job_id, self._hold_on(job.spec, ""))] if hold else []
        self.controller.order_jobs(*held, RequeueRequested(job_id, self.by))

    def edit(self, job_id: int, edit: JobEdit) -> None:
        job, scheduler = self._live(job_id, "edited"), self.controller.scheduler()
        if job.state not in _WAITING:
            how = f" `rota requeue {job_id} --hold` would stop it." if job.spec.resumable else ""
            raise InputError(f"Job {job_id} is {job.state}, and only a job that waits can be edited.{how}")
        # Or a job could have others stopped on one set of terms, and take their GPUs on another.
        if isinstance(scheduler.explain(job_id), Reclaiming):
            raise InputError(f"Job {job_id} is about to start, as others are being stopped for it. Hold it first.")
        spec = scheduler.admit(self._edited(job, edit))
        if spec != job.spec:
            self.controller.order_jobs(EditRequested(job_id, spec, self.by))

    def protect(self, job_id: int, duration: float) -> None:
        job, now = self._live(job_id, "protected"), self.controller.now()
        if not 0 < duration <= LONGEST_DURATION:
            raise InputError(f"Protection must be for more than 0, and {format_duration(LONGEST_DURATION)} at most.")
        if not job.spec.funded:
            raise InputError(f"Job {job_id} is free, so there is nothing to charge. Give it a minimum runtime first.")
        attempts = self.controller.store.attempts(job_id)
        ran, running = time_run(attempts, now), job.state is JobState.RUNNING
        used = time_run(attempts[-1:] if running else [], now) if job.spec.time_limit_each_attempt else ran
        if job.spec.time_limit is not None and duration > (left := job.spec.time_limit - used):
            raise InputError(f"Job {job_id} reaches its time limit after another {format_duration(max(0, left))}.")
        # A grant that has not begun to run may be made shorter. Protection that has begun is never taken back.
        has = attempts[-1].protected_until - now if running else next_min_runtime(replace(job.spec, grant=None), ran)
        if duration <= has:
            raise InputError(f"Job {job_id} has {format_duration(has)} of protection to come already.")
        self._check_nothing_is_in_the_way(job_id, duration, now)
        self.controller.order_jobs(ProtectionRequested(job_id, duration, self.by))

    def pause(self, note: str = "") -> None:
        earlier = self.controller.scheduler().pause
        since = earlier.since if earlier else self.controller.now()
        self.controller.order_jobs(PauseRequested(Paused(self.by, checked_remark(note, _LONGEST_NOTE), since)))

    def unpause(self) -> None:
        if self.controller.scheduler().pause:
            self.controller.order_jobs(PauseRequested(None))

    def _live(self, job_id: int, verb: str) -> StoredJob:
        scheduler = self.controller.scheduler()  # first, so that the job is seen as it is now
        job = self.controller.job(job_id)
        if job.state.final:
            raise InputError(f"Job {job_id} {state_phrase(job.state)}, so it cannot be {verb}.")
        if job.state is JobState.STOPPING and isinstance(why := scheduler.explain(job_id), Cancelled | TimeLimit):
            raise InputError(f"Job {job_id} is stopping for good, so it cannot be {verb}. {why.describe()}")
        return job

    def _specs(self, job_ids: Sequence[int], states: Sequence[JobState]) -> list[JobSpec]:
        """Of those that are unfinished, and in one of the states."""
        scheduler = self.controller.scheduler()
        return [scheduler.spec_of(job_id) for job_id in sorted(set(job_ids)) if scheduler.state_of(job_id) in states]

    def _check_may_release(self, job_id: int, hold: Hold) -> None:
        if hold.operator and not self.operator:
            raise ForbiddenError(
                f"Job {job_id} was held by an operator, {hold.by}, so only an operator may release it."
            )

    def _hold_on(self, spec: JobSpec, note: str) -> Hold:
        if spec.hold and spec.hold.operator and not self.operator:
            return spec.hold  # or its owner could put their own in its place, and release that
        return Hold(self.by, self.operator and self.by != spec.user, note)

    def _check_nothing_is_in_the_way(self, job_id: int, duration: float, now: float) -> None:
        ceiling = self.controller.scheduler().protection_ceiling(job_id)
        if now + duration <= ceiling.at:
            return
        most = f"for {format_duration(ceiling.at - now)} at most" if ceiling.at > now else "no longer"
        if (other := ceiling.promised_to) is None:
            raise InputError(f"Job {job_id} can be protected {most}, as node {ceiling.node} is to leave service.")
        raise InputError(
            f"Job {job_id} can be protected {most}, as node {ceiling.node} is promised to job {other}. "
            f"To withdraw that promise, hold job {other}, protect this one, and release it."
        )

    def _edited(self, job: StoredJob, edit: JobEdit) -> JobSpec:
        spec, attempts = job.spec, self.controller.store.attempts(job.spec.id)
        _check_edit(edit, job.program.terminal)
        ran = spec.counted(time_run(attempts, self.controller.now()))
        if edit.time_limit is not None and edit.time_limit <= ran:
            raise InputError(f"Job {spec.id} has run for {format_duration(ran)}, so its time limit must be above that.")
        used = sum(attempt.outcome is Outcome.FAILED for attempt in attempts)
        if edit.retries is not None and edit.retries < used:
            raise InputError(f"Job {spec.id} is on retry {used} already. To end it, use `rota cancel`.")
        shape = _resized(job, edit)
        if edit.exclude is not None:
            shape = replace(shape, exclude=excluded_nodes(edit.exclude, self.controller.setup.cluster))
        return replace(
            spec,
            shape=shape,
            time_limit=None if edit.no_time_limit else edit.time_limit or spec.time_limit,
            min_runtime=spec.min_runtime if edit.min_runtime is None else edit.min_runtime,
            priority=spec.priority if edit.priority is None else edit.priority,
            retries=spec.retries if edit.retries is None else edit.retries,
        )


def _check_edit(edit: JobEdit, terminal: bool) -> None:
    if edit == JobEdit():
        raise InputError("There is nothing to change. See `rota edit --help`.")
    if edit.no_time_limit and edit.time_limit is not None:
        raise InputError("Give a time limit or take it away, but not both.")
    check_request(
        JobRequest(
            ["-"],
            gpus=edit.gpus,
            nodes=edit.nodes,
            min_runtime=edit.min_runtime,
            time_limit=edit.time_limit,
            priority=edit.priority or 0,
            retries=edit.retries,
            exclude=edit.exclude or (),
            terminal=terminal,
        )
    )


def _resized(job: StoredJob, edit: JobEdit) -> Shape:
    spec, (role, *others) = job.spec, job.spec.shape.roles
    if edit.gpus is None and edit.nodes is None:
        return spec.shape
    gpus = role.gpus if edit.gpus is None else edit.gpus
    if job.attempt_count:
        obstacle = f"it has had {counted(job.attempt_count, 'attempt')} at this size"
    elif others or role.name:
        obstacle = "it has roles"
    elif role.slicing:
        obstacle = "it asks for part of a GPU"
    elif spec.grant:
        obstacle = "its longer protection was granted for this size"
    elif bool(gpus) != bool(role.gpus):
        obstacle = "a job with no GPU is a different kind of job"
    else:
        return replace(spec.shape, roles=(replace(role, gpus=gpus, nodes=edit.nodes or int(job.program.terminal)),))
    raise InputError(f"Job {spec.id} cannot be resized, as {obstacle}. Submit it again instead.")
