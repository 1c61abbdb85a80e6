"""The root's loop: takes tasks from its sources as the tree has room, and journals results before delivering them."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from rota._ensemble.crew import Crew
from rota._ensemble.futures import Gate
from rota._ensemble.journal.past import Boundaries
from rota._ensemble.journal.recorder import Recorder
from rota._ensemble.journal.records import Head
from rota._ensemble.journal.report import Progress
from rota._ensemble.payload import Finished, Payload
from rota._ensemble.settings import Settings
from rota._ensemble.submissions import Source, Submission, Submissions
from rota._ensemble.telling import teller_for
from rota._ensemble.tree.actions import Deliver, Refuse
from rota._ensemble.tree.messages import Batch, Needs
from rota._ensemble.tree.ranges import IdSet
from rota._ensemble.work.board import WorkerSetup
from rota._ensemble.work.parcels import Parcels, cut
from rota._ensemble.work.results import NOT_STARTED, Failure, failures_in

_TICK = 0.2  # seconds between looks for Rota's stop mark, and between reports of progress
_TICKS_BETWEEN_NOTES = 5


class Stopped(SystemExit):
    """The ensemble was told to stop, by Rota or its user. Left uncaught, this ends the program."""


def heed_rota() -> Callable[[], bool]:
    """Whether Rota wants the job to stop. Call this from the main thread, to outlive the stop signal."""
    if not os.environ.get("ROTA_RUN_DIR"):
        return lambda: False
    from rota.job import should_stop

    return should_stop


class Root:
    """One thread drives it. Others may call `add`, `wake` and `stop`."""

    def __init__(self, settings: Settings) -> None:
        self._sources: deque[Source] = deque()
        self._submissions = Submissions()
        self.gate = Gate(self.wake)
        self._stopping = self._asleep = False
        self._should_stop = heed_rota() if settings.journal else lambda: False
        self._journal: Recorder | None = None
        with ExitStack() as stack:
            self._crew = Crew(settings)  # first, so that a wrong setting leaves no journal behind
            stack.callback(self._close)
            if settings.journal:
                self._journal = Recorder(settings.journal, settings.retry_failed)
            self.output = _output_folder(settings, self._journal.past.runs + 1 if self._journal else None)
            self._host = self._crew.start(WorkerSetup.here(output=self.output))
            self._closing = stack.pop_all()
        # Closed only when collected, so that a late `wake` cannot write to a descriptor that has been used again.
        self._bell = _Bell()
        self._host.watch(self._bell.fileno)
        nodes = self._crew.tree.nodes
        self.cores, self._nodes = sum(len(node.cores) for node in nodes), len(nodes)
        self.journaled = self._journal is not None
        self.progress = Progress(cores=self.cores)
        self.count_tasks: Callable[[], int | None] = lambda: self.progress.expected
        self._gpus, self._latest_needs = sum(len(node.gpus) for node in nodes), Needs()
        self._teller = teller_for(settings.name, len(nodes), asked=settings.report)
        if self._journal and settings.journal and self.output:
            output = os.path.relpath(self.output, settings.journal.absolute().parent.resolve())
            self._journal.facts |= {"cores": self.cores, "gpus": self._gpus, "nodes": len(nodes), "output": output}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def _close(self) -> None:
        try:
            self._crew.close()
        finally:  # last, so that the next run cannot start while this one's tasks still do
            if self._journal:
                self._journal.close()

    def add(self, source: Source) -> None:
        self._sources.append(source)
        self.wake()

    def expect(self, tasks: int | None) -> None:
        self.progress.expected = tasks

    def wake(self) -> None:
        """A source has something new. This costs next to nothing while the root is at work."""
        if self._asleep:
            self._asleep = False
            self._bell.ring()

    def stop(self) -> None:
        """Safe in a signal handler. Running tasks are killed and not recorded."""
        self._stopping = True
        self._bell.ring()

    def run(self, on_progress: Callable[[Progress], None] | None = None) -> None:
        """Until every source has ended. Raises Stopped if it was cut short."""
        try:
            self._loop(on_progress)
        except BaseException as error:
            if self._journal:
                with suppress(Exception):
                    self._journal.note(**self._counts())
            self._closing.close()  # whoever hears of the error may resume at once
            while self._sources:
                self._sources.popleft().abandon(error)
            self._tell("stopped")
            raise
        if self._journal:
            self._journal.end(self.progress.succeeded + self.progress.failed, **self._counts())
        if on_progress:
            on_progress(self.progress)
        self._tell("finished")

    def _loop(self, on_progress: Callable[[Progress], None] | None) -> None:
        ticks, next_tick = 0, 0.0
        while True:
            self._bell.silence()
            self._asleep = True  # before looking at the sources, so that nothing they gain meanwhile is missed
            busy = self._pull()
            busy |= self._act()
            if not self._sources:
                return
            now = time.monotonic()
            if now >= next_tick:
                self._stopping |= self._should_stop()
                if self._journal and ticks % _TICKS_BETWEEN_NOTES == 0:
                    self._journal.note(**self._counts())
                if on_progress:
                    on_progress(self.progress)
                if self._teller and self._teller.is_due:
                    self._tell("running")
                ticks, next_tick = ticks + 1, now + _TICK
            self._host.wait(0 if busy or self._stopping else next_tick - now)
            self._asleep = False
            self._crew.mend()
            self._act()
            if self._stopping:
                kept = " What had finished is in its journal: run it again to resume." if self._journal else ""
                raise Stopped(f"The ensemble was stopped.{kept}")

    def _pull(self) -> bool:
        """Whether the sources may have more to do at once."""
        moved = False
        sources = self._sources
        for source in tuple(sources):
            if source.pull(self, max(self._host.manager.room(), 0)):
                moved = True
                sources.remove(source)  # it goes last next time, so that an endless one starves no other
                sources.append(source)
            if source.ended:
                moved = True
                sources.remove(source)
        return moved

    def _act(self) -> bool:
        with self.gate.lock:
            withdrew = bool(self.gate.withdrawn)
            while self.gate.withdrawn:
                self._withdraw(self.gate.withdrawn.popleft().task)
            outcomes = self._host.act(self._depart)
        for outcome in outcomes:
            self._crew.saw_results()
            for finished in _refused(outcome) if isinstance(outcome, Refuse) else _news(outcome):
                for submission, first, index, size in self._submissions.close(
                    finished.first, finished.first + finished.size
                ):
                    self._deliver(submission, index, _part(finished, first, first + size))
        return withdrew or bool(outcomes)

    def _withdraw(self, task: int | None) -> None:
        if task is not None:
            for submission, _, index, _ in self._submissions.close(task, task + 1):
                self._host.manager.cancel([(task, task + 1)])
                if submission.watcher:
                    submission.watcher.forget(index, 1)

    def _depart(self, batch: Batch) -> None:
        for submission, _, index, size in self._submissions.find(batch.first, batch.stop):
            if submission.watcher:
                submission.watcher.depart(index, size)

    def _deliver(self, submission: Submission, index: int, finished: Finished) -> None:
        task, size, results, core_seconds, gpu_seconds = finished
        needs = submission.options.needs
        seconds = core_seconds / (needs.nodes * self.cores / self._nodes if needs.nodes else needs.cores)
        failures = list(failures_in(results))
        if failures and (self._stopping or self._should_stop()):
            self._stopping = True  # the stop signal may be what failed them, so the next run tries them again
            return
        if self._journal:
            head = Head(
                first=task,
                size=size,
                keys=b"".join(submission.keys[index : index + size]) if submission.keys else b"",
                span=(submission.span.key, submission.span.start, submission.span.size) if submission.span else None,
                stream=submission.stream,
                position=submission.position + index,
                failed=tuple([at for at, _ in failures]),
                unstarted=tuple([at for at, failure in failures if failure.cause == NOT_STARTED]),
                time=time.time(),
                seconds=seconds,
                core_seconds=core_seconds,
                gpu_seconds=gpu_seconds,
            )
            labels = submission.labels
            self._journal.record(head, labels if isinstance(labels, str) else labels[index : index + size], results)
        self.progress.succeeded += size - len(failures)
        self.progress.failed += len(failures)
        self.progress.core_seconds += core_seconds
        submission.deliver(index, size, results, seconds)

    def _tell(self, state: str) -> None:
        if self._teller:
            room = self._room_for(self._latest_needs) if state == "running" else 0
            running = min(self._submissions.unfinished(), room)
            self._teller.tell(state, self.progress, running, self.count_tasks())

    def _room_for(self, needs: Needs) -> int:
        """How many such tasks could run at once. The root knows only which it has handed out."""
        if needs.nodes:
            return self._nodes // needs.nodes
        return min(self.cores // needs.cores, int(self._gpus / needs.gpus + 1e-9) if needs.gpus else self.cores)

    def _counts(self) -> dict[str, Any]:
        return {name: getattr(self.progress, name) for name in ("replayed", "replayed_failed", "expected")}

    # What sources call: see `Intake`.

    def start(self, submission: Submission) -> int:
        if self._journal:
            self._journal.begin()
        first, options = self._submissions.open(submission), submission.options
        self._latest_needs = options.needs
        payload = Payload(submission.parcels, options.time_limit, options.retries)
        self._host.manager.submit(Batch(first, submission.size, payload, options.needs, options.estimate))
        return first

    def replay(self, key: bytes, label: str | None = None) -> Parcels | None:
        results = self._journal.past.take(key, label) if self._journal and self._journal.past.has_keys else None
        if results is not None:
            self._count_replayed(1, results)
        return results

    def replay_span(self, key: bytes) -> list[tuple[int, int, Parcels]]:
        parts = self._journal.past.take_span(key) if self._journal else []
        for _, size, results in parts:
            self._count_replayed(size, results)
        return parts

    def boundaries(self, stream: bytes) -> Boundaries:
        return self._journal.past.boundaries(stream) if self._journal else Boundaries()

    def _count_replayed(self, size: int, results: Parcels) -> None:
        failed = len(list(failures_in(results)))
        self.progress.replayed += size
        self.progress.replayed_failed += failed
        self.progress.succeeded += size - failed
        self.progress.failed += failed


class _Bell:
    def __init__(self) -> None:
        self.fileno = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)

    def ring(self) -> None:
        os.eventfd_write(self.fileno, 1)

    def silence(self) -> None:
        with suppress(BlockingIOError):
            os.eventfd_read(self.fileno)

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        close(self.fileno)


def _output_folder(settings: Settings, run: int | None) -> Path | None:
    """Task ids start from 0 in every run, so each run of a journal has a folder of its own."""
    if run is None:
        return settings.output and settings.output.resolve()
    return (settings.output or Path(f"{settings.journal}.output")).resolve() / f"run-{run}"


def _news(delivery: Deliver) -> Iterator[Finished]:
    """Each id once, though a task that ran twice may be here twice."""
    wanted = IdSet(delivery.ranges)
    for finished in delivery.parcels:
        for first, stop in wanted.take(finished.first, finished.first + finished.size):
            yield _part(finished, first, stop)


def _refused(refusal: Refuse) -> Iterator[Finished]:
    batch = refusal.batch
    yield Finished(batch.first, batch.size, [Failure(NOT_STARTED, refusal.cause).parcel()] * batch.size, 0)


def _part(finished: Finished, first: int, stop: int) -> Finished:
    size = stop - first
    if size == finished.size:
        return finished
    share = size / finished.size
    results = cut(finished.results, first - finished.first, size)
    return Finished(first, size, results, finished.core_seconds * share, finished.gpu_seconds * share)
