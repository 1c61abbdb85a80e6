"""What a job's record says of its retries, hold, excluded nodes and granted protection."""

from collections.abc import Sequence
from typing import Any

from rota._model.jobs import Outcome
from rota._scheduler.scheduler import Scheduler
from rota._store.rows import StoredAttempt, StoredJob


def order_facts(job: StoredJob, attempts: Sequence[StoredAttempt], scheduler: Scheduler, now: float) -> dict[str, Any]:
    """Fields of `records.Job`."""
    spec = job.spec
    failures = sum(attempt.outcome is Outcome.FAILED for attempt in attempts)
    facts: dict[str, Any] = {
        "retries": spec.retries,
        "retries_used": min(failures, spec.retries),
        "exclude": spec.shape.exclude,
        "granted_by": spec.grant.by if spec.grant else None,
    }
    if not job.state.final:
        retry = scheduler.retry_of(spec.id)
        facts |= {"retry_at": retry.due, "avoided": retry.avoided, "held_by": spec.hold.by if spec.hold else None}
        if spec.grant and spec.funded:
            facts["granted_left"] = max(0.0, spec.grant.through - time_run(attempts, now))
    return facts


def time_run(attempts: Sequence[StoredAttempt], now: float) -> float:
    return sum((now if attempt.ended_at is None else attempt.ended_at) - attempt.started_at for attempt in attempts)
