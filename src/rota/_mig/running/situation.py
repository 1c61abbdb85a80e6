"""What is known in the middle of a run, and what a planner answers then."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rota._mig.batch import Outset
from rota._model.geometry import Geometry


class Turn(NamedTuple):
    """A task's place. It starts once the turns before it that share a slice with it have run."""

    task: int
    gpu: int
    place_id: int  # its index among the placements


@dataclass(frozen=True)
class Situation:
    geometry: Geometry
    waiting: Mapping[int, Mapping[int, float]]  # expected seconds by task, oldest first. Each fits on some GPU
    outsets: Sequence[Outset]  # one for each GPU
    turns: Sequence[Turn] = ()  # what is left of the last answer
    spread: float = 0.0  # the standard deviation of the logarithm of a true time over its estimate
    overdue: frozenset[int] = frozenset()  # tasks that many later arrivals have overtaken


# It may leave tasks out, as it is asked again whenever a task starts with no turn left, ends, is late or arrives.
Replanner = Callable[[Situation], Sequence[Turn]]
