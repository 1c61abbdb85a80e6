"""What a driver tells the health machine, and what it is told to do."""

from dataclasses import dataclass, field
from typing import Literal

from rota._health.records import Absence, Finding, NodeHealth, Order, Window
from rota._model.cluster import NodeState
from rota._scheduler.events import NodeChanged, NodeClosing

# Commands. After a restart, those that were not answered are given again.


@dataclass(frozen=True, slots=True)
class Check:
    """Run all of a node's checks, and answer with Checked."""

    node: str
    at: float


@dataclass(frozen=True, slots=True)
class LetGo:
    """Someone is about to work on the node, so hold nothing open on it until the next Check."""

    node: str


@dataclass(frozen=True, slots=True)
class Repair:
    """Run the repair command, unless it was begun before, and answer with Repaired."""

    node: str
    at: float  # with the node, this names the run
    number: int  # of the try, from 1
    findings: tuple[Finding, ...]


@dataclass(frozen=True, slots=True)
class Notify:
    """Tell a person, and answer with Notified."""

    node: str
    message: str
    findings: tuple[Finding, ...]


Command = Check | LetGo | Repair | Notify

# Events: answers to commands. One that is stale or repeated is ignored.


@dataclass(frozen=True, slots=True)
class Checked:
    node: str
    at: float  # of the Check
    findings: tuple[Finding, ...]  # none if it passed


@dataclass(frozen=True, slots=True)
class Repaired:
    node: str
    at: float  # of the Repair
    error: str = ""


@dataclass(frozen=True, slots=True)
class Notified:
    node: str


Answer = Checked | Repaired | Notified

# Events: what the driver has seen.


@dataclass(frozen=True, slots=True)
class ChecksDue:
    nodes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class ChecksRemoved:
    """What these checks found no longer counts."""

    names: frozenset[str]


@dataclass(frozen=True, slots=True)
class LaunchesFailed:
    """The scheduler has drained the node by itself."""

    node: str
    text: str


@dataclass(frozen=True, slots=True)
class Emptied:
    """No job is left on a node that the machine lists as draining."""

    node: str


@dataclass(frozen=True, slots=True)
class Attendance:
    node: str
    absence: Absence | None  # None: it is there


# Events: a person's orders.


@dataclass(frozen=True, slots=True)
class Ordered:
    node: str
    state: Literal[NodeState.DRAIN, NodeState.DOWN]
    order: Order | None  # None lifts it


@dataclass(frozen=True, slots=True)
class Mended:
    """A person has seen to the node. With `force` it returns whatever its checks say."""

    node: str
    force: bool = False


@dataclass(frozen=True, slots=True)
class Forgotten:
    """The node is about to leave the cluster. One that later takes its name starts afresh."""

    node: str


@dataclass(frozen=True, slots=True)
class Planned:
    window: Window


@dataclass(frozen=True, slots=True)
class CalledOff:
    window: int


HealthEvent = (
    Answer
    | ChecksDue
    | ChecksRemoved
    | LaunchesFailed
    | Emptied
    | Attendance
    | Ordered
    | Mended
    | Forgotten
    | Planned
    | CalledOff
)


@dataclass(slots=True)
class Moves:
    """The result of a step. A driver passes on the events, records what changed, and only then runs the commands."""

    events: list[NodeChanged | NodeClosing] = field(default_factory=list)  # for the scheduler
    commands: list[Command] = field(default_factory=list)
    changed: list[NodeHealth] = field(default_factory=list)
    planned: list[Window] = field(default_factory=list)
    over: list[Window] = field(default_factory=list)  # ended, or called off

    @property
    def worth_recording(self) -> bool:
        return bool(self.changed or self.planned or self.over)
