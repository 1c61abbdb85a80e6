"""How long funded jobs waited."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rota._model.scenario import TraceJob
from rota._simulator.trial import Trial


@dataclass(frozen=True, slots=True)
class Waits:
    """Whole seconds; None if there were no waits."""

    count: int
    p50: int | None
    p90: int | None
    p99: int | None
    max: int | None

    @classmethod
    def of(cls, seconds: Iterable[float]) -> "Waits":
        ordered = sorted(seconds)
        count = len(ordered)
        ranks = (0.5, 0.9, 0.99, 1.0)
        return cls(count, *(round(ordered[min(int(rank * count), count - 1)]) if count else None for rank in ranks))


def funded_waits(trial: Trial) -> Iterator[tuple[TraceJob, bool, float]]:
    """Each wait that reaches into the measured period: whose it was, whether for a first start, and how long.

    A wait that had not ended counts up to the end, or a policy could look good by never starting a job.
    """
    jobs, since, end = trial.scenario.jobs, trial.scenario.settings.measure_from, trial.end
    queued_at = [work.eligible or 0.0 for work in trial.work]
    for attempt in trial.simulation.attempts:
        index = attempt.work.spec.id - 1
        if attempt.start >= since and jobs[index].min_runtime:
            yield jobs[index], attempt.number == 1, attempt.start - queued_at[index]
        queued_at[index] = attempt.end
    for (job, work), queued in zip(trial.jobs(), queued_at, strict=True):
        if job.min_runtime and work.eligible is not None and work.ended is None and max(queued, since) < end:
            yield job, work.attempt is None, end - queued
