"""Files that only their owner may read, and locks on them."""

import fcntl
import os
import stat
import time
from contextlib import suppress
from pathlib import Path

_LOCK_POLL = 0.01
_OTHERS_READ = stat.S_IRGRP | stat.S_IROTH
_OTHERS_ENTER = stat.S_IXGRP | stat.S_IXOTH


def open_private(path: str | Path, flags: int) -> int:
    """An `opener` for files that only their owner may read."""
    return os.open(path, flags, 0o600)


def write_private(path: Path, text: str) -> None:
    """Whoever reads meanwhile sees all of the old text, or all of the new."""
    _replace(path, text, sync=False)


def write_durably(path: Path, text: str) -> None:
    """As `write_private`, and so does whoever reads after a power cut."""
    _replace(path, text, sync=True)
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _replace(path: Path, text: str, *, sync: bool) -> None:
    draft = path.with_name(f"{path.name}.new")
    try:
        with open(draft, "w", opener=open_private) as file:
            file.write(text)
            if sync:
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        error.filename = error.filename or str(path)  # a failed write names no file
        raise
    draft.replace(path)


def is_exposed(path: Path) -> bool:
    """Whether, going by modes, other accounts can reach it and read it."""
    with suppress(OSError):
        path = path.resolve()
        needed = _OTHERS_ENTER if path.is_dir() else _OTHERS_READ
        return bool(path.stat().st_mode & needed) and all(each.stat().st_mode & _OTHERS_ENTER for each in path.parents)
    return False


def try_lock(descriptor: int, mode: int, patience: float = 0.0) -> bool:
    """Whether the lock could be had within `patience` seconds."""
    deadline = time.monotonic() + patience
    while True:
        try:
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(_LOCK_POLL)
        else:
            return True
