"""Copies a run's output to its log file.

The job writes to a pipe, not to the file. That way a full disk or a flood costs it only output, and
`echo > /dev/stderr` does not empty the log.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rota._supervisor.monitoring.masking import Masker

_CHUNK = 1 << 16
_TAIL = 1 << 16
_CHUNKS_IN_LARGEST_PIPE = 16
_RESERVE = 64 << 20  # bytes of the disk that output leaves for the database and for other runs' records


class Log:
    def __init__(self, path: Path, limit: int, masked: Sequence[str] = ()) -> None:
        self.file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        # The write end stays open here too, so that a job that closes its output makes no end of file.
        self.source, self.sink = os.pipe()
        os.set_blocking(self.source, False)
        self._masker = Masker(masked)
        self._room = limit
        self._unwritten = b""  # the newest of what did not fit, as the last lines say how a job died
        self._dropped = 0

    def copy(self) -> bool:
        """Copy one chunk, so that a flood cannot keep the caller here. False if there was none."""
        try:
            chunk = os.read(self.source, _CHUNK)
        except BlockingIOError:
            return False
        self._unwritten += self._masker.feed(chunk)
        if self._room > 0 and self._disk_has_room():
            self._room -= self._flush(self._room)
        self._dropped += max(0, len(self._unwritten) - _TAIL)
        self._unwritten = self._unwritten[-_TAIL:]
        return True

    def finish(self) -> None:
        for _ in range(_CHUNKS_IN_LARGEST_PIPE):
            if not self.copy():
                break
        self._unwritten += self._masker.flush()
        self._flush(len(self._unwritten))

    def _disk_has_room(self) -> bool:
        with suppress(OSError):
            disk = os.fstatvfs(self.file)
            return disk.f_bavail * disk.f_frsize >= min(_RESERVE, disk.f_blocks * disk.f_frsize // 4)
        return True

    def _flush(self, most: int) -> int:
        written = 0
        with suppress(OSError):
            if self._dropped:
                cause = "the disk was nearly full" if self._room > 0 else "the log reached its size limit"
                os.write(self.file, f"\nrota: {self._dropped:,} bytes were dropped here: {cause}.\n".encode())
                self._dropped = 0
            written = os.write(self.file, self._unwritten[:most])
        self._unwritten = self._unwritten[written:]
        return written
