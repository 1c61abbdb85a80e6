"""What a manager asks its driver to do."""

from typing import Any, NamedTuple

from rota._ensemble.tree.messages import Batch, Letter
from rota._ensemble.tree.ranges import IdRange


class Send(NamedTuple):
    to: str
    letter: Letter


class Placement(NamedTuple):
    cores: tuple[int, ...]  # from Node.cores
    gpus: tuple[str, ...] = ()  # from Node.gpus
    nodes: tuple[str, ...] = ()  # for a task of whole nodes: their names
    # Of this node among them. Only the first reports; the others help it until they are told to Stop.
    index: int = 0  # type: ignore[assignment]


class Start(NamedTuple):
    """Run these tasks one after another, after whatever the worker has already (which has the same placement).

    Each id must come back once, through `Manager.finished` or `Manager.returned`.
    """

    worker: int  # below the node's number of cores
    batch: Batch
    placement: Placement


class Recall(NamedTuple):
    """Without waiting for the running task, report what the worker has finished and return what it has not begun."""

    worker: int


class Stop(NamedTuple):
    """Kill the worker's running task if it is one of these. Then do as for Recall, and return that task too."""

    worker: int
    ranges: list[IdRange]


class Deliver(NamedTuple):
    """At the root. The parcels may also hold results delivered before, or cancelled: only ids in `ranges` count."""

    ranges: list[IdRange]
    parcels: list[Any]


class Refuse(NamedTuple):
    """At the root: these tasks have failed without running."""

    batch: Batch
    cause: str


Action = Send | Start | Recall | Stop | Deliver | Refuse
