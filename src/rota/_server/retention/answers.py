"""What to tell someone who asks for a job or a log that has been pruned."""

import time

from rota._errors import NotFoundError
from rota._store.horizons import Kind, read_horizon
from rota._store.rows import StoredJob
from rota._store.store import Store


def why_job_is_gone(store: Store, job_id: int) -> str | None:
    """Of an id that has no job. None if it cannot have been pruned."""
    with store.transaction() as connection:
        horizon = read_horizon(connection, Kind.JOBS)
    if not 0 < job_id <= horizon.last_job:
        return None
    return f"Job {job_id} is no longer kept. It had ended by {_date(horizon.at)}, and {_deleted_by(Kind.JOBS)}."


def check_log_is_kept(store: Store, job: StoredJob) -> None:
    if job.state.final:
        with store.transaction() as connection:
            if job.since < read_horizon(connection, Kind.LOGS).at:
                ended = f"The job ended at {_date(job.since)}, and {_deleted_by(Kind.LOGS)}"
                raise NotFoundError(f"The log of job {job.spec.id} is no longer kept. {ended}.")


def _deleted_by(kind: Kind) -> str:
    return f"the cluster's retention.{kind} has run out"


def _date(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(at))
