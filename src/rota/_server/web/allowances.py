"""How much each user may ask of the server. What is over the limit is refused before it is routed, read or audited.

Operators are never refused, so they can always get in, and a personal server has no limit.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from enum import Enum, auto
from functools import partial

from starlette.datastructures import QueryParams
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rota._api import PREFIX
from rota._errors import LimitError, RotaError
from rota._model.limits import LimitSettings
from rota._model.units import counted
from rota._server.control.loop import ControlLoop
from rota._server.control.turns import CALLERS_TURNS, Turns
from rota._server.users.people import People
from rota._server.web.buckets import Brake, Bucket
from rota._server.web.gate import visit_of

_WORKED_ON_AT_ONCE = 2  # of one user's requests; the rest stand in line, so that they cannot fill the threads
_MOST_SIMULATIONS = 2  # the server makes one at a time, for everybody

# A request costs one token, and these more.
_BYTES_FOR_A_TOKEN = 32 << 10  # of JSON, either way
_SECONDS_FOR_A_TOKEN = 0.0025  # of processor time, on any thread but the event loop's
_TOKENS_FOR_A_SIMULATION = 20  # which runs in another process
_LONGEST_DEBT = 30.0  # seconds; a client waits that out

_MAY_WAIT = re.compile(rf"{PREFIX}/jobs/[^/]+(/attempts/[^/]+/log)?")
_WHY = re.compile(rf"{PREFIX}/jobs/[^/]+/why")
_SIMULATED = frozenset({f"{PREFIX}/dry-run", f"{PREFIX}/budgets/preview"})
_JSON = (b"content-type", b"application/json")


class Kind(Enum):
    PLAIN = auto()
    WAITING = auto()  # for news; or a WebSocket
    SIMULATION = auto()  # a forecast or a preview


def kind_of(scope: Scope) -> Kind:
    path, query = scope["path"], scope["query_string"]
    if scope["type"] == "websocket" or (b"wait=" in query and _MAY_WAIT.fullmatch(path)):
        return Kind.WAITING
    if path in _SIMULATED or (_WHY.fullmatch(path) and QueryParams(query).get("quick") != "true"):
        return Kind.SIMULATION
    return Kind.PLAIN


class Allowance:
    """One user's, over all their tokens and sessions."""

    def __init__(self, name: str, limits: Callable[[], LimitSettings], clock: Callable[[], float]) -> None:
        self.turns = Turns(lambda seconds: self.spend(seconds / _SECONDS_FOR_A_TOKEN))
        self.brake = Brake()
        self._name = name
        self._limits = limits
        self._clock = clock
        self._worked_on = asyncio.Semaphore(_WORKED_ON_AT_ONCE)
        self._bucket = Bucket()
        self._open = dict.fromkeys(Kind, 0)

    @asynccontextmanager
    async def admitting(self, kind: Kind) -> AsyncIterator[None]:
        """Around the work on a request. Entering may wait in line, or raise LimitError."""
        self._check_rate()
        self._check_count(kind)
        self._open[kind] += 1
        try:
            async with self._worked_on if kind is Kind.PLAIN else nullcontext():
                self._check_rate()  # those ahead of it may have been dear
                self.spend(1 + _TOKENS_FOR_A_SIMULATION * (kind is Kind.SIMULATION))
                yield
        finally:
            self._open[kind] -= 1

    def spend(self, tokens: float) -> None:
        self._bucket.take(tokens, _LONGEST_DEBT * self._limits().request_rate)

    def _check_count(self, kind: Kind) -> None:
        count, most = self._open[kind], self._limits().open_requests
        if kind is Kind.SIMULATION and count >= _MOST_SIMULATIONS:
            raise LimitError(f"{self._name} is at the limit of {_MOST_SIMULATIONS} forecasts or previews at once.")
        if count >= most:
            which = "requests that wait for news, or lead into a job" if kind is Kind.WAITING else "unanswered requests"
            raise LimitError(
                f"{self._name} is at the limit of {most:,} {which}. It is limits.open_requests in the cluster file."
            )

    def _check_rate(self) -> None:
        limits = self._limits()
        if seconds := self._bucket.fill(self._clock(), limits.request_rate, limits.request_burst):
            raise LimitError(
                f"{self._name} is over the limit of {counted(limits.request_rate, 'request')} a second, where a large "
                "or slow one counts as several. It is limits.request_rate in the cluster file.",
                seconds,
            )


class Allowances:
    """It stands behind the gate, which has said who is asking."""

    def __init__(
        self, app: ASGIApp, control: ControlLoop, people: People, refusal: Callable[[RotaError], ASGIApp]
    ) -> None:
        self._app = app
        self._control = control
        self._people = people
        self._refusal = refusal
        self._by_user: dict[str, Allowance] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        visit = visit_of(scope)
        if visit is None or visit.admitted is None or self._people.personal:
            await self._app(scope, receive, send)
            return
        user = visit.admitted.user
        if (allowance := self._by_user.get(user.name)) is None:
            allowance = self._by_user[user.name] = Allowance(user.name, lambda: self._control.limits, time.monotonic)
        serve = self._app if user.operator else partial(self._serve_within, allowance)
        earlier = CALLERS_TURNS.set(allowance.turns)
        try:
            await serve(scope, receive, send)
        finally:
            CALLERS_TURNS.reset(earlier)

    async def _serve_within(self, allowance: Allowance, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with allowance.admitting(kind_of(scope)):
                await self._app(scope, *_charging(allowance, receive, send))
        except LimitError as error:  # a route's own has been answered already, and does not come here
            await allowance.brake.before_refusing()
            await self._refusal(error)(scope, receive, send)


def _charging(allowance: Allowance, receive: Receive, send: Send) -> tuple[Receive, Send]:
    """Logs and a door's frames are only passed on, so their size is free."""
    is_json = False

    async def receive_and_charge() -> Message:
        message = await receive()
        allowance.spend(len(message.get("body", b"")) / _BYTES_FOR_A_TOKEN)
        return message

    async def charge_and_send(message: Message) -> None:
        nonlocal is_json
        if is_json:
            allowance.spend(len(message.get("body", b"")) / _BYTES_FOR_A_TOKEN)
        elif message["type"] == "http.response.start":
            is_json = _JSON in message["headers"]
        await send(message)

    return receive_and_charge, charge_and_send
