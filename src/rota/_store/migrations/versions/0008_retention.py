"""Funded use by the hour, and how far each kind of record has been pruned."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

_HOUR = 3_600_000
_FUNDED = """
    SELECT project, owner, units, started_at, ended_at, express, protected_until
    FROM attempts JOIN jobs ON jobs.id = job_id WHERE ended_at IS NOT NULL AND units > 0
"""


def upgrade() -> None:
    op.create_table(
        "horizons",
        sa.Column("kind", sa.Text),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("last_job", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("kind", name="pk_horizons"),
    )
    usage_hours = op.create_table(
        "usage_hours",
        sa.Column("hour", sa.BigInteger),
        sa.Column("project", sa.Text),
        sa.Column("owner", sa.Text),
        sa.Column("express", sa.Boolean),
        sa.Column("since", sa.BigInteger, nullable=False),
        sa.Column("until", sa.BigInteger, nullable=False),
        sa.Column("amount", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("hour", "project", "owner", "express", name="pk_usage_hours"),
    )
    sums: dict[tuple[Any, ...], tuple[int, int, int]] = {}
    for key, since, until, amount in _portions():
        first, last, total = sums.get(key, (since, until, 0))
        sums[key] = min(first, since), max(last, until), total + amount
    names = usage_hours.columns.keys()
    op.bulk_insert(usage_hours, [dict(zip(names, (*key, *values), strict=True)) for key, values in sums.items()])


def _portions() -> Iterator[tuple[tuple[Any, ...], int, int, int]]:
    for project, owner, units, started, ended, express, protected in op.get_bind().exec_driver_sql(_FUNDED):
        start, end = round(1000 * started), round(1000 * ended)
        lane_end = min(end, round(1000 * protected)) if express else start
        while start < end:
            hour, in_lane = start // _HOUR, start < lane_end
            until = min((hour + 1) * _HOUR, lane_end if in_lane else end)
            yield (hour, project, owner, in_lane), start, until, units * (until - start)
            start = until
