"""How a job's commands start. The main one is forked early and held, to be confined and recorded before it runs."""

import os
import signal
import stat
import warnings  # noqa: F401  (os.execvpe imports it, and by then the job's account may not read Python's files)
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

from rota._supervisor.code.preparation import relocated
from rota._supervisor.records import FOLDER_VARIABLE, RunFolder, RunSpec
from rota._supervisor.system.accounts import Account
from rota._supervisor.system.descriptors import close_all_but

_CANNOT_RUN = 126  # as shells report them
_NOT_FOUND = 127
_ALTERED_SIGNALS = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


@dataclass(frozen=True)
class Surroundings:
    """What the main command has in common with those of `rota exec`. The methods are for a new child process."""

    spec: RunSpec
    account: Account | None
    groups: list[Path] = field(default_factory=list)  # control groups

    def join_groups(self) -> None:
        try:
            for group in self.groups:
                (group / "cgroup.procs").write_text(str(os.getpid()))
        except OSError as error:
            _fail("cannot come under the job's limits", error)

    def run(self, command: Sequence[str]) -> NoReturn:
        spec = self.spec
        if spec.instance_program:  # now, as the job's account cannot read the run's folder
            if not (made := RunFolder(Path(spec.folder)).read_made()):
                _fail("cannot find its MIG instance", ValueError("the record of it is gone"))
            spec = replace(spec, command=list(command)).on_instance(made.uuid)
            command = spec.command
        if self.spec.cores:
            with suppress(OSError):  # they may have been taken from the node since
                os.sched_setaffinity(0, self.spec.cores)
        if self.account:
            try:
                for stream in range(3):
                    if stat.S_ISFIFO(os.fstat(stream).st_mode):  # or the job could not open /dev/stdout
                        os.fchown(stream, self.account.uid, -1)
                self.account.assume()
            except OSError as error:
                _fail(f"cannot switch to the account '{self.account.name}'", error)
        spec, command = relocated(spec, command)
        execute(command, spec.working_folder, spec.environment | {FOLDER_VARIABLE: spec.folder})


class HeldCommand:
    def __init__(
        self, surroundings: Surroundings, output: int, starter: Callable[[Surroundings], NoReturn] | None = None
    ) -> None:
        """A `starter` runs in the command's place, and starts it."""
        hold, self._release = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                detach({1: output, 2: output}, keep=[hold])
                if os.read(hold, 1):
                    if starter:
                        starter(surroundings)
                    surroundings.run(surroundings.spec.command)
            finally:
                os._exit(_CANNOT_RUN)
        os.close(hold)

    def release(self) -> None:
        with suppress(BrokenPipeError):  # it was killed while held, as its exit status will say
            os.write(self._release, b"\0")
        os.close(self._release)

    def abandon(self) -> None:
        os.close(self._release)
        with suppress(ChildProcessError):  # it was killed while held, and has been reaped
            os.waitpid(self.pid, 0)


def detach(streams: Mapping[int, int], keep: Sequence[int] = ()) -> None:
    """Rid a new child of what is its parent's. `streams` gives what to put in place of standard descriptors."""
    os.setsid()  # so that the job's `kill 0` does not reach its supervisor
    signal.set_wakeup_fd(-1)
    for number in _ALTERED_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    for standard, descriptor in streams.items():
        os.dup2(descriptor, standard)
    close_all_but(*keep)


def execute(command: Sequence[str], folder: str, environment: Mapping[str, str]) -> NoReturn:
    try:
        os.chdir(folder)
    except (OSError, ValueError) as error:
        _fail(f"cannot enter the folder '{folder}'", error)
    try:
        os.execvpe(command[0], list(command), environment)
    except (OSError, ValueError) as error:
        _fail(f"cannot run '{command[0]}'", error, _advice(command[0], error))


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
