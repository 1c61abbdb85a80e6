"""What faults cost. docs/reference/health.md defines each figure."""

from dataclasses import dataclass

from rota._model.health import RepairCounts
from rota._model.jobs import Outcome
from rota._model.units import HOUR
from rota._simulator.driver import Attempt, Work
from rota._simulator.figures import held_and_useful
from rota._simulator.trial import Trial


@dataclass(frozen=True, slots=True)
class Reliability:
    """A ratio is None when there was nothing to divide by."""

    availability: float | None
    failed_attempts: int
    work_lost_gpu_hours: float
    work_lost: float | None  # over all the GPU time held
    repairs: RepairCounts

    @property
    def eventful(self) -> bool:
        return self.availability not in (None, 1) or self.failed_attempts > 0 or self.repairs != RepairCounts()


def measure_reliability(trial: Trial) -> Reliability:
    period = trial.measure_from, trial.end
    installed = trial.scenario.cluster.gpus * (trial.end - trial.measure_from)
    held = lost = 0.0
    failures = 0
    restarting: set[Work] = set()
    for attempt in trial.measured_attempts():
        own, useful = held_and_useful(trial, attempt)
        held += own
        if attempt.work in restarting:
            restarting.remove(attempt.work)
            lost += _restart_cost(trial, attempt)
        if attempt.outcome is Outcome.NODE_FAILED:
            restarting.add(attempt.work)
        if attempt.outcome is Outcome.NODE_FAILED or attempt.stays is not None:
            failures += 1
            lost += max(0.0, own - useful - _restart_cost(trial, attempt))
    return Reliability(
        availability=round(trial.levels.capacity.gpu_seconds(period)[0] / installed, 6) if installed else None,
        failed_attempts=failures,
        work_lost_gpu_hours=round(lost / HOUR, 2),
        work_lost=round(lost / held, 6) if held else None,
        repairs=trial.simulation.nodes.measured_repairs(),
    )


def _restart_cost(trial: Trial, attempt: Attempt) -> float:
    """It is put down to whatever ended the attempt before."""
    if attempt.number == 1:
        return 0.0
    seconds = min(trial.scenario.settings.restart_cost, min(attempt.end, trial.end) - attempt.start)
    return attempt.gpus * seconds
