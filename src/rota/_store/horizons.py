"""How far each kind of record has been pruned. A horizon moves no later than the deletions, and never back."""

from enum import StrEnum
from typing import NamedTuple

import sqlalchemy as sa

from rota._store.schema import horizons


class Kind(StrEnum):
    """The keys of `retention` that leave a horizon, and one more."""

    JOBS = "jobs"
    LOGS = "logs"
    EVENTS = "events"  # of nodes
    AUDIT = "audit"  # which `events` prunes too
    MEASURES = "measures"


class Horizon(NamedTuple):
    at: float = 0.0  # all that ended later is kept; 0 if nothing has been pruned
    last_job: int = 0  # of jobs: the highest id that has gone


def read_horizon(connection: sa.Connection, kind: Kind) -> Horizon:
    row = connection.execute(sa.select(horizons.c.at, horizons.c.last_job).where(horizons.c.kind == kind)).first()
    return Horizon(*row or ())


def move_horizon(connection: sa.Connection, kind: Kind, at: float, last_job: int = 0) -> None:
    earlier = read_horizon(connection, kind)
    connection.execute(horizons.delete().where(horizons.c.kind == kind))
    connection.execute(
        horizons.insert().values(kind=kind, at=max(at, earlier.at), last_job=max(last_job, earlier.last_job))
    )
