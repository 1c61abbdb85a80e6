"""What a driver tells the scheduler."""

from dataclasses import dataclass
from enum import StrEnum

from rota._model.cluster import NodeState
from rota._model.jobs import Hold, JobSpec
from rota._model.reasons import Forfeited
from rota._model.waits import Paused


class Exit(StrEnum):
    """What was seen of an attempt's end. The scheduler turns it into an outcome."""

    SUCCESS = "success"  # every rank exited 0; after a stop signal that counts as stopped
    FAILURE = "failure"
    FINISHED = "finished"  # the work is done, even if a stop was ordered: it said so, or ended before the signal
    REQUEUE = "requeue"  # it asked to be queued again, so its exit status says nothing
    LOST = "lost"  # its node, or its supervisor, went away
    NOT_LAUNCHED = "not_launched"  # a node could not start it, through no fault of the job


@dataclass(slots=True)
class Submitted:
    """An admitted job. Jobs it waits for that the scheduler no longer holds count as satisfied.

    The tasks of an array all come in one step, in order.
    """

    job: JobSpec


@dataclass(slots=True)
class AttemptEnded:
    """No process of the attempt is left. A repeated or stale report is ignored."""

    job: int
    attempt: int
    exit: Exit
    at: float  # may be well before now, if the driver was away
    node: str | None = None  # the node at fault, for LOST and NOT_LAUNCHED; for FAILURE, where it began
    signalled: bool = False  # an order to stop had reached it, whatever the clocks say


@dataclass(frozen=True, slots=True)
class MembersLost:
    """For a job with `restart_member`: nothing of it is left on one node, and its other members run on."""

    job: int
    attempt: int
    node: str


@dataclass(frozen=True, slots=True)
class CancelRequested:
    job: int
    by: str


@dataclass(frozen=True, slots=True)
class NodeChanged:
    """The driver reports the attempts on a node that is down as LOST, in the same step or later."""

    node: str
    state: NodeState


@dataclass(frozen=True, slots=True)
class NodeClosing:
    """The node will be drained at `at`, so no new protection on it may last longer. None calls that off."""

    node: str
    at: float | None


@dataclass(frozen=True, slots=True)
class SlicesBlocked:
    """All the compute slices of one MIG GPU that lie under instances which no attempt holds. Empty frees them."""

    node: str
    gpu: int
    slices: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class HoldRequested:
    """None releases the job. One that is running is held once its attempt has ended."""

    job: int
    hold: Hold | None


@dataclass(frozen=True, slots=True)
class EditRequested:
    """New terms, already admitted, for a job that is not running."""

    job: int
    spec: JobSpec
    by: str


@dataclass(frozen=True, slots=True)
class RequeueRequested:
    """Stop a resumable job's attempt, even if it is protected, and queue it again."""

    job: int
    by: str


@dataclass(frozen=True, slots=True)
class ProtectionRequested:
    """Protect a funded job for its next `seconds` of running, whatever the cap."""

    job: int
    seconds: float
    by: str


@dataclass(frozen=True, slots=True)
class ProtectionForfeited:
    """End an attempt's protection now, unless an operator granted it. The attempt is not stopped for that."""

    job: int
    attempt: int
    reason: Forfeited


@dataclass(frozen=True, slots=True)
class PauseRequested:
    """None lets jobs start again."""

    pause: Paused | None


Order = HoldRequested | EditRequested | RequeueRequested | ProtectionRequested | ProtectionForfeited | PauseRequested
Event = Submitted | AttemptEnded | MembersLost | CancelRequested | NodeChanged | NodeClosing | SlicesBlocked | Order
