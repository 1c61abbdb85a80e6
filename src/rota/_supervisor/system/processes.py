"""The machine's processes, as /proc shows them. Any may vanish between two reads."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

_PROC = Path("/proc")


@dataclass(frozen=True)
class Process:
    """Within one boot, an id and a start time name one process, however ids are reused."""

    pid: int
    start_ticks: int
    parent: int = field(compare=False)
    session: int = field(compare=False)

    def is_alive(self) -> bool:
        return find(self.pid) == self

    def send(self, signal: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if self.is_alive():
                os.kill(self.pid, signal)

    def handles(self, signal: int) -> bool:
        """Whether it has a handler for the signal, or has blocked it to wait for it."""
        lines = _read(self.pid, "status").splitlines()
        masks = (int(line.split()[1], 16) for line in lines if line.startswith((b"SigCgt:", b"SigBlk:")))
        return any(mask >> (signal - 1) & 1 for mask in masks)

    def has_variable(self, name: str, value: str) -> bool:
        return os.fsencode(f"{name}={value}") in _read(self.pid, "environ").split(b"\0")

    def program(self) -> str:
        return self._link("exe").name

    def reads_from_pipe(self) -> bool:
        return self._link("fd/0").name.startswith("pipe:")

    def _link(self, name: str) -> Path:
        try:
            return Path(f"/proc/{self.pid}/{name}").readlink()
        except OSError:
            return Path()


class ProcessTable:
    """All live processes at about one moment."""

    def __init__(self) -> None:
        found = (find(int(entry.name)) for entry in _PROC.iterdir() if entry.name.isdigit())
        self.all = [process for process in found if process]
        self._children: dict[int, list[Process]] = defaultdict(list)
        for process in self.all:
            self._children[process.parent].append(process)

    def children(self, pid: int) -> list[Process]:
        return self._children.get(pid, [])

    def descendants(self, pids: Iterable[int]) -> set[Process]:
        found: set[Process] = set()
        parents = list(pids)
        while parents:
            children = set(self.children(parents.pop())) - found
            found |= children
            parents.extend(child.pid for child in children)
        return found


def find(pid: int) -> Process | None:
    """The process with this id, unless there is none or only a zombie."""
    # Fields are counted from the end of the name, which may hold anything.
    stat = _read(pid, "stat").rpartition(b")")[2].split()
    if not stat:
        return None
    state, threads = stat[0], int(stat[17])
    if state in b"ZX" and threads <= 1:  # a process whose first thread has exited also shows as Z
        return None
    return Process(pid, start_ticks=int(stat[19]), parent=int(stat[1]), session=int(stat[3]))


def shell_status(status: int) -> int:
    """From -n for signal n to 128 + n, as shells report it."""
    return status if status >= 0 else 128 - status


def boot_id() -> str:
    return (_PROC / "sys/kernel/random/boot_id").read_text().strip()


def _read(pid: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""
