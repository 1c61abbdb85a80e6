"""Uvicorn, as Rota runs it."""

import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from rota._server.process.listening import Listener
from rota._server.web.dashboard import with_dashboard
from rota._server.web.origins import for_own_origin
from rota._server.web.sizes import LARGEST_BODY, LARGEST_HEAD

HEAD_SECONDS = 20.0

_DRAIN_SECONDS = 5  # for requests in flight as the server stops
_TICKS_BETWEEN_LOOKS = 10  # a second
_OPEN_FILES = 65_536


def http_server(listener: Listener, app: ASGIApp) -> uvicorn.Server:
    _allow_many_connections()
    return _HttpServer(
        uvicorn.Config(
            for_own_origin(with_dashboard(app), listener.hosts),
            log_config=None,
            access_log=False,
            lifespan="off",
            http=_Connection,
            ws="websockets-sansio",
            ws_max_size=2 * LARGEST_BODY,
            proxy_headers=False,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
            **listener.tls,
        )
    )


def _allow_many_connections() -> None:
    """The usual 1,024 files would be used up by a few users' waiting requests, and then the store could open none."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))


class _Connection(HttpToolsProtocol):
    """httptools is much the quicker of Uvicorn's parsers, but would keep a head without end in memory."""

    _held = 0  # bytes that have come since any were last passed on

    def data_received(self, data: bytes) -> None:
        self._held += len(data)
        super().data_received(data)
        # Twice, so that a head just too large is refused in Rota's own words.
        if self._held > 2 * LARGEST_HEAD and not self.transport.is_closing():
            self.send_400_response("The address and headers are too large.")

    def on_headers_complete(self) -> None:
        self._held = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held = 0
        super().on_body(body)


class _HttpServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._idle_since: dict[tuple[object, object], float] = {}  # by connection and its last request

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals alone: Uvicorn would first wait out every request that is waiting for news."""
        yield

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_BETWEEN_LOOKS == 0:
            self._drop_dawdlers(time.monotonic())
        return await super().on_tick(counter)

    def _drop_dawdlers(self, now: float) -> None:
        """Uvicorn waits for ever for a first request, and for the end of any head that has begun."""
        earlier, self._idle_since = self._idle_since, {}
        for connection in list(self.server_state.connections):
            last = getattr(connection, "cycle", False)  # a WebSocket has none
            if last is None or getattr(last, "response_complete", False):
                since = self._idle_since[connection, last] = earlier.get((connection, last), now)
                if now - since >= HEAD_SECONDS:
                    connection.transport.close()
