"""A standard future that can be cancelled for as long as its task has not left the root's queue."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rota._ensemble.frozen import Frozen


class Gate:
    """The root holds `lock` while it hands tasks out, having first taken back those that are `withdrawn`."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self.lock = threading.RLock()
        self.withdrawn: deque[TaskFuture] = deque()
        self.wake = wake


class TaskFuture(Future[Any]):
    task: int | None = None  # its id, once the root's manager has it
    identity = b""  # dependants take it into their own, so that a change upstream runs them again
    has_dependants = False
    frozen: "Frozen | None" = None  # its result, copied for them before the program could change it
    claimed = withdrawn = False

    def __init__(self, gate: Gate) -> None:
        super().__init__()
        self._gate = gate

    def claim(self) -> bool:
        """Mark it as running, unless it has been cancelled. Only the root's thread calls this."""
        if not self.claimed:
            with self._gate.lock:
                if self.withdrawn:
                    return False
                self.claimed = self.set_running_or_notify_cancel()
        return True

    def cancel(self) -> bool:
        with self._gate.lock:
            if self.claimed:
                return False
            first, self.withdrawn = not self.withdrawn, True
            if first:
                self._gate.withdrawn.append(self)
        super().cancel()  # outside the lock, since it runs callbacks
        if first:
            self.set_running_or_notify_cancel()  # so that `wait` sees it at once
            self._gate.wake()
        return True
