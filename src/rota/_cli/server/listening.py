"""The flags of `rota up` that say where the server listens."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from rota._api.listening import DEFAULT_PORT, Listening
from rota._cli.terminal import note
from rota._client.login import saved_login
from rota._errors import InputError, RotaError, quote
from rota._home import Address, Home

Host = Annotated[
    str | None,
    typer.Option(
        "--listen",
        metavar="HOST",
        help=f"Listen on this address, or 0.0.0.0 for all. Beyond loopback the default port is {DEFAULT_PORT}.",
    ),
]
Certificate = Annotated[
    Path | None, typer.Option("--tls-cert", metavar="FILE", help="Serve HTTPS with this certificate chain, in PEM.")
]
Key = Annotated[Path | None, typer.Option("--tls-key", metavar="FILE", help="The certificate's private key.")]
Insecure = Annotated[bool, typer.Option("--insecure", help="Accept plain HTTP beyond loopback.")]
Names = Annotated[
    list[str] | None,
    typer.Option("--allow-host", metavar="NAME", help="Also answer to this name: an alias, or a proxy's. Repeatable."),
]


def asked(
    host: str | None, certificate: Path | None, key: Path | None, insecure: bool, allowed: list[str] | None
) -> Listening | None:
    names = None if allowed is None else tuple(_host_name(name) for name in allowed)
    if (certificate is None) != (key is None):
        raise InputError("--tls-cert and --tls-key go together.")
    if certificate and insecure:
        raise InputError("--insecure is for serving without TLS, so it cannot go with --tls-cert.")
    if host is not None and not (host := host.strip("[] ")):
        raise InputError("--listen needs an address, like 0.0.0.0.")
    if certificate and key:
        return Listening(host, str(certificate.absolute()), str(key.absolute()), names=names)
    return Listening(host, insecure=insecure, names=names) if host or insecure or names else None


def _host_name(given: str) -> str:
    name = given.strip("[] ").lower().removesuffix(".")
    if not re.fullmatch(r"[a-z0-9_.-]{1,253}|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*", name):
        raise InputError(f"--allow-host: {quote(given)} is not a bare name like rota.example.org, with no port.")
    return name


def is_served(home: Home, listening: Listening | None) -> bool:
    if listening is None:
        return True
    from rota._server.process.listening import remembered, settled

    return settled(home, listening) == remembered(home)


def note_reach(home: Home, address: Address) -> None:
    if address.public_url and address.public_url != address.url:
        note(f"It listens on every address. Others reach it at {address.public_url}.")
    with suppress(RotaError):  # the next command that needs a damaged login says so
        if (login := saved_login(home)) and not {address.url, address.public_url} & set(login.urls):
            note(f"Other commands still go to {','.join(login.urls)}, until `rota logout`.")
