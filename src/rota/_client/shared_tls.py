"""A TLS socket that one thread may read while another writes, as the WebSocket library does."""

import select
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

# Either thread's call may take in the bytes that the other waits for, so a waiting thread tries again this often.
_RETRY_SECONDS = 0.25


class SharedSocket(ssl.SSLSocket):
    """OpenSSL allows one call at a time on a connection. So calls take turns and never block, and wait outside."""

    _turn: threading.Lock
    _patience: float | None

    def do_handshake(self, block: bool = False) -> None:
        super().do_handshake(block)
        self._turn, self._patience = threading.Lock(), self.gettimeout()
        super().settimeout(0)

    def settimeout(self, value: float | None) -> None:
        if hasattr(self, "_turn"):
            self._patience = value
        else:
            super().settimeout(value)

    def recv(self, buflen: int = 1024, flags: int = 0) -> bytes:
        return self._in_turn(partial(super().recv, buflen, flags))

    def sendall(self, data: Any, flags: int = 0) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._in_turn(partial(self.send, rest, flags)) :]

    def _in_turn(self, call: Callable[[], T]) -> T:
        began = time.monotonic()
        while True:
            try:
                with self._turn:
                    return call()
            except (ssl.SSLWantReadError, ssl.SSLWantWriteError) as wanted:
                if self._patience is not None and time.monotonic() - began > self._patience:
                    raise TimeoutError("timed out") from None
                self._await(select.POLLIN if isinstance(wanted, ssl.SSLWantReadError) else select.POLLOUT)

    def _await(self, event: int) -> None:
        poll = select.poll()
        with suppress(ValueError):  # it was closed meanwhile, as the next call will say
            poll.register(self, event)
            poll.poll(1000 * _RETRY_SECONDS)
