"""What a supervisor is told, and what it keeps on disk.

A newer Rota reads the records of runs that an older one started. New fields therefore need defaults, and
any other change needs a new FORMAT.
"""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

FORMAT = 1
FOLDER_VARIABLE = "ROTA_RUN_KEY"  # holds the run's folder, and so marks a process as the run's
KILL_WAIT = 30.0  # seconds that Slurm leaves between SIGTERM and SIGKILL
_ROOM_FOR_END = 1024
_CHUNK = 1 << 14


@dataclass(frozen=True)
class RunSpec:
    """Travels by pipe and is never stored, as environments hold secrets."""

    folder: str
    node: str
    rendezvous: str
    command: list[str]
    working_folder: str
    environment: dict[str, str] = field(repr=False)
    stop_signal: int
    grace: float
    cpus: int
    memory: int
    log_limit: int
    replaceable: bool  # if it is lost its peers go on, and another run takes its place
    restarts: int  # runs that had this folder before it
    workplace: str  # the folder to make for the job, with a name that nobody could guess
    peers_file: str  # to copy there
    account: str = ""  # empty for the supervisor's own
    cores: list[int] = field(default_factory=list)  # empty for any
    denied_devices: list[list[int]] = field(default_factory=list)  # the major and minor number of others' GPUs
    why_not_denied: str = ""  # why that list may lack some
    before: list[str] = field(default_factory=list, repr=False)  # the operator's scripts
    after: list[str] = field(default_factory=list, repr=False)
    before_timeout: float = 0.0
    after_timeout: float = 0.0
    facts: dict[str, str] = field(default_factory=dict)  # the scripts' variables
    cleanup: list[str] = field(default_factory=list)  # run as the account once the job's processes are gone
    exec_prefix: list[str] = field(default_factory=list)  # put before a visitor's command, to enter a container
    terminal_prefix: list[str] = field(default_factory=list)  # in its place for a command on a terminal, if it differs
    terminal: bool = False  # the command runs on one
    detached_limit: float = 0.0  # seconds for which that may be left with nobody attached
    lease_file: str = ""  # holds the second on CLOCK_BOOTTIME at which the run is killed; empty for no lease
    code: dict[str, Any] = field(default_factory=dict, repr=False)  # a CodeTask's fields, if there is one
    masked: list[str] = field(default_factory=list, repr=False)  # values to keep out of the log
    stall_timeout: float = 0.0  # 0 if it is not watched
    checkpoint_file: str = ""  # from the working folder
    resumable: bool = True
    instance_program: list[str] = field(default_factory=list)  # given "make" or "remove"; empty for whole GPUs
    instance_variables: dict[str, str] = field(default_factory=dict)  # that program's
    instance_placeholder: str = ""  # stands for the instance's UUID, which is new each time; it has a random part

    def on_instance(self, uuid: str) -> "RunSpec":
        def named(text: str) -> str:
            return text.replace(self.instance_placeholder, uuid)

        return replace(
            self,
            command=list(map(named, self.command)),
            environment={name: named(value) for name, value in self.environment.items()},
            facts={name: named(value) for name, value in self.facts.items()},
        )


class StopCause(StrEnum):
    ORDERED = "ordered"
    TERMINATED = "terminated"  # ordered, with SIGTERM whatever its stop signal, and little grace
    PEER_FAILED = "peer_failed"
    INTERRUPTED = "interrupted"  # the supervisor was itself told to terminate, as at shutdown
    NODE_DOWN = "node_down"  # its node was declared failed, so it got no signal and no grace
    LEASE = "lease"  # its node had not heard from a server for the length of the lease; likewise
    STALLED = "stalled"  # no rank of its gang showed life
    REQUEUE = "requeue"  # the job asked to be queued again
    INSTANCE_GONE = "instance_gone"  # its MIG instance was removed from under it; no signal and no grace


@dataclass(frozen=True)
class Start:
    """Written before the command may run."""

    node: str
    rendezvous: str
    boot_id: str
    pid: int  # of the main process
    start_ticks: int
    cgroups: list[str]
    cpus: int  # as enforced
    memory: int
    why_not_limited: str
    replaceable: bool = False
    restarts: int = 0
    stall_timeout: float = 0.0
    code_warning: str = ""  # added once its code has been seen to
    # As in RunSpec, for whoever clears up if the supervisor dies.
    workplace: str = ""
    account: str = ""
    cleanup: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list, repr=False)
    after_timeout: float = 0.0
    facts: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class End:
    """Written once no process is left."""

    at: float
    exited_at: float  # when the main process did
    status: int | None  # the main process's, or -n for signal n; None if the command was never run
    stop_cause: str | None = None  # a StopCause; None if the main process ended unasked
    killed_after_grace: bool = False
    out_of_memory: bool = False
    declared_finished: bool = False
    node_fault: str = ""  # why the node could not get ready for the command, as a clause
    checkpointed: bool = False
    asked_requeue: bool = False


@dataclass(frozen=True)
class Made:
    """What came of making a run's MIG instance."""

    uuid: str = ""
    denied_devices: list[list[int]] = field(default_factory=list)  # those that lead to other instances
    why_not_denied: str = ""
    fault: str = ""  # why there is none, as a clause


_Record = TypeVar("_Record", Start, End, Made)


def _entry(name: str) -> "cached_property[Path]":
    """Most users of a folder need one of its paths, and making them all took a third of a launch."""
    return cached_property(lambda folder: folder.path / name)


class RunFolder:
    log = _entry("output.log")
    control = _entry("control")
    door = _entry("door")  # a Unix socket on which the supervisor takes requests, such as `rota exec`
    scripts_log = _entry("scripts.log")  # the operator's, so kept out of the job's log
    pulse = _entry("pulse")  # whether the run shows life, in a word
    ready_mark = _entry("ready")  # the `before` script has succeeded
    cleared_mark = _entry("cleared")  # someone has cleared up for a dead supervisor
    _start = _entry("start.json")
    _end = _entry("end.json")
    _made = _entry("instance.json")

    def __init__(self, path: Path) -> None:
        self.path = path

    def has_started(self) -> bool:
        return self._start.exists()

    def read_start(self) -> Start | None:
        return _read(self._start, Start)

    def read_end(self) -> End | None:
        return _read(self._end, End)

    def has_made(self) -> bool:
        return self._made.exists()

    def read_made(self) -> Made | None:
        return _read(self._made, Made)

    def write_made(self, made: Made) -> None:
        _write(self._made, made)

    def forget_made(self) -> None:
        with suppress(OSError):
            self._made.unlink()

    def write_start(self, start: Start) -> None:
        # Claim the end record's room now: the disk may be full by then.
        _overwrite(_draft_of(self._end), b" " * _ROOM_FOR_END)
        _write(self._start, start)

    def write_end(self, end: End) -> None:
        _write(self._end, end)

    def forget_end(self) -> None:
        """Make way for a replacement. Until that has written its start, the old run still reads as lost."""
        for path in (self._end, self.ready_mark, self.cleared_mark, self.pulse):
            path.unlink(missing_ok=True)

    def add_to_log(self, sentence: str) -> None:
        with (
            suppress(OSError),
            os.fdopen(os.open(self.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb") as log,
        ):
            log.write(f"rota: {sentence}\n".encode(errors="backslashreplace"))

    def peers(self) -> list["RunFolder"]:
        """The other runs of the gang have the folders beside this one."""
        with suppress(OSError):
            return [RunFolder(path) for path in self.path.parent.iterdir() if path != self.path and path.is_dir()]
        return []

    def note_alive(self) -> None:
        with suppress(OSError):
            os.utime(self._start)

    def last_alive(self) -> float | None:
        """The last sign of life, which is all that is known of the end of a run lost to a reboot."""
        times = []
        for path in (self._start, self.log):
            with suppress(OSError):
                times.append(path.stat().st_mtime)
        return max(times, default=None)

    def sync(self, *, only_end: bool = False) -> None:
        """Make the records survive a power cut. Kept apart from writing, so that nobody waits for it."""
        for path in (self._end, self.path, *(() if only_end else (self._start, *self.path.parents[:2]))):
            with suppress(OSError):
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)


def _draft_of(path: Path) -> Path:
    return path.with_suffix(".draft")


def _write(path: Path, record: Start | End | Made) -> None:
    _overwrite(_draft_of(path), json.dumps({"format": FORMAT, **vars(record)}).encode() + b"\n")
    _draft_of(path).rename(path)


def _overwrite(path: Path, content: bytes) -> None:
    """Write over a file's blocks, without first giving them up."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        written = 0
        while written < len(content):
            written += os.write(descriptor, content[written:])
        os.ftruncate(descriptor, written)
    finally:
        os.close(descriptor)


def read_small(path: Path) -> bytes:
    """In a third of the system calls of `read_bytes`. At each, a server's thread waits to get the interpreter back."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        content = b""
        while len(chunk := os.read(descriptor, _CHUNK)) == _CHUNK:
            content += chunk
        return content + chunk
    finally:
        os.close(descriptor)


def _read(path: Path, kind: type[_Record]) -> _Record | None:
    """None if the record is missing, damaged or of another format."""
    known = {each.name for each in fields(kind)}
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, TypeError, KeyError):
        data = json.loads(read_small(path))
        if data["format"] == FORMAT:
            return kind(**{name: value for name, value in data.items() if name in known})
    return None
