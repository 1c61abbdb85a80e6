"""The `jobs` part of a cluster file: what surrounds each run on its node."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class JobSettings:
    pass
