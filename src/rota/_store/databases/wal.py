"""Checks SQLite's write-ahead log, which after a crash holds the last commits.

SQLite takes any bad frame for the torn end of the log, drops all that follows without a word, and then writes over it.
The layout is that of section 4 of SQLite's file format.
"""

import sqlite3
import struct
from pathlib import Path

_HEADER = struct.Struct(">I4xI4x8sII")  # magic, page size, salts, checksum
_FRAME = struct.Struct(">4xI8sII")  # the database's size if it ends a commit and else 0, salts, checksum
_WORDS_BY_MAGIC = {0x377F0682: struct.Struct("<II"), 0x377F0683: struct.Struct(">II")}


def has_log(database: Path) -> bool:
    try:
        return log_of(database).stat().st_size > _HEADER.size
    except FileNotFoundError:
        return False


def log_of(database: Path) -> Path:
    return Path(f"{database}-wal")


def check_log(database: Path) -> None:
    """Raises sqlite3.DatabaseError if opening the database would lose commits that its log holds."""
    if not has_log(database):
        return
    if not database.stat().st_size:  # SQLite would delete the log, even for a reader
        raise sqlite3.DatabaseError("it is empty")
    # A live server may write while the log is read, but then the next reading differs.
    if (damage := _find_damage(log_of(database))) and damage == _find_damage(log_of(database)):
        raise sqlite3.DatabaseError(f"its log {log_of(database).name} cannot be read past byte {damage[0]:,}")


def _find_damage(path: Path) -> tuple[int, bytes] | None:
    """Where it is, and the header of the log that has it."""
    try:
        log = path.open("rb")
    except FileNotFoundError:
        return None
    with log:
        if len(header := log.read(_HEADER.size)) < _HEADER.size:
            return None
        magic, page_size, salts, *checksum = _HEADER.unpack(header)
        words = _WORDS_BY_MAGIC.get(magic)
        if words is None or _checksum(header[:-8], words, 0, 0) != checksum:
            return 0, header
        first_bad, commits_since = 0, 0
        while len(frame := log.read(size := _FRAME.size + page_size)) == size:
            ends_commit, own_salts, *stated = _FRAME.unpack_from(frame)
            is_current = own_salts == salts  # the file is reused, and other salts mark what is left of an earlier log
            if not first_bad and not (
                is_current and _checksum(frame[:8] + frame[_FRAME.size :], words, *checksum) == stated
            ):
                first_bad = log.tell() - size
            commits_since += bool(first_bad and is_current and ends_commit)
            checksum = stated
    # A power cut can tear the last commit, which was never acknowledged. One that another follows had been synced.
    return (first_bad, header) if commits_since > 1 else None


def _checksum(data: bytes, words: struct.Struct, first: int, second: int) -> list[int]:
    for even, odd in words.iter_unpack(data):
        first = (first + even + second) & 0xFFFFFFFF
        second = (second + odd + first) & 0xFFFFFFFF
    return [first, second]
