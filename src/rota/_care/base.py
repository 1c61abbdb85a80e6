"""The seam between the server and whatever checks and repairs its nodes."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from rota._health.messages import Answer, Command
from rota._model.cluster import ClusterSpec


class Caretaker(Protocol):
    """No method waits for a check or a repair."""

    @property
    def has_checks(self) -> bool:
        """False if a Check could never find anything."""

    def start(self, on_answer: Callable[[Answer], None]) -> None:
        """Begin work. Call this first, and once. `on_answer` may be called from any thread."""

    def configure(self, cluster: ClusterSpec, working_folder: Path, gpu_ids: Mapping[str, Sequence[str]]) -> None:
        """Take in the cluster, the folder where its scripts start, and each node's real GPUs, as they change."""

    def carry_out(self, command: Command) -> None:
        """Each Check, Repair and Notify is answered, even if it fails or hangs, but for a Check that LetGo cuts off.

        A Repair that was begun before, by this server or an earlier one, is followed and not run again.
        """

    def close(self) -> None:
        """End the checks, and stop answering. Repairs keep running."""
