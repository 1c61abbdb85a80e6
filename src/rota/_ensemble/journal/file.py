"""The journal on disk: a line that names the format, then checksummed records, only ever appended."""

import fcntl
import os
import re
import stat
import struct
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from rota._disk import open_private, try_lock
from rota._errors import InputError, RotaError

VERSION = 1
_TITLE = b"rota ensemble journal, format %d\n" % VERSION
_ANY_TITLE = re.compile(rb"rota ensemble journal, format (\d+)\n")
_MARK = b"\xf7RJ"
_HEAD = struct.Struct("<3sBQI")  # mark, kind, length and checksum of the body
_HEAD_SIZE = _HEAD.size + 4  # then its own checksum, so that a damaged length is never believed
_SEARCH_BLOCK = 1 << 20
_BETWEEN_SYNCS = 1.0  # seconds
_READERS_PATIENCE = 0.5  # a reader holds the lock for an instant, to see whether a run does


class JournalFile:
    """Read only."""

    def __init__(self, path: Path, flags: int = os.O_RDONLY) -> None:
        self.path = path
        try:
            self._fd = open_private(path, flags | os.O_NONBLOCK)  # opening a pipe must not hang
        except OSError as error:
            raise InputError(f"Cannot open the journal {path}: {error.strerror}.") from None
        self.end = len(_TITLE)  # of the last whole record read or written
        try:
            self._check()
        except BaseException:
            os.close(self._fd)
            raise

    def _check(self) -> None:
        facts = os.fstat(self._fd)
        start = os.pread(self._fd, 64, 0) if stat.S_ISREG(facts.st_mode) else None
        if start is None or not (start.startswith(_TITLE) or _TITLE.startswith(start)):
            if start and (other := _ANY_TITLE.match(start)):
                raise InputError(f"The journal {self.path} has format {int(other[1])}; this Rota reads {VERSION}.")
            raise InputError(f"{self.path} is not an ensemble's journal. It was left alone; choose another path.")
        if facts.st_uid not in (0, os.geteuid()):  # reading a pickle can run its author's code
            raise InputError(f"The journal {self.path} belongs to another user.")

    def records(self) -> Iterator[tuple[int, int, bytes]]:
        """The offset, kind and body of each, up to a torn end if there is one."""
        size = os.fstat(self._fd).st_size
        self.end = len(_TITLE)
        while self.end < size:
            offset = self.end
            kind, body, after = self._read(offset, size)
            if body is None:
                if self._has_record_between(after, size):
                    raise InputError(
                        f"The journal {self.path} is damaged at byte {offset}, and was left alone. Delete it to "
                        f"start again, or keep what comes before the damage: truncate -s {offset} {self.path}"
                    )
                return
            self.end = after
            yield offset, kind, body

    def body_at(self, offset: int) -> bytes:
        body = self._read(offset, self.end)[1]
        if body is None:
            raise RotaError(f"The journal {self.path} was changed at byte {offset} while it was in use.")
        return body

    def is_in_use(self) -> bool:
        if not try_lock(self._fd, fcntl.LOCK_SH):
            return True
        fcntl.flock(self._fd, fcntl.LOCK_UN)
        return False

    def close(self) -> None:
        os.close(self._fd)

    def _read(self, offset: int, size: int) -> tuple[int, bytes | None, int]:
        """The kind, the body unless it is damaged, and the first place where another record could begin."""
        head = os.pread(self._fd, _HEAD_SIZE, offset)
        if len(head) < _HEAD_SIZE or crc32(head[:-4]).to_bytes(4, "little") != head[-4:]:
            return 0, None, offset + 1
        _, kind, length, checksum = _HEAD.unpack_from(head)
        start = offset + _HEAD_SIZE
        if start + length > size:
            return kind, None, size
        body = os.pread(self._fd, length, start)
        while len(body) < length and (more := os.pread(self._fd, length - len(body), start + len(body))):
            body += more  # Linux reads 2 GiB at a time
        return kind, body if crc32(body) == checksum else None, start + length

    def _has_record_between(self, start: int, size: int) -> bool:
        for base in range(start, size, _SEARCH_BLOCK):
            block = os.pread(self._fd, _SEARCH_BLOCK + len(_MARK), base)
            if any(self._read(base + mark.start(), size)[1] is not None for mark in re.finditer(_MARK, block)):
                return True
        return False


class JournalWriter(JournalFile):
    """The one writer. Read `records` to their end before the first `append`."""

    def __init__(self, path: Path) -> None:
        with suppress(OSError):  # opening it says what is wrong
            path.parent.mkdir(parents=True, exist_ok=True)
        super().__init__(path, os.O_RDWR | os.O_CREAT)
        if not try_lock(self._fd, fcntl.LOCK_EX, _READERS_PATIENCE):
            super().close()
            raise InputError(f"Another run is using the journal {path}.")
        self._closing = threading.Event()
        self._begun = False
        self._sync_error: OSError | None = None
        self._syncer = threading.Thread(target=self._keep_syncing, name="rota-journal", daemon=True)
        self._syncer.start()

    def append(self, kind: int, *parts: bytes) -> None:
        """Once it returns, the record survives a kill; within about a second, a loss of power too."""
        checksum = 0
        for part in parts:
            checksum = crc32(part, checksum)
        head = _HEAD.pack(_MARK, kind, sum(map(len, parts)), checksum)
        record = b"".join([head, crc32(head).to_bytes(4, "little"), *parts])
        try:
            if self._sync_error:
                raise self._sync_error
            if not self._begun:
                self._begin()
            self._write(record, self.end)
        except OSError as error:
            with suppress(OSError):
                os.ftruncate(self._fd, self.end)
            raise RotaError(
                f"Cannot write the journal {self.path}: {error.strerror}. "
                "What it holds is safe: put that right, then run again to resume."
            ) from None
        self.end += len(record)

    def close(self) -> None:
        self._closing.set()
        self._syncer.join()
        fcntl.flock(self._fd, fcntl.LOCK_UN)  # a child that the program forked may still have it open
        super().close()

    def _begin(self) -> None:
        if os.fstat(self._fd).st_size < len(_TITLE):
            self._write(_TITLE, 0)
        os.ftruncate(self._fd, self.end)  # drops a torn end
        self._begun = True

    def _write(self, data: bytes, offset: int) -> None:
        written = 0
        while written < len(data):
            written += os.pwrite(self._fd, memoryview(data)[written:], offset + written)

    def _keep_syncing(self) -> None:
        """In a thread, so that workers never wait for the disk."""
        synced, last = 0, False
        while not last:
            last = self._closing.wait(_BETWEEN_SYNCS)
            if self._begun and synced != self.end:
                synced = self.end
                try:
                    os.fdatasync(self._fd)
                except OSError as error:
                    self._sync_error = error
