"""A node's old run folders, as the server reaches them through its agent."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from rota._executors.old_runs import Listed, OldRuns

_TIMEOUT = 120.0


@dataclass(frozen=True, slots=True)
class OldRunsThere:
    call: Callable[..., Future[Any]]  # one node's agent

    def listed(self, after: Listed, through: int, most: int) -> list[Listed]:
        answer = self.call("list_runs", list(after), through, most, timeout=_TIMEOUT).result()
        return [(job, name) for job, name in answer]

    def remove(self, names: Sequence[str]) -> None:
        self.call("remove_runs", list(names), timeout=_TIMEOUT).result()


def methods_for(runs: OldRuns) -> dict[str, Callable[..., Any]]:
    """The agent's side."""
    return {
        "list_runs": lambda after, through, most: list(map(list, runs.listed(tuple(after), through, most))),
        "remove_runs": runs.remove,
    }
