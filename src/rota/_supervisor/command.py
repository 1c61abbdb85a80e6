"""The job's main process: forked early and held, so that it is confined and recorded before it runs."""

import os
import signal
import warnings  # noqa: F401  (os.execvpe imports it, which would cost every launch a millisecond)
from contextlib import suppress
from typing import NoReturn

from rota._supervisor.records import FOLDER_VARIABLE, RunSpec

_CANNOT_RUN = 126  # as shells report them
_NOT_FOUND = 127


class HeldCommand:
    def __init__(self, spec: RunSpec, output: int) -> None:
        hold, self._release = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                _detach(hold, output)
                if os.read(hold, 1):
                    _execute(spec)
            finally:
                os._exit(_CANNOT_RUN)
        os.close(hold)

    def release(self) -> None:
        with suppress(BrokenPipeError):  # it was killed while held, as its exit status will say
            os.write(self._release, b"\0")
        os.close(self._release)

    def abandon(self) -> None:
        os.close(self._release)
        os.waitpid(self.pid, 0)


def close_all_but(*kept: int) -> None:
    """Close every descriptor above the standard three, except these."""
    # Not os.closerange, which on older systems tries every number up to a limit that may be a billion.
    for descriptor in {int(entry.name) for entry in os.scandir("/proc/self/fd")} - {0, 1, 2, *kept}:
        with suppress(OSError):  # the listing's own is closed already
            os.close(descriptor)


def _detach(hold: int, output: int) -> None:
    os.setsid()  # so that the job's `kill 0` does not reach its supervisor
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.dup2(output, 1)
    os.dup2(output, 2)
    close_all_but(hold)


def _execute(spec: RunSpec) -> NoReturn:
    try:
        os.chdir(spec.working_folder)
    except (OSError, ValueError) as error:
        _fail(f"cannot enter the folder '{spec.working_folder}'", error)
    try:
        os.execvpe(spec.command[0], spec.command, spec.environment | {FOLDER_VARIABLE: spec.folder})
    except (OSError, ValueError) as error:
        _fail(f"cannot run '{spec.command[0]}'", error, _advice(spec.command[0], error))


def _advice(program: str, error: OSError | ValueError) -> str:
    """For the usual mistakes, where the system's own words mislead or say too little."""
    is_file = os.path.isfile(program)  # noqa: PTH113  (Path.is_file raises on a name that is too long)
    if is_file and program.endswith(".py") and not os.access(program, os.X_OK):
        return f"Name its interpreter: python {program}"
    if not isinstance(error, FileNotFoundError):
        return ""
    if is_file and "/" in program:
        return "The file is there, but the interpreter that it names is not. Check its #! line, and its line ends."
    if is_file:
        return f"A program is looked for on PATH only. For the file in this folder, write ./{program}"
    name, has_value, _ = program.partition("=")
    if has_value and name.isidentifier():
        return f"To set a variable, write --env {name}=VALUE before the command."
    if " " in program:
        return "No shell reads the command. Leave out the quotes, or put bash -c before it."
    return ""


def _fail(what: str, error: OSError | ValueError, advice: str = "") -> NoReturn:
    cause = error.strerror if isinstance(error, OSError) else error
    os.write(2, os.fsencode(f"rota: {what}: {cause}\n" + (f"rota: {advice}\n" if advice else "")))
    os._exit(_NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN)
