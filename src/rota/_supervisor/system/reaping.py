"""What a process needs in order to answer for all that its children start."""

import ctypes
import os
import signal
from collections.abc import Iterable

_PR_SET_PDEATHSIG = 1
_PR_SET_NAME = 15
_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None, use_errno=True).prctl


def adopt_orphans(own_name: bytes) -> None:
    """Become the parent of every process that a descendant abandons, however it detaches itself."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # the launcher ignores it, which discards exit statuses
    _prctl(_PR_SET_NAME, own_name, 0, 0, 0)
    if _prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0):
        raise OSError(ctypes.get_errno(), "the system does not let a supervisor adopt orphans")


def stand_down(own_name: bytes) -> None:
    """Once no child is left: stop heeding signals, so that those which end any process end this one."""
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    _prctl(_PR_SET_NAME, own_name, 0, 0, 0)


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL), 0, 0, 0)


def signals_as_pipe(numbers: Iterable[int]) -> int:
    """A descriptor from which the number of each of these signals can be read."""
    source, sink = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(sink, warn_on_full_buffer=False)
    for number in numbers:
        signal.signal(number, lambda *_: None)
    return source


def reap() -> tuple[dict[int, int], bool]:
    """The status of each child that has exited, with -n for signal n, and whether others remain."""
    status_by_pid: dict[int, int] = {}
    while True:
        try:
            pid, wait_status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return status_by_pid, False
        if pid == 0:
            return status_by_pid, True
        status_by_pid[pid] = os.waitstatus_to_exitcode(wait_status)
