"""Recent jobs as two scenarios, and what each budget and user gets in one run of either."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from rota._api.history import PastJob
from rota._export.rows import Entry, Rows
from rota._export.scenarios import faults_between
from rota._model.budget_paths import lineage
from rota._model.cluster import BudgetSpec, ClusterSpec
from rota._model.jobs import JobState
from rota._model.scenario import Scenario, SimulationSettings
from rota._model.units import HOUR, MINUTE, counted, format_duration, listed
from rota._preview.question import Question
from rota._simulator.figures import held_and_useful
from rota._simulator.trial import Trial
from rota._simulator.waits import funded_waits

Party = tuple[str, str | None]  # a budget, and a user within it or None for all

_LONGEST_NUDGE = 5 * MINUTE
_NUDGE_PART = 0.01  # of the period


@dataclass(slots=True)
class Tally:
    """Of funded jobs."""

    jobs: int = 0
    gpu_hours: float = 0.0  # of work done; time held would count more preemptions as a gain
    waited: float = 0.0  # seconds, over all their waits


Tallies = dict[Party, Tally]


class OutOfTimeError(Exception):
    def __init__(self, done: float) -> None:
        self.done = done  # the part of the period


@dataclass(frozen=True, slots=True)
class Period:
    since: float
    before: Scenario
    after: Scenario
    notes: tuple[str, ...]


def period_of(question: Question, newest: int) -> Period:
    """The time since the oldest of the `newest` jobs came. Unfinished jobs from before it wait at its start."""
    recent, now = question.jobs[:newest], question.now
    unfinished = [job for job in (*question.jobs[newest:], *question.older) if not job.state.final]
    waiting = sorted(unfinished, key=lambda job: job.state in (JobState.QUEUED, JobState.HELD))[:newest]
    jobs = sorted(filter(_wanted_gpus, (*recent, *waiting)), key=lambda job: job.spec.id)
    since = min((job.submitted_at for job in recent or waiting), default=now)
    settings = _settings(question.cluster, now - since)
    faults = list(faults_between(question.cluster, question.node_changes, since, now))

    def scenario(cluster: ClusterSpec) -> tuple[Scenario, Rows]:
        rows = Rows(cluster, question.jobs)
        for job in jobs:
            work, ended = job.ran if job.work is None else job.work, job.since if job.state.final else None
            rows.add(Entry(job.spec, max(0.0, job.submitted_at - since), work, ended))
        return Scenario(cluster, settings, rows.jobs, faults, "the recent jobs"), rows

    before, rows = scenario(question.cluster)
    divided = sorted({job.project for job in before.jobs} & _parents(question.budgets))
    after, _ = scenario(replace(question.cluster, budgets=_undivided(question.budgets, divided)))
    notes = list(rows.notes())
    if divided:
        notes.append(
            f"The jobs of {listed(divided)} belong to none of the new projects, so each is replayed as a whole."
        )
    if barred := len({job.name for job in before.jobs} - {job.name for job in after.jobs}):
        notes.append(
            f"With the change, {counted(barred, 'job')} could not have run: their project or its share is gone."
        )
    if len(unfinished) > len(waiting):
        notes.append("Some jobs from before the period are left out, so there is less competition here than there was.")
    if never_ran := sum(not _wanted_gpus(job) for job in recent):
        notes.append(f"Left out: {counted(never_ran, 'job')} that ended or were held without ever running.")
    notes.append(
        f"A preempted job takes {format_duration(settings.stop_time)} to stop and "
        f"{format_duration(settings.restart_cost)} to restart."
    )
    return Period(since, before, after, tuple(notes))


def replay(scenario: Scenario, number: int, late: Callable[[], bool]) -> Tallies:
    """The first replay is of the jobs as they came. Later ones nudge each arrival, to show what chance alone does."""
    until = scenario.settings.until or 1.0
    trial = Trial(_nudged(scenario, number, min(_LONGEST_NUDGE, _NUDGE_PART * until)) if number else scenario)

    def watch(now: float) -> None:
        if late():
            raise OutOfTimeError(now / until)

    trial.simulation.run(until, watch)
    return _tallies(trial)


def _wanted_gpus(job: PastJob) -> bool:
    return bool(job.attempt_count) or job.state is JobState.QUEUED


def _settings(cluster: ClusterSpec, length: float) -> SimulationSettings:
    """Where protection is counted in seconds, the usual cost of a restart would leave no job any progress."""
    usual = SimulationSettings.for_live(cluster)
    protection = cluster.policy.default_min_runtime or cluster.policy.max_min_runtime
    return replace(
        usual,
        until=max(1.0, math.ceil(length)),
        restart_cost=min(usual.restart_cost, protection / 4),
        stop_time=min(usual.stop_time, protection / 4),
    )


def _parents(budgets: Sequence[BudgetSpec]) -> set[str]:
    return {path for path, budget, _ in ClusterSpec("", (), tuple(budgets)).walk_budgets() if budget.children}


def _undivided(budgets: Sequence[BudgetSpec], paths: Sequence[str], prefix: str = "") -> tuple[BudgetSpec, ...]:
    def children(budget: BudgetSpec) -> tuple[BudgetSpec, ...]:
        path = prefix + budget.name
        return () if path in paths else _undivided(budget.children, paths, f"{path}/")

    return tuple(replace(budget, children=children(budget)) for budget in budgets)


def _nudged(scenario: Scenario, seed: int, most: float) -> Scenario:
    """A job is nudged alike with the change and without it."""
    jobs = [
        replace(job, submit=max(0.0, job.submit + random.Random(f"{seed} {job.name}").uniform(-most, most)))
        for job in scenario.jobs
    ]
    return replace(scenario, jobs=jobs)


def _tallies(trial: Trial) -> Tallies:
    own: defaultdict[tuple[str, str], Tally] = defaultdict(Tally)
    for job in trial.scenario.jobs:
        own[job.project, job.user].jobs += bool(job.min_runtime)
    for attempt in trial.simulation.attempts:
        if (spec := attempt.work.spec).funded:
            own[spec.project, spec.user].gpu_hours += held_and_useful(trial, attempt)[1] / HOUR
    for job, _, wait in funded_waits(trial):
        own[job.project, job.user].waited += wait
    totals: defaultdict[Party, Tally] = defaultdict(Tally)
    for (project, user), tally in own.items():
        for party in [(project, user), *((path, None) for path in lineage(project))]:
            total = totals[party]
            total.jobs += tally.jobs
            total.gpu_hours += tally.gpu_hours
            total.waited += tally.waited
    return dict(totals)
