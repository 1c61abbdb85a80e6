"""`rota login`, `rota logout` and `rota whoami`."""

import os
import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from rota._api.listening import is_loopback
from rota._cli.common import AsJson, users_client
from rota._cli.terminal import note, print_json
from rota._cli.users import views
from rota._client.login import Login, login_file, save_login
from rota._errors import InputError
from rota._home import Home
from rota._plain import to_plain

_LONGEST_LINE = 1000


def login(
    url: Annotated[str, typer.Argument(metavar="URL", help="The server, or several with commas between.")],
    token: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Default: asked for, or read from standard input, which `ps` cannot see."),
    ] = None,
    ca: Annotated[Path | None, typer.Option(metavar="FILE", help="Trust this authority for the server.")] = None,
) -> None:
    """Use a shared server from now on. The token is kept in ROTA_HOME, and is sent to that server only."""
    from rota._client.targets import read_authority, split_urls
    from rota._client.users import try_login

    urls, home = split_urls(url), Home.locate()
    places = [urlsplit(each) for each in urls]
    if ca and not any(place.scheme == "https" for place in places):
        raise InputError("--ca is for a server whose address begins with https://.")
    authority = read_authority(ca) if ca else None
    if any(place.scheme == "http" and not is_loopback(place.hostname or "") for place in places):
        note("This address has no TLS, so whoever can watch the network can read your token.")
    wanted = Login(urls, _checked(_read_token() if token is None else token), authority)
    user = try_login(home, wanted).user
    save_login(home, wanted)
    note(f"Logged in to {','.join(urls)} as {user.name}, with these roles: {views.roles(user)}.")
    for name in ("ROTA_URL", "ROTA_TOKEN"):
        if os.environ.get(name):
            note(f"{name} is set in this shell, and comes before the login.")


def logout() -> None:
    """Forget the login. Its token stays valid, unless `rota token revoke` was used first."""
    try:
        login_file(Home.locate()).unlink()
    except (FileNotFoundError, NotADirectoryError):
        note("You were not logged in.")
    else:
        note("Logged out.")


def whoami(as_json: AsJson = False) -> None:
    """Say whom the server takes you for."""
    with users_client() as client:
        identity, server = client.whoami(), ",".join(client.urls())
    if as_json:
        print_json({**to_plain(identity), "server": server})
        return
    token = identity.token
    used = f"{token.id}, which {views.lifetime(token)}" if token else "the one in the server's home"
    views.print_user(identity.user, identity.personal, ("Server", server), ("Token", used))


def _read_token() -> str:
    if not sys.stdin.isatty():
        return sys.stdin.buffer.readline(_LONGEST_LINE).decode(errors="replace")
    from getpass import getpass

    try:
        return getpass("Token: ")
    except EOFError:
        return ""


def _checked(token: str) -> str:
    if not (token := token.strip()):
        raise InputError("No token was given. An operator gets one for you from `rota user add`.")
    if not (token.isascii() and token.isprintable()):
        raise InputError("That is not a token: it has characters that no token has.")
    return token
