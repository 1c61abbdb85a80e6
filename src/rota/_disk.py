"""Files that only their owner may read, and locks on them."""

import fcntl
import os
import time
from pathlib import Path

_LOCK_POLL = 0.01


def open_private(path: str | Path, flags: int) -> int:
    """An `opener` for files that only their owner may read."""
    return os.open(path, flags, 0o600)


def write_private(path: Path, text: str) -> None:
    """Whoever reads meanwhile sees all of the old text, or all of the new."""
    draft = path.with_name(f"{path.name}.new")
    with open(draft, "w", opener=open_private) as file:
        file.write(text)
    draft.replace(path)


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
