"""What the conductor is told, and what it orders. A `place_id` is the index of a placement."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Arrived:
    task: int  # later tasks have higher numbers
    times: Mapping[int, float]


@dataclass(frozen=True, slots=True)
class Done:
    """The GPU's driver has finished the create or destroy that it was given."""

    gpu: int


@dataclass(frozen=True, slots=True)
class Ended:
    gpu: int
    place_id: int
    succeeded: bool = True


@dataclass(frozen=True, slots=True)
class Gone:
    """An instance could not be made, has vanished, or is set aside. Its task, if it has one, waits again."""

    gpu: int
    place_id: int


@dataclass(frozen=True, slots=True)
class Blocked:
    """All of a GPU's slices that cannot be used from now on."""

    gpu: int
    slices: frozenset[int]
    refused: frozenset[int] = frozenset()  # placements that the card will not create, though their slices are free


@dataclass(frozen=True, slots=True)
class Create:
    gpu: int
    place_id: int


@dataclass(frozen=True, slots=True)
class Destroy:
    gpu: int
    place_id: int


@dataclass(frozen=True, slots=True)
class Start:
    task: int
    gpu: int
    place_id: int


Event = Arrived | Done | Ended | Gone | Blocked
Order = Create | Destroy | Start
