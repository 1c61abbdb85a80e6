"""Finds the server and carries requests to it, turning every failure into one of Rota's errors."""

import ipaddress
import json
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx

from rota._api import PREFIX
from rota._errors import AuthError, InputError, NotFoundError, RotaError, UnreachableError
from rota._home import Home, system_folder

_ANSWER_SECONDS = 30.0
_CONNECT_SECONDS = 5.0
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 0.5

_ERROR_BY_STATUS: dict[int, type[RotaError]] = {
    400: InputError,
    404: NotFoundError,
    413: InputError,
    503: UnreachableError,
}


@dataclass(frozen=True, slots=True)
class _Target:
    url: str
    token: str = field(repr=False)


class Connection:
    """The server is looked up for each request, as it may have come back on another port."""

    def __init__(self, url: str | None, token: str | None, home: Home) -> None:
        self._url = url or os.environ.get("ROTA_URL")
        self._token = (token or os.environ.get("ROTA_TOKEN", "")).strip()
        self._home = home
        self._http_by_url: dict[str, httpx.Client] = {}

    def close(self) -> None:
        while self._http_by_url:
            self._http_by_url.popitem()[1].close()

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
    ) -> httpx.Response:
        target = self._target()
        query = {name: value for name, value in (query or {}).items() if value is not None}
        try:
            response = self._http(target.url).request(
                method,
                PREFIX + path,
                params=query,
                content=None if body is None else json.dumps(body),  # httpx's own JSON fails on surrogates
                headers={
                    "Authorization": f"Bearer {target.token}",
                    "Content-Type": "application/json",
                    **(headers or {}),
                },
                timeout=httpx.Timeout(_ANSWER_SECONDS + query.get("wait", 0), connect=_CONNECT_SECONDS),
            )
        except httpx.RequestError as error:
            cause = str(error).rstrip(".") or type(error).__name__
            raise UnreachableError(f"No answer from the server at {target.url}: {cause}.") from error
        if not response.is_success:
            raise _error_in(response, target.url)
        return response

    def _target(self) -> _Target:
        own = self._home.address()
        url = (self._url or (own.url if own else self._system_url())).rstrip("/")
        # The home's token goes to the home's server and to no other.
        token = self._token or (self._home.token() if own and url == own.url else None)
        if not token:
            raise AuthError(f"The server at {url} needs a token. Set ROTA_TOKEN.")
        if not (token.isascii() and token.isprintable()):
            raise AuthError("The token has characters that no token has. Check ROTA_TOKEN.")
        return _Target(url, token)

    def _system_url(self) -> str:
        folder = system_folder()
        if not folder.exists():
            raise UnreachableError(f"No server is running for {self._home.path}. Start it with `rota up --detach`.")
        try:
            return (folder / "url").read_text(errors="replace").strip()
        except OSError as error:
            raise UnreachableError(
                f"This machine has system-wide settings in {folder}, so no personal server is started. "
                f"They name no server ({folder / 'url'}: {error.strerror}). Set ROTA_URL and ROTA_TOKEN."
            ) from error

    def _http(self, url: str) -> httpx.Client:
        if url not in self._http_by_url:
            address = _parse_url(url)
            direct = _is_loopback(address.host)  # no proxy may see a token that is meant for this machine
            # Loading certificates takes longer than the rest of a command, and plain HTTP uses none.
            verify = address.scheme == "https" or not direct
            self._http_by_url[url] = httpx.Client(base_url=address, trust_env=not direct, verify=verify)
        return self._http_by_url[url]


def persist(
    send: Callable[[], httpx.Response],
    until: float,
    on_outage: Callable[[UnreachableError], None] | None = None,
) -> httpx.Response:
    """Repeat a request while no server answers, up to a time on the monotonic clock."""
    pause = _FIRST_PAUSE
    while True:
        try:
            return send()
        except UnreachableError as error:
            if time.monotonic() + pause > until:
                raise
            if on_outage:
                on_outage(error)
                on_outage = None
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


def _parse_url(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url)
        if address.scheme in ("http", "https") and address.host and (address.port or 0) < 1 << 16:
            return address
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise InputError(f"'{url}' is not a server's address. Write it like http://127.0.0.1:7600.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _error_in(response: httpx.Response, url: str) -> RotaError:
    if response.status_code == 401:
        return AuthError(f"The server at {url} refused the token. Check ROTA_TOKEN.")
    try:
        message = response.json()["error"]["message"]
    except (ValueError, LookupError, TypeError):
        kind = UnreachableError if response.status_code in (502, 503, 504) else RotaError  # as proxies say it
        return kind(f"{url} answered with status {response.status_code}, and not as Rota does.")
    return _ERROR_BY_STATUS.get(response.status_code, RotaError)(message)
