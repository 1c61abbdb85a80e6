"""The `monitoring` part of a cluster file. docs/reference/monitoring.md explains it."""

from dataclasses import dataclass

from rota._model.settings import Duration, Fraction, Period
from rota._model.units import MINUTE


@dataclass(frozen=True, slots=True)
class MonitoringSettings:
    sample_every: Period = 30.0
    idle_below: Fraction = 0.05
    idle_after: Period = 30 * MINUTE
    startup: Duration = 15 * MINUTE
    unprotect_after: Period | None = None  # None: idle GPUs earn only a warning
    unprotect_share: Fraction = 0.5  # of a job's GPUs, that must have been idle so long
