"""The routes for secrets and snapshots. Each reaches only the caller's own, even an operator's."""

import asyncio
import base64
from typing import Annotated

from fastapi import Path, Response

from rota._api.code import DIGEST, ArchivePart, ArchiveState
from rota._api.secrets import NewSecret, Secret, SecretList
from rota._errors import InputError
from rota._server.control.controller import Controller
from rota._server.jobs.belongings import Belongings
from rota._server.routes.common import Control, answer, new_router
from rota._server.web.access import Who
from rota._server.web.audit import Audit

Digest = Annotated[str, Path(pattern=DIGEST, description="The archive's SHA-256")]


router = new_router()


@router.get("/secrets", response_model=SecretList)
async def list_secrets(control: Control, caller: Who) -> Response:
    """The caller's secrets, without their values."""
    return answer(SecretList(await control.call(lambda controller: _own(controller, caller.name).secrets())))


@router.post("/secrets", response_model=Secret)
async def set_secret(control: Control, caller: Who, audit: Audit, new: NewSecret) -> Response:
    """Add a secret, or give it a new value, which jobs get from their next attempt."""
    secret = await control.call(lambda controller: _own(controller, caller.name).set_secret(new, controller.now()))
    audit.describe(f"secret {secret.name}")
    return answer(secret)


@router.post("/secrets/{secret_id}/remove", response_model=Secret)
async def remove_secret(control: Control, caller: Who, secret_id: str) -> Response:
    """Remove a secret, by name, unless an unfinished job needs it."""
    return answer(await control.call(lambda controller: _own(controller, caller.name).remove_secret(secret_id)))


@router.post("/snapshots/{snapshot_id}", response_model=ArchiveState)
async def upload_snapshot(control: Control, caller: Who, snapshot_id: Digest, part: ArchivePart) -> Response:
    """Send the next part of a snapshot's archive, until the answer is that it is stored."""
    try:
        data = base64.b64decode(part.data, validate=True)
    except ValueError:
        raise InputError("data: it is not in base 64.") from None
    own = Belongings(control.store, caller.name)
    if await control.call(
        lambda controller: own.take_part(snapshot_id, part.size, part.offset, data, controller.now())
    ):
        return answer(ArchiveState(stored=True))
    if part.offset + len(data) < part.size:
        return answer(ArchiveState(stored=False))
    if not await asyncio.to_thread(own.archives.is_intact, snapshot_id, part.size):
        raise InputError("The archive does not have that digest. Send it again from its start.")
    await control.call(lambda _: own.archives.mark_complete(snapshot_id))
    return answer(ArchiveState(stored=True))


def _own(controller: Controller, user: str) -> Belongings:
    controller.scheduler_to_read()  # so that what has just ended does not count
    return Belongings(controller.store, user)
