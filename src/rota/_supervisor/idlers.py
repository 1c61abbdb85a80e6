"""Supervisors whose short run is over, and that wait a moment for another. A fork costs more than such a run.

An idler offers the launcher one end of a new socket, and leaves if nothing comes by it. So it says that it has taken
an order before it acts on it, and an order that nobody took can be given again.
"""

import _socket  # the socket module would add half a megabyte to every supervisor
import select
import sys
from contextlib import closing, suppress

_PATIENCE_MS = 1000
_TAKEN = b"+"
_CHUNK = 1 << 16
_DESCRIPTOR_SIZE = 4


class Idlers:
    """The launcher makes it, and its supervisors inherit it."""

    def __init__(self) -> None:
        offers, offering = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_DGRAM | _socket.SOCK_NONBLOCK)
        self._offers, self._offering = offers, offering
        self.descriptor = offering.fileno()  # the one that a supervisor keeps open

    def give(self, order: bytes, cue: int) -> bytes | None:
        """For the launcher. The answer of the idler that took the order, or None if none did."""
        while (descriptor := self._next_offer()) is not None:
            answer = b""
            with suppress(OSError), closing(_socket.socket(fileno=descriptor)) as line:
                if rest := order[_send(line, order, cue) :]:
                    line.sendall(rest, _socket.MSG_NOSIGNAL)
                line.shutdown(_socket.SHUT_WR)
                while chunk := line.recv(_CHUNK):
                    answer += chunk
            if answer:
                return answer.removeprefix(_TAKEN)
        return None

    def wait_for_order(self) -> tuple[bytes, int, int] | None:
        """For a supervisor. An order, its cue, and the descriptor to answer on; or None if it is not needed."""
        own, offered = _socket.socketpair()
        with suppress(OSError), closing(own):
            with closing(offered):
                _send(self._offering, b"?", offered.fileno())
            poll = select.poll()
            poll.register(own, select.POLLIN)
            order, cue = _receive(own) if poll.poll(_PATIENCE_MS) else (b"", None)
            if cue is not None:
                while chunk := own.recv(_CHUNK):
                    order += chunk
                own.send(_TAKEN, _socket.MSG_NOSIGNAL)
                return order, cue, own.detach()
        return None

    def _next_offer(self) -> int | None:
        with suppress(OSError):
            return _receive(self._offers)[1]
        return None


def _send(socket: _socket.socket, data: bytes, descriptor: int) -> int:
    rights = _socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor.to_bytes(_DESCRIPTOR_SIZE, sys.byteorder)
    return socket.sendmsg([data], [rights], _socket.MSG_NOSIGNAL)


def _receive(socket: _socket.socket) -> tuple[bytes, int | None]:
    data, rights, _, _ = socket.recvmsg(_CHUNK, _socket.CMSG_SPACE(_DESCRIPTOR_SIZE), _socket.MSG_CMSG_CLOEXEC)
    return data, int.from_bytes(rights[0][2], sys.byteorder) if rights else None
