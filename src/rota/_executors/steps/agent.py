"""The main process of each rank. It starts tasks for srun and signals them; on the first node it also runs the script.

The other nodes' agents exit once the first has, so the job ends as its script did.
"""

import math
import os
import resource
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import NoReturn

from rota._executors.steps.family import Family, status_of
from rota._executors.steps.joining import join
from rota._executors.steps.plan import Plan, folder, is_stopping, latest_sigterm, remember, starting_environment
from rota._executors.steps.shell import start_script
from rota._executors.steps.streams import Pump, in_background
from rota._executors.steps.tasks import Tasks
from rota._executors.steps.wire import Wire, listen
from rota._supervisor.system.processes import shell_status

_HANDLED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_LOOK = 0.05


def main() -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    plan = Plan.load()
    _allow_files(8 * (len(plan.nodes) + plan.own.tasks) + 256)
    try:
        listener = listen(plan.own.address)
        plan = join(plan, listener.getsockname()[1])
    except OSError as error:
        _fail(f"the job's nodes could not reach each other: {error}")
    try:
        agent = _Agent(plan, _set_up(plan), listener)
    except OSError as error:
        _fail(f"cannot start the script: {error.filename}: {error.strerror}")
    _exit_as(agent.run())


class _Agent:
    def __init__(self, plan: Plan, environment: dict[str, str], listener: socket.socket) -> None:
        self._plan, self._environment = plan, environment
        self._stop_signal = signal.Signals[environment["ROTA_STOP_SIGNAL"]]
        self._calls: SimpleQueue[Callable[[], None]] = SimpleQueue()  # for the main thread
        self._steps: set[Tasks] = set()
        self._admitting = threading.Lock()
        self._script, self._pump = Family(), Pump()
        self._shell: int | None = None
        self._status: int | None = None
        self._warn_at, self._terminate_at = plan.warn_at or math.inf, math.inf
        self._warned_at: float | None = None
        self._stopping = self._terminated = False
        for number in _HANDLED:
            signal.signal(number, lambda number, _: self._calls.put(partial(self._on_signal, number)))
        (folder() / "agent.pid").write_text(f"{os.getpid()}\n")
        if plan.rank == 0:
            self._shell = start_script(plan, sys.argv[1:], environment, self._script, self._pump)
            (folder() / "shell.pid").write_text(f"{self._shell}\n")
        self._pump.start()
        in_background(self._accept, listener)
        in_background(self._await_end)

    def run(self) -> int:
        while self._status is None:
            with suppress(Empty):
                self._calls.get(timeout=max(0, min(min(self._warn_at, self._terminate_at) - time.time(), 1)))()
            if time.time() >= self._warn_at:
                self._warn()
            if time.time() >= self._terminate_at:
                self._terminate()
        if self._shell and (self._stopping or self._terminated):  # what the script started may still be saving
            self._terminate()
            while self._script.is_winding_down():
                time.sleep(_LOOK)
        self._pump.finish()
        return self._status

    def _on_signal(self, number: int) -> None:
        if not is_stopping():  # it is from scancel --signal
            self._signal_tasks(number)
        elif number == self._stop_signal and not self._stopping:
            self._stop()
        elif number == signal.SIGTERM:
            self._terminate()

    def _stop(self) -> None:
        plan, self._stopping = self._plan, True
        if plan.warning is None:
            self._terminate(self._stop_signal)
            return
        latest = time.time() + latest_sigterm(plan.grace)
        self._terminate_at = min(self._warn() + plan.warning, latest)

    def _warn(self) -> float:
        """Once, as to many programs a second signal means "now". Returns when."""
        if self._warned_at is None:
            self._warn_at, self._warned_at = math.inf, time.time()
            if not self._plan.warn_shell:
                self._signal_tasks(self._stop_signal)
            elif self._shell:
                os.kill(self._shell, self._stop_signal)
        return self._warned_at

    def _terminate(self, number: int = signal.SIGTERM) -> None:
        self._warn_at = self._terminate_at = math.inf
        if not self._terminated:
            self._terminated = True
            self._script.signal(number, whole_job=True)  # first, so that it does not move on to its next command
            self._signal_tasks(number)

    def _signal_tasks(self, number: int) -> None:
        with self._admitting:
            for step in self._steps:
                step.family.signal(number, whole_job=True)

    def _await_end(self) -> None:
        status, first = 0, self._plan.nodes[0]
        if self._shell:
            status = status_of(self._shell)
        else:
            with suppress(OSError):
                Wire.dial(first.address, first.port, self._plan.key).receive()
        self._calls.put(partial(setattr, self, "_status", status))

    def _accept(self, listener: socket.socket) -> None:
        while True:
            try:
                in_background(self._serve, Wire(listener.accept()[0]))
            except (OSError, RuntimeError):  # it is out of files or threads for now
                time.sleep(_LOOK)

    def _serve(self, wire: Wire) -> None:
        try:
            if order := wire.greet(self._plan.key).receive():
                with self._admitting:
                    if self._terminated:
                        wire.send(refused="the job is ending")
                        return
                    self._steps.add(step := Tasks(wire, order, self._environment))
                    step.start()
                step.see_through()
                with self._admitting:
                    self._steps.remove(step)
        except OSError:
            pass
        finally:
            wire.close()


def _set_up(plan: Plan) -> dict[str, str]:
    """Leaves srun what it needs, and returns the job's variables on this node."""
    plan.save()
    programs = folder() / "bin"
    programs.mkdir()
    for name in ("srun", "scontrol"):
        (programs / name).write_text(
            f"#!{os.path.realpath(sys.executable)} -IS\nimport sys\nsys.path.insert(0, {str(folder() / 'lib')!a})\n"
            f"from {__package__}.{name} import main\nsys.exit(main(sys.argv[1:]))\n"
        )
        (programs / name).chmod(0o700)
    environment, hosts = starting_environment(), ",".join(node.host for node in plan.nodes)
    environment |= {"SLURM_JOB_NODELIST": hosts, "SLURM_NODELIST": hosts, "SLURMD_NODENAME": plan.own.host}
    environment |= {"SLURM_JOB_UID": str(os.getuid()), "SLURM_JOB_GID": str(os.getgid())}
    environment["PATH"] = f"{programs}:{environment.get('PATH', os.defpath)}"
    remember(environment)
    return environment


def _allow_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, hard), hard))


def _exit_as(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(shell_status(status))


def _fail(why: str) -> NoReturn:
    os.write(2, os.fsencode(f"rota: {why}\n"))
    os._exit(1)
