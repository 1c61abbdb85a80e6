"""Frames on the socket between a manager and the process that speaks Ray for it, which never opens a message."""

import pickle
import socket
import struct
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import asyncio

MAIL = "mail"  # then the other manager's name, and the pickled message
CRASH = "crash"  # then the error that ends a manager
Frame = tuple[Any, ...]
_LENGTH = struct.Struct("!Q")
_READ_BYTES = 1 << 18


def encoded(*frame: Any) -> bytes:
    body = pickle.dumps(frame, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(body)) + body


def opened(frames: list[Frame]) -> list[tuple[str, Any]]:
    """The senders and messages among them."""
    return [(frame[1], pickle.loads(frame[2])) for frame in frames if frame[0] == MAIL]


async def next_frame(reader: "asyncio.StreamReader") -> Frame | None:
    """None once the other end has gone."""
    try:
        (length,) = _LENGTH.unpack(await reader.readexactly(_LENGTH.size))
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

    def receive(self) -> list[tuple[str, Any]]:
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
        frames = []
        while len(self._unread) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self._unread)[0]
            if len(self._unread) < end:
                break
            frames.append(pickle.loads(self._unread[_LENGTH.size : end]))
            del self._unread[:end]
        return frames

    def first_frame(self) -> Frame:
        """Waits for it, and reads no further."""
        (length,) = _LENGTH.unpack(self._exactly(_LENGTH.size))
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
