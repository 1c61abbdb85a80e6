"""Finds damage in an SQLite file, and keeps a server from writing to one in which it was found.

Checking a large file takes a minute, so a server starts once it has read what it needs, and checks the rest as it runs.
"""

import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import sqlalchemy as sa

from rota._model.jobs import JobState
from rota._store.errors import StoreError

SMALL = 32 << 20  # bytes, which take a fraction of a second to check

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_HEAD_START = 5.0  # seconds for which a starting server has the disk to itself
_UNFINISHED = f"state IN ({', '.join(repr(state.value) for state in JobState if not state.final)})"
# Only tables that every version has. SQLite itself compares the header with the file's length, and reads the schema.
_NEEDED_TO_START = (
    *(f"SELECT * FROM {table}" for table in ("counters", "nodes", "environments")),
    *(f"SELECT * FROM {table} ORDER BY id DESC LIMIT 1" for table in ("jobs", "steps", "setups", "allocations")),
    f"SELECT * FROM jobs LEFT JOIN attempts ON job_id = id WHERE {_UNFINISHED}",
)


def reader_of(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, check_same_thread=False)


def check_whole(reader: sqlite3.Connection) -> None:
    """Raises sqlite3.DatabaseError."""
    (verdict,) = reader.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        error = sqlite3.DatabaseError(verdict.splitlines()[-1])
        error.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
        raise error


def check_to_start(reader: sqlite3.Connection, path: Path) -> None:
    """The whole file if it is small, or damage has been met in it. Otherwise what a server starts from."""
    if path.stat().st_size <= SMALL or _mark_of(path).exists():
        check_whole(reader)
        return
    for query in _NEEDED_TO_START:
        for _ in reader.execute(query):
            pass


def refusal(path: Path, cause: object) -> str:
    return f"The database {path} is damaged, or is not Rota's ({cause}). It was left as it is. {way_out(path)}"


def way_out(path: Path) -> str:
    return f"Put a backup in its place with `rota restore FILE --replace`, or move {path.parent} aside to start afresh."


class DamageWatch:
    """Once any query or the whole check meets damage, the engine refuses all work, and `on_damage` is called."""

    def __init__(self, engine: sa.Engine, path: Path, on_damage: Callable[[StoreError], None]) -> None:
        self._engine, self._path, self._on_damage = engine, path, on_damage
        self._refusal: str | None = None
        self._closing = threading.Event()
        self._reader = reader_of(path)
        self._checker = threading.Thread(target=self._check, name="soundness", daemon=True)
        sa.event.listen(engine, "handle_error", lambda context: self._note(context.original_exception))
        for event in ("begin", "commit"):
            sa.event.listen(engine, event, self._refuse_if_damaged)
        with suppress(OSError):
            _mark_of(path).unlink()  # the file has just passed the whole check
        if path.stat().st_size > SMALL:
            self._checker.start()

    def close(self) -> None:
        """Also closes the engine's connections."""
        self._closing.set()
        while self._checker.is_alive():
            self._reader.interrupt()
            self._checker.join(0.01)
        with closing(self._reader):
            if self._refusal:
                # The last connection to close copies the log into the file, unless it can only read.
                with suppress(sqlite3.Error):
                    self._reader.execute("PRAGMA schema_version").fetchall()
                self._engine.dispose()
        self._engine.dispose()

    def _check(self) -> None:
        try:
            if not self._closing.wait(_HEAD_START):
                check_whole(self._reader)
        except sqlite3.Error as error:
            self._note(error)

    def _note(self, error: BaseException) -> None:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE and not self._refusal:
            self._refusal = refusal(self._path, error)
            with suppress(OSError):
                _mark_of(self._path).touch(0o600)
            self._on_damage(StoreError(self._refusal))

    def _refuse_if_damaged(self, _connection: sa.Connection) -> None:
        if self._refusal:
            raise StoreError(self._refusal)


def _mark_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.suspect")
