"""The workers of one node, as its manager drives them from a selector loop.

Every task that is started comes back exactly once: given back, or in a Done with its final result. Retries, time
limits and crashes are dealt with here. The manager decides what runs where.
"""

import contextlib
import resource
import select
import signal
import subprocess
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from rota._ensemble.work import processes
from rota._ensemble.work.board import ATTEMPT, CURRENT, LIMIT, PICKLING, STARTED, Gang, Setting
from rota._ensemble.work.handle import Report, WorkerHandle
from rota._ensemble.work.node import Node
from rota._ensemble.work.output import OutputFile
from rota._ensemble.work.parcels import COMMANDS, FAILED, Parcels, cut
from rota._ensemble.work.results import CRASHED, NOT_STARTED, Failure, timed_out

__all__ = ["Done", "Gang", "Pool", "Run", "Setting"]

_CHECK_EVERY = 0.5
_FREE_RERUNS = 2  # of a task whose worker was killed from outside, which says little about the task
_MOST_FALSE_STARTS = 3
_EXIT_PATIENCE = 2.0
_DESCRIPTORS_PER_CORE = 12


class Done(NamedTuple):
    run: "Run"
    first: int
    size: int
    results: Parcels
    seconds: float  # that a worker spent on them


@dataclass(slots=True)
class _Suspect:
    """A task that was running when a worker ended. It runs in an order of its own, unless it has failed for good."""

    attempt: int = 1
    kills: int = 0
    failure: Failure | None = None


@dataclass(slots=True, eq=False)
class Run:
    """Tasks to run one after another, after the earlier runs of their lane."""

    lane: int
    first: int
    end: int
    parcels: Parcels
    cpus: tuple[int, ...]  # one for each core that a task asked for, so they repeat on a crowded node
    gpus: tuple[str, ...] = ()
    gpu_part: float = 1.0  # of each
    time_limit: float | None = None
    retries: int = 0
    gang: Gang | None = None

    worker: WorkerHandle | None = field(init=False, default=None)
    unreported: int = field(init=False)  # the first such task
    suspects: dict[int, _Suspect] = field(init=False, default_factory=dict)
    heard: float = field(init=False, default=0.0)  # when its worker last took an order or reported
    lost_seconds: float = field(init=False, default=0.0)  # spent by workers that ended before they could report
    overdue: int | None = field(init=False, default=None)  # the task for which its worker has been killed
    false_starts: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        self.unreported = self.first

    @property
    def is_helper(self) -> bool:
        return bool(self.gang and self.gang.index)


class Pool:
    """One thread at a time may use it."""

    def __init__(self, node: Node, setting: Setting) -> None:
        self._node, self._setting = node, setting
        self._file = OutputFile(setting.output, node.name)
        self._poller = select.epoll()
        self._lanes: defaultdict[int, deque[Run]] = defaultdict(deque)  # the first run of each has a worker
        self._run_by_worker: dict[WorkerHandle, Run] = {}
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

    def start(self, run: Run) -> None:
        lane = self._lanes[run.lane]
        lane.append(run)
        if len(lane) == 1:
            self._carry_on(lane)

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

    def give_back(self, lane: int) -> list[range]:
        """Takes back the lane's tasks that have not started."""
        runs = self._lanes[lane]
        taken = []
        while len(runs) > 1:
            run = runs.pop()
            taken.append(range(run.first, run.end))
        if runs and (worker := (run := runs[0]).worker):
            # The worker says where it is and then reads the limit, and this does the reverse, so one sees the other.
            cells, end = worker.board.numbers, run.end
            limit, cells[LIMIT] = cells[LIMIT], 0
            time.sleep(0)  # Python has no memory fence, and taking the interpreter's lock again is one
            run.end = min(end, max(cells[CURRENT], run.unreported, *run.suspects) + 1)
            cells[LIMIT] = min(limit, run.end)
            taken.append(range(run.end, end))
        return [tasks for tasks in reversed(taken) if tasks]

    def stop(self, lane: int, unwanted: list[tuple[int, int]]) -> list[range]:
        """As `give_back`, and kills and takes back the running task too if it is in one of these ranges."""
        taken = self.give_back(lane)
        runs = self._lanes[lane]
        if runs and (worker := (run := runs[0]).worker):
            task = max(worker.board.numbers[CURRENT], run.unreported)
            if task < run.end and any(first <= task < end for first, end in unwanted):
                runs.clear()
                self._abandon(worker)
                taken.insert(0, range(run.unreported, run.end))
                return [] if run.is_helper else taken
        return taken

    def close(self) -> None:
        """Running tasks are killed, and nothing is said of them."""
        if self._poller.closed:
            return
        for worker in list(self._run_by_worker):
            self._abandon(worker)
        leaving = [worker for worker in self._idle if worker.needs]
        for worker in leaving:
            worker.hang_up()
        deadline = time.monotonic() + _EXIT_PATIENCE
        while not all(worker.has_exited() for worker in leaving) and time.monotonic() < deadline:
            time.sleep(0.001)
        while self._idle:
            self._bury(self._idle.pop())
        for process in self._dying:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_PATIENCE)
        self._file.close()
        self._poller.close()

    def _carry_on(self, lane: deque[Run]) -> None:
        """Gives a lane that has no worker its next order."""
        while lane:
            run = lane[0]
            run.worker = None
            while (suspect := run.suspects.get(run.unreported)) and suspect.failure:
                self._fail(run, suspect.failure, 1)
            if run.unreported < run.end:
                try:
                    self._order(run, suspect)
                    return
                except OSError as error:
                    failure = Failure(NOT_STARTED, f"no worker could be started: {error}")
                    self._fail(run, failure, run.end - run.unreported)
            lane.popleft()

    def _order(self, run: Run, suspect: _Suspect | None) -> None:
        first = run.unreported
        end = first + 1 if suspect else min([run.end, *(task for task in run.suspects if task > first)])
        parcels = cut(run.parcels, first - run.first, end - first)
        worker = self._worker_for(run, any(parcel[0] != COMMANDS for parcel in parcels))
        attempt = suspect.attempt if suspect else 1
        cells = worker.board.numbers
        cells[CURRENT], cells[ATTEMPT], cells[LIMIT] = first - 1, attempt, end
        worker.send((first, parcels, run.cpus, ",".join(run.gpus), attempt, run.retries, run.time_limit, run.gang))
        self._run_by_worker[worker] = run
        run.worker, run.heard = worker, time.monotonic()
        if run.time_limit is not None:
            self._next_check = min(self._next_check, run.heard + run.time_limit)

    def _worker_for(self, run: Run, callables: bool) -> WorkerHandle:
        """CUDA and OpenMP read their variables once in a process, so a worker serves callables of one kind."""
        needs = (len(run.cpus), run.gpus)
        fitting = [worker for worker in self._idle if not callables or worker.needs in (needs, None)]
        if fitting:
            chosen = max(fitting, key=lambda worker: (bool(worker.needs) == callables, worker.cpus == run.cpus))
            self._idle.remove(chosen)
        else:
            if len(self._idle) > len(self._node.cores):
                self._bury(self._idle.pop(0))
            chosen = self._new_worker()
        chosen.cpus = run.cpus
        if callables:
            chosen.needs = needs
        if run.gpus:
            self._clear_gpus(run.gpus, needs if callables and run.gpu_part < 1 else None)
        return chosen

    def _clear_gpus(self, gpus: tuple[str, ...], spared: tuple[int, tuple[str, ...]] | None) -> None:
        """An idle worker may still hold memory on the GPUs that its tasks used."""
        for worker in list(self._idle):
            if worker.needs and worker.needs != spared and not set(worker.needs[1]).isdisjoint(gpus):
                self._idle.remove(worker)
                self._bury(worker)

    def _abandon(self, worker: WorkerHandle) -> None:
        del self._run_by_worker[worker]
        self._bury(worker)
        if worker.capture.has_unwritten:
            worker.capture.end(worker.board.numbers[CURRENT], worker.board.numbers[ATTEMPT], False)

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
        task, output_read = run.unreported, False
        for at, parcel in enumerate(results):
            if parcel[0] == FAILED:
                if not output_read:
                    worker.read_output()
                    output_read = True
                failure = Failure(*parcel[2][0])
                results[at] = failure._replace(output=worker.capture.take_end(task), node=self._node.name).parcel()
            task += parcel[1]
        self._record(run, count, results, seconds)
        if over and run.overdue is None:
            del self._run_by_worker[worker]
            self._idle.append(worker)
            self._carry_on(self._lanes[run.lane])

    def _fail(self, run: Run, failure: Failure, count: int) -> None:
        self._record(run, count, [failure._replace(node=self._node.name).parcel()] * count, 0.0)

    def _record(self, run: Run, count: int, results: Parcels, seconds: float) -> None:
        first = run.unreported
        run.unreported += count
        if count and not run.is_helper:
            seconds, run.lost_seconds = seconds + run.lost_seconds, 0.0
            self._done.append(Done(run, first, count, results, seconds))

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
        self._carry_on(self._lanes[run.lane])

    def _blame(self, run: Run, worker: WorkerHandle, status: int) -> None:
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
