"""Refuses what a page from elsewhere makes a browser send: a foreign Origin, or a foreign Host, as in DNS rebinding."""

import ipaddress
import re
import socket
import ssl
from collections.abc import Collection
from functools import cache

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rota._api.records import ErrorBody, Problem
from rota._plain import to_plain

_AUTHORITY = re.compile(r"(?:\[(?P<address>[0-9a-f:.]+)(?:%[\w.%-]+)?\]|(?P<name>[a-z0-9_.-]{1,254}))(?::\d{1,5})?")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}

# For every answer that does not have its own.
_HEADERS = {
    b"content-security-policy": b"default-src 'none'; frame-ancestors 'none'; sandbox",
    b"cache-control": b"no-store",
    b"cross-origin-opener-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
    b"referrer-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
    b"x-frame-options": b"DENY",
}


class OwnHosts:
    """What the server may be called. The port does not count, as a tunnel or a proxy changes it."""

    def __init__(self, names: Collection[str], on_loopback: bool, certificate: str | None = None) -> None:
        self._names = {name.lower() for name in ("localhost", socket.gethostname(), *names)}
        self._on_loopback = on_loopback
        self._certificate = ssl.PEM_cert_to_DER_cert(certificate).lower() if certificate else b""

    def __contains__(self, host: str) -> bool:
        if host in self._names:
            return True
        try:
            address = ipaddress.ip_address(host)
        except ValueError:
            return self._certifies(host) or (not self._on_loopback and host == _full_name())
        return address.is_loopback or not self._on_loopback  # behind NAT it cannot know its own; none can be rebound

    def _certifies(self, host: str) -> bool:
        """`ssl` cannot list a certificate's names. In DER, each is its length and then its letters."""
        names = (host, f"*.{host.partition('.')[2]}")
        return any(bytes([len(name), *name.encode()]).lower() in self._certificate for name in names if len(name) < 256)


@cache
def _full_name() -> str:
    return socket.getfqdn().lower()


def for_own_origin(app: ASGIApp, hosts: OwnHosts) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = list(message.get("headers", ()))
                named = {name for name, _ in own}
                message = {**message, "headers": own + [pair for pair in _HEADERS.items() if pair[0] not in named]}
            await send(message)

        objection = _objection(scope, hosts)
        answer = JSONResponse(to_plain(ErrorBody(Problem("forbidden", objection))), 403) if objection else app
        await answer(scope, receive, send_with_headers)

    return serve


def _objection(scope: Scope, hosts: OwnHosts) -> str | None:
    headers = Headers(scope=scope)
    authority = headers.get("Host", "").lower()
    if authority:  # a browser always sends one, and a load balancer's check may not
        if not (found := _AUTHORITY.fullmatch(authority)):
            return "The Host header is not a host's name."
        if (host := found["address"] or found["name"].removesuffix(".")) not in hosts:
            return f"This server does not go by the name {host}. Its operator can add it: `rota up --allow-host NAME`."
    is_link = (scope.get("method"), scope["path"]) == ("GET", "/")  # any page may link to the dashboard
    is_sent_from_elsewhere = headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not is_link
    if is_sent_from_elsewhere or not all(_is_of(origin.lower(), authority) for origin in headers.getlist("Origin")):
        return "Requests from pages of another origin are refused. A proxy must pass on the Host header, with its port."
    return None


def _is_of(origin: str, authority: str) -> bool:
    """Either scheme will do, since a proxy may have taken off the TLS."""
    scheme, _, rest = origin.partition("://")
    return scheme in _DEFAULT_PORTS and rest in (authority, authority.removesuffix(_DEFAULT_PORTS[scheme]))
