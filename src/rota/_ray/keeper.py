"""Keeps a member of the Ray cluster alive: it starts it again whenever it ends, for as long as that takes."""

import fcntl
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rota._disk import open_private, try_lock, write_private
from rota._errors import InputError, RotaError
from rota._plain import from_plain, to_plain
from rota._ray.children import Child
from rota._ray.plans import Plan, Role
from rota._ray.processes import knock

logger = logging.getLogger("rota.ray")

_RETRY_SECONDS = 0.5
_RETRY_AFTER_FAILURE_SECONDS = 5.0
_STOP_PATIENCE_SECONDS = 30.0


@dataclass(frozen=True, slots=True)
class Running:
    pid: int
    machine: str  # as the folder may be shared between machines
    plan: Plan


class _StoppedError(BaseException):
    pass


def keep(plan: Plan, on_ready: Callable[[], None]) -> None:
    """Until SIGINT, SIGTERM or SIGHUP. Only a failure of the first start is raised."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    os.chdir("/")
    with suppress(_StoppedError), _claim(plan), _stopping_on_signals():
        came_up, last_complaint = False, ""

        def note_ready() -> None:
            nonlocal came_up
            logger.info("Ray's %s is up.", plan.role)
            if not came_up:
                on_ready()
            came_up = True

        while True:
            _wait_for_head(plan)
            kind, why = _run_member(plan, note_ready)
            if not came_up:
                raise InputError(why) if kind == "refused" else RotaError(f"{why}. Its logs are in {plan.ray_folder}.")
            if kind == "ended" or why != last_complaint:
                logger.warning("Starting Ray's %s again: %s.", plan.role, why.rstrip("."))
            last_complaint = why
            time.sleep(_RETRY_SECONDS if kind == "ended" else _RETRY_AFTER_FAILURE_SECONDS)


def keep_in_background(plan: Plan) -> None:
    """Returns once the member is up."""
    log = log_file(plan)
    with open(log, "ab", opener=open_private) as errors:
        answer = subprocess.run(
            [sys.executable, "-m", __name__],
            input=json.dumps(to_plain(plan)).encode(),
            stdout=subprocess.PIPE,
            stderr=errors,
            cwd="/",
            env=plan.environment(),
            start_new_session=True,
        ).stdout
    if not answer:
        raise RotaError(f"Ray failed to start. See {log}.")
    error, bad_input = json.loads(answer)
    if error:
        raise InputError(error) if bad_input else RotaError(f"{error} See also {log}.")


def log_file(plan: Plan) -> Path:
    return Path(plan.folder) / "keeper.log"


def running(folder: Path) -> Running | None:
    try:
        with (folder / "keeper.lock").open("rb") as lock:
            if try_lock(lock.fileno(), fcntl.LOCK_SH):
                return None
        return from_plain(Running, json.loads((folder / "keeper.json").read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None


def stop(found: Running) -> None:
    """Returns once its Ray processes are gone. Jobs keep running."""
    if found.machine != socket.gethostname():
        raise InputError(f"Ray's {found.plan.role} of {found.plan.folder} runs on {found.machine}. Stop it there.")
    with suppress(ProcessLookupError):
        os.kill(found.pid, signal.SIGTERM)
    deadline = time.monotonic() + _STOP_PATIENCE_SECONDS
    while running(Path(found.plan.folder)) == found:
        if time.monotonic() > deadline:
            raise RotaError(f"Process {found.pid} has not stopped. See {log_file(found.plan)}.")
        time.sleep(0.02)


def _run_member(plan: Plan, on_ready: Callable[[], None]) -> tuple[str, str]:
    """Whether it "ended", "failed" or was "refused", and why."""
    try:
        child = Child("rota._ray.member", plan)
    except OSError as error:
        return "failed", f"No process can be started for Ray: {error.strerror}"
    outcome = "failed", "Ray failed to start"
    try:
        while message := child.receive():
            if message[0] != "ready":
                return message[0], message[1]
            on_ready()
            outcome = "ended", "its process was killed"
    finally:
        child.end()
    return outcome


def _wait_for_head(plan: Plan) -> None:
    if plan.role is not Role.HEAD and knock(plan.host, plan.port):
        logger.warning("No Ray head answers at %s. Waiting for it.", plan.head)
        while knock(plan.host, plan.port):
            time.sleep(_RETRY_SECONDS)


@contextmanager
def _claim(plan: Plan) -> Iterator[None]:
    folder = Path(plan.folder)
    with open(folder / "keeper.lock", "a+b", opener=open_private) as lock:
        if not try_lock(lock.fileno(), fcntl.LOCK_EX, patience=1.0):
            raise InputError(f"Ray's {plan.role} is already running for {folder}.")
        record = folder / "keeper.json"
        write_private(record, json.dumps(to_plain(Running(os.getpid(), socket.gethostname(), plan))))
        try:
            yield
        finally:
            record.unlink(missing_ok=True)


@contextmanager
def _stopping_on_signals() -> Iterator[None]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # heed nohup
        numbers.append(signal.SIGHUP)

    def on_signal(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)  # a second one must not cut the tidying short
        raise _StoppedError

    for number in numbers:
        signal.signal(number, on_signal)
    yield


def _main() -> None:
    def answer(error: RotaError | None = None) -> None:
        with suppress(BrokenPipeError):
            os.write(1, json.dumps([error and str(error), isinstance(error, InputError)]).encode())
        os.dup2(2, 1)  # closes the pipe, which the command waits for

    plan = from_plain(Plan, json.load(sys.stdin))
    if os.fork():  # so as not to be the child of whichever command happened to start it
        os._exit(0)
    try:
        keep(plan, answer)
    except RotaError as error:
        answer(error)


if __name__ == "__main__":
    _main()
