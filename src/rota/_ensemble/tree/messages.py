"""What managers say to each other. A driver sees only `Letter`, and need not look inside it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from rota._ensemble.tree.ranges import IdRange


class Needs(NamedTuple):
    """What each task of a batch asks for."""

    cores: int = 1
    gpus: float = 0  # a whole number, or a part of one GPU
    nodes: int = 0  # whole nodes, with all their cores and GPUs; `cores` and `gpus` are then the least that each has
    tag: str | None = None


class Batch(NamedTuple):
    """Tasks with consecutive ids and like needs. Managers only ever slice the payload: `payload[skip:stop]`."""

    first: int
    size: int
    payload: Any
    needs: Needs = Needs()
    estimate: float | None = None  # seconds, for each task

    @property
    def stop(self) -> int:
        return self.first + self.size

    def cut(self, first: int, stop: int) -> "Batch":
        """The tasks with these ids."""
        if stop - first == self.size:
            return self
        payload = self.payload[first - self.first : stop - self.first]
        return Batch(first, stop - first, payload, self.needs, self.estimate)


# From parent to child.


@dataclass(slots=True)
class Hello:
    """One end of the link is new. This carries nothing but that news, which makes the child attach."""


@dataclass(slots=True)
class Welcome:
    """For a replacement: the tasks that its branch turned out to hold."""

    batches: list[Batch]


@dataclass(slots=True)
class Work:
    batches: list[Batch]


@dataclass(slots=True)
class Steal:
    """Give back up to this many tasks that have not started."""

    counts: dict[Needs, int]


@dataclass(slots=True)
class Cancel:
    ranges: list[IdRange]


@dataclass(slots=True)
class Reserve:
    """Empty this node for a task of several nodes. Once all are empty, this is sent again with the task."""

    node: str
    ticket: int
    task: Batch | None = None
    nodes: tuple[str, ...] = ()


@dataclass(slots=True)
class Release:
    node: str
    ticket: int


# From child to parent.


@dataclass(slots=True)
class Attach:
    holds: list[IdRange]  # queued, running, or finished but not yet confirmed
    new: bool  # a replacement knows only the ids of what its branch holds, and needs a Welcome


@dataclass(slots=True)
class Status:
    speed: float  # tasks a second on each core, which sizes the work that the branch is given ahead
    lost: frozenset[str]  # nodes
    reserved: frozenset[str]


@dataclass(slots=True)
class Results:
    serial: int
    ranges: list[IdRange]
    parcels: list[Any]


@dataclass(slots=True)
class Returned:
    ranges: list[IdRange]
    last: bool  # this ends the answer to a Steal


@dataclass(slots=True)
class Cleared:
    node: str
    ticket: int


Message = Hello | Welcome | Work | Steal | Cancel | Reserve | Release | Attach | Status | Results | Returned | Cleared


class Letter(NamedTuple):
    """All that one manager has to tell another at one moment. It may be lost, repeated or overtaken."""

    sender: str
    sender_life: int  # how many times the sender has been replaced
    receiver_life: int  # the same for the receiver, as far as the sender knows
    first: int  # the number of the first message
    messages: list[Message]
    received: int  # how many of the receiver's messages have come
    confirmed: int  # the serial of the receiver's last results that have reached the root
