"""The attempts that hold GPUs now, for whoever looks at all of them often."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from rota._model.jobs import JobState, Member
from rota._plain import from_plain
from rota._store.batches import in_batches
from rota._store.job_states import IS_LIVE
from rota._store.schema import attempts, jobs


@dataclass(frozen=True, slots=True)
class LiveAttempt:
    revision: int  # its job's
    project: str
    user: str
    emulated: bool
    members: tuple[Member, ...]
    units: int
    started_at: float
    protected_until: float
    whole_since: float  # its start, or the last restart of a member
    could_work: bool  # it is not stopping, and lacks no member


def live_attempts(
    connection: sa.Connection, known: Mapping[tuple[int, int], LiveAttempt]
) -> dict[tuple[int, int], LiveAttempt]:
    """By job and attempt. Only those that have changed since `known` are read in full."""
    live, changed = {}, []
    listing = sa.select(jobs.c.id, jobs.c.attempt_count, jobs.c.revision).where(IS_LIVE)
    for job, number, revision in connection.execute(listing):
        if (earlier := known.get((job, number))) and earlier.revision == revision:
            live[job, number] = earlier
        else:
            changed.append(job)
    facts = jobs.c.revision, jobs.c.project, jobs.c.owner, jobs.c.emulated, jobs.c.state
    query = sa.select(attempts, *facts).join_from(attempts, jobs).where(attempts.c.number == jobs.c.attempt_count)
    for batch in in_batches(changed):
        rows = connection.execute(query.where(jobs.c.id.in_(batch)))
        live |= {(row.job_id, row.number): _from_row(row) for row in rows if row.ended_at is None}
    return live


def _from_row(row: sa.Row[Any]) -> LiveAttempt:
    members = from_plain(tuple[Member, ...], row.members)
    return LiveAttempt(
        revision=row.revision,
        project=row.project,
        user=row.owner,
        emulated=row.emulated,
        members=members,
        units=row.units,
        started_at=row.started_at,
        protected_until=row.protected_until,
        whole_since=max([row.started_at, *(loss.get("restarted_at") or 0 for loss in row.losses)]),
        could_work=row.state == JobState.RUNNING and not any(member.lost for member in members),
    )
