"""Follows launched attempts to their end, on a thread that sleeps until something happens."""

import errno
import logging
import math
import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from rota._executors.verdict import struck_ranks
from rota._supervisor.handles import Result, Supervised
from rota._supervisor.monitoring.pulse import look_interval
from rota._supervisor.records import Start, StopCause

_RETRY = 0.05  # seconds; used only while a dead supervisor's processes are dying, or descriptors are short
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class Gang:
    """A launched attempt whose end has not been reported."""

    runs: list[Supervised]
    starts: list[Start]  # one for each run, or none if the launch was cut short
    on_end: Callable[[list[Result]], None]
    # A rank is gone, with all others on its node, and the rest go on.
    on_loss: Callable[[int, Start], None] = lambda rank, start: None
    stall_timeout: float = 0.0
    on_look: Callable[["Gang"], None] = lambda gang: None  # called often enough to notice a stall, given a timeout
    stop_cause: StopCause | None = field(default=None, init=False)
    reported: set[Supervised] = field(default_factory=set, init=False)  # to `on_loss`

    @property
    def replaceable(self) -> bool:
        return bool(self.starts) and self.starts[0].replaceable

    def losses(self) -> list[list[int]]:
        """The ranks of each node that lost one. Empty unless the gang can go on without them."""
        if self.stop_cause or not self.replaceable:
            return []
        return struck_ranks([(start.node, start.restarts) for start in self.starts], [run.result for run in self.runs])


class Watcher:
    """`submit` and `close` are for any thread. The rest is for submitted tasks, which run one at a time.

    A task that fails for want of descriptors or memory is run again later, so each must be safe to repeat.
    """

    def __init__(self) -> None:
        self._tasks: deque[Callable[[], object]] = deque()
        self._postponed: list[Callable[[], object]] = []
        self._retry_at = math.inf
        self._closing = False
        self._submitting = threading.Lock()
        self._wake = os.eventfd(0, os.EFD_CLOEXEC)
        self._poll = select.epoll()
        self._poll.register(self._wake, select.EPOLLIN)
        self._connected: dict[int, tuple[Gang, Supervised]] = {}  # by descriptor
        self._unsettled: set[Gang] = set()
        self._look_at: dict[Gang, float] = {}
        self._thread = threading.Thread(target=self._loop, name="rota-executor", daemon=True)
        self._thread.start()

    def submit(self, task: Callable[[], object]) -> None:
        with self._submitting:
            if not self._closing:
                self._tasks.append(task)
                os.eventfd_write(self._wake, 1)

    def close(self) -> None:
        """Finish the tasks submitted so far, then let go of every run."""
        with self._submitting:
            self._closing = True
            os.eventfd_write(self._wake, 1)
        self._thread.join()
        for _, run in self._connected.values():
            run.disconnect()
        self._poll.close()
        os.close(self._wake)

    def watch(self, gang: Gang) -> None:
        """If the gang has already ended, its `on_end` is called before this returns."""
        if gang.stall_timeout:
            self._look_at[gang] = 0.0
        self._review(gang)

    def stop(self, gang: Gang, cause: StopCause) -> None:
        if gang.stop_cause is None:
            gang.stop_cause = cause
            for run in gang.runs:
                run.stop(cause)

    def _loop(self) -> None:
        while not self._closing or self._tasks:
            for descriptor, _ in self._poll.poll(self._sleep()):
                if descriptor == self._wake:
                    os.eventfd_read(self._wake)
                else:
                    gang, run = self._connected.pop(descriptor)
                    self._poll.unregister(descriptor)
                    run.disconnect()
                    self._unsettled.add(gang)
            for gang in list(self._unsettled):
                guarded(self._review, gang)
            for gang in [gang for gang, at in self._look_at.items() if at <= time.monotonic()]:
                self._look_at[gang] = time.monotonic() + look_interval(gang.stall_timeout)
                guarded(gang.on_look, gang)
            if time.monotonic() >= self._retry_at and not self._closing:
                self._tasks += self._postponed
                self._postponed, self._retry_at = [], math.inf
            if self._tasks:  # one at a time, so that a burst of launches does not delay the news of an end
                guarded(self._run_or_postpone, self._tasks.popleft())

    def _run_or_postpone(self, task: Callable[[], object]) -> None:
        """To drop it might leave an attempt running that nobody watches, or an order to stop undelivered."""
        try:
            task()
        except OSError as error:
            if error.errno not in _SHORTAGES:
                raise
            self._postponed.append(task)
            self._retry_at = time.monotonic() + _RETRY

    def _sleep(self) -> float | None:
        until_due = min([self._retry_at, *self._look_at.values()]) - time.monotonic()
        seconds = 0 if self._tasks else min(until_due, _RETRY if self._unsettled else math.inf)
        return None if seconds == math.inf else max(seconds, 0)

    def _review(self, gang: Gang) -> None:
        """Bring every run that is neither connected nor ended to one of those states, or try again soon."""
        self._unsettled.discard(gang)
        for run in gang.runs:
            if run.descriptor is None and run.result is None:
                try:
                    self._connect_or_settle(gang, run)
                except OSError as error:
                    logger.debug("Cannot reach a supervisor yet: %s", error)
                if run.descriptor is None and run.result is None:
                    self._unsettled.add(gang)
        results = [run.result for run in gang.runs if run.result]
        if losses := gang.losses():
            for ranks in losses:
                self._clear_node(gang, ranks)
        elif len(results) == len(gang.runs):
            self._look_at.pop(gang, None)
            gang.on_end(results)
        elif any(result.lost for result in results):
            self.stop(gang, StopCause.PEER_FAILED)

    def _clear_node(self, gang: Gang, ranks: list[int]) -> None:
        """The scheduler replaces all of a node's ranks or none."""
        runs = [gang.runs[rank] for rank in ranks]
        for run in runs:
            run.stop(StopCause.INTERRUPTED)
        if all(run.result for run in runs) and gang.reported.isdisjoint(runs):
            gang.reported.update(runs)
            gang.on_loss(ranks[0], gang.starts[ranks[0]])

    def _connect_or_settle(self, gang: Gang, run: Supervised) -> None:
        run.connect()
        if run.descriptor is not None:
            try:
                self._poll.register(run.descriptor, select.EPOLLERR)
            except OSError:
                run.disconnect()  # or it would count as watched, and its end never be heard
                raise
            self._connected[run.descriptor] = gang, run
            if gang.stop_cause:
                run.stop(gang.stop_cause)
            return
        run.settle()
        if run.result is None or run.result.lost:
            if not gang.replaceable:  # its supervisor could not tell the others
                self.stop(gang, StopCause.PEER_FAILED)
        elif gang.replaceable and not run.result.succeeded:  # a replacement may have begun too late to be told
            self.stop(gang, StopCause.PEER_FAILED)


def guarded(action: Callable[..., object], *arguments: object) -> None:
    """One failure must not leave every other job unwatched."""
    try:
        action(*arguments)
    except Exception:
        logger.exception("The executor could not finish a task")
