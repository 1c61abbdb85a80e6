"""Sees to a run's code before its command starts: unpacks its snapshot, or looks for changes in its checkout.

The work is done in a child process with the job's rights. An archive is not kept on the node: the server writes it
to an inbox in the run's folder, which is there only until the run has a copy.
"""

import os
import pwd
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from rota._supervisor.records import RunFolder, RunSpec
from rota._supervisor.system.accounts import Account

COPIES = ".rota-jobs"  # the folder, at the top of a checkout, that holds its jobs' copies
CHECK_PATIENCE = 20.0  # seconds
UNPACK_PATIENCE = 600.0
_LOOK = 0.02
_LONGEST_REPORT = 4000  # bytes; a pipe takes this much without a reader


@dataclass(frozen=True)
class CodeTask:
    """`RunSpec.code` holds these fields."""

    root: str
    # To look for changes:
    commit: str = ""
    changes: dict[str, str] = field(default_factory=dict)
    complete: bool = True  # `changes` lacks none
    outputs: list[str] = field(default_factory=list)  # files and folders that the job is known to write
    variables: dict[str, str] = field(default_factory=dict, repr=False)  # for git
    # To unpack:
    copy: str = ""
    size: int = 0
    links: list[str] = field(default_factory=list)


def inbox_of(run: RunFolder) -> Path:
    return run.path / "snapshot.inbox"


class Preparation:
    def __init__(self, spec: RunSpec, account: Account | None) -> None:
        """Make it before the start record: a run that has started and has no inbox needs no archive."""
        self._task, self._account = CodeTask(**spec.code), account
        self._inbox = inbox_of(RunFolder(Path(spec.folder)))
        self.patience = UNPACK_PATIENCE if self._task.copy else CHECK_PATIENCE
        self.pid: int | None = None
        self.done = False
        if self._task.copy:
            os.close(os.open(self._inbox, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))

    def begin(self, start: Callable[[Callable[[], object], Sequence[int]], int]) -> None:
        self._report, sink = os.pipe()
        os.set_blocking(self._report, False)
        archive = os.open(self._inbox if self._task.copy else os.devnull, os.O_RDONLY)
        self.pid = start(lambda: self._work(archive, sink), [archive, sink])
        os.close(archive)
        os.close(sink)

    def conclude(self) -> str:
        """A sentence for the job's owner, or nothing. TimeoutError if the archive never came."""
        try:
            if self.done:
                with suppress(BlockingIOError):
                    return os.read(self._report, _LONGEST_REPORT).decode(errors="replace")
                return ""
            if self.pid:
                with suppress(ProcessLookupError):
                    os.killpg(self.pid, signal.SIGKILL)
            if not self._task.copy:
                return f"Its code could not be checked for changes within {self.patience:g} s."
            if self._inbox.stat().st_size < self._task.size:
                raise TimeoutError(f"the job's snapshot did not reach it within {self.patience:g} s")
            return f"Its snapshot could not be unpacked within {self.patience:g} s."
        finally:
            os.close(self._report)
            self.close()

    def close(self) -> None:
        with suppress(OSError):
            self._inbox.unlink()

    def _work(self, archive: int, sink: int) -> None:
        # Only here, to keep supervisors small; and now, as the job's account may not read Python's files.
        from rota._supervisor.code import checkout, unpacking  # noqa: F401

        if self._account:
            self._account.assume()
        sentence = _unpack(self._task, archive) if self._task.copy else _check(self._task)
        os.write(sink, sentence.encode(errors="backslashreplace")[:_LONGEST_REPORT])


def relocated(spec: RunSpec, command: Sequence[str]) -> tuple[RunSpec, Sequence[str]]:
    """For a process with the job's rights. If this node's copy had to go elsewhere, so does every mention of it."""
    planned = spec.code.get("copy")
    if not planned or (found := _existing_copy(planned)) in (None, Path(planned)):
        return spec, command

    def moved(text: str) -> str:
        return text.replace(planned, str(found))  # its name has a random part, so nothing else matches

    environment = {name: moved(value) for name, value in spec.environment.items()}
    return replace(spec, working_folder=moved(spec.working_folder), environment=environment), list(map(moved, command))


def _places(planned: str) -> list[Path]:
    """A node that shares no storage may lack the submitter's folder, and the right to make it."""
    copy = Path(planned)
    with suppress(KeyError):
        return [copy, Path(pwd.getpwuid(os.getuid()).pw_dir, copy.parent.name, copy.name)]
    return [copy]


def _existing_copy(planned: str) -> Path | None:
    return next(filter(os.path.isdir, _places(planned)), None)


def _unpack(task: CodeTask, archive: int) -> str:
    from rota._supervisor.code import unpacking

    while not (copy := _existing_copy(task.copy)) and os.fstat(archive).st_size < task.size:
        time.sleep(_LOOK)
    if copy is None:
        for place in _places(task.copy):
            with suppress(OSError):
                unpacking.make_room(place.parent)
                copy = place
                break
        else:
            places = " or ".join(str(place.parent) for place in _places(task.copy))
            return f"Its snapshot could not be unpacked, as its account cannot write to {places}."
        try:
            unpacking.unpack(os.fdopen(archive, "rb"), copy, Path(task.root), task.links)
        except OSError as error:
            return f"Its snapshot could not be unpacked: {error}."
    if copy == Path(task.copy):
        return ""
    return f"Its node cannot write to {task.root}, so its copy there, with what it writes to it, is {copy}."


def _check(task: CodeTask) -> str:
    from rota._supervisor.code.checkout import Checkout, GitError, listed

    try:
        checkout = Checkout(task.root, task.variables, CHECK_PATIENCE)
        commit, differences = checkout.commit(), checkout.differences(task.commit, task.changes, task.complete)
    except GitError as error:
        return f"Its code could not be checked for changes: {error}."
    changed = [path for path in differences if not any(map(Path(task.root, path).is_relative_to, task.outputs))]
    if not changed:
        return ""
    moved = f" The commit was {task.commit[:10]}, and is {commit[:10]}." if task.commit not in ("", commit) else ""
    return f"Its code has changed since it was submitted: {listed(changed)}.{moved} --snapshot would freeze it."
