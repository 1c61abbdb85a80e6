"""What placement gained for the jobs that state their communication. See docs/reference/simulator.md."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from rota._simulator.driver import Attempt
from rota._simulator.figures import held_and_useful, in_hours, ratio
from rota._simulator.trial import Trial


@dataclass(frozen=True, slots=True)
class Gain:
    """The same work at three placements. A ratio is None when no work was kept."""

    jobs: int
    attempts: int
    slowed_attempts: int
    best_gpu_hours: float
    placed_gpu_hours: float
    scattered_gpu_hours: float
    gained_gpu_hours: float  # against scattered; below 0 if the jobs were placed worse than at random
    lost_gpu_hours: float  # against the best
    speedup: float | None  # scattered over placed
    slowdown: float | None  # placed over best


@dataclass(frozen=True, slots=True)
class PlacementGain:
    total: Gain
    projects: dict[str, Gain]


def measure_placement(trial: Trial) -> PlacementGain | None:
    """None if no job's speed depends on where it is placed."""
    if not (trial.scenario.settings.traffic_across and any(work.traffic for work in trial.work)):
        return None
    attempts = [attempt for attempt in trial.measured_attempts() if attempt.work.traffic]
    by_project = defaultdict(list)
    for attempt in attempts:
        by_project[attempt.work.spec.project].append(attempt)
    projects = [path for path in trial.scenario.cluster.project_shares() if path in by_project]
    return PlacementGain(_gain(trial, attempts), {path: _gain(trial, by_project[path]) for path in projects})


def _gain(trial: Trial, attempts: Sequence[Attempt]) -> Gain:
    best = placed = scattered = 0.0
    for attempt in attempts:
        _, useful = held_and_useful(trial, attempt)
        if useful and (traffic := attempt.work.traffic):
            at_best = attempt.gpus * attempt.work_in(useful / attempt.gpus) if attempt.slowdowns else useful
            best, placed, scattered = best + at_best, placed + useful, scattered + at_best * traffic.scattered_slowdown
    return Gain(
        jobs=len({attempt.work for attempt in attempts}),
        attempts=len(attempts),
        slowed_attempts=sum(any(slowdown > 1 for _, slowdown in attempt.slowdowns) for attempt in attempts),
        best_gpu_hours=in_hours(best),
        placed_gpu_hours=in_hours(placed),
        scattered_gpu_hours=in_hours(scattered),
        gained_gpu_hours=in_hours(scattered - placed),
        lost_gpu_hours=in_hours(placed - best),
        speedup=ratio(scattered, placed),
        slowdown=ratio(placed, best),
    )
