"""Gives the controller its one thread and its timer, and tells waiting requests when a job has changed."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from rota._api.records import Farewell
from rota._errors import RotaError, UnreachableError
from rota._executors.base import CardsSeen, NodeNews, Report
from rota._health.messages import Answer
from rota._model.limits import LimitSettings
from rota._server.control.controller import Controller
from rota._server.control.turns import ChargingThreads, callers_turn
from rota._server.jobs.reports import Reports

T = TypeVar("T")
logger = logging.getLogger(__name__)

# Timers follow the monotonic clock, and the scheduler the wall clock. This bounds the harm when they part.
_LONGEST_SLEEP = 30.0
_GATHERING = 0.03  # seconds after the timer's step, so that a burst of news shares the next. No request waits for it


class ControlLoop:
    """Make it, and call its methods, on the event loop."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self.store = controller.store  # any thread may read it
        self._events = asyncio.get_running_loop()
        self._thread = ChargingThreads(max_workers=1, thread_name_prefix="control")
        self._watchers_by_job: dict[int, set[asyncio.Event]] = defaultdict(set)
        self._rearm = asyncio.Event()  # the time to wake at may have moved
        self._reading = asyncio.Lock()
        self._wake_at = 0.0
        self._has_news = False
        self._farewell: asyncio.Future[Farewell] | None = None
        self.stopped = asyncio.Event()

    @property
    def limits(self) -> LimitSettings:
        return self._controller.setup.cluster.limits  # a setup is replaced whole, so any thread may look

    async def start(self) -> None:
        self._controller.executor.start(self._on_ended, self._on_node)
        self._controller.care.caretaker.start(self._on_answer)
        await self.call(Controller.recover)

    async def keep_time(self) -> None:
        """Wake the controller whenever something is due, until it is stopped."""
        while not self.stopped.is_set():
            self._rearm.clear()
            delay = self._wake_at - self._controller.now()
            if delay > 0 and not self._has_news:
                await wait_for(self._rearm, min(delay, _LONGEST_SLEEP))
            else:
                self._has_news = False
                await self._advance()
                await wait_for(self.stopped, _GATHERING)

    async def call(self, work: Callable[[Controller], T]) -> T:
        """Run `work` on the controller's thread, after what its user asked for before. Users take turns."""
        async with callers_turn():
            return await self._events.run_in_executor(self._thread, self._run, work)

    async def read(self, look: Callable[[Controller], T]) -> T:
        """As `call`, for what is polled. These go in one at a time, so a step never waits behind more than one."""
        async with callers_turn(), self._reading:
            return await self._events.run_in_executor(self._thread, self._run, look)

    async def report(self, question: Callable[[Reports], T]) -> T:
        return await self.read(lambda controller: question(Reports(controller)))

    async def read_log(self, job_id: int, attempt: int, rank: int, offset: int) -> bytes:
        return await asyncio.to_thread(self._controller.executor.read_log, job_id, attempt, rank, offset)

    @contextmanager
    def watching(self, job_id: int) -> Iterator[asyncio.Event]:
        """An event that is set when the job may have changed. Enter before looking, so that nothing is missed."""
        changed, watchers = asyncio.Event(), self._watchers_by_job[job_id]
        watchers.add(changed)
        try:
            yield changed
        finally:
            watchers.remove(changed)
            if not watchers:
                del self._watchers_by_job[job_id]

    def stop(self) -> asyncio.Future[Farewell]:
        """Refuse all further work, release whoever waits, and say what is left. Jobs keep running."""
        if self._farewell is None:
            self.stopped.set()
            self._farewell = self._events.run_in_executor(self._thread, lambda: Reports(self._controller).farewell())
            self._rearm.set()
            self._announce(list(self._watchers_by_job))
        return self._farewell

    def close(self) -> None:
        self._thread.shutdown()
        self._controller.care.caretaker.close()
        self._controller.executor.close()

    def _run(self, work: Callable[[Controller], T]) -> T:
        if self.stopped.is_set():
            raise UnreachableError("The server is stopping.")
        try:
            return work(self._controller)
        finally:
            changed = self._controller.take_changed_jobs()
            self._events.call_soon_threadsafe(self._after_work, self._controller.wake_at, changed)

    def _after_work(self, wake_at: float, changed: Collection[int]) -> None:
        if wake_at != self._wake_at:
            self._wake_at = wake_at
            self._rearm.set()
        self._announce(changed)

    def _announce(self, changed: Collection[int]) -> None:
        for job_id in changed:
            for watcher in self._watchers_by_job.get(job_id, ()):
                watcher.set()

    def _on_ended(self, ended: Report) -> None:
        self._controller.report_end(ended)
        self._events.call_soon_threadsafe(self._after_news)

    def _on_node(self, news: NodeNews) -> None:
        if isinstance(news, CardsSeen):
            self._controller.cards.report(news)
        else:
            self._controller.roster.report(news)
        self._events.call_soon_threadsafe(self._after_news)

    def _on_answer(self, answer: Answer) -> None:
        self._controller.care.report(answer)
        self._events.call_soon_threadsafe(self._after_news)

    def _after_news(self) -> None:
        self._has_news = True
        self._rearm.set()

    async def _advance(self) -> None:
        try:
            await self.call(Controller.advance)
        except UnreachableError:
            return  # it was stopped meanwhile
        except RotaError as error:
            logger.error("%s Trying again shortly.", error)
        except Exception:
            logger.exception("A step failed. Starting again from the store shortly.")


async def wait_for(event: asyncio.Event, seconds: float) -> bool:
    """Whether the event was set within the time."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
