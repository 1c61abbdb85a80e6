"""Short pieces of work around a run, each in a child process: the operator's scripts, and clearing up."""

import os
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from rota._supervisor.command import detach, execute
from rota._supervisor.system.accounts import Account

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_FIRST_PAUSE = 0.001
_LONGEST_PAUSE = 0.05


def start(work: Callable[[], object], keep: Sequence[int] = ()) -> int:
    """Do something in a child process that leads a session and has only the descriptors to keep. Returns its id."""
    if pid := os.fork():
        return pid
    try:
        detach({}, keep)
        work()
        os._exit(0)
    finally:
        os._exit(1)


def start_script(
    command: Sequence[str], variables: Mapping[str, str], log: Path, account: Account | None = None
) -> int:
    """It gets these variables and a standard PATH, and none of the job's or the server's."""

    def run() -> None:
        with suppress(OSError):  # a full disk may be what the script is there to mend
            output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            os.dup2(output, 1)
        os.dup2(1, 2)
        if account:
            account.assume()
        execute(command, "/", {"PATH": _PATH, **variables})

    return start(run)


def wait(pid: int, timeout: float) -> int | None:
    """Its exit status, or None if it ran out of time and was killed."""
    deadline, pause = time.monotonic() + timeout, _FIRST_PAUSE
    while time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
    return None


def failure(script: str, status: int | None, timeout: float) -> str:
    """A clause about the node, or nothing if the script succeeded."""
    if status is None:
        return f"its {script} script did not end within {timeout:g} s"
    if status < 0:
        return f"its {script} script was ended by signal {-status}"
    return f"its {script} script exited with status {status}" if status else ""
