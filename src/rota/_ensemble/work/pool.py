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
from rota._ensemble.work.board import ATTEMPT, CURRENT, LIMIT, PICKLING, STARTED, Gang, WorkerSetup
from rota._ensemble.work.handle import Report, WorkerHandle
from rota._ensemble.work.node import LocalNode
from rota._ensemble.work.output import OutputFile
from rota._ensemble.work.parcels import COMMANDS, FAILED, Parcels, cut
from rota._ensemble.work.results import CRASHED, NOT_STARTED, Failure, timed_out

_CHECK_EVERY = 0.5
_FREE_RERUNS = 2  # of a task whose worker was killed from outside, which says little about the task
_MOST_FALSE_STARTS = 3
_EXIT_PATIENCE = 2.0
_DESCRIPTORS_PER_CORE = 12


class Done(NamedTuple):
    assignment: "Assignment"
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
class Assignment:
    """Tasks to run one after another, after the earlier assignments with the same `worker_id`."""

    worker_id: int  # the manager's; whichever process suits the tasks stands for it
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

    def __init__(self, node: LocalNode, setup: WorkerSetup) -> None:
        self._node, self._setup = node, setup
        self._file = OutputFile(setup.output, node.name)
        self._poller = select.epoll()
        self._queues: defaultdict[int, deque[Assignment]] = defaultdict(deque)  # the first of each has a worker
        self._assignment_by_worker: dict[WorkerHandle, Assignment] = {}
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
        return max(0.0, self._next_check - time.monotonic()) if self._assignment_by_worker else None

    def start(self, assignment: Assignment) -> None:
        queue = self._queues[assignment.worker_id]
        queue.append(assignment)
        if len(queue) == 1:
            self._carry_on(queue)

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

    def give_back(self, worker_id: int) -> list[range]:
        """Takes back that worker's tasks that have not started."""
        queue = self._queues[worker_id]
        taken = []
        while len(queue) > 1:
            assignment = queue.pop()
            taken.append(range(assignment.first, assignment.end))
        if queue and (worker := (assignment := queue[0]).worker):
            # The worker says where it is and then reads the limit, and this does the reverse, so one sees the other.
            cells, end = worker.board.numbers, assignment.end
            limit, cells[LIMIT] = cells[LIMIT], 0
            time.sleep(0)  # Python has no memory fence, and taking the interpreter's lock again is one
            assignment.end = min(end, max(cells[CURRENT], assignment.unreported, *assignment.suspects) + 1)
            cells[LIMIT] = min(limit, assignment.end)
            taken.append(range(assignment.end, end))
        return [tasks for tasks in reversed(taken) if tasks]

    def stop(self, worker_id: int, unwanted: list[tuple[int, int]]) -> list[range]:
        """As `give_back`, and kills and takes back the running task too if it is in one of these ranges."""
        taken = self.give_back(worker_id)
        queue = self._queues[worker_id]
        if queue and (worker := (assignment := queue[0]).worker):
            task = max(worker.board.numbers[CURRENT], assignment.unreported)
            if task < assignment.end and any(first <= task < end for first, end in unwanted):
                queue.clear()
                self._abandon(worker)
                taken.insert(0, range(assignment.unreported, assignment.end))
                return [] if assignment.is_helper else taken
        return taken

    def close(self) -> None:
        """Running tasks are killed, and nothing is said of them."""
        if self._poller.closed:
            return
        for worker in list(self._assignment_by_worker):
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

    def _carry_on(self, queue: deque[Assignment]) -> None:
        """Gives a queue that has no worker its next order."""
        while queue:
            assignment = queue[0]
            assignment.worker = None
            while (suspect := assignment.suspects.get(assignment.unreported)) and suspect.failure:
                self._fail(assignment, suspect.failure, 1)
            if assignment.unreported < assignment.end:
                try:
                    self._order(assignment, suspect)
                    return
                except OSError as error:
                    failure = Failure(NOT_STARTED, f"no worker could be started: {error}")
                    self._fail(assignment, failure, assignment.end - assignment.unreported)
            queue.popleft()

    def _order(self, assignment: Assignment, suspect: _Suspect | None) -> None:
        first = assignment.unreported
        end = first + 1 if suspect else min([assignment.end, *(task for task in assignment.suspects if task > first)])
        parcels = cut(assignment.parcels, first - assignment.first, end - first)
        worker = self._worker_for(assignment, any(parcel[0] != COMMANDS for parcel in parcels))
        attempt = suspect.attempt if suspect else 1
        cells = worker.board.numbers
        cells[CURRENT], cells[ATTEMPT], cells[LIMIT] = first - 1, attempt, end
        gpus, retries, limit = ",".join(assignment.gpus), assignment.retries, assignment.time_limit
        worker.send((first, parcels, assignment.cpus, gpus, attempt, retries, limit, assignment.gang))  # an Order
        self._assignment_by_worker[worker] = assignment
        assignment.worker, assignment.heard = worker, time.monotonic()
        if limit is not None:
            self._next_check = min(self._next_check, assignment.heard + limit)

    def _worker_for(self, assignment: Assignment, callables: bool) -> WorkerHandle:
        """CUDA and OpenMP read their variables once in a process, so a worker serves callables of one kind."""
        needs = (len(assignment.cpus), assignment.gpus)
        fitting = [worker for worker in self._idle if not callables or worker.needs in (needs, None)]
        if fitting:
            chosen = max(fitting, key=lambda worker: (bool(worker.needs) == callables, worker.cpus == assignment.cpus))
            self._idle.remove(chosen)
        else:
            if len(self._idle) > len(self._node.cores):
                self._bury(self._idle.pop(0))
            chosen = self._new_worker()
        chosen.cpus = assignment.cpus
        if callables:
            chosen.needs = needs
        if assignment.gpus:
            self._clear_gpus(assignment.gpus, needs if callables and assignment.gpu_part < 1 else None)
        return chosen

    def _clear_gpus(self, gpus: tuple[str, ...], spared: tuple[int, tuple[str, ...]] | None) -> None:
        """An idle worker may still hold memory on the GPUs that its tasks used."""
        for worker in list(self._idle):
            if worker.needs and worker.needs != spared and not set(worker.needs[1]).isdisjoint(gpus):
                self._idle.remove(worker)
                self._bury(worker)

    def _abandon(self, worker: WorkerHandle) -> None:
        del self._assignment_by_worker[worker]
        self._bury(worker)
        if worker.capture.has_unwritten:
            worker.capture.end(worker.board.numbers[CURRENT], worker.board.numbers[ATTEMPT], False)

    def _new_worker(self) -> WorkerHandle:
        worker = WorkerHandle(self._setup, self._file, self._poller)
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
        assignment = self._assignment_by_worker[worker]
        assignment.heard, assignment.false_starts = time.monotonic(), 0
        task, output_read = assignment.unreported, False
        for at, parcel in enumerate(results):
            if parcel[0] == FAILED:
                if not output_read:
                    worker.read_output()
                    output_read = True
                failure = Failure(*parcel[2][0])
                results[at] = failure._replace(output=worker.capture.take_end(task), node=self._node.name).parcel()
            task += parcel[1]
        self._record(assignment, count, results, seconds)
        if over and assignment.overdue is None:
            del self._assignment_by_worker[worker]
            self._idle.append(worker)
            self._carry_on(self._queues[assignment.worker_id])

    def _fail(self, assignment: Assignment, failure: Failure, count: int) -> None:
        self._record(assignment, count, [failure._replace(node=self._node.name).parcel()] * count, 0.0)

    def _record(self, assignment: Assignment, count: int, results: Parcels, seconds: float) -> None:
        first = assignment.unreported
        assignment.unreported += count
        if count and not assignment.is_helper:
            seconds, assignment.lost_seconds = seconds + assignment.lost_seconds, 0.0
            self._done.append(Done(assignment, first, count, results, seconds))

    def _check(self, now: float) -> None:
        self._next_check = now + _CHECK_EVERY
        self._dying = [process for process in self._dying if process.poll() is None]
        for worker, assignment in list(self._assignment_by_worker.items()):
            if worker.capture.has_unwritten:
                worker.write_output_so_far()
            if now - assignment.heard > _CHECK_EVERY and worker.has_exited():
                worker.kill()  # something that it forked holds its socket open
            if assignment.time_limit is None or assignment.overdue is not None:
                continue
            task = worker.board.numbers[CURRENT]  # before the time, which the worker writes first
            deadline = (worker.board.times[STARTED] or now) + assignment.time_limit
            if deadline < now:
                assignment.overdue = task
                worker.kill()
            else:
                self._next_check = min(self._next_check, max(deadline, now + 0.005))

    def _on_death(self, worker: WorkerHandle) -> None:
        assignment = self._assignment_by_worker.pop(worker, None)
        process = self._bury(worker)
        if assignment is None:
            self._idle.remove(worker)
            return
        try:
            status = process.wait(0.1)
        except subprocess.TimeoutExpired:
            status = -signal.SIGKILL
        assignment.lost_seconds += time.monotonic() - assignment.heard
        self._blame(assignment, worker, status)
        assignment.overdue = None
        self._carry_on(self._queues[assignment.worker_id])

    def _blame(self, assignment: Assignment, worker: WorkerHandle, status: int) -> None:
        """Finds the task at fault. Those before it whose results were lost with the worker simply run again."""
        cells = worker.board.numbers
        task = min(cells[CURRENT] if assignment.overdue is None else assignment.overdue, assignment.end - 1)
        attempt, ending = cells[ATTEMPT], processes.how_it_ended(status)
        worker.capture.end(max(task, assignment.unreported), attempt, True)
        output = worker.capture.take_end(max(task, assignment.unreported))
        if task < assignment.unreported:
            assignment.false_starts += 1
            if assignment.false_starts >= _MOST_FALSE_STARTS:
                failure = Failure(NOT_STARTED, f"its worker {ending} before it began", status, output=output)
                self._fail(assignment, failure, assignment.end - assignment.unreported)
            return
        if cells[PICKLING] and task > assignment.unreported:
            for each in range(assignment.unreported, task + 1):  # any of their results may have done it
                assignment.suspects.setdefault(each, _Suspect())
            return
        suspect = assignment.suspects.setdefault(task, _Suspect())
        suspect.attempt = attempt
        if assignment.overdue is None and status == -signal.SIGKILL and suspect.kills < _FREE_RERUNS:
            suspect.kills += 1
        elif attempt <= assignment.retries:
            suspect.attempt += 1
        else:
            failure = Failure(CRASHED, f"its worker {ending}", status)
            failure = failure if assignment.overdue is None else timed_out(assignment.time_limit)
            suspect.failure = failure._replace(output=output, attempts=attempt)


def _allow_descriptors(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
