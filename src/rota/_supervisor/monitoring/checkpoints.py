"""Looks for a change to the file or folder that a job says it checkpoints to."""

import os
import stat
from functools import partial
from pathlib import Path

from rota._supervisor import children
from rota._supervisor.records import RunFolder
from rota._supervisor.system.accounts import Account

PATIENCE = 10.0  # seconds


def has_changed(path: Path, since: float, account: Account | None, run: RunFolder) -> bool:
    """A child looks, with the job's rights, and is left behind if the file system hangs.

    So call this only after the supervisor has last waited for all of its children.
    """
    try:
        status = children.wait(children.start(partial(_look, path, since, account)), PATIENCE)
    except OSError:
        return False
    if status is None:
        run.add_to_log(f"The checkpoint file could not be examined within {PATIENCE:g} s.")
    return status == 0


def _look(path: Path, since: float, account: Account | None) -> None:
    """It goes by ctime, which a rename into place moves too. A new folder with no file in it is no checkpoint."""
    if account:
        account.assume()
    if not stat.S_ISDIR((found := path.stat()).st_mode):
        os._exit(found.st_ctime < since)
    for folder, _, names in os.walk(path):
        if any(_changed_at(Path(folder, name)) >= since for name in names):
            return
    os._exit(1)


def _changed_at(file: Path) -> float:
    try:
        return file.lstat().st_ctime
    except OSError:  # a rank on another node has just replaced it
        return 0.0
