"""The `faults` part of a cluster file: what to make of a node that has gone silent."""

from dataclasses import dataclass

from rota._model.settings import Period
from rota._model.units import HOUR


@dataclass(frozen=True, slots=True)
class FaultSettings:
    lease: Period = HOUR
