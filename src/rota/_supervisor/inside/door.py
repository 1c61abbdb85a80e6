"""A Unix socket in the run's folder, through which the job's owner reaches into the run.

Only the supervisor's account can open it, and the server decides whom to let through. Each visitor gets a process
of its own, so that none can keep the supervisor from copying the log or stopping the job.
"""

import _socket  # the socket module would add half a megabyte to every supervisor
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from rota._supervisor import children
from rota._supervisor.inside.frames import Kind, frame
from rota._supervisor.records import RunFolder

if TYPE_CHECKING:
    import socket

_MOST_VISITORS = 64  # their relays count against none of the job's limits


class Door:
    def __init__(self, folder: RunFolder, serve_visitor: Callable[[int], None]) -> None:
        """`serve_visitor` is called in a new process, with a visitor's connection."""
        self._folder = folder
        self._serve_visitor = serve_visitor
        self.relays: set[int] = set()  # the supervisor removes those that it reaps
        folder.door.unlink(missing_ok=True)
        self._listener = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
        with _address(folder) as address:
            self._listener.bind(address)
        folder.door.chmod(0o600)
        self._listener.listen(_MOST_VISITORS)
        self._listener.setblocking(False)
        self.descriptor = self._listener.fileno()

    def admit(self) -> None:
        with suppress(OSError):
            connection, _ = self._listener._accept()  # type: ignore[attr-defined]
            try:
                if len(self.relays) < _MOST_VISITORS:
                    self.relays.add(children.start(lambda: self._serve_visitor(connection), keep=[connection]))
                else:
                    refusal = f"The job already has {_MOST_VISITORS} commands and forwards open on this node."
                    os.write(connection, frame(Kind.REFUSED, refusal.encode()))
            finally:
                os.close(connection)

    def close(self) -> None:
        self._listener.close()
        with suppress(OSError):
            self._folder.door.unlink()


def connect(folder: RunFolder) -> "socket.socket":
    """Raises OSError if the run is not running."""
    import socket

    connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    try:
        connection.setblocking(False)  # a full queue is an error, and not a wait without end
        with _address(folder) as address:
            connection.connect(address)
        connection.setblocking(True)
    except OSError:
        connection.close()
        raise
    return connection


@contextmanager
def _address(folder: RunFolder) -> Iterator[str]:
    """A socket's path may have only 107 bytes, and the folder's may be longer."""
    descriptor = os.open(folder.path, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{folder.door.name}"
    finally:
        os.close(descriptor)
