"""Notices a job that keeps being preempted with nothing saved, and so starts from nothing each time."""

from collections.abc import Sequence
from itertools import takewhile

from rota._api.records import Reason
from rota._model.jobs import Outcome
from rota._model.reasons import Requeued
from rota._model.units import charge_for, gpu_hours
from rota._store.rows import StoredAttempt

KIND = "no_checkpoint"
PREEMPTIONS = 3


def no_checkpoint_warning(job_id: int, attempts: Sequence[StoredAttempt]) -> Reason | None:
    """Only the preemptions since the last sign of a checkpoint count. The fact `preemptions` is their number."""
    unsaved = takewhile(lambda attempt: not (attempt.ending and attempt.ending.checkpointed), reversed(attempts))
    wasted = [attempt for attempt in unsaved if _was_preempted(attempt)]
    if len(wasted) < PREEMPTIONS:
        return None
    lost = gpu_hours(sum(charge_for(each.units, each.started_at, each.ended_at or each.started_at) for each in wasted))
    charged = gpu_hours(sum(attempt.charge or 0 for attempt in wasted))
    text = (
        f"Job {job_id} has been preempted {len(wasted)} times with no sign of a checkpoint. If it saved nothing, "
        f"{_amount(lost)} GPU-hours of work were lost, and {_amount(charged)} charged. "
        "Have it checkpoint, and say so with rota.job.checkpointed() or --checkpoint-file; or run it with "
        f"--no-resume; or ask an operator for longer protection, with `rota protect {job_id} --for TIME`."
    )
    return Reason(KIND, text, {"preemptions": len(wasted), "lost_gpu_hours": lost, "charged_gpu_hours": charged})


def _was_preempted(attempt: StoredAttempt) -> bool:
    on_request = attempt.stop_reason is not None and attempt.stop_reason["kind"] == Requeued.kind
    return attempt.outcome is Outcome.PREEMPTED and not on_request


def _amount(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 100 or not hours else f"{max(hours, 0.0001):.3g}"
