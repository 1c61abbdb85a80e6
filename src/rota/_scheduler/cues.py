"""All that a live driver does to its scheduler besides telling it events.

The journal keeps these ahead of each step's events, so that a run can be played back to the same decisions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rota._model.cluster import NodeState
from rota._scheduler.events import SlicesBlocked


@dataclass(frozen=True, slots=True)
class Built:
    """A new scheduler took over. The rest of its snapshot follows from the decisions before it."""

    at: float
    setup: int  # the row of the setups that has its cluster
    node_states: Mapping[str, NodeState]
    closings: Mapping[str, float]
    blocked: Sequence[SlicesBlocked]


@dataclass(frozen=True, slots=True)
class Reshared:
    at: float
    setup: int


@dataclass(frozen=True, slots=True)
class Awaited:
    """The nodes that the driver is unsure of from now on."""

    nodes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Woke:
    """A step with no events that decided nothing. It may still have moved standings."""

    at: float


Cue = Built | Reshared | Awaited | Woke
