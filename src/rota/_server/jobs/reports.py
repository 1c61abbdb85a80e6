"""Answers to questions about jobs and budgets, from the store and the scheduler together."""

from collections.abc import Sequence
from dataclasses import fields, replace

import rota
from rota._api import records
from rota._errors import NotFoundError
from rota._model.jobs import JobState, Outcome, Shape
from rota._model.units import charge_for, counted, gpu_hours
from rota._scheduler.views import BudgetView
from rota._server.control.batch_launches import is_cancelled_script, sigterm_after
from rota._server.control.controller import Controller
from rota._server.jobs.gangs import rank_records, role_records
from rota._server.jobs.order_reports import order_facts
from rota._server.jobs.summaries import Summaries, present_reasons, reason_record
from rota._server.retention.answers import check_log_is_kept
from rota._store.rows import StoredAttempt, StoredJob
from rota._store.utilisation import job_utilisation, utilisation_from
from rota._supervisor.records import KILL_WAIT


class Reports:
    """One view of the present. Make a new one for each request."""

    def __init__(self, controller: Controller, *, endings_can_wait: bool = False) -> None:
        self._controller = controller
        self._store = controller.store
        self._scheduler = controller.scheduler_to_read(endings_can_wait=endings_can_wait)
        self._setup = controller.setup  # only now, as nodes may just have joined
        self._now = controller.now()
        self._summaries = Summaries.at_present(controller)

    def server(self) -> records.ServerInfo:
        cluster = self._setup.cluster
        return records.ServerInfo(
            version=rota.__version__,
            cluster=cluster.name,
            emulated=self._setup.emulated,
            config=self._setup.config,
            nodes=len(cluster.nodes),
            gpus=cluster.gpus,
            why_no_gpus=self._setup.why_no_gpus,
            projects=tuple(cluster.project_shares()),
            lookback=cluster.policy.lookback,
            many_machines=self._setup.many_machines,
            paused=reason_record(pause.to_dict()) if (pause := self._scheduler.pause) else None,
        )

    def job(self, job_id: int, already_read: StoredJob | None = None) -> records.Job:
        with self._store.at_one_moment():
            job = already_read or self._controller.job(job_id)
            attempts, used = [], utilisation_from(job_id, {})
            if job.attempt_count:
                attempts = self._store.attempts(job_id)
                with self._store.transaction() as connection:
                    used = job_utilisation(connection, job_id)
        summary = self._summaries.of(job, present_reasons(self._controller, self._scheduler, [job_id]))
        spec, role = job.spec, job.spec.shape.roles[0]
        if code_warnings := self._code_warnings(job, attempts):
            summary = replace(summary, warnings=(*summary.warnings, *code_warnings))
        terminated = is_cancelled_script(job)
        return records.Job(
            **{field.name: getattr(summary, field.name) for field in fields(summary)},
            command=job.program.roles[0].command,
            folder=job.program.folder,
            gpu_type=role.gpu_type,
            cpus=role.cpus or None,
            memory=role.memory or None,
            resumable=spec.resumable,
            time_limit=spec.time_limit,
            priority=spec.priority,
            after=spec.after,
            after_any=spec.after_any,
            dependency=job.program.dependency,
            signal="SIGTERM" if terminated else job.program.stop_signal,
            grace=min(spec.grace, KILL_WAIT) if terminated else spec.grace,
            sigterm_after=None if terminated else sigterm_after(job),
            roles=tuple(role_records(job)),
            within=spec.shape.within,
            prefer_within=spec.shape.prefer_within,
            prefer_wait=spec.prefer_wait,
            restart_member=spec.restart_member,
            terminal=job.program.terminal,
            attempts=tuple(self._attempt(job_id, spec.shape, attempt) for attempt in attempts),
            promised_start=job.promised_start,
            **order_facts(job, attempts, self._scheduler, self._now),
            ended_at=job.since if job.state.final else None,
            exit_code=_exit_code(job.state, attempts),
            revision=job.revision,
            code=job.program.code,
            secrets=job.program.secrets,
            notify=job.program.notify,
            stall_timeout=job.program.stall_timeout,
            checkpoint_file=job.program.checkpoint_file,
            utilisation=used.utilisation,
            idle_gpu_hours=used.idle_gpu_hours,
        )

    def budgets(self) -> records.BudgetList:
        return records.BudgetList(tuple(map(self.budget, self._scheduler.budgets(self._now))))

    def farewell(self) -> records.Farewell:
        return records.Farewell(self.summaries(self._store.running_ids()), self._scheduler.lineup().waiting)

    def log_is_complete(self, job_id: int, attempt: int, rank: int) -> bool:
        """Whether no more will be written to a log. Raises NotFoundError if there is no such log."""
        ranks = (job := self._controller.job(job_id)).spec.shape.nodes
        attempts = self._store.attempts(job_id)
        if attempt > len(attempts):
            had = counted(len(attempts), "attempt")
            raise NotFoundError(f"Job {job_id} has no attempt {attempt}. It has had {had}.")
        if rank >= ranks:
            raise NotFoundError(f"Job {job_id} has no rank {rank}. {records.rank_choice(ranks)}")
        check_log_is_kept(self._store, job)
        return attempts[attempt - 1].ended_at is not None

    def summaries(self, ids: Sequence[int]) -> tuple[records.JobSummary, ...]:
        return tuple(
            summary for _, summary in self._summaries.read(ids, present_reasons(self._controller, self._scheduler, ids))
        )

    def _code_warnings(self, job: StoredJob, attempts: Sequence[StoredAttempt]) -> list[records.Reason]:
        """They name files, so they are not for lists, which anyone may read."""
        first_attempts: dict[str, int] = {}
        for attempt in attempts if job.program.code else ():
            run = self._controller.executor.inspect(job.spec.id, attempt.number)
            for text in run.code_warnings if run else ():
                first_attempts.setdefault(text, attempt.number)
        return [records.Reason("code", f"Attempt {n}: {text}", {"attempt": n}) for text, n in first_attempts.items()]

    def _attempt(self, job_id: int, shape: Shape, attempt: StoredAttempt) -> records.Attempt:
        run, ending = self._controller.executor.inspect(job_id, attempt.number), attempt.ending
        charge = attempt.charge
        if charge is None:
            charge = charge_for(attempt.units, attempt.started_at, self._now)
        return records.Attempt(
            number=attempt.number,
            ranks=tuple(rank_records(shape, attempt, run, self._controller.atlas)),
            rendezvous=run.rendezvous[0] if run else None,
            started_at=attempt.started_at,
            start_reason=reason_record(attempt.start_reason),
            protected_until=attempt.protected_until,
            signalled_at=attempt.stopped_at,
            stop_reason=reason_record(attempt.stop_reason) if attempt.stop_reason else None,
            ended_at=attempt.ended_at,
            outcome=attempt.outcome,
            exit_code=ending.exit_code if ending else None,
            failed_rank=ending.failed_rank if ending else None,
            detail=ending.detail or None if ending else None,
            charged_gpu_hours=gpu_hours(charge),
            spares=attempt.spares,
            losses=attempt.losses,
            unmet=tuple(self._controller.atlas.unmet_preferences(shape, attempt.members)),
            failed_node=ending.failed_node if ending else None,
            out_of_memory=bool(ending and ending.out_of_memory),
            stalled=bool(ending and ending.stalled),
            checkpointed=bool(ending and ending.checkpointed),
            forfeit=reason_record(attempt.forfeit) if attempt.forfeit else None,
        )

    def budget(self, view: BudgetView) -> records.Budget:
        windows = view.windows if view.share else ()
        return records.Budget(
            path=view.path,
            is_project=view.is_project,
            share=view.share,
            allocated_gpu_hours=view.allocated,
            used_gpu_hours=view.used,
            promised_gpu_hours=view.promised,
            standing=view.standing if view.share else None,
            windows=tuple(records.Window(each.length, each.weight, each.committed, each.allocated) for each in windows),
            funded_gpus=view.funded_gpus,
            free_gpus=view.free_gpus,
            queued_gpus=view.queued_gpus,
            emulated=self._setup.emulated,
        )


def _exit_code(state: JobState, attempts: Sequence[StoredAttempt]) -> int | None:
    """As the job exited, except that only completed work counts as success: a stopped job may well exit 0."""
    if not state.final:
        return None
    if state is JobState.COMPLETED:
        return 0
    last = attempts[-1] if attempts else None
    if last is None or last.ending is None:
        return 1
    cancelled_while_waiting = state is JobState.CANCELLED and last.outcome is not Outcome.CANCELLED
    return 1 if cancelled_while_waiting else last.ending.exit_code or 1
