"""Empties the outbox. Each channel is served apart, and on threads of its own, so a dead one holds up nothing."""

import asyncio
import logging
import threading
from concurrent.futures import Future
from contextlib import suppress

from rota._errors import RotaError
from rota._model.notices import CHANNELS, NoticeSettings
from rota._server.control.controller import Controller
from rota._server.control.loop import ControlLoop
from rota._server.notices.delivery import DeliveryError, deliver
from rota._server.notices.posting import Postroom
from rota._server.notices.texts import Message, message_of
from rota._store.store import Store

logger = logging.getLogger(__name__)

_LOOK_EVERY = 1.0  # seconds; chats also take about one message a second
_PAUSE_AFTER_FAULT = 10.0
_LONGEST_SEND = 25.0  # a server that answers a byte at a time never times out


async def carry_notices(control: ControlLoop, store: Store) -> None:
    """Until the server stops. A message that is on its way then is sent again by the next one."""
    postroom = Postroom(store)
    async with asyncio.TaskGroup() as group:
        rounds = [group.create_task(_serve(control, postroom, channel)) for channel in CHANNELS]
        await control.stopped.wait()
        for each in rounds:
            each.cancel()


async def try_to_send(settings: NoticeSettings, channel: str, message: Message) -> str | None:
    """Why it failed, if it did."""
    sent: Future[None] = Future()
    sent.set_running_or_notify_cancel()

    def send() -> None:
        try:
            deliver(settings, channel, message)
        except Exception as error:
            sent.set_exception(error)
        else:
            sent.set_result(None)

    threading.Thread(target=send, name="notice", daemon=True).start()  # a pool's thread would hold up the exit
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(sent), _LONGEST_SEND)
            return None
    except DeliveryError as error:
        return str(error)
    except Exception as error:  # its words might hold a secret
        return f"Sending by {channel} met an error of Rota's own: {type(error).__name__}."
    return f"Sending by {channel} took more than {_LONGEST_SEND:.0f} seconds."


async def _serve(control: ControlLoop, postroom: Postroom, channel: str) -> None:
    while True:
        await asyncio.sleep(_LOOK_EVERY)
        try:
            await _send_next(control, postroom, channel)
        except Exception as error:
            if not control.stopped.is_set():
                logger.error("Notices are held up. %s", error, exc_info=not isinstance(error, RotaError))
            await asyncio.sleep(_PAUSE_AFTER_FAULT)


async def _send_next(control: ControlLoop, postroom: Postroom, channel: str) -> None:
    cluster, parcel = await control.call(
        lambda now: (now.setup.cluster, postroom.next_parcel(now.setup.cluster.notices, channel, now.now()))
    )
    if parcel:
        error = await try_to_send(cluster.notices, channel, message_of(parcel.bundle, cluster.name))

        def settle(controller: Controller) -> None:
            postroom.settle(parcel, error, controller.now())

        await control.call(settle)
