"""The server as a process: it claims a home, opens what it needs, and serves until it is told to stop."""

import asyncio
import logging
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

import uvicorn

from rota._api.records import Farewell
from rota._api.startup import Settings, StartRequest
from rota._errors import InputError, RotaError
from rota._executors.folders import highest_job_in
from rota._home import Address, Home
from rota._server.app import create_app
from rota._server.control_loop import ControlLoop
from rota._server.controller import Controller
from rota._server.engines import engine_for, setup_for
from rota._server.intake import Caller
from rota._server.setup import Setup
from rota._store.database import open_database
from rota._store.store import Store

logger = logging.getLogger(__name__)

_HOST = "127.0.0.1"
_DRAIN_SECONDS = 5  # for requests in flight as the server stops


def serve(home: Home, request: StartRequest, on_ready: Callable[[], None]) -> Farewell:
    """Serve until `rota down`, SIGINT, SIGTERM or SIGHUP. `on_ready` runs on a thread of its own."""
    os.chdir("/")  # so that no folder is kept busy
    _log_to_stderr()
    setup = None if request.settings is None else setup_for(request.settings)  # may refuse, so it comes first
    with ExitStack() as stack:
        stack.enter_context(home.claim())
        store = stack.enter_context(closing(_open_store(home)))
        if setup is None:
            earlier = store.last_setup()
            setup = setup_for(Setup.from_dict(earlier).settings if earlier else Settings())
        port = home.chosen_port() if request.port is None else request.port
        listener = stack.enter_context(_listen(port))
        executor, caretaker = engine_for(setup, home, store, request.engine)
        controller = Controller(setup, store, executor, caretaker, time.time)

        def announce() -> None:
            home.choose_port(port)
            url = f"http://{_HOST}:{listener.getsockname()[1]}"
            home.publish(Address(url, os.getpid(), controller.setup.settings.fingerprint))
            logger.info("Serving %s at %s.", controller.setup.cluster.name, url)
            on_ready()

        return asyncio.run(_serve(controller, listener, home.ensure_token(), announce))


async def _serve(controller: Controller, listener: socket.socket, token: str, announce: Callable[[], None]) -> Farewell:
    with closing(ControlLoop(controller)) as control:
        await control.start()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # heed nohup
                asyncio.get_running_loop().add_signal_handler(number, control.stop)
        http = _HttpServer(
            uvicorn.Config(
                create_app(control, token, Caller.owner()),
                log_config=None,
                access_log=False,
                lifespan="off",
                ws="websockets-sansio",
                proxy_headers=False,
                timeout_graceful_shutdown=_DRAIN_SECONDS,
            )
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(http.serve([listener]))
            tasks.create_task(control.keep_time())
            await asyncio.to_thread(announce)  # the socket already listens, so no early request is refused
            await control.stopped.wait()
            http.should_exit = True
        logger.info("Stopped.")
        return await control.stop()


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals alone: Uvicorn would first wait out every request that is waiting for news."""
        yield


def _open_store(home: Home) -> Store:
    last_to_run = highest_job_in(home.runs)
    if last_to_run and not home.database.exists():
        raise RotaError(
            f"The database {home.database} is missing, though jobs have run here. "
            f"Restore it from a backup, or move {home.path} aside to start afresh."
        )
    store = Store(open_database(home.database))
    # A database that is new, or from a backup, would give new jobs the ids, and so the results, of old ones.
    store.skip_job_ids(through=last_to_run)
    return store


def _listen(port: int) -> socket.socket:
    # Naming TCP makes asyncio turn Nagle's algorithm off, which would add 40 ms to each answer.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((_HOST, port))
        listener.listen()
    except OSError as error:
        listener.close()
        raise InputError(
            f"Cannot listen on port {port}: {error.strerror}. Use `rota up --port 0` for any free one."
        ) from error
    return listener


def _log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("rota").setLevel(logging.INFO)
