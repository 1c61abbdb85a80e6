"""A page of the queue, in three parts: searching the store, asking the scheduler, and reading the jobs.

Only the second needs the control thread.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace

from rota._api.queue import QueueCounts, QueuedJob, QueueForecast, QueuePage
from rota._api.records import JobSummary
from rota._api.selection import JobFilter
from rota._forecast.forecast import Starts
from rota._model.jobs import JobState
from rota._scheduler.lineup import Choice, Place
from rota._server.control.controller import Controller
from rota._server.jobs.summaries import Reasons, Summaries
from rota._store.store import Store

_SUMMARY_FIELDS = [field.name for field in fields(JobSummary)]


def ids_to_look_for(store: Store, wanted: JobFilter) -> set[int] | None:
    """None if the scheduler knows all that the filter asks about."""
    if not (wanted.user or wanted.name or wanted.label or wanted.node or wanted.array):
        return None
    live = [state for state in map(JobState, wanted.state or JobState) if not state.final]
    return store.all_matching_ids(replace(wanted, state=live)) if live else set()


@dataclass(frozen=True, slots=True)
class _Below:
    """The projects in or below some budgets."""

    prefixes: tuple[str, ...]

    def __contains__(self, project: object) -> bool:
        return f"{project}/".startswith(self.prefixes)


@dataclass(frozen=True, slots=True)
class Excerpt:
    places: Sequence[Place]
    next: int | None
    total: int
    counts: QueueCounts
    summaries: Summaries

    @classmethod
    def take(
        cls, controller: Controller, cursor: int, limit: int, wanted: JobFilter, ids: Collection[int] | None
    ) -> "Excerpt":
        lineup = controller.scheduler_to_read().lineup()
        projects = _Below(tuple(f"{budget.rstrip('/')}/" for budget in wanted.project)) if wanted.project else None
        places, total = lineup.page(cursor, limit, Choice(ids, projects, set(map(JobState, wanted.state)) or None))
        counts = QueueCounts(lineup.running, lineup.waiting - lineup.held, lineup.held)
        summaries = Summaries.at_present(controller)
        return cls(places, cursor + limit if cursor + limit < total else None, total, counts, summaries)

    @property
    def ids(self) -> list[int]:
        return [place.job for place in self.places]

    def page(self, reasons: Reasons, starts: Starts | None = None) -> QueuePage:
        """A job that has ended since the excerpt was taken is left out."""
        jobs, positions = [], {place.job: place.position for place in self.places}
        for job, summary in self.summaries.read(self.ids, reasons):
            if not job.state.final:
                waits = job.state in (JobState.QUEUED, JobState.HELD)
                jobs.append(
                    QueuedJob(
                        **{name: getattr(summary, name) for name in _SUMMARY_FIELDS},
                        position=positions[job.spec.id] if waits else None,
                        start_by=job.promised_start if waits else None,
                        expected_start=starts.of(job.spec.id, job.since) if starts and waits else None,
                    )
                )
        forecast = QueueForecast(starts.made_at, starts.reached) if starts else None
        return QueuePage(tuple(jobs), self.next, self.total, self.counts, forecast)
