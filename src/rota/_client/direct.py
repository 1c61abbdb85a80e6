"""Plain HTTP to a server on this machine, over `http.client`.

httpx's own transport takes a quarter of a submission's processor time, and is slow to import. Only TLS and
proxies need it.
"""

import http.client
import select
import time
from contextlib import suppress
from typing import Any

import httpx

_LONGEST_IDLE = 4.0  # seconds; the server hangs up after 5, and a request must not cross with that


class DirectClient:
    """As much of `httpx.Client` as a `Connection` uses, with the same errors. Any thread may call."""

    def __init__(self) -> None:
        self._idle: list[tuple[http.client.HTTPConnection, float]] = []  # each with when it was last used

    def request(self, method: str, url: str, *, timeout: httpx.Timeout, **options: Any) -> httpx.Response:
        request = httpx.Request(method, url, **options)
        line = self._reuse() or _connect(request.url, timeout.connect)
        try:
            line.sock.settimeout(timeout.read)
            answer = _exchange(line, request)
            response = httpx.Response(
                answer.status, headers=answer.getheaders(), content=answer.read(), request=request
            )
        except BaseException as error:
            line.close()
            if isinstance(error, TimeoutError):
                raise httpx.ReadTimeout(str(error)) from error
            if isinstance(error, OSError | http.client.HTTPException):
                raise httpx.ReadError(str(error) if isinstance(error, OSError) else "it broke off") from error
            raise
        if not answer.will_close:
            self._idle.append((line, time.monotonic()))
        return response

    def close(self) -> None:
        while line := self._reuse():
            line.close()

    def _reuse(self) -> http.client.HTTPConnection | None:
        while True:
            try:
                line, used_at = self._idle.pop()
            except IndexError:
                return None
            hung_up = select.poll()
            hung_up.register(line.sock, select.POLLIN)
            if time.monotonic() - used_at < _LONGEST_IDLE and not hung_up.poll(0):
                return line
            line.close()


def _connect(url: httpx.URL, patience: float | None) -> http.client.HTTPConnection:
    line = http.client.HTTPConnection(url.host, url.port or http.client.HTTP_PORT, timeout=patience)
    try:
        line.connect()
    except OSError as error:
        raise httpx.ConnectError(str(error)) from error
    return line


def _exchange(line: http.client.HTTPConnection, request: httpx.Request) -> http.client.HTTPResponse:
    try:
        # A body that is too large is refused before all of it is sent, and the refusal can still be read.
        with suppress(BrokenPipeError, ConnectionResetError):
            line.request(request.method, request.url.raw_path.decode(), request.content or None, request.headers)
    except ValueError as error:
        raise httpx.LocalProtocolError("a header has a character that none may have") from error
    return line.getresponse()
