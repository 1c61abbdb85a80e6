"""Frames on the socket between a manager and the process that speaks Ray for it, which never opens a message."""

import pickle
import socket
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rota._ensemble.frames import LENGTH, framed, take_whole

if TYPE_CHECKING:
    import asyncio

MAIL = "mail"  # then the other manager's name, and the pickled message
CRASH = "crash"  # then the error that ends a manager
Frame = tuple[Any, ...]
_READ_BYTES = 1 << 18


def encoded(*frame: Any) -> bytes:
    return framed(frame)


def opened(frames: list[Frame]) -> list[Any]:
    """The mail among them."""
    return [pickle.loads(frame[2]) for frame in frames if frame[0] == MAIL]


async def next_frame(reader: "asyncio.StreamReader") -> Frame | None:
    """None once the other end has gone."""
    try:
        (length,) = LENGTH.unpack(await reader.readexactly(LENGTH.size))
        frame: Frame = pickle.loads(await reader.readexactly(length))
    except (EOFError, OSError):
        return None
    return frame


class SocketMail:
    """A manager's end. The other end reads all the time, so sending waits for no other manager."""

    def __init__(self, link: socket.socket) -> None:
        self._link = link
        self._unread = bytearray()

    def fileno(self) -> int:
        return self._link.fileno()

    def send(self, to: str, message: Any) -> None:
        self.put(MAIL, to, pickle.dumps(message, pickle.HIGHEST_PROTOCOL))

    def receive(self) -> list[Any]:
        return opened(self.take())

    def put(self, *frame: Any) -> None:
        with suppress(OSError):  # reading will show that it has gone
            self._link.sendall(encoded(*frame), socket.MSG_NOSIGNAL)

    def take(self) -> list[Frame]:
        """The frames that have come whole, without waiting."""
        try:
            chunk = self._link.recv(_READ_BYTES, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return []
        except OSError:
            chunk = b""
        if not chunk:
            raise EOFError
        self._unread += chunk
        return take_whole(self._unread)

    def first_frame(self) -> Frame:
        """Waits for it, and reads no further."""
        (length,) = LENGTH.unpack(self._exactly(LENGTH.size))
        frame: Frame = pickle.loads(self._exactly(length))
        return frame

    def _exactly(self, count: int) -> bytearray:
        found = bytearray()
        while len(found) < count:
            try:
                chunk = self._link.recv(count - len(found))
            except OSError:
                chunk = b""
            if not chunk:
                raise EOFError
            found += chunk
        return found
