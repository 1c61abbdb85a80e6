"""What the server and an agent tell each other. It travels as plain data, so a new field needs a default.

The server says what it wants of a node's share of each attempt, and the agent answers with what there is.
The next orders follow from the difference, so a call that is lost, repeated or late does no harm.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rota._model.cluster import NodeSpec
from rota._model.sightings import CardSeen
from rota._supervisor.handles import Refusal, Result
from rota._supervisor.monitoring.pulse import Pulse
from rota._supervisor.records import Start


@dataclass(frozen=True, slots=True)
class Hello:
    agent: str  # differs with each start of the agent
    stamp: float  # seconds on the node's CLOCK_BOOTTIME
    node: NodeSpec
    address: str
    gpu_ids: tuple[str, ...]
    emulated: bool
    separates_accounts: bool
    versions: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Renewal:
    """The lease runs from a stamp that the server has heard.

    Were it to run from the call's arrival, a node whose answers are lost would outlast the server's count.
    """

    agent: str
    stamp: float
    lease: float


@dataclass(frozen=True, slots=True)
class Plan:
    """What the nodes of a gang must agree on."""

    ports: Mapping[str, int] = field(default_factory=dict)  # by role
    addresses: Mapping[str, str] = field(default_factory=dict)  # by node
    revision: int = 0  # rises as ranks are lost and replaced


@dataclass(frozen=True, slots=True)
class RunOrder:
    rank: int
    restarts: int
    release: bool = False
    stop: str = ""  # a StopCause


@dataclass(frozen=True, slots=True)
class Order:
    """With nothing but its key, it asks what the node has of an attempt."""

    job: int
    attempt: int
    new: bool = False  # it began in this term, so an older folder of its name is from another database
    reserve: tuple[str, ...] = ()  # roles whose port is to be chosen on this node
    launch: Any = None  # a plain Launch, with `plan`
    plan: Plan | None = None
    prepare: tuple[int, ...] = ()  # ranks
    runs: tuple[RunOrder, ...] = ()
    forget: bool = False


@dataclass(frozen=True, slots=True)
class RunState:
    rank: int
    restarts: int
    start: Start | None = None
    ready: bool = False  # it waits at its gate
    released: bool = False
    told: str = ""  # the last StopCause that this agent passed on
    result: Result | None = None  # its times are by the node's clock
    pulse: Pulse = Pulse.UNKNOWN


@dataclass(frozen=True, slots=True)
class Share:
    """What a node has of an attempt."""

    job: int
    attempt: int
    runs: tuple[RunState, ...] = ()
    plan: Plan | None = None
    reserved: Mapping[str, int] = field(default_factory=dict)  # ports, by role
    refusal: Refusal | None = None
    refused_revision: int = 0
    term: int | None = None  # in which it was first prepared here

    def run(self, rank: int) -> RunState | None:
        return next((run for run in self.runs if run.rank == rank), None)


@dataclass(frozen=True, slots=True)
class Status:
    agent: str
    stamp: float
    time: float  # by the node's clock
    version: int  # rises with each change in `shares` or `cards`
    shares: tuple[Share, ...] | None = None  # None if the caller has this version already
    cards: tuple[CardSeen, ...] = ()  # goes with `shares`
