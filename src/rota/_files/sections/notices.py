"""The `notices` part of cluster.yaml."""

import re
from dataclasses import asdict
from functools import partial
from typing import Any

from rota._errors import InputError, quote
from rota._files.values import one_of, parse_integer, parse_name
from rota._files.yaml_reader import YamlValue
from rota._model.notices import ADDRESS, ChatSettings, EmailSettings, NoticeSettings
from rota._model.units import HOUR, parse_duration, write_duration

_PORT_BY_SECURITY = {"starttls": 587, "tls": 465, "none": 25}
_FORMATS = ("slack", "discord", "json")
_HOST = re.compile(r"[\w.-]+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*", re.ASCII)
_LONGEST_INTERVAL = 12 * HOUR  # well within the time for which a notice is kept


def read_notices(section: YamlValue) -> NoticeSettings:
    section.only("email", "chat", "interval")
    return NoticeSettings(
        email=None if section["email"].absent else _read_email(section["email"]),
        chat=None if section["chat"].absent else _read_chat(section["chat"]),
        interval=section["interval"].optional(_parse_interval, NoticeSettings().interval),
    )


def notices_to_dict(settings: NoticeSettings) -> dict[str, Any]:
    """Empty if nothing was set."""
    if settings == NoticeSettings():
        return {}
    parts = {"email": settings.email, "chat": settings.chat}
    given = {name: {key: value for key, value in asdict(part).items() if value} for name, part in parts.items() if part}
    return given | {"interval": write_duration(settings.interval)}


def _read_email(section: YamlValue) -> EmailSettings:
    section.only("host", "port", "security", "sender", "user", "password_file", "ca_file", "domain", "addresses")
    parse_security = one_of({name: name for name in _PORT_BY_SECURITY}, "kind of security")
    security = section["security"].optional(parse_security, "starttls")
    email = EmailSettings(
        host=section["host"].required(_parse_host),
        port=section["port"].optional(partial(parse_integer, least=1, most=65535), _PORT_BY_SECURITY[security]),
        security=security,
        sender=section["sender"].required(_parse_address),
        user=section["user"].optional(parse_name, ""),
        password_file=section["password_file"].optional(_parse_file, ""),
        ca_file=section["ca_file"].optional(_parse_file, ""),
        domain=section["domain"].optional(_parse_domain, ""),
        addresses={user: entry.required(_parse_address) for user, entry in section["addresses"].mapping().items()},
    )
    if bool(email.user) != bool(email.password_file):
        raise section.error("a login needs both user and password_file.")
    if email.user and security == "none":
        raise section["security"].error("the password would be sent in the clear. Use starttls or tls.")
    if not (email.domain or email.addresses):
        raise section.error("nobody has an address. Give a domain, for NAME@domain, or list them under addresses.")
    return email


def _read_chat(section: YamlValue) -> ChatSettings:
    if not section.is_mapping or not section["url"].absent:
        raise section.error("a webhook's URL is a secret. Put it in a file on the server, and name that as url_file.")
    section.only("url_file", "format", "ca_file")
    return ChatSettings(
        url_file=section["url_file"].required(_parse_file),
        format=section["format"].optional(one_of({name: name for name in _FORMATS}, "format"), "slack"),
        ca_file=section["ca_file"].optional(_parse_file, ""),
    )


def _parse_file(text: str) -> str:
    if not (text.startswith("/") and text.isprintable()):  # not quoted, as it may be the secret itself
        raise InputError("this must be the absolute path of a file on the server.")
    return text


def _parse_host(text: str) -> str:
    if not _HOST.fullmatch(text):
        raise InputError("this must be a host's name or address alone. The port has a key of its own.")
    return text


def _parse_address(text: str) -> str:
    if not ADDRESS.fullmatch(text):
        raise InputError(f"{quote(text)} is not a plain email address, like ada@example.org.")
    return text


def _parse_domain(text: str) -> str:
    if not ADDRESS.fullmatch(f"name@{text}"):
        raise InputError(f"{quote(text)} is not a domain, like example.org.")
    return text


def _parse_interval(text: str) -> float:
    if not 1 <= (seconds := round(parse_duration(text), 3)) <= _LONGEST_INTERVAL:
        raise InputError(f"{quote(text)} is not between 1s and 12h.")
    return seconds
