"""The workers of one node, as its manager drives them from a selector loop.

Every task that is started comes back exactly once, in a Done, with its final result: retries, time limits and
crashes are dealt with here.
"""

import contextlib
import resource
import select
import signal
import subprocess
import time
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from rota._ensemble.work import processes
from rota._ensemble.work.board import ATTEMPT, CURRENT, LIMIT, PICKLING, STARTED, Gang, Setting
from rota._ensemble.work.handle import Report, WorkerHandle
from rota._ensemble.work.node import Ledger, Node, Share
from rota._ensemble.work.output import OutputFile
from rota._ensemble.work.parcels import COMMANDS, FAILED, Parcels, cut
from rota._ensemble.work.results import CRASHED, NOT_STARTED, Failure, timed_out
from rota._ensemble.work.tasks import pack_commands

__all__ = ["Done", "Gang", "Pool", "Setting"]

_CHECK_EVERY = 0.5
_FREE_RERUNS = 2  # of a task whose worker was killed from outside, which says little about the task
_MOST_FALSE_STARTS = 3
_EXIT_PATIENCE = 2.0
_DESCRIPTORS_PER_CORE = 12


class Done(NamedTuple):
    first: int
    count: int  # type: ignore[assignment]
    results: Parcels
    failed: int
    seconds: float  # that a worker spent on them
    ended: bool  # they are the last of their run


@dataclass(slots=True)
class _Suspect:
    """A task that was running when a worker ended. It runs in an order of its own, unless it has failed for good."""

    attempt: int = 1
    kills: int = 0
    failure: Failure | None = None


@dataclass(slots=True, eq=False)
class _Run:
    first: int
    end: int
    parcels: Parcels
    cores: int
    gpus: float
    time_limit: float | None
    retries: int
    gang: Gang | None
    unreported: int  # the first such task
    share: Share = field(default=Share((), (), 0))
    suspects: dict[int, _Suspect] = field(default_factory=dict)
    heard: float = 0.0  # when its worker last took an order or reported
    lost_seconds: float = 0.0  # spent by workers that ended before they could report
    overdue: int | None = None  # the task for which its worker has been killed
    false_starts: int = 0


class Pool:
    """One thread at a time may use it."""

    def __init__(self, node: Node, setting: Setting) -> None:
        self._node, self._setting = node, setting
        self._ledger = Ledger(node)
        self._file = OutputFile(setting.output, node.name)
        self._poller = select.epoll()
        self._waiting: deque[_Run] = deque()
        self._run_by_worker: dict[WorkerHandle, _Run] = {}
        self._idle: list[WorkerHandle] = []  # the longest idle first
        self._worker_by_descriptor: dict[int, WorkerHandle] = {}
        self._dying: list[subprocess.Popen[bytes]] = []
        self._done: list[Done] = []
        self._next_check = 0.0
        _allow_descriptors(256 + _DESCRIPTORS_PER_CORE * len(node.cores))
        with contextlib.suppress(OSError):  # the tasks that find no worker will say why
            for _ in node.cores:
                self._idle.append(self._new_worker())

    def fileno(self) -> int:
        return self._poller.fileno()

    def timeout(self) -> float | None:
        """Seconds after which `step` is due even if `fileno` is not readable."""
        if self._done:
            return 0.0
        return max(0.0, self._next_check - time.monotonic()) if self._run_by_worker else None

    def start(
        self,
        first: int,
        count: int,
        parcels: Parcels,
        cores: int = 1,
        gpus: float = 0.0,
        time_limit: float | None = None,
        retries: int = 0,
        gang: Gang | None = None,
    ) -> None:
        """Runs these tasks one after another on one share of the node, once those before them have theirs."""
        if gang and gang.index:
            time_limit, retries = None, 0
            parcels = parcels if parcels and parcels[0][0] == COMMANDS else pack_commands(["true"])
        run = _Run(first, first + count, parcels, max(1, cores), gpus, time_limit, retries, gang, first)
        if reason := self._ledger.why_never(run.cores, gpus):
            self._fail(run, Failure(NOT_STARTED, reason), count)
        elif count:
            self._waiting.append(run)
            self._start_waiting()

    def step(self) -> list[Done]:
        """Does what can be done without waiting."""
        for descriptor, events in self._poller.poll(0):
            if (worker := self._worker_by_descriptor.get(descriptor)) is None:
                continue
            if descriptor == worker.output:
                worker.read_output()
                continue
            if events & select.EPOLLOUT:
                worker.send_more()
            self._listen_to(worker)
        if (now := time.monotonic()) >= self._next_check:
            self._check(now)
        self._file.flush()
        done, self._done = self._done, []
        return done

    def give_back(self, task: int, keep: int = 0) -> range:
        """Takes the tasks that have not started, but for `keep` of them, off the run that holds this one."""
        worker, run = self._find(task)
        if run is None:
            return range(0)
        end = run.end
        if worker is None:
            run.end = min(end, run.first + keep)
            if run.end == run.first:
                self._waiting.remove(run)
                self._start_waiting()
        else:
            # The worker says where it is and then reads the limit, and this does the reverse, so one sees the other.
            cells = worker.board.numbers
            limit, cells[LIMIT] = cells[LIMIT], 0
            time.sleep(0)  # Python has no memory fence, and taking the interpreter's lock again is one
            run.end = min(end, max(cells[CURRENT], run.unreported, *run.suspects) + 1 + keep)
            cells[LIMIT] = min(limit, run.end)
        return range(run.end, end)

    def cancel(self, task: int) -> None:
        """Ends the run that holds this task, with no further Done."""
        worker, run = self._find(task)
        if run is None:
            return
        if worker is None:
            self._waiting.remove(run)
        else:
            del self._run_by_worker[worker]
            self._bury(worker)
            self._ledger.release(run.share)
        self._start_waiting()

    def close(self) -> None:
        """Running tasks are killed, and nothing is said of them."""
        if self._poller.closed:
            return
        for worker in self._run_by_worker:
            self._bury(worker)
            worker.capture.end(worker.board.numbers[CURRENT], worker.board.numbers[ATTEMPT], False)
        self._run_by_worker.clear()
        leaving = [worker for worker in self._idle if worker.needs]
        for worker in leaving:
            worker.hang_up()
        deadline = time.monotonic() + _EXIT_PATIENCE
        while not all([worker.has_exited() for worker in leaving]) and time.monotonic() < deadline:
            time.sleep(0.001)
        while self._idle:
            self._bury(self._idle.pop())
        for process in self._dying:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_PATIENCE)
        self._file.close()
        self._poller.close()

    def _find(self, task: int) -> tuple[WorkerHandle | None, _Run | None]:
        for worker, run in self._run_by_worker.items():
            if run.first <= task < run.end:
                return worker, run
        return None, next((run for run in self._waiting if run.first <= task < run.end), None)

    def _start_waiting(self) -> None:
        while self._waiting and (share := self._ledger.take(self._waiting[0].cores, self._waiting[0].gpus)):
            run = self._waiting.popleft()
            run.share = share
            self._carry_on(run)

    def _carry_on(self, run: _Run) -> None:
        """Gives a run that has a share and no worker its next order, or ends it."""
        while (suspect := run.suspects.get(run.unreported)) and suspect.failure:
            self._fail(run, suspect.failure, 1)
        first = run.unreported
        if first >= run.end:
            self._ledger.release(run.share)
            return
        end = first + 1 if suspect else min([run.end, *(task for task in run.suspects if task > first)])
        parcels = cut(run.parcels, first - run.first, end - first)
        cpus = tuple([self._node.cores[at] for at in run.share.cores])
        try:
            worker = self._worker_for(run.share, cpus, any([parcel[0] != COMMANDS for parcel in parcels]))
        except OSError as error:
            self._fail(run, Failure(NOT_STARTED, f"no worker could be started: {error}"), run.end - first)
            self._ledger.release(run.share)
            return
        attempt = suspect.attempt if suspect else 1
        cells = worker.board.numbers
        cells[CURRENT], cells[ATTEMPT], cells[LIMIT] = first - 1, attempt, end
        gpus = ",".join([self._node.gpus[at] for at in run.share.gpus])
        worker.send((first, parcels, cpus, run.cores, gpus, attempt, run.retries, run.time_limit, run.gang))
        self._run_by_worker[worker] = run
        run.heard = time.monotonic()
        if run.time_limit is not None:
            self._next_check = min(self._next_check, run.heard + run.time_limit)

    def _worker_for(self, share: Share, cpus: tuple[int, ...], callables: bool) -> WorkerHandle:
        """CUDA and OpenMP read their variables once in a process, so a worker serves callables of one kind."""
        needs = (len(share.cores), share.gpus)
        fitting = [worker for worker in self._idle if not callables or worker.needs in (needs, None)]
        if fitting:
            chosen = max(fitting, key=lambda worker: (bool(worker.needs) == callables, worker.cpus == cpus))
            self._idle.remove(chosen)
        else:
            if len(self._idle) > len(self._node.cores):
                self._bury(self._idle.pop(0))
            chosen = self._new_worker()
        chosen.cpus = cpus
        if callables:
            chosen.needs = needs
        if share.gpus:
            self._clear_gpus(share, needs if callables and not share.is_whole else None)
        return chosen

    def _clear_gpus(self, share: Share, spared: tuple[int, tuple[int, ...]] | None) -> None:
        """An idle worker may still hold memory on the GPUs that its tasks used."""
        for worker in list(self._idle):
            if worker.needs and worker.needs != spared and not set(worker.needs[1]).isdisjoint(share.gpus):
                self._idle.remove(worker)
                self._bury(worker)

    def _new_worker(self) -> WorkerHandle:
        worker = WorkerHandle(self._setting, self._file, self._poller)
        self._worker_by_descriptor[worker.channel] = self._worker_by_descriptor[worker.output] = worker
        return worker

    def _bury(self, worker: WorkerHandle) -> "subprocess.Popen[bytes]":
        del self._worker_by_descriptor[worker.channel], self._worker_by_descriptor[worker.output]
        self._dying.append(worker.bury())
        return self._dying[-1]

    def _listen_to(self, worker: WorkerHandle) -> None:
        reports = worker.receive()
        if reports is None:
            self._on_death(worker)
        for report in reports or ():
            self._on_report(worker, report)

    def _on_report(self, worker: WorkerHandle, report: Report) -> None:
        count, results, seconds, over = report
        run = self._run_by_worker[worker]
        run.heard, run.false_starts = time.monotonic(), 0
        failed, task = 0, run.unreported
        for at, parcel in enumerate(results):
            if parcel[0] == FAILED:
                if not failed:
                    worker.read_output()
                failed += 1
                failure = Failure(*parcel[2][0])
                results[at] = failure._replace(output=worker.capture.take_end(task), node=self._node.name).parcel()
            task += parcel[1]
        self._record(run, count, results, failed, seconds)
        if over and run.overdue is None:
            del self._run_by_worker[worker]
            self._idle.append(worker)
            self._carry_on(run)
            self._start_waiting()

    def _fail(self, run: _Run, failure: Failure, count: int) -> None:
        self._record(run, count, [failure._replace(node=self._node.name).parcel()] * count, count, 0.0)

    def _record(self, run: _Run, count: int, results: Parcels, failed: int, seconds: float) -> None:
        first = run.unreported
        run.unreported += count
        if count and not (run.gang and run.gang.index):
            seconds, run.lost_seconds = seconds + run.lost_seconds, 0.0
            self._done.append(Done(first, count, results, failed, seconds, run.unreported >= run.end))

    def _check(self, now: float) -> None:
        self._next_check = now + _CHECK_EVERY
        self._dying = [process for process in self._dying if process.poll() is None]
        for worker, run in list(self._run_by_worker.items()):
            if worker.capture.has_unwritten:
                worker.write_output_so_far()
            if now - run.heard > _CHECK_EVERY and worker.has_exited():
                worker.kill()  # something that it forked holds its socket open
            if run.time_limit is None or run.overdue is not None:
                continue
            task = worker.board.numbers[CURRENT]  # before the time, which the worker writes first
            deadline = (worker.board.times[STARTED] or now) + run.time_limit
            if deadline < now:
                run.overdue = task
                worker.kill()
            else:
                self._next_check = min(self._next_check, max(deadline, now + 0.005))

    def _on_death(self, worker: WorkerHandle) -> None:
        run = self._run_by_worker.pop(worker, None)
        process = self._bury(worker)
        if run is None:
            self._idle.remove(worker)
            return
        try:
            status = process.wait(0.1)
        except subprocess.TimeoutExpired:
            status = -signal.SIGKILL
        run.lost_seconds += time.monotonic() - run.heard
        self._blame(run, worker, status)
        run.overdue = None
        self._carry_on(run)
        self._start_waiting()

    def _blame(self, run: _Run, worker: WorkerHandle, status: int) -> None:
        """Finds the task at fault. Those before it whose results were lost with the worker simply run again."""
        cells = worker.board.numbers
        task = min(cells[CURRENT] if run.overdue is None else run.overdue, run.end - 1)
        attempt, ending = cells[ATTEMPT], processes.how_it_ended(status)
        worker.capture.end(max(task, run.unreported), attempt, True)
        output = worker.capture.take_end(max(task, run.unreported))
        if task < run.unreported:
            run.false_starts += 1
            if run.false_starts >= _MOST_FALSE_STARTS:
                failure = Failure(NOT_STARTED, f"its worker {ending} before it began", status, output=output)
                self._fail(run, failure, run.end - run.unreported)
            return
        if cells[PICKLING] and task > run.unreported:
            for each in range(run.unreported, task + 1):  # any of their results may have done it
                run.suspects.setdefault(each, _Suspect())
            return
        suspect = run.suspects.setdefault(task, _Suspect())
        suspect.attempt = attempt
        if run.overdue is None and status == -signal.SIGKILL and suspect.kills < _FREE_RERUNS:
            suspect.kills += 1
        elif attempt <= run.retries:
            suspect.attempt += 1
        else:
            failure = Failure(CRASHED, f"its worker {ending}", status)
            failure = failure if run.overdue is None else timed_out(run.time_limit)
            suspect.failure = failure._replace(output=output, attempts=attempt)


def _allow_descriptors(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
