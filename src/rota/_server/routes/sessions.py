"""The routes that sign a browser in and out."""

import asyncio
import time
from typing import Annotated

from fastapi import Depends, Request, Response

from rota._api.sessions import Pass
from rota._errors import InputError
from rota._server.routes.common import answer, new_router
from rota._server.web.access import Who
from rota._server.web.audit import Audit
from rota._server.web.gate import Visit, visit_of

router = new_router()


async def _visit(request: Request) -> Visit:
    visit = visit_of(request.scope)
    assert visit, "these routes are behind the gate"
    return visit


ThisVisit = Annotated[Visit, Depends(_visit)]


@router.post("/sessions/code", response_model=Pass, status_code=201)
async def make_sign_in_code(caller: Who, visit: ThisVisit, audit: Audit) -> Response:
    """A code that opens one session, within two minutes."""
    audit.describe(f"user {caller.name}")
    return answer(visit.sessions.make_code(_own_token(visit), time.time()), 201)


@router.post("/sessions", response_model=Pass, status_code=201)
async def sign_in(caller: Who, visit: ThisVisit, audit: Audit) -> Response:
    """Open a session, with a token or a sign-in code as the bearer. It may read, cancel a job and manage budgets."""
    audit.describe(f"user {caller.name}")
    expires_at = caller.token.expires_at if caller.token else None
    return answer(await asyncio.to_thread(visit.sessions.open, _own_token(visit), time.time(), expires_at), 201)


@router.post("/sessions/end")
async def sign_out(caller: Who, visit: ThisVisit, audit: Audit) -> dict[str, bool]:
    """End the session that is the bearer."""
    if visit.session is None:
        raise InputError("This request came with a token, and not with a session. See `rota token revoke`.")
    audit.describe(f"user {caller.name}")
    await asyncio.to_thread(visit.sessions.end, visit.session)
    return {"ended": True}


def _own_token(visit: Visit) -> str:
    if visit.digest is None:
        raise InputError("That is the token of another server of this database. Sign in with one of your own.")
    return visit.digest
