"""Frames over a connection that never makes its holder wait."""

import os
import select
from collections.abc import Iterator
from contextlib import suppress

from rota._supervisor.inside import frames
from rota._supervisor.inside.frames import Kind

_MOST_UNSENT = 8 << 20  # far more than any window allows, so the other end is ignoring the protocol


class Link:
    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self.descriptor = descriptor
        self.ended = False  # nothing more will come
        self.unsent = bytearray()
        self._reader = frames.Reader()

    def send(self, kind: Kind, content: bytes = b"") -> None:
        self.unsent += frames.frame(kind, content)
        self.ended |= len(self.unsent) > _MOST_UNSENT

    def events(self) -> int:
        """What to poll for before the next `exchange`."""
        return select.POLLIN | (select.POLLOUT if self.unsent else 0)

    def exchange(self) -> Iterator[tuple[int, bytes]]:
        """Send what can be sent, and yield the frames that have come. Raises ValueError for one too large."""
        self.flush()
        try:
            data = os.read(self.descriptor, 4 * frames.CHUNK)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self.ended |= not data
        self._reader.feed(data)
        yield from iter(self._reader.next, None)

    def flush(self) -> None:
        try:
            with suppress(BlockingIOError):
                if self.unsent:
                    del self.unsent[: os.write(self.descriptor, self.unsent)]
        except OSError:  # the other end's last words may still be there to read
            self.unsent.clear()

    def close(self) -> None:
        self.flush()
        os.close(self.descriptor)
