"""Which servers a client means, which token each may be sent, and how it is known to be that server."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from rota._api.listening import is_loopback
from rota._client.login import Login, saved_login
from rota._errors import AuthError, InputError, UnreachableError
from rota._home import Home, system_folder

_NO_CHECK_TIME = 0x200000  # OpenSSL's X509_V_FLAG_NO_CHECK_TIME, for which Python has no name


@dataclass(frozen=True, slots=True)
class Target:
    url: str
    token: str = field(repr=False)
    direct: bool  # no proxy may see a token that is meant for this machine
    authority: str | None = None  # certificates to trust in place of the system's
    pinned: bool = False  # that is the server's very own, which it left in this home

    def tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cadata=self.authority)
        if self.pinned:  # so the owner is let in under any name, and to replace a certificate that has expired
            context.check_hostname = False
            context.verify_flags = ssl.VerifyFlags(ssl.VERIFY_X509_PARTIAL_CHAIN | _NO_CHECK_TIME)
        return context


def find_targets(home: Home, url: str | None, token: str, login: Login | None = None) -> list[Target]:
    """A server and its standbys. A saved token, the login's or the home's, goes only where it belongs."""
    own = home.address()
    if not (own and token and url == own.url):  # `rota up` and `rota down` must work beside a damaged login
        login = login or saved_login(home)
    urls = split_urls(url) if url else login.urls if login else (own.url,) if own else _system_urls(home)
    if login and not set(urls) <= set(login.urls):
        login = None
    if not token and login:
        token = login.token
    elif not token and own and {own.url, own.public_url} & set(urls):
        token = home.token() or ""
    if not token:
        raise AuthError(f"The server at {urls[0]} needs a token. Use `rota login {urls[0]}`, or set ROTA_TOKEN.")
    if not (token.isascii() and token.isprintable()):
        raise AuthError("The token has characters that no token has. Check ROTA_TOKEN.")
    authority = (login and login.authority) or _usual_authority(urls)
    return [
        Target(each, token, direct=True, authority=own.certificate, pinned=True)
        if own and each in (own.url, own.public_url)
        else Target(each, token, is_loopback(httpx.URL(each).host), authority)
        for each in urls
    ]


def split_urls(text: str) -> tuple[str, ...]:
    return tuple(_checked_url(url.strip().rstrip("/")) for url in text.split(","))


def read_authority(path: Path) -> str:
    try:
        text = path.read_bytes().decode("ascii", errors="ignore")  # a bundle's comments may be in any script
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except (ssl.SSLError, ValueError):
        raise InputError(f"{path} holds no certificate in PEM form.") from None
    except OSError as error:
        raise InputError(f"Cannot read the certificates in {path}: {error.strerror}.") from error
    return text


def _usual_authority(urls: tuple[str, ...]) -> str | None:
    if not any(url.lower().startswith("https:") for url in urls):
        return None
    if named := os.environ.get("ROTA_CA_FILE"):
        return read_authority(Path(named))
    shared = system_folder() / "ca.pem"
    return read_authority(shared) if shared.exists() else None


def _system_urls(home: Home) -> tuple[str, ...]:
    folder = system_folder()
    if not folder.exists():
        raise UnreachableError(f"No server is running for {home.path}. Start it with `rota up --detach`.")
    try:
        return split_urls((folder / "url").read_text(errors="replace"))
    except OSError as error:
        raise UnreachableError(
            f"This machine has system-wide settings in {folder}, so no personal server is started. "
            f"They name no server ({folder / 'url'}: {error.strerror}). Set ROTA_URL and ROTA_TOKEN."
        ) from error


def _checked_url(url: str) -> str:
    try:
        address = httpx.URL(url)
        if address.scheme in ("http", "https") and address.host and (address.port or 0) < 1 << 16:
            return url
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise InputError(f"'{url}' is not a server's address. Write it like http://127.0.0.1:7600.")
