"""Answers questions about the four measures. It reads only the store, and so need not wait for the control thread."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise

from rota._api.measures import BudgetUse, MeasureHistory, Measures, Period, Scope, Statement
from rota._errors import InputError
from rota._measures import books
from rota._measures.books import CLUSTER, Key, Totals, between
from rota._measures.totals import Sheet, check_scope
from rota._model.budget_paths import is_within
from rota._model.units import DAY, HOUR, MINUTE, UNITS_PER_GPU, format_duration, milliseconds
from rota._server.control.controller import Present
from rota._server.jobs.lookups import no_such_job
from rota._server.monitoring.book_reading import BookReader, add_busyness
from rota._store import utilisation
from rota._store.books import user_names
from rota._store.rows import StoredJob
from rota._store.utilisation import Busyness

MOST_POINTS = 400
_USUAL_POINTS = 100
_USUAL_PERIOD = 7 * DAY
_STEPS = (1, 5, 15, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 2 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 7 * DAY)


class Measurer:
    def __init__(self, present: Present) -> None:
        self._present = present

    def measures(self, scope: Scope, period: Period) -> Measures:
        with self._question(scope, period) as question:
            return question.sheets([question.since, question.until])[0].measures()

    def statement(self, scope: Scope, period: Period) -> Statement:
        setup = self._present.setup
        with self._question(scope, period) as question:
            sheet, complete = question.itemised_sheet(), question.reader.complete
        statement = sheet.statement(setup.cluster.name)
        return replace(statement, emulated=setup.emulated, complete=complete, pruned_until=question.pruned_until)

    def history(self, scope: Scope, period: Period, step: float | None = None) -> MeasureHistory:
        with self._question(scope, period) as question:
            step = _step(question.until - question.since, step)
            sheets = question.sheets(_edges(question.since, question.until, step))
        uses = _uses(sheets) if scope.job is None else ()
        return MeasureHistory(step, tuple(sheet.measures() for sheet in sheets), uses)

    @contextmanager
    def _question(self, scope: Scope, period: Period) -> Iterator["_Question"]:
        store, job = self._present.store, None
        if scope.job is not None:
            if scope.budget is not None or scope.user is not None:
                raise InputError("A job has its own budget and user. Ask for the job alone.")
            if (job := store.job(scope.job)) is None:
                raise no_such_job(store, scope.job)
            scope = Scope(user=job.spec.user, job=scope.job)
        with store.transaction() as connection:
            reader = BookReader(connection, self._present.now)
            projects = [*self._present.setup.cluster.project_shares(), *(project for project, _ in reader.keys)]
            if job is None:
                check_scope(scope, projects, {*user_names(connection), *(user for _, user in reader.keys)})
            yield _Question(reader, scope, *_limits(period, self._present.now, job))


class _Question:
    def __init__(self, reader: BookReader, scope: Scope, since: float, until: float) -> None:
        """The period is cut to what the books cover."""
        self.reader = reader
        self._scope = scope
        self.pruned_until = reader.pruned_until if reader.pruned_until > max(since, 0) else None
        self.until = min(until, reader.until)
        self.since = min(max(since, reader.since), self.until)
        # Readings are kept by the hour, and the server's first hour is not cut by a period that takes in its start.
        self._readings_since = self.since // HOUR * HOUR if since <= reader.since else self.since

    def itemised_sheet(self) -> Sheet:
        scope, connection = self._scope, self.reader.connection
        if scope.job is not None:
            return self.sheets([self.since, self.until])[0]
        (totals,) = self._totals([self.since, self.until], by_user=True)
        holders = utilisation.busyness_by_holder(
            connection, self._readings_since, self.until, budget=scope.budget, user=scope.user
        )
        for (project, user), busyness in holders.items():
            for key in (project, user), (project, ""):
                if key in totals:
                    add_busyness(totals[key], busyness)
        return Sheet(self.since, self.until, totals, scope)

    def sheets(self, edges: Sequence[float]) -> list[Sheet]:
        sheets = []
        intervals = zip(pairwise(edges), self._totals(edges, by_user=False), self._busyness(edges), strict=True)
        for (since, until), totals, busyness in intervals:
            own = (each for key, each in totals.items() if key != CLUSTER and key[1] == (self._scope.user or ""))
            if holder := max(own, key=lambda each: each[books.HELD], default=None):
                add_busyness(holder, busyness)  # only the sum of the accounts is shown
            sheets.append(Sheet(since, until, totals, self._scope))
        return sheets

    def _totals(self, edges: Sequence[float], *, by_user: bool) -> list[dict[Key, Totals]]:
        scope, times = self._scope, [milliseconds(edge) for edge in edges]
        if scope.job is not None:
            readings = self.reader.job_totals(times, scope.job)
        else:
            keys = {
                (project, user)
                for project, user in self.reader.keys
                if is_within(project, scope.budget) and (user == (scope.user or "") or (by_user and scope.user is None))
            }
            readings = self.reader.totals(times, keys)
        return [between(before, after) for before, after in pairwise(readings)]

    def _busyness(self, edges: Sequence[float]) -> list[Busyness]:
        scope, connection = self._scope, self.reader.connection
        intervals = [Busyness() for _ in edges[1:]]
        if scope.job is not None:
            traces = utilisation.read_traces(connection, [scope.job]).values()
            for (since, until), total in zip(pairwise(edges), intervals, strict=True):
                for trace in traces:
                    for measured, busy in trace.within(since, until):
                        total.add(measured, busy, trace.emulated)
            return intervals
        if not any(edge % HOUR for edge in edges[1:-1]):
            periods = pairwise([self._readings_since, *edges[1:]])
            return [utilisation.busyness(connection, *each, budget=scope.budget, user=scope.user) for each in periods]
        first, last = self.since // HOUR * HOUR, min(math.ceil(self.until / HOUR) * HOUR, self.reader.until)
        by_hour = utilisation.busyness_by_hour(connection, first, last, budget=scope.budget, user=scope.user)
        for (since, until), total in zip(pairwise(edges), intervals, strict=True):
            for number, seconds in utilisation.pieces(since, until, HOUR):
                if each := by_hour.get(hour := number * HOUR):
                    part = seconds / (min(hour + HOUR, self.reader.until) - max(hour, self.reader.since))
                    total.add(each.measured * part, each.busy * part, each.emulated)
        return intervals


def _limits(period: Period, now: float, job: StoredJob | None) -> tuple[float, float]:
    if period.since is not None and period.last is not None:
        raise InputError("Give the period's start or its length, not both.")
    if period.since is not None and period.until is not None and period.since >= period.until:
        raise InputError("The period must begin before it ends.")
    until = now if period.until is None else min(period.until, now)
    since = period.since if period.since is not None else until - (period.last or (math.inf if job else _USUAL_PERIOD))
    if job is None:
        return since, until
    return max(since, job.submitted_at), min(until, job.since) if job.state.final else until


def _step(length: float, asked: float | None) -> float:
    if asked is None:
        weeks = math.ceil(length / _USUAL_POINTS / _STEPS[-1]) * _STEPS[-1]
        return float(next((step for step in _STEPS if length <= step * _USUAL_POINTS), weeks))
    if length > asked * MOST_POINTS:
        raise InputError(
            f"A step of {format_duration(asked)} makes more than {MOST_POINTS} points of {format_duration(length)}. "
            "Give a longer step, or a shorter period."
        )
    return asked


def _edges(since: float, until: float, step: float) -> list[float]:
    inner = (number * step for number in range(int(since // step) + 1, math.ceil(until / step)))
    edges = sorted({milliseconds(edge) for edge in (since, *inner, until)})
    return [edge / 1000 for edge in edges]


def _uses(sheets: Sequence[Sheet]) -> tuple[BudgetUse, ...]:
    points = [(sheet.totals_by_budget(), UNITS_PER_GPU * 1000 * (sheet.until - sheet.since)) for sheet in sheets]

    def mean_gpus(path: str, level: str) -> tuple[float, ...]:
        return tuple(round(totals[path][level] / one_gpu, 4) for totals, one_gpu in points)

    levels = books.ALLOCATED, books.OWED, books.FUNDED, books.FREE
    uses = (BudgetUse(path, *(mean_gpus(path, level) for level in levels)) for path in (points[0][0] if points else ()))
    return tuple(uses)
