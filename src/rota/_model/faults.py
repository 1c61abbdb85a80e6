"""The `faults` part of a cluster file: what to make of a node that has gone silent. See docs/reference/cluster.md."""

from dataclasses import dataclass, field

from rota._model.settings import Fraction, Period
from rota._model.units import HOUR, MINUTE


@dataclass(frozen=True, slots=True)
class FaultSettings:
    lease: Period = HOUR
    silence: Period = MINUTE
    mass_silence: Fraction = 0.3
    fence_timeout: Period = 2 * MINUTE
    fence: tuple[str, ...] = field(default=(), repr=False)  # the operator's command, which may hold secrets
