"""Gathers what `why` says about a job, or about one not yet submitted, and adds the forecast once it is made."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rota._api import records
from rota._api.request import JobRequest, check_request
from rota._errors import InputError
from rota._forecast.durations import MOST_ENDED, Sample
from rota._forecast.forecast import Forecast, Question, Reception
from rota._forecast.front import front_of
from rota._model.budget_paths import is_within, parent_of
from rota._model.jobs import Awaits, Condition, JobSpec, JobState, Outcome
from rota._model.reasons import AttemptFailed, Eligible, NodeLost, NotLaunched, Reason
from rota._model.waits import BackingOff, OnHold, awaiting
from rota._scheduler.snapshot import JobRecord, Snapshot
from rota._scheduler.views import BudgetView
from rota._server.answers.sentences import sentences
from rota._server.control.controller import Controller, Present
from rota._server.jobs.intake import Caller, Intake
from rota._server.jobs.reports import Reports
from rota._server.jobs.summaries import reason_record
from rota._store.rows import StoredAttempt
from rota._store.store import Store

_ENDED = [state for state in JobState if state.final]
_MISHAP_BY_OUTCOME = {Outcome.NODE_FAILED: NodeLost, Outcome.LAUNCH_FAILED: NotLaunched}


@dataclass(frozen=True, slots=True)
class Inquiry:
    facts: records.Explanation
    spec: JobSpec
    job: records.Job | None  # None in a dry run
    pause: Reason | None = None

    @property
    def needs_forecast(self) -> bool:
        """No forecast can say when somebody will release a job, or end a pause."""
        return self.facts.state in (JobState.HELD, JobState.QUEUED) and not (self.spec.hold or self.pause)

    def question(
        self, present: Present, snapshot: Snapshot, cut_behind: frozenset[int] = frozenset()
    ) -> Question | None:
        """None if the job no longer waits, or is too far back. This is slow, so keep it off the control thread."""
        spec = self.spec
        if self.job is None:
            # Its id may have gone to a real job meanwhile.
            spec = replace(spec, id=max(spec.id, 1 + max((job.spec.id for job in snapshot.jobs), default=0)))
            snapshot = replace(snapshot, jobs=[*snapshot.jobs, JobRecord(spec, present.now)])
        front = front_of(snapshot, spec.id, cut_behind)
        job = next((job for job in front.snapshot.jobs if job.spec.id == spec.id), None)
        if job is None or job.run:
            return None
        ended, submitted = recent_samples(present.store), self.job is not None
        return Question(present.setup.cluster, present.now, front, ended, job, submitted, present.windows)

    def explanation(self, forecast: Forecast | None) -> records.Explanation:
        facts = self.facts
        if forecast:
            if forecast.reception:
                facts = _as_received(facts, forecast.reception)
            sooner = tuple(records.Suggestion(change.flags, change.meaning, at) for change, at in forecast.sooner)
            if facts.reason.kind == BackingOff.kind or self.spec.grant:
                sooner = ()  # any new job would escape the back-off, and none would have the grant
            estimate = records.Estimate(forecast.start, forecast.reached, forecast.from_history, sooner)
            facts = replace(facts, at=forecast.made_at, estimate=estimate)
        return replace(facts, text=tuple(sentences(facts, self.spec, self.job, self.pause)))


def recent_samples(store: Store) -> list[Sample]:
    ended = store.histories(_ENDED, before=None, limit=MOST_ENDED)
    return [Sample.of(past.spec, past.ran) for past in ended if past.attempt_count]


def inquire_about_job(controller: Controller, job_id: int) -> Inquiry:
    job, stored = Reports(controller).job(job_id), controller.job(job_id)
    lineup = controller.scheduler_to_read().lineup()
    facts = replace(
        _facts(controller, stored.spec, job.state, job.reason, lineup.waiting),
        id=job_id,
        position=lineup.position(job_id),
        promised_start=job.promised_start,
        voided=reason_record(stored.voided) if stored.voided and not job.state.final else None,
        interruptions=tuple(_interruptions(controller.store.attempts(job_id), job.retries_used)),
        emulated=job.emulated,
    )
    return Inquiry(facts, stored.spec, job, controller.scheduler_to_read().pause)


def inquire_about_request(controller: Controller, request: JobRequest, caller: Caller) -> Inquiry:
    """Raises InputError just as submitting would."""
    check_request(request)
    scheduler = controller.scheduler_to_read()
    intake = Intake(controller.setup, scheduler, controller.store, controller.now())
    first, *_ = intake.admit(request, caller, None, controller.store.next_job_id())
    spec = replace(first.spec, array=None)  # the first task always has a place, and the array's id is not yet taken
    named = controller.store.jobs_by_id([*spec.after, *spec.after_any])
    unmet = [*((Condition(Awaits.END, other),) for other, job in named.items() if not job.state.final), *spec.clauses]
    if never := next((clause[0] for clause in unmet if clause[0].awaits is Awaits.NEVER), None):
        raise InputError(
            f"This job would be cancelled at once, as {never.subject} has ended another way than it needs."
        )
    held = OnHold.of(spec.hold) if spec.hold else awaiting(unmet, controller.now()) if unmet else None
    state, reason = JobState.HELD if held else JobState.QUEUED, held or scheduler.pause or Eligible()
    facts = _facts(controller, spec, state, reason_record(reason.to_dict()), scheduler.lineup().waiting + 1)
    return Inquiry(facts, spec, None, scheduler.pause)


def _facts(
    controller: Controller, spec: JobSpec, state: JobState, reason: records.Reason, waiting: int
) -> records.Explanation:
    views = controller.scheduler_to_read().budgets(controller.now())
    own = next((view for view in views if view.path == spec.project), None)
    return records.Explanation(
        id=None,
        at=controller.now(),
        state=state,
        reason=reason,
        position=None,
        waiting=waiting,
        promised_start=None,
        voided=None,
        interruptions=(),
        budget=Reports(controller).budget(own) if own else None,
        levels=tuple(_levels(spec.project, views)),
        emulated=controller.setup.emulated,
    )


def _as_received(facts: records.Explanation, reception: Reception) -> records.Explanation:
    return replace(
        facts,
        state=reception.state,
        reason=reason_record(reception.reason.to_dict()),
        position=reception.position if reception.waiting == facts.waiting else None,  # else it saw only the front
        waiting=facts.waiting - (reception.state is JobState.RUNNING),
        promised_start=reception.promised_start,
    )


def _levels(project: str, views: Sequence[BudgetView]) -> Iterator[records.Level]:
    active = sorted((v for v in views if v.share and (v.contending or v.funded_gpus)), key=lambda v: v.standing)
    for own in views:
        if own.share and is_within(project, own.path):
            parent = parent_of(own.path)
            siblings = (view for view in active if view is not own and parent_of(view.path) == parent)
            if rivals := tuple(records.Rival(view.path, view.standing, view.contending) for view in siblings):
                yield records.Level(own.path, own.standing, rivals)


def _interruptions(attempts: Sequence[StoredAttempt], retries_used: int) -> Iterator[records.Interruption]:
    retried = [attempt for attempt in attempts if attempt.outcome is Outcome.FAILED][:retries_used]
    for attempt in attempts:
        if attempt.outcome in _MISHAP_BY_OUTCOME and attempt.ended_at is not None:
            mishap = _MISHAP_BY_OUTCOME[attempt.outcome](attempt.ending.node_at_fault if attempt.ending else None)
            yield records.Interruption(attempt.number, attempt.ended_at, reason_record(mishap.to_dict()))
        elif attempt in retried and (ending := attempt.ending):
            failure = AttemptFailed(ending.failed_node, ending.stalled)
            yield records.Interruption(attempt.number, ending.at, reason_record(failure.to_dict()))
        elif attempt.outcome is Outcome.PREEMPTED and attempt.stop_reason and attempt.stopped_at is not None:
            yield records.Interruption(attempt.number, attempt.stopped_at, reason_record(attempt.stop_reason))
