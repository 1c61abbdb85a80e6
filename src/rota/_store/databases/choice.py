"""Which database a home uses, and the last term that it held there."""

import os
from pathlib import Path

from rota._disk import write_durably
from rota._home import Home
from rota._store.databases.opening import Database
from rota._store.databases.postgres import Postgres
from rota._store.databases.sqlite import SqliteFile

URL_VARIABLE = "ROTA_DATABASE_URL"
OWN_FILE = "sqlite"  # in place of a URL


def chosen_database(home: Home, asked: str | None) -> Database:
    """The one asked for, or named by the variable, or else the last one used."""
    from_variable = os.environ.pop(URL_VARIABLE, "")  # so that no process which this one starts has the password
    url = from_variable if asked is None else asked
    return _named(home, url) if url or asked is not None else last_database(home)


def last_database(home: Home) -> Database:
    return _named(home, _read(home.database_url_file) or OWN_FILE)


def last_term(home: Home) -> int:
    text = _read(home.term_file)
    return int(text) if text.isdecimal() else 0


def remember_database(home: Home, database: Database) -> None:
    if isinstance(database, Postgres):
        write_durably(home.database_url_file, f"{database.url}\n")
    else:
        home.database_url_file.unlink(missing_ok=True)


def remember_term(home: Home, term: int) -> None:
    write_durably(home.term_file, f"{term}\n")


def _named(home: Home, url: str) -> Database:
    return SqliteFile(home.database) if url == OWN_FILE else Postgres(url.strip())


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except (FileNotFoundError, NotADirectoryError):
        return ""
