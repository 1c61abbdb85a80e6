"""Empties the outbox. Each channel is served apart, and on threads of its own, so a dead one holds up nothing."""

import asyncio
from functools import partial

from rota._model.cluster import ClusterSpec
from rota._model.notices import CHANNELS, NoticeSettings
from rota._server.control.background import on_own_thread, repeat
from rota._server.control.controller import Controller
from rota._server.control.loop import ControlLoop
from rota._server.notices.delivery import DeliveryError, deliver
from rota._server.notices.posting import Parcel, Postroom
from rota._server.notices.texts import Message, message_of
from rota._store.store import Store

_LOOK_EVERY = 1.0  # seconds; chats also take about one message a second
_LONGEST_SEND = 25.0  # a server that answers a byte at a time never times out


async def carry_notices(control: ControlLoop, store: Store) -> None:
    """Until the server stops. A message that is on its way then is sent again by the next one."""
    postroom = Postroom(store)
    async with asyncio.TaskGroup() as group:
        senders = (partial(_send_next, control, postroom, channel) for channel in CHANNELS)
        rounds = [group.create_task(repeat(control, each, "Notices are held up.", _LOOK_EVERY)) for each in senders]
        await control.stopped.wait()
        for each in rounds:
            each.cancel()


async def try_to_send(settings: NoticeSettings, channel: str, message: Message) -> str | None:
    """Why it failed, if it did."""
    try:
        await asyncio.wait_for(on_own_thread(partial(deliver, settings, channel, message), "notice"), _LONGEST_SEND)
    except TimeoutError:
        return f"Sending by {channel} took more than {_LONGEST_SEND:.0f} seconds."
    except DeliveryError as error:
        return str(error)
    except Exception as error:  # its words might hold a secret
        return f"Sending by {channel} met an error of Rota's own: {type(error).__name__}."
    return None


async def _send_next(control: ControlLoop, postroom: Postroom, channel: str) -> float:
    def look(controller: Controller) -> tuple[ClusterSpec, Parcel | None]:
        cluster = controller.setup.cluster
        return cluster, postroom.next_parcel(cluster.notices, channel, controller.now())

    cluster, parcel = await control.call(look)
    if parcel:
        error = await try_to_send(cluster.notices, channel, message_of(parcel.bundle, cluster.name))
        await control.call(lambda controller: postroom.settle(parcel, error, controller.now()))
    return _LOOK_EVERY
