"""Starting and ending processes, and saying how they ended."""

# Importing pathlib would slow the start of every worker.
# ruff: noqa: PTH123, PTH208

import contextlib
import fcntl
import os
import signal
import sys
from collections.abc import Iterator


def python_running(module: str, function: str) -> list[str]:
    """The command that calls a function of a module beside this one, whatever the folder and however Rota was found."""
    packages = __file__.rsplit("/", 4)[0]
    code = f"import sys; sys.path.append({packages!r}); from {__package__}.{module} import {function}; {function}()"
    return [sys.executable, "-uP", "-c", code]


def stop_signals() -> set[int]:
    """The signals that ask a whole ensemble to stop. They are its root's business, and no task's fault."""
    of_the_job = getattr(signal, os.environ.get("ROTA_STOP_SIGNAL", "SIGTERM"), signal.SIGTERM)
    return {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, of_the_job}


def arm_lifeline(descriptor: int) -> None:
    """Has the kernel kill this descriptor's owner when the pipe's other end is closed.

    Unlike a watching thread, that works on a task stuck in C code. Unlike a parent-death signal, it reaches a whole
    process group, and does not go off when only the thread that started the worker ends.
    """
    fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC)


def tie_group(lifeline: int, leader: int) -> None:
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -leader)


def kill_group(leader: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


def kill_family(leader: int) -> None:
    """Kills a process group, and the leader's descendants that have left it."""
    family = [leader]
    for pid in family:
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                with open(f"/proc/{pid}/task/{thread}/children") as children:
                    family += map(int, children.read().split())
    kill_group(leader)
    for pid in family[1:]:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def kill_session(leader: int) -> None:
    """Also reaches orphans in process groups of their own, as Open MPI's ranks are. The leader goes last."""
    for name in os.listdir("/proc"):
        with contextlib.suppress(OSError):
            if name.isdigit() and os.getsid(int(name)) == leader != int(name):
                os.kill(int(name), signal.SIGKILL)
    kill_group(leader)


@contextlib.contextmanager
def sweeping_up(lifeline: int) -> Iterator[None]:
    """Meanwhile, the lifeline lets this process end its whole session. Only for when it runs no code of a task's."""
    signal.signal(signal.SIGRTMAX, lambda *_: kill_session(os.getpid()))
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGRTMAX)
    try:
        yield
    finally:
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)


def how_it_ended(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"was killed by signal {-status}"
