"""The routes by which an operator tries the notices, and sees what waits."""

import asyncio

from fastapi import Response

from rota._api.notices import NoticeStatus, Trial, TrialList, TrialRequest
from rota._errors import InputError
from rota._model.notices import EMAIL
from rota._server.control.controller import Controller
from rota._server.notices.courier import try_to_send
from rota._server.notices.posting import NOT_SET_UP
from rota._server.notices.texts import Message
from rota._server.routes.common import Control, answer, new_router
from rota._server.web.access import Everyone, Operator
from rota._server.web.audit import Audit
from rota._store import outbox

router = new_router()


@router.get("/notices", response_model=NoticeStatus)
async def list_notices(control: Control, _caller: Operator) -> Response:
    """The channels that are set up, and the notices that wait to be sent."""

    def status(controller: Controller) -> NoticeStatus:
        with controller.store.transaction() as connection:
            return NoticeStatus(controller.setup.cluster.notices.channels, tuple(outbox.backlogs(connection)))

    return answer(await control.call(status))


@router.post("/notices/test", response_model=TrialList)
async def try_notices(
    control: Control, caller: Operator, people: Everyone, audit: Audit, request: TrialRequest
) -> Response:
    """Send a user a message on each channel, at once, and say how that went."""
    user = people.user(request.user or caller.name).name
    cluster = await control.call(lambda controller: controller.setup.cluster)
    if not (settings := cluster.notices).channels:
        raise InputError(NOT_SET_UP)
    audit.describe(f"user {user}")
    message = Message(user, f"[{cluster.name}] A test", (f"{caller.name} is trying Rota's notices. This one came.",))
    address = settings.email.address_of(user) if settings.email else None

    async def trial(channel: str) -> Trial:
        return Trial(channel, address if channel == EMAIL else None, await try_to_send(settings, channel, message))

    return answer(TrialList(tuple(await asyncio.gather(*map(trial, settings.channels)))))
