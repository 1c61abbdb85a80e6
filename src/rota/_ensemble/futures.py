"""A standard future that can be cancelled for as long as its task has not left the root's queue."""

import _thread
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from concurrent.futures._base import PENDING
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rota._ensemble.frozen import Frozen


class Gate:
    """The root holds `lock` while it hands tasks out, having first taken back those that are `withdrawn`."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self.lock = threading.RLock()
        self.withdrawn: deque[TaskFuture] = deque()
        self.wake = wake


class _Condition(_thread.RLock):  # type: ignore[misc]  # final only in the stubs
    """As much of `threading.Condition` as a future uses. That one takes longer to make than a short task to run."""

    _sleepers: tuple[_thread.LockType, ...] = ()

    def wait(self, timeout: float | None = None) -> None:
        alarm = threading.Lock()
        alarm.acquire()
        self._sleepers += (alarm,)
        held = self._release_save()  # type: ignore[attr-defined]
        try:
            alarm.acquire(timeout=-1 if timeout is None else max(timeout, 0))
        finally:
            self._acquire_restore(held)  # type: ignore[attr-defined]
            self._sleepers = tuple(other for other in self._sleepers if other is not alarm)

    def notify_all(self) -> None:
        if self._sleepers:
            sleepers, self._sleepers = self._sleepers, ()
            for alarm in sleepers:
                alarm.release()


class TaskFuture(Future[Any]):
    task: int | None = None  # its id, once the root's manager has it
    identity = b""  # dependants take it into their own, so that a change upstream runs them again
    has_dependants = False
    frozen: "Frozen | None" = None  # its result, copied for them before the program could change it
    claimed = withdrawn = False

    def __init__(self, gate: Gate) -> None:
        # What Future.__init__ does, with the lighter condition. A test holds the two together.
        self._condition = _Condition()  # type: ignore[assignment]
        self._state = PENDING
        self._result = self._exception = None
        self._waiters = []
        self._done_callbacks: list[Callable[[Future[Any]], object]] = []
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
