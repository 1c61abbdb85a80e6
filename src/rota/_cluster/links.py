"""The seam between the server and whatever carries its calls to the agent on each node.

A call may be lost, or carried out though its answer is lost, so every method of an agent is safe to repeat.
Arguments and results are plain data or bytes, so that a server and a node of different versions understand each other.
"""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Protocol

from rota._errors import RotaError


class NodeUnreachableError(RotaError):
    """The call got no answer. It may or may not have been carried out."""


@dataclass(frozen=True, slots=True)
class AgentSettings:
    """What a node's agent is made from."""

    name: str
    home: str  # a folder on the node, which outlives the agent
    address: str  # at which other nodes reach it
    labels: Mapping[str, str] = field(default_factory=dict)  # by level; they win over what the hardware reports
    emulated_gpus: int | None = None  # pretend to have these, in place of what the hardware reports
    gpu_type: str = ""  # of the emulated GPUs
    ray_version: str = ""


class Listener(Protocol):
    """Called from threads of the links'. Both should return quickly."""

    def on_linked(self, node: str) -> None:
        """The node has an agent to call: for the first time, or a new one, or the same after a break."""

    def on_unlinked(self, node: str) -> None:
        """Calls to it will fail until it is linked again. A break may be noticed late, or never."""


class Links(Protocol):
    """Every method may be called from any thread."""

    def start(self, listener: Listener) -> None:
        """Return once the nodes that are there now have been looked for. Nodes are linked as they come."""

    def call(self, node: str, method: str, *arguments: Any, timeout: float) -> Future[Any]:
        """`NodeAgent.handle(method, arguments)` on the node, where many calls run at once, each on a thread.

        The future fails with NodeUnreachableError, by `timeout` at the latest, or with a RotaError that carries
        the message of whatever the agent raised.
        """

    def close(self) -> None:
        """Agents and their jobs keep running."""
