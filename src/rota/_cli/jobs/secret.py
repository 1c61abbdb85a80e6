"""`rota secret`, and the commands under it."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from rota._api.request import check_nothing_reserved
from rota._api.secrets import LONGEST_SECRET, check_secret_names, check_secret_value
from rota._cli import wording
from rota._cli.common import AsJson, connect
from rota._cli.server.personal import ensure_personal_server
from rota._cli.terminal import note, print_json, print_table
from rota._errors import InputError
from rota._model.units import listed_jobs

Name = Annotated[str, typer.Argument(metavar="NAME", hidden=True)]

app = typer.Typer(help="Keep tokens and passwords for your jobs, which get them with --secret NAME.")


# Further words are taken, so that no usage message repeats a value.
@app.command("set", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def set_secret(
    context: typer.Context,
    name: Name,
    file: Annotated[Path | None, typer.Option(metavar="PATH", help="Read the value from this file.")] = None,
) -> None:
    """Add a secret, or change its value.

    The value is asked for, or read from standard input or a file, less one line end. It is never an argument,
    which other users of this machine and your shell's history would see.
    """
    if context.args:
        raise InputError("A secret's value is never an argument. Leave it out to be asked for it, or pipe it in.")
    check_secret_names([name])
    check_nothing_reserved([name])
    value = _read_value(name, file)
    check_secret_value(value)
    ensure_personal_server()
    with connect() as client:
        secret = client.set_secret(name, value)
    later = f" Later attempts of {listed_jobs(secret.jobs)} get the new value." if secret.jobs else ""
    note(f"{name} is set. Give it to a job with `rota run --secret {name}`.{later}")


@app.command("list")
def list_secrets(as_json: AsJson = False) -> None:
    """List your secrets. Their values are never shown."""
    with connect() as client:
        secrets = client.secrets()
    if as_json:
        print_json(secrets)
    elif not secrets:
        note("You have no secrets. Add one with `rota secret set NAME`.")
    else:
        rows = [
            (each.name, wording.moment(each.set_at), listed_jobs(each.jobs) if each.jobs else "") for each in secrets
        ]
        print_table(["NAME", "SET", "NEEDED BY"], rows)


@app.command("remove")
def remove_secret(name: Name) -> None:
    """Remove a secret that no unfinished job needs."""
    with connect() as client:
        client.remove_secret(name)
    note(f"{name} is removed.")


def _read_value(name: str, file: Path | None) -> str:
    most = LONGEST_SECRET + 3  # enough to tell that it is too long, after a line end is taken off
    if file:
        try:
            with file.open("rb") as source:
                content = source.read(most)
        except OSError as error:
            raise InputError(f"--file: cannot read {file}: {error.strerror}.") from None
    elif sys.stdin.isatty():
        import getpass

        try:
            return getpass.getpass(f"Value of {name} (not shown): ")
        except EOFError:
            raise InputError("No value was given.") from None
    else:
        content = sys.stdin.buffer.read(most)
    return os.fsdecode(content.removesuffix(b"\n").removesuffix(b"\r"))
