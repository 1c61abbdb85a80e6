"""Where managers run, and how they reach each other: the seam between the root and processes or Ray actors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class SiteNode:
    name: str
    address: str  # how an MPI launcher names it
    cores: int  # one worker each
    gpus: tuple[str, ...] = ()  # as they go into CUDA_VISIBLE_DEVICES
    tags: frozenset[str] = frozenset()  # for routing by tag


@dataclass(frozen=True)
class ManagerDied:
    """The root starts another of the same name."""

    name: str
    cause: str = ""


@dataclass(frozen=True)
class NodeLost:
    """The root gives up the node's leaf, and starts its other managers elsewhere."""

    name: str


class Mail(Protocol):
    """One manager's messages. They keep their order between two managers, and may be lost when either dies."""

    def fileno(self) -> int:
        """Readable when `receive` has something to do."""

    def send(self, to: str, message: Any) -> None:
        """Never blocks on the receiver, and drops what cannot be delivered. A replacement has the same name."""

    def receive(self) -> list[Any]:
        """What has come, without waiting. Raises EOFError when this manager should end."""


class Site(Mail, Protocol):
    """The root's mail, whose `fileno` is also readable when there are `losses`. Only the root's thread uses it."""

    def nodes(self) -> Sequence[SiteNode]: ...

    def start(self, name: str, node: str, spec: Any) -> None:
        """Have `host.serve(spec, mail)` run on that node, without waiting for it. `spec` can be pickled."""

    def losses(self) -> Sequence[ManagerDied | NodeLost]:
        """What has died since the last call, without waiting. It is called after each `receive`."""

    def close(self) -> None:
        """End every manager. They must also end if the root is killed."""
