"""Reads how long jobs have run, many at a time."""

from collections import defaultdict
from typing import Any

import sqlalchemy as sa

from rota._model.jobs import JobSpec, JobState
from rota._plain import from_plain
from rota._store.rows import JobHistory
from rota._store.schema import attempts, jobs


def read_histories(connection: sa.Connection, chosen: sa.Select[Any]) -> list[JobHistory]:
    """`chosen` selects from the jobs."""
    times = attempts.c.job_id, attempts.c.started_at, attempts.c.stopped_at, attempts.c.ended_at
    of_chosen = attempts.c.job_id.in_(chosen.with_only_columns(jobs.c.id))
    ran: dict[int, float] = defaultdict(float)
    running_since = {}
    for job_id, started, stopped, ended in connection.execute(sa.select(*times).where(of_chosen)):
        if ended is None:
            running_since[job_id] = started
        else:
            ran[job_id] += min(ended, stopped or ended) - started
    columns = jobs.c.id, jobs.c.spec, jobs.c.submitted_at, jobs.c.state, jobs.c.since, jobs.c.attempt_count
    return [
        JobHistory(
            from_plain(JobSpec, spec), submitted, JobState(state), since, count, ran[job], running_since.get(job)
        )
        for job, spec, submitted, state, since, count in connection.execute(chosen.with_only_columns(*columns))
    ]
