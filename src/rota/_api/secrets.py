"""Users' secrets on the wire. A value goes to the server, and never comes back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from rota._errors import InputError

MOST_SECRETS = 100  # for each user
LONGEST_SECRET = 64 << 10  # bytes
_SHORTEST_SECRET = 4  # masking less would garble a log, and show the value by the gaps
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")


@dataclass(frozen=True, slots=True)
class Secret:
    """One of the caller's secrets, without its value."""

    name: str
    set_at: float
    jobs: tuple[int, ...] = ()  # the unfinished ones that are given it


@dataclass(frozen=True, slots=True)
class SecretList:
    secrets: tuple[Secret, ...]


@dataclass(frozen=True, slots=True)
class NewSecret:
    name: str
    value: str = field(repr=False)

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}


def check_secret_names(names: Sequence[str]) -> None:
    """A bad name is not quoted, as it may well be a value."""
    if isinstance(names, str) or len(names) > MOST_SECRETS:
        raise InputError(f"The secrets must be a list of up to {MOST_SECRETS} names.")
    if not all(map(_NAME.fullmatch, names)):
        raise InputError(
            "A secret is named like a variable, with letters, digits and _. "
            "Its value is never an argument: `rota secret set NAME` asks for it."
        )


def check_secret_value(value: str) -> None:
    try:
        encoded = value.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise InputError("The value is not valid text.") from None
    if b"\0" in encoded:
        raise InputError("The value contains a NUL byte, which no variable can hold. Encode it, as with base64.")
    if not _SHORTEST_SECRET <= len(encoded) <= LONGEST_SECRET:
        raise InputError(f"A secret's value must be {_SHORTEST_SECRET} to {LONGEST_SECRET:,} bytes long.")
