"""The figures by which a schedule is judged. docs/reference/simulator.md defines each."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

from rota._model.jobs import Outcome
from rota._model.reasons import NodeDraining, Preempted
from rota._model.units import DAY, HOUR, MINUTE
from rota._simulator.driver import Attempt
from rota._simulator.trial import Trial
from rota._simulator.waits import Waits, funded_waits

# These are fixed, and not read from the policy, so that figures under different settings can be compared.
_DEBUG_GPUS = 8
_DEBUG_RUNTIME = 15 * MINUTE
_LARGE_PART = 1 / 8
_WEEK = 7  # days


@dataclass(frozen=True, slots=True)
class ProjectFigures:
    share: float  # of the cluster, by its budget
    share_of_capacity: float | None  # that its funded jobs held
    owed_gpu_hours: float
    funded_gpu_hours: float
    free_gpu_hours: float
    delivered: float | None  # funded over owed; above 1 if it used what others left
    wait: Waits  # for a first start
    preemptions: int


@dataclass(frozen=True, slots=True)
class Figures:
    """A ratio is None when there was nothing to divide by."""

    demand_over_capacity: float | None
    occupancy: float | None
    delivered: float | None
    delivered_worst: float | None
    worst_project: str | None
    delivered_worst_week: float | None
    waste: float | None
    preemptions: int
    preemptions_by_ground: dict[str, int]  # most first
    wait_debug: Waits
    wait_all: Waits
    wait_resume: Waits
    wait_large: Waits
    projects: dict[str, ProjectFigures]


@dataclass(frozen=True, slots=True)
class _Days:
    """A project's GPU-seconds in each measured day."""

    share: float
    owed: list[float]
    funded: list[float]


def measure(trial: Trial) -> Figures:
    levels, whole = trial.levels, (trial.measure_from, trial.end)
    midnights = [whole[0] + day * DAY for day in range(ceil((whole[1] - whole[0]) / DAY))] + [whole[1]]
    capacity = levels.capacity.gpu_seconds(midnights)
    days = {
        path: _Days(
            share,
            levels.projects[path].demand.gpu_seconds_within(levels.capacity, share, midnights),
            levels.projects[path].funded.gpu_seconds(midnights),
        )
        for path, share in trial.scenario.cluster.project_shares().items()
    }
    owed = {path: total for path, each in days.items() if (total := sum(each.owed))}
    received = {path: min(sum(days[path].funded), owed[path]) for path in owed}
    worst = min(owed, key=lambda path: received[path] / owed[path], default=None)
    attempts = trial.measured_attempts()
    preempted = [attempt for attempt in attempts if attempt.outcome is Outcome.PREEMPTED]
    preemptions = Counter(attempt.work.spec.project for attempt in preempted)
    waits_by_kind, waits_by_project = _sort_waits(trial)
    usable = levels.demand.gpu_seconds_within(levels.capacity, 1.0, whole)[0]
    return Figures(
        demand_over_capacity=ratio(levels.demand.gpu_seconds(whole)[0], sum(capacity)),
        occupancy=ratio(levels.held.gpu_seconds(whole)[0], usable),
        delivered=ratio(sum(received.values()), sum(owed.values())),
        delivered_worst=None if worst is None else ratio(received[worst], owed[worst]),
        worst_project=worst,
        delivered_worst_week=min((week for path in owed for week in _weeks(days[path], capacity)), default=None),
        waste=_waste(trial, attempts),
        preemptions=len(preempted),
        preemptions_by_ground=dict(Counter(map(ground_of, preempted)).most_common()),
        wait_debug=Waits.of(waits_by_kind["debug"]),
        wait_all=Waits.of(waits_by_kind["first"]),
        wait_resume=Waits.of(waits_by_kind["resume"]),
        wait_large=Waits.of(waits_by_kind["large"]),
        projects={
            path: ProjectFigures(
                share=round(each.share, 6),
                share_of_capacity=ratio(sum(each.funded), sum(capacity)),
                owed_gpu_hours=in_hours(sum(each.owed)),
                funded_gpu_hours=in_hours(sum(each.funded)),
                free_gpu_hours=in_hours(levels.projects[path].free.gpu_seconds(whole)[0]),
                delivered=ratio(sum(each.funded), sum(each.owed)),
                wait=Waits.of(waits_by_project[path]),
                preemptions=preemptions[path],
            )
            for path, each in days.items()
        },
    )


def ground_of(attempt: Attempt) -> str:
    """On what ground a preempted attempt was stopped."""
    reason = attempt.stop_reason
    if isinstance(reason, Preempted):
        return str(reason.ground)
    if isinstance(reason, NodeDraining):
        return "drain"
    return reason.kind if reason else "unknown"


def _weeks(days: _Days, capacity: Sequence[float]) -> Iterator[float]:
    """What was delivered in each run of seven days in which the project was owed at least half its share."""
    for first in range(len(capacity) - _WEEK + 1):
        week = slice(first, first + _WEEK)
        if (owed := sum(days.owed[week])) >= days.share * sum(capacity[week]) / 2 > 0:
            yield round(min(1.0, sum(days.funded[week]) / owed), 4)


def held_and_useful(trial: Trial, attempt: Attempt) -> tuple[float, float]:
    """The GPU-seconds that an attempt held, and those of them whose progress was kept."""
    spec, end = attempt.work.spec, trial.end
    gpus = attempt.gpus
    if attempt.stays is None:
        held = gpus * (min(attempt.end, end) - attempt.start)
    else:
        held = sum(len(part.members[0].gpus) * (min(part.end, end) - part.start) for part in attempt.parts())
    if attempt.outcome is None:
        return held, gpus * attempt.progress(end)
    return held, gpus * attempt.kept if spec.resumable or attempt.outcome is Outcome.COMPLETED else 0.0


def _waste(trial: Trial, attempts: Sequence[Attempt]) -> float | None:
    times = [held_and_useful(trial, attempt) for attempt in attempts]
    held, useful = sum(held for held, _ in times), sum(useful for _, useful in times)
    return ratio(max(0.0, held - useful), held)


def _sort_waits(trial: Trial) -> tuple[dict[str, list[float]], dict[str, list[float]]]:
    """All waits by their kind, and first waits by project."""
    large = trial.scenario.cluster.gpus * _LARGE_PART
    by_kind: dict[str, list[float]] = defaultdict(list)
    by_project: dict[str, list[float]] = defaultdict(list)
    for job, first, wait in funded_waits(trial):
        by_kind["first" if first else "resume"].append(wait)
        if first:
            by_project[job.project].append(wait)
            if job.gpus <= _DEBUG_GPUS and job.min_runtime <= _DEBUG_RUNTIME:
                by_kind["debug"].append(wait)
        if job.gpus >= large > 0 and not job.sliced:
            by_kind["large"].append(wait)
    return by_kind, by_project


def ratio(part: float, whole: float) -> float | None:
    return round(part / whole, 4) if whole else None


def in_hours(gpu_seconds: float) -> float:
    return round(gpu_seconds / HOUR, 4) + 0.0  # never -0.0
