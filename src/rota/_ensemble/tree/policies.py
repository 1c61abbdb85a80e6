"""Which queued task goes next, and to which branch. Both are asked once for a batch, not for each task."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from rota._errors import InputError


class TaskInfo(NamedTuple):
    """What an order sees of a task."""

    cores: int
    gpus: float
    nodes: int
    tag: str | None
    estimate: float | None  # seconds


Order = Callable[[TaskInfo], Any]
"""A sort key: the least goes first, and equals go by arrival."""


def arrival(task: TaskInfo) -> int:
    return 0


def shortest(task: TaskInfo) -> float:
    return math.inf if task.estimate is None else task.estimate


def longest(task: TaskInfo) -> float:
    return -shortest(task)


def largest(task: TaskInfo) -> tuple[float, ...]:
    return (-task.nodes, -task.gpus, -task.cores)


class Branch(Protocol):
    """What a routing policy sees of one child of a manager."""

    name: str
    cores: int
    gpus: int
    tags: frozenset[str]  # the names and tags of its nodes
    load: float  # work held over capacity, in GPUs for a task that needs them and otherwise in cores; 1 is just full
    turn: int  # higher for a branch that was given work more recently


_B = TypeVar("_B", bound=Branch)


class Routing:
    """Subclass this for a policy of your own. It is copied to every manager, so it should keep no state."""

    def allowed(self, task: TaskInfo, branches: Sequence[_B]) -> Sequence[_B]:
        """Which of the branches that it fits may ever run it. Stealing obeys this too. The estimate is not given."""
        return branches

    def rank(self, task: TaskInfo, branches: Sequence[_B]) -> Sequence[_B]:
        """The allowed branches that have room, best first. A batch is dealt among them in this order."""
        return sorted(branches, key=lambda branch: (branch.load, branch.turn))


class LeastLoaded(Routing):
    pass


class RoundRobin(Routing):
    def rank(self, task: TaskInfo, branches: Sequence[_B]) -> Sequence[_B]:
        return sorted(branches, key=lambda branch: branch.turn)


class ByTag(Routing):
    """A tagged task goes to nodes with that tag or name. If there is none, all tasks with the tag share one branch."""

    def allowed(self, task: TaskInfo, branches: Sequence[_B]) -> Sequence[_B]:
        if task.tag is None:
            return branches
        tagged = [branch for branch in branches if task.tag in branch.tags]
        return tagged or [branches[zlib.crc32(task.tag.encode()) % len(branches)]]


ORDERS: dict[str, Order] = {"arrival": arrival, "shortest": shortest, "longest": longest, "largest": largest}
ROUTINGS: dict[str, Routing] = {"least-loaded": LeastLoaded(), "round-robin": RoundRobin(), "tag": ByTag()}


@dataclass(frozen=True)
class Policies:
    """One for each level from the root down. The last also serves the levels below it."""

    orders: tuple[Order, ...] = (arrival,)
    routings: tuple[Routing, ...] = (ROUTINGS["least-loaded"],)
    steal: bool = True
    batches: bool = True  # without them each task and each result is a letter, for comparison

    @classmethod
    def of(
        cls,
        order: str | Order | Sequence[str | Order] = "arrival",
        routing: str | Routing | Sequence[str | Routing] = "least-loaded",
        steal: bool = True,
    ) -> "Policies":
        """From a user's words: a name, names with commas between, a policy of their own, or a list of these."""
        orders = _levels("order", order, ORDERS, callable)
        return cls(orders, _levels("routing", routing, ROUTINGS, lambda given: isinstance(given, Routing)), steal)

    def order(self, level: int) -> Order:
        return self.orders[min(level, len(self.orders) - 1)]

    def routing(self, level: int) -> Routing:
        return self.routings[min(level, len(self.routings) - 1)]


def _levels(what: str, given: Any, known: Mapping[str, Any], is_policy: Callable[[Any], bool]) -> tuple[Any, ...]:
    if isinstance(given, str):
        given = [name.strip() for name in given.split(",")]
    levels = list(given) if isinstance(given, Sequence) and given else [given]
    for level in levels:
        if not (level in known if isinstance(level, str) else is_policy(level)):
            raise InputError(f"Unknown {what} {level!r}: choose from {', '.join(known)}.")
    return tuple(known[level] if isinstance(level, str) else level for level in levels)
