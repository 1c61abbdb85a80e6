"""What the lower half of a manager, be it a node's workers or other managers, has in common."""

import math
from abc import ABC, abstractmethod
from typing import Any

from rota._ensemble.tree.actions import Action
from rota._ensemble.tree.backlog import Backlog
from rota._ensemble.tree.messages import Cleared, Needs, Release, Reserve, Returned, Status
from rota._ensemble.tree.policies import Order
from rota._ensemble.tree.ranges import IdRange

HORIZON = 0.3  # seconds of work that each level holds ahead: enough to outlast the wait for the next report
MOST_AHEAD = 16384  # tasks a core, however short they are


def depth_of_window(speed: float, height: int) -> float:
    """How many times its capacity a branch should hold. Before anything has finished, one more for each level."""
    return 1 + (height + 1) * (min(HORIZON * speed, MOST_AHEAD) if speed else 1)


class Level(ABC):
    def __init__(self, order: Order) -> None:
        self.backlog = Backlog(order)
        self.actions: list[Action] = []
        self.upward: list[Returned | Cleared] = []
        self.done: list[IdRange] = []  # with `parcels`, the results that have not gone up yet
        self.parcels: list[Any] = []
        self.wake_at = math.inf

    @property
    @abstractmethod
    def idle(self) -> bool:
        """No more results are coming."""

    @property
    def dry(self) -> bool:
        """It will soon have nothing for some of its workers to do."""
        return not self.backlog.size

    @abstractmethod
    def status(self) -> Status: ...

    @abstractmethod
    def handed_out(self) -> list[IdRange]: ...

    @abstractmethod
    def dispatch(self, now: float) -> None: ...

    @abstractmethod
    def steal(self, now: float, counts: dict[Needs, int]) -> None: ...

    @abstractmethod
    def cancel(self, ranges: list[IdRange]) -> None: ...

    @abstractmethod
    def reserve(self, now: float, message: Reserve | Release) -> None: ...
