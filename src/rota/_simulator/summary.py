"""summary.json: what was simulated, its figures, and what a reader should know before trusting them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rota._api.measures import Measures
from rota._files.settings import settings_to_dict
from rota._files.spreadsheet import guard_cell
from rota._measures.saved import SUMMARY_VERSION, SavedAccount, saved_accounts
from rota._model.jobs import Outcome
from rota._model.units import counted, format_duration, listed
from rota._simulator.driver import Work
from rota._simulator.figures import Figures, measure
from rota._simulator.measures import measured_sheet
from rota._simulator.placement_gain import PlacementGain, measure_placement
from rota._simulator.reliability import Reliability, measure_reliability
from rota._simulator.trial import Trial


@dataclass(frozen=True, slots=True)
class JobCounts:
    """Where the jobs stood at the end."""

    total: int
    completed: int = 0
    ended_early: int = 0  # for good: by a time limit or, if not resumable, by a preemption or a failed node
    unfinished: int = 0  # running, or waiting to resume
    never_ran: int = 0
    not_submitted: int = 0  # they come after the end


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    version: int = SUMMARY_VERSION
    simulated: bool = True
    cluster: str
    nodes: int
    gpus: int
    policy: str
    overrides: Sequence[str]
    measure_from: float
    until: float
    jobs: JobCounts
    notes: Sequence[str]
    measures: Measures
    figures: Figures
    reliability: Reliability
    placement: PlacementGain | None
    settings: dict[str, dict[str, Any]]
    accounts: Sequence[SavedAccount]  # for `rota report`


def summarise(trial: Trial, overrides: Sequence[str] = ()) -> Summary:
    scenario, cluster = trial.scenario, trial.scenario.cluster
    sheet = measured_sheet(trial)
    return Summary(
        cluster=cluster.name,
        nodes=len(cluster.nodes),
        gpus=cluster.gpus,
        policy=trial.policy,
        overrides=overrides,
        measure_from=trial.measure_from,
        until=trial.end,
        jobs=JobCounts(len(trial.work), **Counter(_fate(work, trial) for work in trial.work)),
        notes=[*_notes_on_input(trial), *_notes_on_traffic(trial), *_notes_on_ending(trial)],
        measures=sheet.measures(),
        figures=measure(trial),
        reliability=measure_reliability(trial),
        placement=measure_placement(trial),
        settings={
            "policy": settings_to_dict(cluster.policy),
            "health": settings_to_dict(cluster.health),
            "simulation": settings_to_dict(scenario.settings),
        },
        accounts=saved_accounts(sheet),
    )


def _fate(work: Work, trial: Trial) -> str:
    if work.attempt is None:
        until = trial.scenario.settings.until
        return "not_submitted" if until is not None and work.submit >= until else "never_ran"
    if work.ended is None:
        return "unfinished"
    return "completed" if work.attempt.outcome == Outcome.COMPLETED else "ended_early"


def _notes_on_input(trial: Trial) -> Iterator[str]:
    scenario = trial.scenario
    if not scenario.jobs:
        yield "The scenario has no jobs."
    cap = scenario.cluster.policy.max_min_runtime
    if lowered := sum(job.min_runtime > cap for job in scenario.jobs):
        yield (
            f"The minimum runtime of {counted(lowered, 'job')} was lowered to {format_duration(cap)}, "
            "the cap set by policy.max_min_runtime."
        )
    if guarded := [job.name for job in scenario.jobs if guard_cell(job.name) != job.name]:
        yield (
            f"A spreadsheet would run {counted(len(guarded), 'job id')} as a formula ({listed(guarded)}), so runs.csv "
            "has an apostrophe before each. Write them that way in jobs.csv too, and the two files join as plain text."
        )


def _notes_on_traffic(trial: Trial) -> Iterator[str]:
    talking = [(work, work.traffic) for work in trial.work if work.traffic]
    if not trial.scenario.settings.traffic_across:
        if talking:
            yield (
                f"The communication of {counted(len(talking), 'job')} slowed nothing, as simulation.traffic_across "
                "does not say how many times as long traffic takes across a level, like {rack: 4}."
            )
    elif not talking:
        yield "simulation.traffic_across slowed nothing, as no job has a share in the column communication."
    elif fixed := [work.name for work, traffic in talking if work.spec.shape.nodes > 1 and not traffic.can_be_slowed]:
        yield (
            f"Placement cannot change the speed of {counted(len(fixed), 'job')} ({listed(fixed)}): every placement "
            "crosses the same slow levels. If such a job's nodes talk mostly in groups, give it a group."
        )


def _notes_on_ending(trial: Trial) -> Iterator[str]:
    settings = trial.scenario.settings
    unstarted = [work for work in trial.work if work.attempt is None and _fate(work, trial) == "never_ran"]
    if waiting := [work for work in unstarted if work.eligible is not None]:
        first = min(waiting, key=lambda work: work.eligible or 0.0)
        held = len(unstarted) - len(waiting)
        wait = format_duration(trial.end - (first.eligible or 0.0))
        yield (
            f"{counted(len(unstarted), 'job')} never ran{f' ({held:,} held behind other jobs)' if held else ''}. "
            f"Job {first.name} had been queued longest at the end, for {wait}."
        )
    elif unstarted:
        yield f"{counted(len(unstarted), 'job')} never ran, held behind jobs that had not ended."
    if trial.simulation.stalled:
        left = [work.name for work in trial.work if work.ended is None]
        yield (
            f"The simulation ended at {format_duration(trial.end)} with {counted(len(left), 'job')} left "
            f"({listed(left)}): none could start, or keep any of its work."
        )
    if trial.work and settings.measure_from > 0 and settings.measure_from >= trial.end:
        yield (
            f"Nothing was measured: the simulation ended at {format_duration(trial.end)}, "
            f"and simulation.measure_from is {format_duration(settings.measure_from)}."
        )
