"""The server's socket: its address, its TLS, and remembering both for the next start."""

import ipaddress
import json
import logging
import os
import re
import socket
import ssl
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from rota._api.listening import DEFAULT_PORT, LOOPBACK, Listening
from rota._disk import write_durably
from rota._errors import InputError, RotaError, quote
from rota._home import Address, Home
from rota._plain import from_plain, to_plain
from rota._server.web.origins import OwnHosts

logger = logging.getLogger(__name__)

_FORMAT = 1
_FIRST_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)


class Listener:
    """It listens once it is made. What it was asked is remembered only when it is published."""

    def __init__(self, home: Home, asked: Listening | None, port: int | None) -> None:
        self._home = home
        self._listening = listening = settled(home, asked)
        self._host = listening.host or LOOPBACK
        self._certificate = checked_certificate(listening)
        family, place = _resolve(self._host)
        self._place = ipaddress.ip_address(place)
        if not (self._place.is_loopback or listening.certificate or listening.insecure):
            raise InputError(
                f"Listening on {self._host} would send tokens over the network in the clear. Add --tls-cert FILE and "
                "--tls-key FILE, or --insecure if the network or a proxy protects them."
            )
        self._port = (home.chosen_port() or (0 if self._place.is_loopback else DEFAULT_PORT)) if port is None else port
        self.socket = _bind(family, place, self._port)

    def close(self) -> None:
        self.socket.close()

    @property
    def url(self) -> str:
        """For clients on other machines."""
        return self._url(socket.gethostname() if self._place.is_unspecified else self._host)

    @property
    def hosts(self) -> OwnHosts:
        return OwnHosts([self._host, *(self._listening.names or ())], self._place.is_loopback, self._certificate)

    @property
    def tls(self) -> dict[str, Any]:
        """Uvicorn's settings for it."""
        return {"ssl_certfile": self._listening.certificate, "ssl_keyfile": self._listening.key}

    def publish(self, standby: bool) -> None:
        """Tell the home's clients where the server is."""
        self._home.choose_port(self._port)
        write_durably(_file_in(self._home), json.dumps({"format": _FORMAT, **to_plain(self._listening)}) + "\n")
        url = self.url
        if self._place.is_unspecified:
            url = self._url(LOOPBACK if self._place.version == 4 else "::1")
        self._home.publish(Address(url, os.getpid(), standby, self.url, self._certificate))
        if not (self._place.is_loopback or self._certificate):
            logger.warning("There is no TLS, as --insecure asked. Whoever can watch the network can read tokens.")

    def _url(self, host: str) -> str:
        scheme = "https" if self._certificate else "http"
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{self.socket.getsockname()[1]}"


def settled(home: Home, asked: Listening | None) -> Listening:
    """What is asked replaces what is remembered, but a new certificate alone keeps the host, and names stay."""
    if asked and asked.host:
        with suppress(RotaError):  # --listen is how a damaged file is mended
            return asked if asked.names is not None else replace(asked, names=remembered(home).names)
        return asked
    earlier = remembered(home)
    if asked is None:
        return earlier
    names = earlier.names if asked.names is None else asked.names
    return replace(asked if asked.certificate or asked.insecure else earlier, host=earlier.host, names=names)


def remembered(home: Home) -> Listening:
    path = _file_in(home)
    try:
        data = json.loads(path.read_bytes())
        if data["format"] == _FORMAT:
            return from_plain(Listening, data)
    except FileNotFoundError:
        return Listening(LOOPBACK)
    except (ValueError, LookupError, TypeError):
        pass
    raise RotaError(f"{path} is damaged, or is from a newer Rota. Say again where to listen, with --listen.")


def _file_in(home: Home) -> Path:
    return home.path / "listen.json"


def checked_certificate(listening: Listening) -> str | None:
    """The server's own certificate, without the rest of its chain."""
    certificate, key = listening.certificate, listening.key
    if certificate is None or key is None:
        return None

    def refuse_passphrase() -> NoReturn:
        raise InputError(f"--tls-key: {key} needs a passphrase, which a server that restarts by itself cannot ask for.")

    found = _FIRST_CERTIFICATE.search(_read("--tls-cert", certificate))
    if not found:
        raise InputError(f"--tls-cert: {certificate} holds no certificate in PEM form.")
    if "PRIVATE KEY-----" not in _read("--tls-key", key):
        raise InputError(f"--tls-key: {key} holds no private key in PEM form.")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, refuse_passphrase)
    except ssl.SSLError as error:
        cause = (error.reason or "one of them is damaged").lower().replace("_", " ")
        raise InputError(f"The certificate {certificate} cannot be used with the key {key}: {cause}.") from error
    return found[0] + "\n"


def _read(flag: str, path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError as error:
        raise InputError(f"{flag}: cannot read {path}: {error.strerror}.") from error


def _resolve(host: str) -> tuple[socket.AddressFamily, str]:
    try:
        family, *_, place = min(socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM))  # IPv4, if the name has both
    except (OSError, ValueError) as error:
        raise InputError(f"--listen: {quote(host)} is neither an address nor a name that has one.") from error
    return family, str(place[0])


def _bind(family: socket.AddressFamily, place: str, port: int) -> socket.socket:
    # Naming TCP makes asyncio turn Nagle's algorithm off, which would add 40 ms to each answer.
    listener = None
    try:
        listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((place, port))
        listener.listen()
    except OSError as error:
        if listener:
            listener.close()
        advice = "Use `rota up --port 0` for any free one." if place == LOOPBACK else "See --listen and --port."
        raise InputError(f"Cannot listen on port {port} of {place}: {error.strerror}. {advice}") from error
    return listener
