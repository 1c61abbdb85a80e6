"""Many TCP connections over one link. The client and the relay each have one end.

Each connection has a window of its own, so one that nobody reads holds up no other.
"""

import _socket
import select
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from rota._supervisor.inside.frames import CHUNK, NUMBER, Kind
from rota._supervisor.inside.link import Link

MOST_CONNECTIONS = 256
_WINDOW = 1 << 19
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


@dataclass
class Stream:
    socket: _socket.socket
    check: Callable[[], None] | None = None  # while it connects; called once it has, and may raise OSError
    unwritten: bytearray = field(default_factory=bytearray)
    untaken: int = 0
    reading: bool = True
    writing: bool = True
    more_to_come: bool = True


class Tunnel:
    def __init__(self, link: Link, on_frame: Callable[[int, bytes], None]) -> None:
        """`on_frame` is given every frame, after the tunnel has done its own part."""
        self.streams: dict[int, Stream] = {}
        self._link = link
        self._on_frame = on_frame

    def add(self, number: int, stream: Stream) -> None:
        stream.socket.setblocking(False)
        with suppress(OSError):
            stream.socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        self.streams[number] = stream

    def refuse(self, number: int, why: str) -> None:
        self._link.send(Kind.RESET, NUMBER.pack(number) + why.encode())
        self._reset(number)

    def close(self) -> None:
        for number in list(self.streams):
            self._reset(number)

    def serve(self, others: Sequence[int], timeout: float) -> set[int]:
        """Wait for something to relay, and relay it. Returns those of the other descriptors that can be read."""
        poll = select.poll()
        for descriptor in others:
            poll.register(descriptor, select.POLLIN)
        poll.register(self._link.descriptor, self._link.events())
        for stream in self.streams.values():
            if events := select.POLLIN * self._may_read(stream) | select.POLLOUT * self._must_write(stream):
                poll.register(stream.socket.fileno(), events)
        ready = {descriptor for descriptor, _ in poll.poll(1000 * timeout)}
        for number, stream in list(self.streams.items()):
            if stream.socket.fileno() in ready:
                try:
                    self._relay(number, stream)
                except OSError as error:
                    self.refuse(number, str(error) if stream.check else "")
        for kind, content in self._link.exchange():
            if kind in (Kind.DATA, Kind.PASSED, Kind.RESET):
                self._take(kind, NUMBER.unpack_from(content)[0], content[NUMBER.size :])
            self._on_frame(kind, content)
        return ready.intersection(others)

    def _may_read(self, stream: Stream) -> bool:
        return stream.reading and not stream.check and stream.untaken < _WINDOW and len(self._link.unsent) < _WINDOW

    @staticmethod
    def _must_write(stream: Stream) -> bool:
        return bool(stream.check or stream.unwritten or (stream.writing and not stream.more_to_come))

    def _relay(self, number: int, stream: Stream) -> None:
        tag = NUMBER.pack(number)
        if stream.check:
            stream.check()
            stream.check = None
        with suppress(BlockingIOError):
            if self._may_read(stream):
                data = stream.socket.recv(CHUNK)
                self._link.send(Kind.DATA, tag + data)
                stream.untaken += len(data)
                stream.reading = bool(data)
        with suppress(BlockingIOError):
            if stream.unwritten:
                written = stream.socket.send(stream.unwritten)
                del stream.unwritten[:written]
                self._link.send(Kind.PASSED, tag + NUMBER.pack(written))
        if stream.writing and not (stream.more_to_come or stream.unwritten):
            stream.writing = False
            with suppress(OSError):  # there may still be something to read
                stream.socket.shutdown(_socket.SHUT_WR)
        if not (stream.reading or stream.writing):
            self.streams.pop(number).socket.close()

    def _take(self, kind: int, number: int, content: bytes) -> None:
        if not (stream := self.streams.get(number)):
            return
        if kind == Kind.RESET:
            self._reset(number)
        elif kind == Kind.PASSED:
            stream.untaken -= NUMBER.unpack(content)[0]
        else:
            stream.unwritten += content
            stream.more_to_come &= bool(content)
            if len(stream.unwritten) > _WINDOW + CHUNK:
                self.refuse(number, "More was sent than the window allows.")

    def _reset(self, number: int) -> None:
        """A plain close would pass off half of a transfer as all of it."""
        if stream := self.streams.pop(number, None):
            with suppress(OSError):
                stream.socket.setsockopt(_socket.SOL_SOCKET, _socket.SO_LINGER, _RESET_ON_CLOSE)
            stream.socket.close()
