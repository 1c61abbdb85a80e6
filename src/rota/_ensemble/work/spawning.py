"""Runs commands from a worker, each in a process group of its own."""

# Importing pathlib would slow the start of every worker.
# ruff: noqa: PTH109

import fcntl
import os
import signal
import time
from typing import Any

from rota._ensemble.work import processes
from rota._ensemble.work.board import ATTEMPT, CURRENT, LIMIT, Board, Order, WorkerSetup
from rota._ensemble.work.parcels import Command
from rota._ensemble.work.programs import Arguments, Starter, c_arguments, end_leftovers
from rota._ensemble.work.reporter import Reporter
from rota._ensemble.work.results import EXITED, NOT_STARTED, Failure, timed_out
from rota._ensemble.work.shell import plain_arguments

_REPORT_EVERY = 0.05
_MADE_READY = 64  # commands at a time
_STOP_SPREAD = 0.25  # seconds between the first and the last process that one order to stop reaches


class Spawner:
    def __init__(self, board: Board, reporter: Reporter, setup: WorkerSetup, lifeline: int) -> None:
        self.last_stop_signal = float("-inf")  # when this worker got one
        self._cells, self._reporter, self._setup = board.numbers, reporter, setup
        self._environment = dict(os.environb)
        self._starter = Starter(self._environment)
        self._given: dict[str, str] = {}  # what the starter has beyond this worker's own variables
        self._stop_statuses = {status for number in processes.stop_signals() for status in (-number, 128 + number)}
        # Commands inherit it, above the numbers that scripts use, so it holds even if this worker dies first.
        opened = os.open(f"/proc/self/fd/{lifeline}", os.O_RDONLY | os.O_NONBLOCK)
        self._lifeline = fcntl.fcntl(opened, fcntl.F_DUPFD, 60)
        os.close(opened)
        processes.arm_lifeline(self._lifeline)

    def run(self, commands: list[Command], shared: Any, first: int, order: Order) -> bool:
        """Whether it came to their end, and not to the pool's limit."""
        variables, folder, ranks = shared
        cells, reporter = self._cells, self._reporter
        refusal = None
        try:
            self._prepare(variables, folder, ranks, order)
        except (OSError, ValueError, TypeError) as error:
            refusal = Failure(NOT_STARTED, f"its folder or variables cannot be used: {error}")
        for start in range(0, len(commands), _MADE_READY):
            some = commands[start : start + _MADE_READY]
            ready = [None] * len(some) if ranks or order.gang else self._make_ready(some)
            for task, (command, arguments) in enumerate(zip(some, ready, strict=True), first + start):
                cells[CURRENT] = task
                if task >= cells[LIMIT]:
                    return False
                if failure := refusal or self._run_with_retries(command, arguments, task, ranks, order):
                    reporter.fail(failure)
                else:
                    reporter.values.append(None)
                if time.monotonic() - reporter.last_report > _REPORT_EVERY:
                    reporter.report()
        return True

    def _prepare(self, variables: dict[str, str], folder: str | None, ranks: int, order: Order) -> None:
        if folder:
            os.chdir(folder)
        given = pinning_variables(order, ranks) | variables | {"PWD": os.getcwd()}  # as a shell would set it
        if given != self._given:
            encoded = {os.fsencode(name): os.fsencode(text) for name, text in given.items()}
            self._starter, self._given = Starter(self._environment | encoded), given

    def _make_ready(self, commands: list[Command]) -> list[Arguments | None]:
        """Arguments for those that can probably do without a shell."""
        if not self._has_own_path():
            return [None] * len(commands)
        ready = []
        for command in commands:
            words = plain_arguments(command) if isinstance(command, str) else command
            try:
                ready.append(c_arguments(words) if words else None)
            except (ValueError, TypeError):
                ready.append(None)
        return ready

    def _has_own_path(self) -> bool:
        return self._starter.variables.get(b"PATH") == os.environb.get(b"PATH")

    def _run_with_retries(
        self, command: Command, arguments: Arguments | None, task: int, ranks: int, order: Order
    ) -> Failure | None:
        attempt, starter = order.attempt, self._starter
        starter.task.set(task)
        while True:
            self._cells[ATTEMPT] = attempt
            starter.attempt.set(attempt)
            began = time.monotonic()
            try:
                pid = self._start(command, arguments, task, ranks, order)
            except OSError as error:
                failure: Failure | None = Failure(NOT_STARTED, f"cannot start {error.filename}: {error.strerror}")
            except (ValueError, TypeError) as error:
                failure = Failure(NOT_STARTED, f"cannot start it: {error}")
            else:
                failure = self._see_through(pid, order.time_limit)
            self._reporter.end_output(task, attempt, failure is not None)
            if failure is None:
                return None
            if self._was_stopped(failure, began):
                continue
            if attempt > order.retries:
                return failure._replace(attempts=attempt)
            attempt += 1

    def _was_stopped(self, failure: Failure, began: float) -> bool:
        """Whether a signal to all of the job's processes, such as Slurm sends, ended the command."""
        if failure.status in self._stop_statuses and self.last_stop_signal < began:
            time.sleep(_STOP_SPREAD)
        if self.last_stop_signal < began:
            return False
        time.sleep(1)  # this worker will probably be ended meanwhile
        return True

    def _start(self, command: Command, arguments: Arguments | None, task: int, ranks: int, order: Order) -> int:
        starter = self._starter
        if arguments:
            try:
                return starter.start(arguments)
            except OSError:
                pass  # a shell may yet run it, as a script without "#!"
        if ranks or (order.gang and order.gang.index):
            from rota._ensemble.work import mpi  # with sockets and hashes, which few workers need

            command, variables = mpi.launch(command, task, ranks, order.gang, self._setup)
            starter = Starter({**starter.variables, **variables})
            starter.task.set(task)
            starter.attempt.set(self._cells[ATTEMPT])
        if isinstance(command, str):
            command = ["/bin/sh", "-c", command]
        elif command and not self._has_own_path():
            command = ["/bin/sh", "-c", 'exec "$@"', "sh", *command]
        return starter.start(c_arguments(command))

    def _see_through(self, pid: int, time_limit: float | None) -> Failure | None:
        processes.tie_group(self._lifeline, pid)
        status = os.waitpid(pid, 0)[1] if time_limit is None else _wait_at_most(pid, time_limit)
        end_leftovers(pid)  # they would go on using another task's cores and output
        if status == 0:
            return None
        if status is None:
            return timed_out(time_limit)
        status = os.waitstatus_to_exitcode(status)
        return Failure(EXITED, f"it {processes.how_it_ended(status)}", status)


def pinning_variables(order: Order, ranks: int = 0) -> dict[str, str]:
    threads = str(max(1, len(order.cpus) // max(1, ranks)))
    variables = {"CUDA_VISIBLE_DEVICES": order.gpus, "OMP_NUM_THREADS": threads}
    if order.gang:
        variables["ROTA_TASK_NODES"] = ",".join(order.gang.addresses)
    return variables


def _wait_at_most(pid: int, seconds: float) -> int | None:
    late = False

    def end_it(*_: object) -> None:
        nonlocal late
        late = True
        processes.kill_family(pid)

    signal.signal(signal.SIGALRM, end_it)
    signal.setitimer(signal.ITIMER_REAL, min(max(seconds, 1e-6), 1e9))
    status = os.waitpid(pid, 0)[1]
    signal.setitimer(signal.ITIMER_REAL, 0)
    return None if late and status else status
