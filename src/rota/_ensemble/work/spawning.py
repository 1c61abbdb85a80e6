"""Runs commands from a worker, each in a process group of its own."""

# Importing pathlib would slow the start of every worker.
# ruff: noqa: PTH109

import fcntl
import os
import signal
import time
from collections.abc import Sequence
from typing import Any

from rota._ensemble.work import processes
from rota._ensemble.work.board import ATTEMPT, CURRENT, LIMIT, Board, Order, Setting
from rota._ensemble.work.reporter import Reporter
from rota._ensemble.work.results import EXITED, NOT_STARTED, Failure, timed_out
from rota._ensemble.work.shell import plain_arguments

_REPORT_EVERY = 0.02
_STOP_SPREAD = 0.25  # seconds between the first and the last process that one order to stop reaches
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)

Environment = dict[bytes, bytes]


class Spawner:
    def __init__(self, board: Board, reporter: Reporter, setting: Setting, lifeline: int) -> None:
        self.last_stop_signal = float("-inf")  # when this worker got one
        self._cells, self._reporter, self._setting = board.numbers, reporter, setting
        self._environment = dict(os.environb)
        self._stop_statuses = {status for number in processes.stop_signals() for status in (-number, 128 + number)}
        # Commands inherit it, above the numbers that scripts use, so it holds even if this worker dies first.
        opened = os.open(f"/proc/self/fd/{lifeline}", os.O_RDONLY | os.O_NONBLOCK)
        self._lifeline = fcntl.fcntl(opened, fcntl.F_DUPFD, 60)
        os.close(opened)
        processes.arm_lifeline(self._lifeline)

    def run(self, commands: list[str | Sequence[str]], shared: Any, first: int, order: Order) -> bool:
        """Whether it came to their end, and not to the pool's limit."""
        variables, folder, ranks = shared
        cells, reporter = self._cells, self._reporter
        refusal = None
        try:
            environment = self._prepare(variables, folder, ranks, order)
        except (OSError, ValueError, TypeError) as error:
            refusal = Failure(NOT_STARTED, f"its folder or variables cannot be used: {error}")
        for task, command in enumerate(commands, first):
            cells[CURRENT] = task
            if task >= cells[LIMIT]:
                return False
            if failure := refusal or self._run_with_retries(command, task, environment, ranks, order):
                reporter.fail(failure)
            else:
                reporter.values.append(None)
            if time.monotonic() - reporter.last_report > _REPORT_EVERY:
                reporter.report()
        return True

    def _prepare(self, variables: dict[str, str], folder: str | None, ranks: int, order: Order) -> Environment:
        if folder:
            os.chdir(folder)
        given = pinning_variables(order, ranks) | variables
        environment = self._environment | {os.fsencode(name): os.fsencode(text) for name, text in given.items()}
        environment[b"PWD"] = os.getcwdb()  # as a shell would
        return environment

    def _run_with_retries(
        self, command: str | Sequence[str], task: int, environment: Environment, ranks: int, order: Order
    ) -> Failure | None:
        attempt = order.attempt
        environment[b"ROTA_TASK_ID"] = b"%d" % task
        while True:
            self._cells[ATTEMPT] = attempt
            environment[b"ROTA_TASK_ATTEMPT"] = b"%d" % attempt
            began = time.monotonic()
            failure = self._run_once(command, task, environment, ranks, order)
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

    def _run_once(
        self, command: str | Sequence[str], task: int, environment: Environment, ranks: int, order: Order
    ) -> Failure | None:
        try:
            if ranks or (order.gang and order.gang.index):
                from rota._ensemble.work import mpi  # with sockets and hashes, which few workers need

                command, variables = mpi.launch(command, task, ranks, order.gang, self._setting)
                environment = environment | variables
            pid = self._spawn(command, environment)
        except OSError as error:
            return Failure(NOT_STARTED, f"cannot start {error.filename or 'it'}: {error.strerror}")
        except (ValueError, TypeError) as error:
            return Failure(NOT_STARTED, f"cannot start it: {error}")
        processes.tie_group(self._lifeline, pid)
        status = _wait(pid) if order.time_limit is None else _wait_at_most(pid, order.time_limit)
        processes.kill_group(pid)  # what it left would go on using another task's cores and output
        if status is None:
            return timed_out(order.time_limit)
        return Failure(EXITED, f"it {processes.how_it_ended(status)}", status) if status else None

    def _spawn(self, command: str | Sequence[str], environment: Environment) -> int:
        same_path = environment.get(b"PATH") == os.environb.get(b"PATH")  # posix_spawnp searches this process's
        if not isinstance(command, str):
            if not command:
                raise ValueError("the command is empty")
            return _spawn(command if same_path else ["/bin/sh", "-c", 'exec "$@"', "sh", *command], environment)
        if same_path and (arguments := plain_arguments(command)):
            try:
                return _spawn(arguments, environment)
            except OSError:
                pass  # the shell may yet run it, as a script without "#!", or else says why not
        return _spawn(["/bin/sh", "-c", command], environment)


def pinning_variables(order: Order, ranks: int = 0) -> dict[str, str]:
    threads = str(max(1, len(order.cpus) // max(1, ranks)))
    variables = {"CUDA_VISIBLE_DEVICES": order.gpus, "OMP_NUM_THREADS": threads}
    if order.gang:
        variables["ROTA_TASK_NODES"] = ",".join(order.gang.addresses)
    return variables


def _spawn(arguments: Sequence[str], environment: Environment) -> int:
    return os.posix_spawnp(arguments[0], tuple(arguments), environment, setpgroup=0, setsigdef=_IGNORED_BY_PYTHON)


def _wait(pid: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _wait_at_most(pid: int, seconds: float) -> int | None:
    late = False

    def end_it(*_: object) -> None:
        nonlocal late
        late = True
        processes.kill_family(pid)

    signal.signal(signal.SIGALRM, end_it)
    signal.setitimer(signal.ITIMER_REAL, min(max(seconds, 1e-6), 1e9))
    status = _wait(pid)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return None if late and status else status
