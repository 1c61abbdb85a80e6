"""Tasks' output: one file for each node's pool, in which each piece is labelled with its task.

A file begins with the line `rota-output 1`. Each piece is a line `== task ID attempt N part K bytes SIZE`, that
many bytes, and a newline. Part 0 begins an attempt. A torn last piece is ignored.
"""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from rota._ensemble.work.board import END_OF_OUTPUT

_FORMAT = b"rota-output 1\n"
_LABEL = re.compile(rb"== task (\d+) attempt \d+ part (\d+) bytes (\d+)\n")
_SUFFIX = ".log"
KEPT_START = 1024 * 1024  # bytes of each attempt
KEPT_END = 64 * 1024
_IN_FAILURE = 4096


def read_output(folder: str | os.PathLike[str], task: int) -> bytes:
    """What a task's last attempt wrote to its standard output and error."""
    pieces: list[bytes] = []
    for _, part, data in _pieces(Path(folder), task):
        pieces[len(pieces) if part else 0 :] = [data]
    return b"".join(pieces)


def each_output(folder: str | os.PathLike[str]) -> Iterator[tuple[int, bytes]]:
    """Every piece of every attempt's output, with its task, file by file in the order written."""
    return ((task, data) for task, _, data in _pieces(Path(folder), None) if data)


def _pieces(folder: Path, wanted: int | None) -> Iterator[tuple[int, int, bytes]]:
    for path in sorted(folder.glob(f"*{_SUFFIX}")):
        with path.open("rb") as file:
            if file.readline(100) != _FORMAT:
                continue
            while label := _LABEL.fullmatch(file.readline(200)):
                task, part, size = map(int, label.groups())
                if wanted not in (None, task):
                    file.seek(size + 1, os.SEEK_CUR)
                elif len(data := file.read(size + 1)) > size:
                    yield task, part, data[:-1]


class OutputFile:
    """Made when there is first something to put in it. A full disk costs output, and never a result."""

    def __init__(self, folder: str | None, node: str) -> None:
        self._folder, self._node = folder, re.sub(r"[^\w.-]", "_", node)
        self._descriptor: int | None = None
        self._size = 0
        self._unwritten = bytearray()

    def add(self, task: int, attempt: int, part: int, data: bytes) -> None:
        if self._folder is None:
            self._unwritten += data
        elif data or self._size or self._unwritten:
            self._unwritten += b"== task %d attempt %d part %d bytes %d\n%b\n" % (task, attempt, part, len(data), data)

    def flush(self) -> None:
        if not self._unwritten:
            return
        data, self._unwritten = self._unwritten, bytearray()
        with contextlib.suppress(OSError):
            if self._folder is None:
                while data:
                    del data[: os.write(1, data)]
                return
            if self._descriptor is None:
                Path(self._folder).mkdir(parents=True, exist_ok=True)
                name = f"{time.time_ns() // 1000}-{self._node}-{os.getpid()}{_SUFFIX}"
                self._descriptor = os.open(Path(self._folder, name), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
            if not self._size:
                data[:0] = _FORMAT
            if os.pwrite(self._descriptor, data, self._size) == len(data):
                self._size += len(data)
            else:
                os.ftruncate(self._descriptor, self._size)

    def close(self) -> None:
        self.flush()
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


class Capture:
    """Divides what comes through one worker's output pipe among its tasks."""

    def __init__(self, file: OutputFile, stamp: bytes) -> None:
        self._file, self._stamp = file, stamp
        self._end_by_failed_task: dict[int, str] = {}
        self._begin()

    def _begin(self) -> None:
        self._start = bytearray()  # not yet in the file
        self._end = bytearray()  # the last bytes, wherever else they are
        self._total = self._parts = 0

    def feed(self, data: bytes) -> None:
        """`data` is all that was in the pipe, so no mark is cut in two."""
        at = 0
        while (mark := data.find(self._stamp, at)) >= 0 and mark + END_OF_OUTPUT.size <= len(data):
            self._keep(data[at:mark])
            self.end(*END_OF_OUTPUT.unpack_from(data, mark)[1:])
            at = mark + END_OF_OUTPUT.size
        self._keep(data[at:])

    def _keep(self, data: bytes) -> None:
        if self._total < KEPT_START:
            self._start += data[: KEPT_START - self._total]
        self._total += len(data)
        self._end += data
        del self._end[:-KEPT_END]

    @property
    def has_unwritten(self) -> bool:
        return bool(self._start)

    def write_so_far(self, task: int, attempt: int) -> None:
        self._file.add(task, attempt, self._parts, bytes(self._start))
        self._start = bytearray()
        self._parts += 1

    def end(self, task: int, attempt: int, failed: bool) -> None:
        if (beyond := self._total - KEPT_START) > 0:
            if beyond > KEPT_END:
                self._start += b"\n[rota: %d bytes of output left out]\n" % (beyond - KEPT_END)
            self._start += self._end[-beyond:]
        if self._start or (attempt > 1 and not self._parts):  # even silence replaces an earlier attempt's output
            self.write_so_far(task, attempt)
        if failed and self._end:
            self._end_by_failed_task[task] = self._end[-_IN_FAILURE:].decode(errors="replace")
        else:
            self._end_by_failed_task.pop(task, None)
        self._begin()

    def take_end(self, task: int) -> str:
        return self._end_by_failed_task.pop(task, "")
