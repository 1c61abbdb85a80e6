"""The process that runs one command, and sees to it that nothing which the command started outlives it.

Its standard input is a pipe from the owner. A byte there asks the command to stop. The pipe's end, which also comes
when the owner is killed, kills it.
"""

import os
import select
import signal
import subprocess
import sys
import time

from rota._supervisor.system.processes import ProcessTable, shell_status
from rota._supervisor.system.reaping import adopt_orphans, die_with_parent, reap, signals_as_pipe

_OWNER = 0
_LEFTOVERS_S = 10.0  # a process that is stuck in the driver cannot be killed


def main() -> None:
    adopt_orphans(b"rota-mig-guard")
    # A signal to the whole group is for the command. This process must stay to clear up.
    signals = signals_as_pipe((signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    shell = subprocess.Popen(["/bin/sh", "-c", sys.argv[1]], stdin=subprocess.DEVNULL, preexec_fn=die_with_parent)
    status, stopping = None, False
    while True:
        ended, some_remain = reap()
        status = ended.get(shell.pid, status)
        # A shell dies of SIGTERM at once, while its children may want time to save their work.
        if status is not None and not (stopping and some_remain):
            break
        if _OWNER not in select.select([_OWNER, signals], [], [])[0]:
            os.read(signals, 256)
        elif os.read(_OWNER, 1):
            stopping = True
            _signal_descendants(signal.SIGTERM)
        else:
            break
    deadline = time.monotonic() + _LEFTOVERS_S
    while reap()[1] and time.monotonic() < deadline:
        _signal_descendants(signal.SIGKILL)
        time.sleep(0.005)
    status = -signal.SIGKILL if status is None else status
    os._exit(shell_status(status))


def _signal_descendants(number: int) -> None:
    for process in ProcessTable().descendants([os.getpid()]):
        process.send(number)
