"""The `containers` part of a cluster file."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ContainerSettings:
    runtime: str = ""  # empty: jobs may name no image
