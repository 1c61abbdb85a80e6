"""The machine's TCP sockets, as /proc shows them."""

import _socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

Address = tuple[str, int]

_TABLES = {"/proc/net/tcp": _socket.AF_INET, "/proc/net/tcp6": _socket.AF_INET6}
_LISTENING = "0A"


@dataclass(frozen=True)
class Socket:
    local: Address
    remote: Address
    uid: int
    inode: int  # 0 once no process has it, and then the uid means nothing


def listeners(port: int) -> list[Socket]:
    # Each table begins with them, and the rest may be long.
    return [
        _parse(row, family)
        for path, family in _TABLES.items()
        for row in takewhile(lambda row: row[3] == _LISTENING, _rows(path))
        if row[1].endswith(f":{port:04X}")
    ]


def owner(local: Address, remote: Address) -> int | None:
    """The user id of one end of a connection, or None if no process on this machine has it open."""
    for path, family in _TABLES.items():
        for row in _rows(path):
            if row[1].endswith(f":{local[1]:04X}"):
                found = _parse(row, family)
                if (found.local, found.remote) == (local, remote) and found.inode:
                    return found.uid
    return None


def _rows(path: str) -> Iterator[list[str]]:
    with suppress(FileNotFoundError), Path(path).open("rb") as table:  # a kernel may have no IPv6
        next(table)
        yield from (line.decode().split() for line in table)


def _parse(row: list[str], family: int) -> Socket:
    return Socket(_address(row[1], family), _address(row[2], family), int(row[7]), int(row[9]))


def _address(text: str, family: int) -> Address:
    """The host is written as 32-bit words in the machine's own byte order."""
    host, port = text.split(":")
    packed = b"".join(struct.pack("=I", int(host[at : at + 8], 16)) for at in range(0, len(host), 8))
    name = _socket.inet_ntop(family, packed)
    return name.removeprefix("::ffff:") if "." in name else name, int(port, 16)
