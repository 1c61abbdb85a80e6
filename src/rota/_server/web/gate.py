"""Checks the token before anything is routed or read, so that no route can forget to, and while a request waits."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.status import WS_1008_POLICY_VIOLATION
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rota._api import PREFIX
from rota._api.users import AuditOutcome
from rota._errors import AuthError, RotaError
from rota._server.control.loop import ControlLoop
from rota._server.users.people import Bearer, ForbiddenError, People
from rota._server.web.audit import CHANGE_KEY, Change, outcome_of
from rota._server.web.buckets import Brake
from rota._server.web.sessions import CODE_PREFIX, SESSION_PREFIX, Sessions
from rota._store.audit import AuditLog
from rota._store.server_tokens import is_server_token
from rota._store.store import Store
from rota._store.users import digest_of

_OPEN_TO_ALL = frozenset({("GET", f"{PREFIX}/live")})
_VISIT_KEY = "rota.visit"
_SIGN_IN = ("POST", f"{PREFIX}/sessions")
# A browser is a worse place for a secret than a private file, so a session can neither run code nor make a token.
_SESSION_CHANGES = re.compile(rf"{PREFIX}/(sessions/end|jobs/\d+/cancel|budget.*)")
_SESSION_ENDED = "The session has ended. Sign in again."


@dataclass(eq=False, slots=True)
class Visit:
    """One request that came with a token."""

    people: People
    sessions: Sessions
    digest: str | None  # None for the token of another server of this database
    change: Change
    session: str | None = None  # its digest, if it stands in for the token
    admitted: Bearer | None = None  # as things stood when it was let in
    answered: bool = False
    is_open_socket: bool = False

    def bearer(self) -> Bearer:
        """As things stand now. Raises AuthError if the token no longer counts."""
        if self.session and not self.sessions.find(self.session, time.time()):
            raise AuthError(_SESSION_ENDED)
        return self.people.bearer(self.digest, time.time())

    def objection(self, admitted: Bearer) -> AuthError | None:
        """Why a request that was let in must not go on."""
        try:
            if admitted.user.operator > self.bearer().user.operator:
                return ForbiddenError(f"{admitted.name} is no longer an operator.")
        except AuthError as error:
            return error
        return None


def visit_of(scope: Scope) -> Visit | None:
    return scope.get(_VISIT_KEY)


class Gate:
    def __init__(
        self,
        app: ASGIApp,
        control: ControlLoop,
        people: People,
        sessions: Sessions,
        store: Store,
        refusal: Callable[[RotaError], ASGIApp],
    ) -> None:
        self._app = app
        self._control = control
        self._people = people
        self._sessions = sessions
        self._store = store
        self._refusal = refusal
        self._waiting: dict[Visit, tuple[Bearer, asyncio.Timeout]] = {}
        self._brake = Brake()  # only a request without a valid token meets it
        self._looking_up = asyncio.Lock()  # so that wrong tokens take up one thread at most
        self._events = asyncio.get_running_loop()
        people.on_change = sessions.on_change = lambda: self._events.call_soon_threadsafe(self._review)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (scope.get("method"), scope["path"]) in _OPEN_TO_ALL:
            await self._app(scope, receive, send)
            return
        try:
            visit = await self._visit(scope)
            bearer = visit.admitted = visit.bearer()
        except RotaError as error:
            await self._brake.before_refusing()
            await self._refusal(error)(scope, receive, send)
            return
        scope[_VISIT_KEY], scope[CHANGE_KEY] = visit, visit.change
        try:
            if scope.get("method", "GET") == "GET":
                await self._serve_while_allowed(visit, bearer, scope, receive, _recording(visit, send))
            else:  # a change is not cut off halfway; its audience looks at the token again, once the body has come
                await self._app(scope, receive, _recording(visit, send))
        finally:
            await visit.change.conclude(AuditOutcome.UNKNOWN)

    async def _visit(self, scope: Scope) -> Visit:
        scheme, _, secret = Headers(scope=scope).get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (secret := secret.strip()):
            raise AuthError("The token is missing. Send it as 'Authorization: Bearer TOKEN'.")
        digest = digest_of(secret)
        visit = Visit(self._people, self._sessions, digest, Change(self._control, AuditLog(self._store)))
        if secret.startswith(SESSION_PREFIX):
            visit.digest, visit.session = self._token_of_session(digest, scope), digest
        elif secret.startswith(CODE_PREFIX):
            visit.digest = self._token_of_code(digest, scope)
        elif not self._people.knows(digest):
            async with self._looking_up:
                is_a_servers = await asyncio.to_thread(is_server_token, self._store, secret)
            if not is_a_servers:
                raise AuthError("It is not one that this server has made. Use `rota login`, or check ROTA_TOKEN.")
            visit.digest = None
        return visit

    def _token_of_session(self, digest: str, scope: Scope) -> str:
        grant = self._sessions.find(digest, time.time())
        if not (grant and self._people.knows(grant.token)):
            raise AuthError(_SESSION_ENDED)
        if scope.get("method") != "GET" and not _SESSION_CHANGES.fullmatch(scope["path"]):
            raise ForbiddenError("A browser's session may only read, cancel a job and manage budgets. Use a token.")
        return grant.token

    def _token_of_code(self, digest: str, scope: Scope) -> str:
        if (scope.get("method"), scope["path"]) != _SIGN_IN:
            raise AuthError("A sign-in code is good only for signing in.")
        if not (grant := self._sessions.spend_code(digest, time.time())):
            raise AuthError("That link has been used, or has expired. Run `rota web` for another.")
        return grant.token

    async def _serve_while_allowed(
        self, visit: Visit, bearer: Bearer, scope: Scope, receive: Receive, send: Send
    ) -> None:
        expires_at = bearer.token.expires_at if bearer.token else None
        cutoff = asyncio.timeout(None if expires_at is None else expires_at - time.time())
        try:
            async with cutoff:
                self._waiting[visit] = bearer, cutoff
                try:
                    await self._app(scope, receive, send)
                finally:
                    del self._waiting[visit]
        except TimeoutError:
            if not cutoff.expired():
                raise
            objection = visit.objection(bearer) or AuthError("The token has expired.")
            if visit.is_open_socket:
                with suppress(OSError, RuntimeError):  # the client may have gone first
                    await send({"type": "websocket.close", "code": WS_1008_POLICY_VIOLATION, "reason": str(objection)})
            elif not visit.answered:
                await self._refusal(objection)(scope, receive, send)

    def _review(self) -> None:
        for visit, (bearer, cutoff) in self._waiting.items():
            if not cutoff.expired() and visit.objection(bearer):
                cutoff.reschedule(self._events.time())


def _recording(visit: Visit, send: Send) -> Send:
    async def record_and_send(message: Message) -> None:
        if not visit.answered:
            accepted = message["type"] == "websocket.accept"
            await visit.change.conclude(outcome_of(message.get("status", 101 if accepted else 400)))
            visit.answered, visit.is_open_socket = True, accepted
        await send(message)

    return record_and_send
