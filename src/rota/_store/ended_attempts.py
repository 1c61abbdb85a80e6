"""The attempts that have ended lately, for asking their nodes what they left."""

from typing import NamedTuple

import sqlalchemy as sa

from rota._store.schema import attempts, jobs
from rota._store.store import Store


class FirstRank(NamedTuple):
    """Of an attempt."""

    job: int
    attempt: int
    node: str
    user: str
    project: str


def ended_since(store: Store, since: float, limit: int) -> list[FirstRank]:
    """The latest first."""
    node = attempts.c.members[(0, "node")].as_string()
    query = sa.select(attempts.c.job_id, attempts.c.number, node, jobs.c.owner, jobs.c.project).join(jobs)
    query = query.where(attempts.c.ended_at >= since).order_by(attempts.c.ended_at.desc()).limit(limit)
    with store.transaction() as connection:
        return [FirstRank(*row) for row in connection.execute(query).all()]
