"""What passes through a supervisor's door. The server and the executor relay it unread.

A frame is a byte for its kind, four for its length, and that many more. The visitor opens with a REQUEST, whose
`service` says what it wants; docs/reference/api.md lists them. Frames of an unknown kind are skipped, so new services
and kinds need no new VERSION. That matters because a supervisor may be much older than the client.
"""

import json
import struct
from enum import IntEnum

VERSION = 1
LARGEST = 4 << 20  # bytes in a frame; a command line fits
CHUNK = 1 << 16
# Each side stops sending once this much is not yet TAKEN. A command or a person that reads nothing then clogs no
# connection on the way, so each still answers pings, and shows when the other end goes.
WINDOW = 1 << 20

SIZE = struct.Struct("!HH")  # of a terminal: rows, columns
NUMBER = struct.Struct("!I")  # of a forwarded connection, or of bytes
_HEADER = struct.Struct("!BI")


class Kind(IntEnum):
    # From the visitor
    REQUEST = 1  # JSON: version, service, and what that service needs
    INPUT = 2  # an empty one ends the input
    RESIZE = 3  # a SIZE
    OPEN = 4  # the NUMBER of a new forwarded connection
    # From the supervisor
    ACCEPTED = 64
    REFUSED = 65  # a sentence; the last frame
    OUTPUT = 66
    ERRORS = 67
    EXITED = 68  # in decimal, the status, with 128 + n for signal n; the last frame
    REPLAY = 69  # what a terminal showed before the visitor came
    # From either
    TAKEN = 128  # in decimal, how many more bytes of the other's streams have been passed on
    # From either, after the NUMBER of a forwarded connection
    DATA = 129  # an empty one ends that direction
    PASSED = 130  # the NUMBER of bytes more that have been passed on
    RESET = 131  # it has failed; a sentence may say why


def frame(kind: Kind, content: bytes = b"") -> bytes:
    return _HEADER.pack(kind, len(content)) + content


def request(service: str, **details: object) -> bytes:
    return frame(Kind.REQUEST, json.dumps({"version": VERSION, "service": service, **details}).encode())


class Reader:
    """Finds the frames in a stream, however it was cut up on the way."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def next(self) -> tuple[int, bytes] | None:
        """A kind and its content, or None until a whole frame has come. Raises ValueError for one too large."""
        if len(self._buffer) < _HEADER.size:
            return None
        kind, length = _HEADER.unpack_from(self._buffer)
        if length > LARGEST:
            raise ValueError(f"a frame is larger than {LARGEST:,} bytes")
        end = _HEADER.size + length
        if len(self._buffer) < end:
            return None
        content = bytes(self._buffer[_HEADER.size : end])
        del self._buffer[:end]
        return kind, content
