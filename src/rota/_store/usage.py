"""The use that standings are worked out from. However many attempts a window has, a bounded number is read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from rota._model.units import HOUR, milliseconds
from rota._scheduler import usage as past
from rota._scheduler.decisions import AttemptClosed, Decision
from rota._scheduler.snapshot import Usage
from rota._store.horizons import Kind, read_horizon
from rota._store.schema import attempts, jobs, usage_hours

_ENDED = sa.select(
    *(jobs.c.project, jobs.c.owner, attempts.c.units, attempts.c.started_at, attempts.c.ended_at, attempts.c.express),
    attempts.c.protected_until,
).join_from(attempts, jobs)
_ONE = _ENDED.where(attempts.c.job_id == sa.bindparam("job"), attempts.c.number == sa.bindparam("attempt"))
# As text, which both databases take. SQLAlchemy would compile its own upsert anew for each step.
_ADD = sa.text("""
    INSERT INTO usage_hours VALUES (:hour, :project, :user, :express, :since, :until, :amount)
    ON CONFLICT (hour, project, owner, express) DO UPDATE SET
        since = CASE WHEN excluded.since < usage_hours.since THEN excluded.since ELSE usage_hours.since END,
        until = CASE WHEN excluded.until > usage_hours.until THEN excluded.until ELSE usage_hours.until END,
        amount = usage_hours.amount + excluded.amount
""").bindparams(sa.bindparam("project", type_=sa.Text), sa.bindparam("user", type_=sa.Text))


def record_usage(connection: sa.Connection, decisions: Sequence[Decision]) -> None:
    """Of the attempts that a step has closed, which must have been recorded."""
    charged = (each for each in decisions if isinstance(each, AttemptClosed) and each.charge)
    rows = (connection.execute(_ONE, {"job": each.job, "attempt": each.attempt}).one() for each in charged)
    if portions := [portion._asdict() for row in rows for portion in _portions(row)]:
        connection.execute(_ADD, portions)


def read_usage(connection: sa.Connection, since: float) -> list[Usage]:
    """The latest attempts one by one, after what is left of each hour's sums without them."""
    hour = int(since // HOUR)
    query = _ENDED.where(attempts.c.ended_at >= hour * HOUR).order_by(attempts.c.ended_at.desc())
    latest = connection.execute(query.add_columns(attempts.c.job_id).limit(past.MOST_APART)).all()
    funded = sorted((row for row in latest if row.units), key=lambda row: (row.ended_at, row.job_id))
    apart: Counter[tuple[object, ...]] = Counter()
    for row in funded:
        for portion in _portions(row):
            apart[portion[:4]] += portion.amount
    # The others are those beyond the limit, and those that have been pruned.
    limit_at = latest[-1].ended_at if len(latest) == past.MOST_APART else 0.0
    others_ended = milliseconds(max(limit_at, read_horizon(connection, Kind.JOBS).at))
    summed: list[Usage] = []
    hours = sa.select(usage_hours).where(usage_hours.c.hour >= hour).order_by(*usage_hours.primary_key)
    for *key, start, until, amount in connection.execute(hours):
        if (left := amount - apart[tuple(key)]) > 0:
            end = others_ended if start < others_ended < until else until
            summed.append(past.Portion._make((*key, start, end, left)).as_usage())
    return [usage for usage in (*summed, *(Usage(*row[:6]) for row in funded)) if usage.end >= since]


def _portions(row: Sequence[Any]) -> Iterator[past.Portion]:
    return past.portions_of(Usage(*row[:6]), express_until=row[6])
