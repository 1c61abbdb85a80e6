"""Who gets the stop signal.

Signalling only the main process fails when that is a shell, which passes nothing on. Signalling everything
kills a trainer's data loaders, or the `tee` it prints to, in the middle of its checkpoint. So the signal
goes down the process tree, and stops at each program that handles it: that one knows what its own children
need.
"""

from collections.abc import Iterable

from rota._supervisor.system.processes import Process, ProcessTable

# A shell with a trap handles the signal, but only after the command that it is waiting for has ended.
SHELLS = frozenset({"ash", "bash", "busybox", "csh", "dash", "fish", "ksh", "sh", "tcsh", "zsh"})


def recipients(table: ProcessTable, roots: Iterable[Process], signal: int) -> dict[Process, bool]:
    """Those to signal, each with whether it handles the signal.

    Parents come first, so that a script is gone before it can move on to its next command.
    """
    handles_by_process: dict[Process, bool] = {}
    pending = list(roots)
    while pending:
        process = pending.pop()
        handles = process.handles(signal)
        if handles or not process.reads_from_pipe():  # the rest of a pipeline ends with its input
            handles_by_process[process] = handles
        if not handles or process.program() in SHELLS:
            pending.extend(table.children(process.pid))
    return handles_by_process
