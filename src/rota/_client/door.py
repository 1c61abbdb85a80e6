"""Runs a command inside a job, through the server and the door of the job's supervisor."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.http11 import Response
from websockets.sync.client import ClientConnection, connect

from rota._api import PREFIX
from rota._client.connection import Connection, within_limits
from rota._client.shared_tls import SharedSocket
from rota._errors import InputError, RotaError, UnreachableError
from rota._supervisor.inside import frames
from rota._supervisor.inside.frames import CHUNK, Kind

Sink = Callable[[bytes], object]

_OPEN_SECONDS = 60.0  # the server asks the node before it answers
_CLOSE_SECONDS = 2.0


def run_inside(
    connection: Connection,
    path: str,
    command: Sequence[str],
    stdin: Iterable[bytes],
    stdout: Sink | None,
    stderr: Sink | None,
) -> int:
    if isinstance(command, str) or not command:
        raise InputError("The command must be a list of words, with the program first.")
    request = frames.request("exec", command=list(command))
    if len(request) > frames.LARGEST:
        raise InputError("The command is longer than any that Linux can run.")
    with opened(connection, path) as socket:
        feeder = _Feeder(socket, stdin)
        try:
            _send(socket, request)
            for kind, content in _received(socket):
                match kind:
                    case Kind.ACCEPTED:
                        feeder.start()
                    case Kind.OUTPUT | Kind.ERRORS:
                        if sink := stdout if kind == Kind.OUTPUT else stderr:
                            sink(content)
                        _send(socket, frames.frame(Kind.TAKEN, b"%d" % len(content)))
                    case Kind.TAKEN:
                        feeder.note_taken(int(content))
                    case Kind.EXITED:
                        return int(content)
                    case Kind.REFUSED:
                        raise RotaError(content.decode(errors="replace"))
        finally:
            feeder.stop()
        raise feeder.error or RotaError(
            "The command was cut off: the attempt ended, or the connection to its node or to the server did."
        )


class _Feeder(threading.Thread):
    """Sends the input no faster than the command takes it. A daemon, as it may be waiting for a keyboard."""

    def __init__(self, socket: ClientConnection, chunks: Iterable[bytes]) -> None:
        super().__init__(name="rota-exec-input", daemon=True)
        self.error: Exception | None = None
        self._socket = socket
        self._chunks = chunks
        self._untaken = 0
        self._over = False
        self._changed = threading.Condition()

    def note_taken(self, count: int) -> None:
        with self._changed:
            self._untaken -= count
            self._changed.notify()

    def stop(self) -> None:
        with self._changed:
            self._over = True
            self._changed.notify()

    def run(self) -> None:
        try:
            for piece in (chunk[at : at + CHUNK] for chunk in self._chunks for at in range(0, len(chunk), CHUNK)):
                with self._changed:
                    self._changed.wait_for(lambda: self._over or self._untaken < frames.WINDOW)
                    if self._over:
                        return
                    self._untaken += len(piece)
                _send(self._socket, frames.frame(Kind.INPUT, piece))
            _send(self._socket, frames.frame(Kind.INPUT))
        except Exception as error:  # the command must not take half of its input for all of it
            self.error = error
            self._socket.close()


class _RefusedError(Exception):
    def __init__(self, answer: Response) -> None:
        self.answer = answer


class _NeverRedirected(ClientConnection):
    """The library would follow a redirect, and Rota contacts no address that it was not given."""

    def handshake(self, *arguments: Any, **options: Any) -> None:
        try:
            super().handshake(*arguments, **options)
        except InvalidStatus as error:
            raise _RefusedError(error.response) from None


@contextmanager
def opened(connection: Connection, path: str) -> Iterator[ClientConnection]:
    with ExitStack() as stack:
        yield within_limits(lambda: _open(stack, connection, path))


def _open(stack: ExitStack, connection: Connection, path: str) -> ClientConnection:
    target = connection.target()
    scheme, _, rest = target.url.partition("://")
    tls = target.tls() if scheme.lower() == "https" else None
    if tls:
        tls.sslsocket_class = SharedSocket
    try:
        return stack.enter_context(
            connect(
                f"{'wss' if tls else 'ws'}://{rest}{PREFIX}{path}",
                additional_headers={"Authorization": f"Bearer {target.token}"},
                ssl=tls,
                proxy=None if target.direct else True,
                create_connection=_NeverRedirected,
                compression=None,
                open_timeout=_OPEN_SECONDS,
                close_timeout=_CLOSE_SECONDS,
                max_size=None,
                max_queue=None,  # the window bounds it, and pings must be answered while the caller is slow
            )
        )
    except _RefusedError as error:
        answer = error.answer
        raise connection.refusal(answer.status_code, answer.headers, bytes(answer.body), target.url) from None
    except (OSError, WebSocketException) as error:
        raise UnreachableError(f"No answer from the server at {target.url}: {str(error).rstrip('.')}.") from error


def _send(socket: ClientConnection, data: bytes) -> None:
    with suppress(ConnectionClosed):  # what came before the end may not have been read yet
        socket.send(data)


def _received(socket: ClientConnection) -> Iterator[tuple[int, bytes]]:
    reader = frames.Reader()
    with suppress(ConnectionClosed):
        while True:
            reader.feed(socket.recv(decode=False))
            while received := reader.next():
                yield received
