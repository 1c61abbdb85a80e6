"""The `retention` part of a cluster file. docs/reference/database.md explains it."""

from dataclasses import dataclass

from rota._model.settings import Lifetime
from rota._model.units import DAY, NEVER


@dataclass(frozen=True, slots=True)
class RetentionSettings:
    """Nothing that anyone can read goes until an operator says so, as it cannot be had back."""

    jobs: Lifetime = NEVER
    logs: Lifetime = NEVER
    events: Lifetime = NEVER
    measures: Lifetime = NEVER
    snapshots: Lifetime = 7 * DAY  # so that a job can be submitted again with the same code
