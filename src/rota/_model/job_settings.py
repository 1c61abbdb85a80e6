"""The `jobs` part of a cluster file: what surrounds each run on its node. See docs/reference/running.md."""

from dataclasses import dataclass, field

from rota._model.units import MINUTE


@dataclass(frozen=True, slots=True)
class JobSettings:
    scratch: str = ""  # the folder on each node in which scratch folders are made; empty for the temporary folder
    near_cores: bool = True
    # The operator's commands may hold secrets, so they are never shown.
    before: tuple[str, ...] = field(default=(), repr=False)
    after: tuple[str, ...] = field(default=(), repr=False)
    before_timeout: float = 5 * MINUTE
    after_timeout: float = 5 * MINUTE
