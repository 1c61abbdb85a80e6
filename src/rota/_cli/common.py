"""What several commands share."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from rota._api.arrays import JobName, parse_job_name
from rota._cli.terminal import note
from rota._errors import InputError, UnreachableError, quote
from rota._model.units import parse_duration

if TYPE_CHECKING:
    from rota._client.client import Client
    from rota._client.jobs import JobCalls
    from rota._client.users import UsersClient

T = TypeVar("T")


def whole_number(text: str | int) -> int:
    if isinstance(text, int):  # Typer passes a flag's default through its parser too
        return text
    if "_" not in str(text):  # Python would read 12_3, which names a task of an array, as 123
        with suppress(ValueError):
            return int(text)
    raise typer.BadParameter(f"{quote(str(text))} is not a whole number.")


def job_name(text: str) -> JobName:
    if "_" not in text:
        return JobName(whole_number(text))
    try:
        return parse_job_name(text)
    except InputError as error:
        raise typer.BadParameter(str(error)) from None


JobId = Annotated[JobName, typer.Argument(metavar="ID", parser=job_name, hidden=True)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def connect(url: str | None = None, token: str | None = None) -> "Client":
    from rota._client.client import Client

    return Client(url, token, on_outage=_note_outage)


def users_client() -> "UsersClient":
    from rota._client.users import UsersClient

    return UsersClient()


def id_of(client: "JobCalls", name: JobName) -> int:
    """A task's id as a job. Any other name is an id already."""
    return name.id if name.index is None else client.array(name.id).task(name.index).id


def parsed(flag: str, text: str | None, parse: Callable[[str], T]) -> T | None:
    """A flag's value, if it was given. An error names the flag."""
    try:
        return None if text is None else parse(text)
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None


def moment_or_age(text: str) -> float:
    with suppress(ValueError, OverflowError, OSError):
        return datetime.fromisoformat(text.strip()).timestamp()
    with suppress(InputError):
        return time.time() - parse_duration(text)
    raise InputError(f"{quote(text)} is neither a local time like '2027-03-01 09:00' nor an age like 2d.")


def parse_moment(text: str) -> float:
    try:
        return datetime.fromisoformat(text.strip()).timestamp()
    except (ValueError, OverflowError, OSError):
        raise InputError(
            f"{quote(text)} is not a date and time. Write it like '2027-03-01 09:00', which is local time, "
            "or 2027-03-01T09:00Z."
        ) from None


def is_agreed(question: str = "Apply this?") -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _note_outage(_error: UnreachableError) -> None:
    note("The server is away. Jobs keep running, and this carries on once it is back (`rota up --detach`).")
