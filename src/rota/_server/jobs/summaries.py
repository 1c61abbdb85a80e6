"""Jobs as lists show them. Only the reasons come from the scheduler, so the rest can be done on any thread."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from rota._api import records
from rota._model.cluster import NodeSpec
from rota._model.jobs import JobState
from rota._model.reasons import Eligible, Reason
from rota._scheduler.scheduler import Scheduler
from rota._server.control.controller import Controller
from rota._server.jobs.gangs import describe_placement
from rota._store import lost_work
from rota._store.rows import PlainReason, StoredJob
from rota._store.store import Store

Reasons = Mapping[int, tuple[JobState, Reason]]  # by job: a state, and the reason for it


def present_reasons(controller: Controller, scheduler: Scheduler, ids: Iterable[int]) -> Reasons:
    """Of those that are unfinished. Asking for the scheduler again could step it, under a caller who has read a job."""
    now = controller.now()
    states = ((job_id, scheduler.state_of(job_id)) for job_id in ids)
    return {job_id: (state, controller.explain(scheduler, job_id, now)) for job_id, state in states if state}


@dataclass(frozen=True, slots=True)
class Summaries:
    store: Store
    nodes: Sequence[NodeSpec]
    idle: Mapping[tuple[int, int], Reason]  # by job and attempt

    @classmethod
    def at_present(cls, controller: Controller) -> "Summaries":
        return cls(controller.store, controller.setup.cluster.nodes, controller.idle)

    def read(self, ids: Sequence[int], reasons: Reasons) -> list[tuple[StoredJob, records.JobSummary]]:
        """One that has been pruned since it was found is left out."""
        jobs = self.store.jobs_by_id(ids)
        return [(jobs[job_id], self.of(jobs[job_id], reasons)) for job_id in ids if job_id in jobs]

    def of(self, job: StoredJob, reasons: Reasons) -> records.JobSummary:
        summary = records.JobSummary(
            id=job.spec.id,
            name=job.name,
            project=job.spec.project,
            user=job.spec.user,
            state=job.state,
            reason=reason_record(_reason(job, reasons)),
            gpus=job.spec.shape.gpus,
            nodes=job.spec.shape.nodes,
            min_runtime=job.spec.min_runtime,
            attempt_count=job.attempt_count,
            submitted_at=job.submitted_at,
            since=job.since,
            emulated=job.emulated,
            role_names=tuple(role.name for role in job.spec.shape.roles if role.name),
            placement=describe_placement(job.spec.shape),
            labels=job.program.labels,
            array=job.spec.array,
            warnings=self._warnings(job),
        )
        if (asked := job.spec.shape.slicing) is None:
            return summary
        is_running = job.state in (JobState.RUNNING, JobState.STOPPING)
        spot = self.store.attempts(job.spec.id)[-1].members[0].spot if is_running else None
        return replace(
            summary,
            slices=asked.size or None,
            gpu_memory=asked.memory or None,
            slice_times=dict(asked.times),
            held_slices=spot.size if spot else None,
        )

    def _warnings(self, job: StoredJob) -> tuple[records.Reason, ...]:
        """Lists call this for every job, so read attempts only where they can matter."""
        warnings = []
        if job.attempt_count >= lost_work.PREEMPTIONS and not job.state.final:
            attempts = self.store.attempts(job.spec.id)
            warnings.append(lost_work.no_checkpoint_warning(job.spec.id, attempts, self.nodes))
        if job.state is JobState.RUNNING and (idle := self.idle.get((job.spec.id, job.attempt_count))):
            warnings.append(reason_record(idle.to_dict()))
        return tuple(filter(None, warnings))


def _reason(job: StoredJob, reasons: Reasons) -> PlainReason:
    """If the job has ended, or has moved on since the scheduler was asked, the last decision about it says why."""
    state, reason = reasons.get(job.spec.id, (None, Eligible()))
    return reason.to_dict() if state is job.state or not job.reason else job.reason


def reason_record(plain: PlainReason) -> records.Reason:
    facts = {name: value for name, value in plain.items() if name not in ("kind", "text")}
    return records.Reason(plain["kind"], plain["text"], facts)
