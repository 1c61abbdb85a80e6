"""`rota backup` and `rota restore`. They work on the database itself, so run them where a server's home is."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rota._cli.common import AsJson
from rota._cli.terminal import note, print_json
from rota._errors import InputError
from rota._home import Home
from rota._model.units import counted, listed_jobs

if TYPE_CHECKING:
    from rota._store.databases.backups import Contents

File = Annotated[Path, typer.Argument(metavar="FILE", hidden=True)]
DatabaseUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="postgresql://USER@HOST/NAME, or sqlite for the file in ROTA_HOME. "
        "By default ROTA_DATABASE_URL, or the last one used.",
    ),
]


def backup(
    file: File,
    database: DatabaseUrl = None,
    replace: Annotated[bool, typer.Option("--replace", help="Write over FILE if it exists.")] = False,
    as_json: AsJson = False,
) -> None:
    """Copy the database into a file. The server may be running.

    The file holds the variables of unfinished jobs, so only you can read it.
    """
    from rota._store.databases.backups import back_up
    from rota._store.databases.choice import chosen_database

    home = Home.locate()
    source = chosen_database(home, database)
    if file.exists() and not file.is_file():
        raise InputError(f"{file} is not a file. Name the file to write, such as rota-backup.db.")
    if not file.absolute().parent.is_dir():
        raise InputError(f"There is no folder {file.parent}.")
    if file.resolve().parent == home.path.resolve():
        raise InputError(f"{home.path} is for the server's own files. Keep the backup somewhere else.")
    if file.exists() and not replace:
        raise InputError(f"{file} exists. Choose another name, or add --replace.")
    contents = back_up(source, file.absolute())
    if as_json:
        print_json(_plain(file, contents))
    else:
        note(f"Backed up {source} as {file}, with {counted(contents.jobs, 'job')}.")


def restore(
    file: File,
    database: DatabaseUrl = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace what the database holds. A copy of that is kept.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Put a backup into a database, of either kind. No server may be running.

    The next `rota up` uses that database.
    """
    from rota._store.databases.restoring import restore_for

    def announce(strays: list[int]) -> None:
        note(f"Stopping {listed_jobs(strays)}, started since the backup, and waiting out any grace period.")

    restored = restore_for(Home.locate(), file, database, replace, announce)
    if as_json:
        print_json(_plain(file, restored.contents) | {"kept": restored.kept and str(restored.kept)})
        return
    jobs, next_id = counted(restored.contents.jobs, "job"), restored.contents.next_job_id
    note(f"Restored {jobs} into {restored.into}, which `rota up` now uses. The next job's id is {next_id}.")
    if restored.kept:
        note(f"The earlier database is kept as {restored.kept}.")


def _plain(file: Path, contents: "Contents") -> dict[str, object]:
    return {"file": str(file), "schema": contents.schema, "jobs": contents.jobs, "next_job_id": contents.next_job_id}


def is_database_of(home: Home, asked: str | None) -> bool:
    """Whether the home's server uses the database that `rota up` asks for."""
    if asked is None:
        return True
    from rota._store.databases.choice import chosen_database, last_database

    return str(chosen_database(home, asked)) == str(last_database(home))
