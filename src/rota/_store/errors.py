"""How the store fails."""

import errno
import shutil
import sqlite3
from pathlib import Path

from rota._errors import RotaError

_CANNOT_WRITE = (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
_NO_DAMAGE = (*_CANNOT_WRITE, sqlite3.SQLITE_BUSY, sqlite3.SQLITE_NOMEM, sqlite3.SQLITE_PERM, sqlite3.SQLITE_READONLY)
_LEAST_ROOM = 1 << 16


class StoreError(RotaError):
    """The database could not be read or written."""


class NewerSchemaError(StoreError):
    """A newer Rota wrote the database."""


class DeposedError(StoreError):
    """Another server has taken the database over."""

    def __init__(self) -> None:
        super().__init__("Another server has taken over the database, so this one stops. Jobs keep running.")


def cause_of(error: Exception) -> str:
    """The driver's own words, less the further lines in which PostgreSQL may quote a row."""
    return str(getattr(error, "orig", None) or error).strip().partition("\n")[0].rstrip(".")


def fault_of_machine(error: BaseException, file: Path) -> OSError | None:
    """What kept SQLite from a file that may be sound. None for any other error, such as damage."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_FULL or (code in _CANNOT_WRITE and shutil.disk_usage(file.parent).free < _LEAST_ROOM):
        return OSError(errno.ENOSPC, f"the disk that holds {file.parent} is full. Make room there; nothing is lost")
    return OSError(errno.EIO, str(error)) if code in _NO_DAMAGE else None
