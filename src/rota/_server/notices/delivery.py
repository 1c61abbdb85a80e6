"""Hands one message to a mail server or a webhook. It contacts that address alone: no proxy, and no redirect."""

import smtplib
import socket
import ssl
from contextlib import closing, suppress
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from pathlib import Path

from rota._errors import RotaError
from rota._model.notices import EMAIL, ChatSettings, EmailSettings, NoticeSettings
from rota._server.notices.texts import Message, chat_payload

_PATIENCE = 10.0  # seconds, for each exchange
_LONGEST_REPLY = 200


class DeliveryError(RotaError):
    """Its words hold neither the password nor the webhook's URL."""


def deliver(settings: NoticeSettings, channel: str, message: Message) -> None:
    if channel == EMAIL:
        assert settings.email
        _send_email(settings.email, message)
    else:
        assert settings.chat
        _post(settings.chat, message)


def _send_email(settings: EmailSettings, message: Message) -> None:
    if (address := settings.address_of(message.user)) is None:
        raise DeliveryError(f"{message.user} has no address. Add one under notices.email.addresses.")
    password = _read_secret(settings.password_file, "password_file") if settings.user else ""
    if not (settings.user + password).isascii():
        raise DeliveryError("The login's user and password must be ASCII.")
    server = f"The mail server {settings.host}:{settings.port}"
    try:
        with closing(_connect(settings)) as smtp:
            if settings.security == "starttls":
                smtp.starttls(context=_tls(settings.ca_file))  # raises unless it is offered
            if settings.user:
                smtp.login(settings.user, password)
            smtp.send_message(_email(settings.sender, address, message), settings.sender, [address])
            with suppress(OSError):  # the message has been taken, and must not be sent again
                smtp.quit()
    except smtplib.SMTPAuthenticationError as error:
        raise DeliveryError(f"{server} refused the login of {settings.user}, with code {error.smtp_code}.") from None
    except smtplib.SMTPRecipientsRefused as error:
        raise DeliveryError(f"{server} refused {address}: {_reply(*error.recipients[address])}.") from None
    except smtplib.SMTPResponseException as error:
        raise DeliveryError(f"{server} answered {_reply(error.smtp_code, error.smtp_error)}.") from None
    except (OSError, UnicodeError) as error:
        raise DeliveryError(f"{server} cannot be used: {_cause(error)}.") from None


def _connect(settings: EmailSettings) -> smtplib.SMTP:
    name = socket.gethostname()  # smtplib would ask the DNS
    if settings.security == "tls":
        return smtplib.SMTP_SSL(settings.host, settings.port, name, timeout=_PATIENCE, context=_tls(settings.ca_file))
    return smtplib.SMTP(settings.host, settings.port, name, timeout=_PATIENCE)


def _email(sender: str, address: str, message: Message) -> EmailMessage:
    email = EmailMessage()
    email["From"], email["To"], email["Subject"] = sender, address, message.subject
    email["Date"], email["Message-ID"] = formatdate(), make_msgid(domain=sender.partition("@")[2])
    email["Auto-Submitted"] = "auto-generated"  # so that no out-of-office reply comes back
    email.set_content(message.text, cte="quoted-printable")
    return email


def _post(settings: ChatSettings, message: Message) -> None:
    import httpx  # slow to import, and nothing else in a server needs it

    url, payload = _read_secret(settings.url_file, "url_file"), chat_payload(message, settings.format)
    try:
        with (
            httpx.Client(verify=_tls(settings.ca_file), trust_env=False, timeout=_PATIENCE) as http,
            http.stream("POST", url, json=payload, follow_redirects=False) as response,  # the body may echo the URL
        ):
            status = response.status_code
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError):
        raise DeliveryError(f"{settings.url_file} must hold one URL, which begins with https:// or http://.") from None
    except (httpx.ConnectError, httpx.TimeoutException) as error:
        raise DeliveryError(f"The webhook cannot be reached: {_cause(error)}.") from None
    except httpx.HTTPError as error:
        raise DeliveryError(f"The webhook gave no proper answer: {type(error).__name__}.") from None
    if not 200 <= status < 300:
        redirect = " Rota follows no redirect: give it the final URL." * (300 <= status < 400)
        raise DeliveryError(f"The webhook answered with status {status}.{redirect}")


def _tls(ca_file: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file or None)
    except OSError as error:
        raise DeliveryError(f"The ca_file {ca_file} cannot be used: {_cause(error)}.") from None


def _read_secret(path: str, key: str) -> str:
    """At each use, so that it can be replaced with no restart."""
    try:
        secret = Path(path).read_text(encoding="utf-8", errors="replace").strip()
    except OSError as error:
        raise DeliveryError(f"The server cannot read its {key}, {path}: {_cause(error)}.") from None
    if not secret:
        raise DeliveryError(f"The {key} {path} is empty.")
    return secret


def _reply(code: int, text: bytes | str) -> str:
    words = (text.decode(errors="replace") if isinstance(text, bytes) else text).split()
    return f"{code} {' '.join(words)[:_LONGEST_REPLY]}".rstrip(". ")


def _cause(error: Exception) -> str:
    return (getattr(error, "strerror", None) or str(error) or type(error).__name__).rstrip(".")
