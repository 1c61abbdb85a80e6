"""What several commands share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from rota._cli.terminal import note
from rota._errors import InputError, UnreachableError

if TYPE_CHECKING:
    from rota._client.client import Client

T = TypeVar("T")


def whole_number(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise typer.BadParameter(f"'{text[:40]}' is not a whole number.") from None


JobId = Annotated[int, typer.Argument(metavar="ID", parser=whole_number, hidden=True)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def connect(url: str | None = None, token: str | None = None) -> "Client":
    from rota._client.client import Client

    return Client(url, token, on_outage=_note_outage)


def parsed(flag: str, text: str | None, parse: Callable[[str], T]) -> T | None:
    """A flag's value, if it was given. An error names the flag."""
    try:
        return None if text is None else parse(text)
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None


def _note_outage(_error: UnreachableError) -> None:
    note("The server is away. Jobs keep running, and this carries on once it is back (`rota up --detach`).")
