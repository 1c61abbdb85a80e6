"""The server as a process: it claims a home, opens what it needs, and serves until it is told to stop."""

import asyncio
import logging
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from rota._api.records import Farewell
from rota._api.startup import Settings, StartRequest
from rota._home import Home
from rota._server.config.setup import Setup
from rota._server.control.controller import Controller
from rota._server.control.loop import ControlLoop
from rota._server.monitoring.sampler import sample_gpus
from rota._server.notices.courier import carry_notices
from rota._server.process.chores import keep_books, keep_dates, keep_tidy
from rota._server.process.engines import engine_for, setup_for
from rota._server.process.heap import keep_heap
from rota._server.process.http_server import http_server
from rota._server.process.leadership import Leadership
from rota._server.process.listening import Listener
from rota._server.process.logs import log_to_stderr
from rota._server.process.signals import stop_on_signals
from rota._server.process.standby import come_to_lead, while_leading
from rota._server.process.warm_links import WarmLinks
from rota._server.retention.passes import keep_pruning
from rota._server.web.app import create_app
from rota._server.web.counting import counting

logger = logging.getLogger(__name__)


def serve(home: Home, request: StartRequest, on_ready: Callable[[], None]) -> Farewell | None:
    """Serve until `rota down`, SIGINT, SIGTERM or SIGHUP. None if it only ever stood by.

    `on_ready` runs on a thread of its own.
    """
    os.chdir("/")  # so that no folder is kept busy
    log_to_stderr(request.log_format, home.server_log)
    setup = None if request.settings is None else setup_for(request.settings)  # may refuse, so it comes first
    with ExitStack() as stack:
        stack.enter_context(home.claim())
        listener = stack.enter_context(closing(Listener(home, request.listening, request.port)))
        leadership = stack.enter_context(Leadership(home, request.database))

        def publish(standby: bool) -> None:
            is_news = home.address() is None  # a standby that takes over has been ready once already
            listener.publish(standby)
            if is_news:
                on_ready()

        as_standby = partial(publish, standby=True)
        links, http_for = stack.enter_context(closing(WarmLinks())), partial(http_server, listener)
        if not come_to_lead(home, leadership, request, listener.socket, http_for, as_standby, links):
            return None
        store = leadership.store
        if setup is None:
            earlier = store.last_setup()
            setup = setup_for(Setup.from_dict(earlier).settings if earlier else Settings())
        executor, caretaker = engine_for(setup, home, store, request.engine, links.if_connected)
        controller = Controller(setup, store, executor, caretaker, time.time)

        def announce() -> None:
            logger.info("Serving %s at %s.", controller.setup.cluster.name, listener.url)
            publish(standby=False)

        return asyncio.run(_serve(controller, leadership, listener, home, announce))


async def _serve(
    controller: Controller, leadership: Leadership, listener: Listener, home: Home, announce: Callable[[], None]
) -> Farewell:
    with closing(ControlLoop(controller)) as control:
        await control.start()
        stop_on_signals(control.stop)
        app = create_app(control, controller.store, home)
        http = http_server(listener, while_leading(counting(app, controller.tallies), leadership, control.stop))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(http.serve([listener.socket]))
            tasks.create_task(control.keep_time())
            tasks.create_task(keep_heap(control))
            tasks.create_task(keep_books(control))
            tasks.create_task(keep_tidy(control))
            tasks.create_task(keep_pruning(control, controller, home.repairs))
            tasks.create_task(keep_dates(control, app.state.people))
            tasks.create_task(sample_gpus(control, controller))
            tasks.create_task(carry_notices(control, controller.store))
            await asyncio.to_thread(announce)  # the socket already listens, so no early request is refused
            await control.stopped.wait()
            http.should_exit = True
        logger.info("Stopped.")
        return await control.stop()
