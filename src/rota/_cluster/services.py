"""Further methods of a node's agent, which the server reaches through `ClusterExecutor.call`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from rota._care.remote import NodeChecks
from rota._cluster.links import AgentSettings
from rota._hardware import Machine


@dataclass(frozen=True, slots=True)
class Host:
    settings: AgentSettings
    machine: Machine  # with no GPU ids if its GPUs are emulated


class Service(Protocol):
    def methods(self) -> Mapping[str, Callable[..., Any]]:
        """By name. Many calls run at once. Each takes and returns plain data, and is safe to repeat."""

    def close(self) -> None: ...


SERVICES: tuple[Callable[[Host], Service], ...] = (lambda host: NodeChecks(host.settings.home),)
