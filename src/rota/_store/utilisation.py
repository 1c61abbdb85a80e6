"""How busy GPUs were: a bounded record for each attempt, and sums by hour, project and user. Times are GPU-seconds."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from rota._api.utilisation import JobUtilisation, Series
from rota._model.units import HOUR
from rota._plain import from_plain, to_plain
from rota._store.batches import in_batches
from rota._store.databases.postgres import is_postgres
from rota._store.schema import jobs, utilisation, utilisation_hours, utilisation_spans

MOST_STEPS = 120
_MOST_SERIES = 50
_SPANS = (168, 24)  # hours. Sums by week and by day keep a long period quick
_HOLDER = ("project", "owner")
_TRACES = (
    sa.select(utilisation).where(utilisation.c.job_id.in_(sa.bindparam("jobs"))).order_by(*utilisation.primary_key)
)

Key = tuple[int, int]  # job, attempt


class HourKey(NamedTuple):
    hour: int  # since 1970
    project: str
    owner: str
    emulated: bool


@dataclass(slots=True)
class Busyness:
    measured: float = 0.0
    busy: float = 0.0
    emulated: bool = False  # some of it was stated by jobs on emulated GPUs

    @property
    def utilisation(self) -> float | None:
        return min(1.0, self.busy / self.measured) if self.measured > 0 else None

    def add(self, measured: float, busy: float, emulated: bool = False) -> None:
        self.measured += measured
        self.busy += busy
        self.emulated |= emulated and measured > 0


@dataclass(slots=True)
class Trace:
    """What was measured of one attempt."""

    start: float
    step: float
    emulated: bool
    until: float = 0.0  # of the last sample, so that no time is counted twice
    measured: list[float] = field(default_factory=list)  # by step
    busy: list[float] = field(default_factory=list)
    spells: dict[str, float] = field(default_factory=dict)  # by GPU: the seconds measured idle since it was last busy
    idle: float = 0.0  # in spells that were long enough to be flagged

    def add(self, since: float, until: float, gpus: float, busy_gpus: float) -> None:
        while until - self.start > self.step * MOST_STEPS:
            self.step, self.measured, self.busy = 2 * self.step, _halved(self.measured), _halved(self.busy)
        for index, seconds in pieces(since - self.start, until - self.start, self.step):
            missing = [0.0] * (index + 1 - len(self.measured))
            self.measured += missing
            self.busy += missing
            self.measured[index] = round(self.measured[index] + gpus * seconds, 3)
            self.busy[index] = round(self.busy[index] + busy_gpus * seconds, 3)

    def within(self, since: float, until: float) -> Iterator[tuple[float, float]]:
        """The measured and the busy time of each step, or of its part that is in the period."""
        for index, (measured, busy) in enumerate(zip(self.measured, self.busy, strict=True)):
            begins = self.start + index * self.step
            part = _overlap(begins, min(begins + self.step, self.until), since, until)
            yield measured * part, busy * part


def pieces(since: float, until: float, step: float) -> Iterator[tuple[int, float]]:
    """The number of each step that a period touches, and how long it is in it."""
    for index in range(int(since // step), int(until // step) + 1):
        if (seconds := min(until, (index + 1) * step) - max(since, index * step)) > 0:
            yield index, seconds


def busyness(
    connection: sa.Connection, since: float, until: float, *, budget: str | None = None, user: str | None = None
) -> Busyness:
    """Of a budget and all below it, a user, or both. An hour that the period cuts counts in proportion.

    The hour in progress is taken to end at `until`, so give no `until` that lies in the future.
    """
    total = Busyness()
    for _, measured, busy, emulated in _sums(connection, since, until, budget, user):
        total.add(measured, busy, emulated)
    return total


def busyness_by_hour(
    connection: sa.Connection, since: float, until: float, *, budget: str | None = None, user: str | None = None
) -> dict[float, Busyness]:
    """By the start of each hour in which something was measured."""
    by_hour: dict[float, Busyness] = {}
    for (hour,), measured, busy, emulated in _sums(connection, since, until, budget, user, ["hour"]):
        by_hour.setdefault(hour * HOUR, Busyness()).add(measured, busy, emulated)
    return dict(sorted(by_hour.items()))


def busyness_by_holder(
    connection: sa.Connection, since: float, until: float, *, budget: str | None = None, user: str | None = None
) -> dict[tuple[str, str], Busyness]:
    """By project and user."""
    by_holder: dict[tuple[str, str], Busyness] = {}
    for (project, owner), measured, busy, emulated in _sums(connection, since, until, budget, user, _HOLDER):
        by_holder.setdefault((project, owner), Busyness()).add(measured, busy, emulated)
    return by_holder


def job_utilisation(connection: sa.Connection, job: int) -> JobUtilisation:
    return utilisation_from(job, read_traces(connection, [job]))


def utilisation_from(job: int, traces: Mapping[Key, Trace]) -> JobUtilisation:
    total = Busyness()
    for trace in traces.values():
        total.add(sum(trace.measured), sum(trace.busy), trace.emulated)
    return JobUtilisation(
        job=job,
        utilisation=total.utilisation,
        measured_gpu_hours=total.measured / HOUR,
        busy_gpu_hours=total.busy / HOUR,
        idle_gpu_hours=sum(trace.idle for trace in traces.values()) / HOUR,
        emulated=total.emulated,
        series=tuple(_series(attempt, trace) for (_, attempt), trace in list(traces.items())[-_MOST_SERIES:]),
    )


def read_traces(connection: sa.Connection, job_ids: Sequence[int]) -> dict[Key, Trace]:
    rows = (row for batch in in_batches(job_ids) for row in connection.execute(_TRACES, {"jobs": batch}))
    return {(row.job_id, row.attempt): from_plain(Trace, row.record) for row in rows}


def trace_rows(traces: Iterable[tuple[Key, Trace]]) -> list[dict[str, object]]:
    """For `write_traces`, so that the thread which writes has little else to do."""
    return [{"job_id": job, "attempt": attempt, "record": to_plain(trace)} for (job, attempt), trace in traces]


def write_traces(connection: sa.Connection, rows: Sequence[Mapping[str, object]]) -> None:
    """A job may have been pruned between its last sample and now."""
    kept = set(connection.scalars(sa.select(jobs.c.id).where(jobs.c.id.in_([row["job_id"] for row in rows]))))
    if not (rows := [row for row in rows if row["job_id"] in kept]):
        return
    insert = _upsert(connection, utilisation)
    keys = list(utilisation.primary_key)
    connection.execute(insert.on_conflict_do_update(index_elements=keys, set_={"record": insert.excluded.record}), rows)


def add_hours(connection: sa.Connection, sums: Sequence[tuple[HourKey, Busyness]]) -> None:
    rows = [{**key._asdict(), "measured": each.measured, "busy": each.busy} for key, each in sums]
    spans = [row | {"hours": hours, "hour": row["hour"] // hours * hours} for hours in _SPANS for row in rows]
    for table, own in (utilisation_hours, rows), (utilisation_spans, spans):
        insert = _upsert(connection, table)
        more = {name: table.c[name] + insert.excluded[name] for name in ("measured", "busy")}
        connection.execute(insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=more), own)


def _upsert(connection: sa.Connection, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    return postgresql.insert(table) if is_postgres(connection) else sqlite.insert(table)


def _sums(
    connection: sa.Connection,
    since: float,
    until: float,
    budget: str | None,
    user: str | None,
    by: Sequence[str] = (),
) -> Iterator[tuple[Sequence[Any], float, float, bool]]:
    """A value of the columns in `by` may come several times."""
    for hours, first, end, part in _cuts(connection, since, until, () if "hour" in by else _SPANS):
        own = (utilisation_hours if hours == 1 else utilisation_spans).c
        grouped = own.emulated, *(own[name] for name in by)
        query = sa.select(sa.func.sum(own.measured), sa.func.sum(own.busy), *grouped).group_by(*grouped)
        query = query.where(own.hour >= first, own.hour < end, *([] if hours == 1 else [own.hours == hours]))
        if budget:
            below = sa.func.substr(own.project, 1, len(budget) + 1) == f"{budget}/"
            query = query.where((own.project == budget) | below)
        if user is not None:
            query = query.where(own.owner == user)
        for measured, busy, emulated, *values in connection.execute(query):
            yield values, measured * part, busy * part, emulated


def _cuts(
    connection: sa.Connection, since: float, until: float, spans: Sequence[int]
) -> Iterator[tuple[int, int, int, float]]:
    """A period as runs of spans: their length, the first hour, the one after the last, and the part that counts."""
    first, last = math.ceil(max(since, 0) / HOUR), int(until // HOUR)
    yield from ((*run, 1.0) for run in _runs(first, last, (*spans, 1)))
    for hour in sorted({first - 1, last}):
        if _overlap(begins := hour * HOUR, begins + HOUR, since, until):
            in_progress = hour == last == connection.scalar(sa.select(sa.func.max(utilisation_hours.c.hour)))
            yield 1, hour, hour + 1, _overlap(begins, until if in_progress else begins + HOUR, since, until)


def _runs(first: int, end: int, spans: Sequence[int]) -> list[tuple[int, int, int]]:
    if first >= end:
        return []
    hours, *shorter = spans
    begins, ends = math.ceil(first / hours) * hours, end // hours * hours
    if begins >= ends:
        return _runs(first, end, shorter)
    return [*_runs(first, begins, shorter), (hours, begins, ends), *_runs(ends, end, shorter)]


def _overlap(begins: float, ends: float, since: float, until: float) -> float:
    """The part of the first period that lies in the second."""
    return max(0.0, min(ends, until) - max(begins, since)) / (ends - begins) if ends > begins else 0.0


def _halved(values: Sequence[float]) -> list[float]:
    return [round(sum(values[index : index + 2]), 3) for index in range(0, len(values), 2)]


def _series(attempt: int, trace: Trace) -> Series:
    steps = zip(trace.measured, trace.busy, strict=True)
    parts = tuple(round(min(1.0, busy / measured), 3) if measured else None for measured, busy in steps)
    return Series(attempt, trace.start, trace.step, parts)
