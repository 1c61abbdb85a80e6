"""Carries requests to the server, turning every failure into one of Rota's errors."""

import json
import os
import random
import ssl
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import httpx

from rota._api import PREFIX
from rota._client.direct import DirectClient
from rota._client.login import Login
from rota._client.targets import Target, find_targets
from rota._errors import AuthError, InputError, LimitError, NotFoundError, RotaError, UnreachableError
from rota._home import Home

T = TypeVar("T")

_ANSWER_SECONDS = 30.0
_CONNECT_SECONDS = 5.0
_LIVE_SECONDS = 2.0  # for each of several servers to say whether it leads
_HASTY_ANSWER_SECONDS = 5.0  # for a request that can be repeated on another server; a frozen one never answers
_LIMIT_SECONDS = 60.0  # for which a request that is over a limit is repeated
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 0.5

_ERROR_BY_STATUS: dict[int, type[RotaError]] = {
    400: InputError,
    403: AuthError,
    404: NotFoundError,
    413: InputError,
    431: InputError,
    503: UnreachableError,
}


class Connection:
    """The server is looked up for each request, as it may have come back on another port."""

    def __init__(self, url: str | None, token: str | None, home: Home, login: Login | None = None) -> None:
        """`login` stands in for the saved one, so that it can be tried first."""
        self._url = url or os.environ.get("ROTA_URL")
        self._token = (token or os.environ.get("ROTA_TOKEN", "")).strip()
        self._home = home
        self._login = login
        self._leader: Target | None = None  # of several servers, the one that last answered
        self.has_answer = False  # to its last request
        self._http_by_target: dict[Target, httpx.Client | DirectClient] = {}

    def close(self) -> None:
        while self._http_by_target:
            self._http_by_target.popitem()[1].close()

    def targets(self) -> list[Target]:
        return find_targets(self._home, self._url, self._token, self._login)

    def target(self) -> Target:
        """The server; or, of several, the one that leads."""
        targets = self.targets()
        if len(targets) == 1:
            return targets[0]
        leader = self._leader
        if leader is None or leader not in targets:
            self._leader = leader = self._find_leader(targets)
        return leader

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool = False,
    ) -> httpx.Response:
        """`repeatable` says that the caller will try again, on whichever server leads by then."""
        given = {name: _sendable(value) for name, value in (query or {}).items() if value is not None}

        def send() -> httpx.Response:
            try:
                return self._request_once(method, path, given, body, headers or {}, repeatable)
            except LimitError:
                given.pop("wait", None)  # too many may be waiting for news, and it can be asked for without waiting
                raise

        return within_limits(send)

    def _request_once(
        self, method: str, path: str, query: Mapping[str, Any], body: Any, headers: Mapping[str, str], repeatable: bool
    ) -> httpx.Response:
        target = self.target()
        hasty = self._leader is not None and (repeatable or "Idempotency-Key" in headers or "wait" in query)
        patience = (_HASTY_ANSWER_SECONDS if hasty else _ANSWER_SECONDS) + query.get("wait", 0)
        try:
            response = self._send(
                target,
                method,
                path,
                params=query or None,
                content=None if body is None else json.dumps(body),  # httpx's own JSON fails on surrogates
                headers={"Authorization": f"Bearer {target.token}", "Content-Type": "application/json", **headers},
                timeout=httpx.Timeout(patience, connect=_CONNECT_SECONDS),
            )
            if not response.is_success:
                raise self.refusal(response.status_code, response.headers, response.content, target.url)
        except UnreachableError:
            self._leader, self.has_answer = None, False
            raise
        self.has_answer = True
        return response

    @staticmethod
    def refusal(status: int, headers: Mapping[str, str], body: bytes, url: str) -> RotaError:
        try:
            message = json.loads(body)["error"]["message"]
        except (ValueError, LookupError, TypeError):
            kind = {401: AuthError, 502: UnreachableError, 503: UnreachableError, 504: UnreachableError}  # of proxies
            return kind.get(status, RotaError)(f"{url} answered with status {status}, and not as Rota does.")
        if status == 429:
            seconds = headers.get("Retry-After", "")
            return LimitError(message, float(seconds) if seconds.isdecimal() else 1.0)
        if status == 401:
            return AuthError(f"The server at {url} refused the token. {message}")
        return _ERROR_BY_STATUS.get(status, RotaError)(message)

    def _find_leader(self, targets: Sequence[Target]) -> Target:
        failure: RotaError = UnreachableError(f"No server leads among {', '.join(each.url for each in targets)}.")
        for target in targets:
            try:
                with suppress(UnreachableError):
                    if self._send(target, "GET", "/live", timeout=httpx.Timeout(_LIVE_SECONDS)).is_success:
                        return target
            except RotaError as error:  # a bad certificate on one must not keep the client from another
                failure = error
        raise failure

    def _send(self, target: Target, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            return self._http(target).request(method, target.url + PREFIX + path, **options)
        except httpx.RequestError as error:
            raise _failure_to_reach(target.url, error) from error

    def _http(self, target: Target) -> httpx.Client | DirectClient:
        if target not in self._http_by_target:
            self._http_by_target[target] = _http_for(target)
        return self._http_by_target[target]


def _http_for(target: Target) -> httpx.Client | DirectClient:
    if httpx.URL(target.url).scheme == "https":
        return httpx.Client(trust_env=not target.direct, verify=target.tls())
    return DirectClient() if target.direct else httpx.Client()


def _sendable(value: Any) -> Any:
    """A shell can pass bytes that are not UTF-8, which no query can hold."""
    if isinstance(value, list):
        return [_sendable(each) for each in value]
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def within_limits(send: Callable[[], T]) -> T:
    """Repeat what the server refuses for a limit, when it says to. A refusal has changed nothing."""
    until = time.monotonic() + _LIMIT_SECONDS
    while True:
        try:
            return send()
        except LimitError as error:
            if time.monotonic() + error.retry_after > until:
                raise
            time.sleep(error.retry_after + random.uniform(0, _LONGEST_PAUSE))  # or all would come back together


def persist(
    send: Callable[[], httpx.Response],
    until: float,
    on_outage: Callable[[UnreachableError], None] | None = None,
) -> httpx.Response:
    """Repeat a request while no server answers or it is over a limit, up to a time on the monotonic clock."""
    pause = _FIRST_PAUSE
    while True:
        try:
            return send()
        except LimitError as error:
            if time.monotonic() + error.retry_after > until:
                raise
        except UnreachableError as error:
            if time.monotonic() + pause > until:
                raise
            if on_outage:
                on_outage(error)
                on_outage = None
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


def _failure_to_reach(url: str, error: httpx.RequestError) -> RotaError:
    """What waiting cannot mend is not an UnreachableError."""
    origin: BaseException | None = error
    while origin and not isinstance(origin, ssl.SSLError):
        origin = origin.__cause__ or origin.__context__
    if isinstance(origin, ssl.SSLCertVerificationError):
        return RotaError(
            f"The certificate of {url} is not trusted, so no token was sent: {origin.verify_message.rstrip('.')}. "
            "Use a name that it was made for. If its authority is private, use `rota login --ca FILE` or ROTA_CA_FILE."
        )
    if isinstance(origin, ssl.SSLError) and origin.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return RotaError(f"The server at {url} does not speak TLS. Its address may begin with http://.")
    hung_up = isinstance(error, httpx.RemoteProtocolError | httpx.ReadError) and url.startswith("http:")
    cause = str(error).rstrip(".") or type(error).__name__
    advice = " If it serves TLS, its address begins with https://." if hung_up else ""
    return UnreachableError(f"No answer from the server at {url}: {cause}.{advice}")
