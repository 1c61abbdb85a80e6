"""The folder of stand-ins. Nothing but a user's own PATH ever leads to it."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from rota._errors import InputError
from rota._slurm.commands import NAMES

_HEAD = b"#!/bin/sh\n# A stand-in for Slurm's command, written by `rota slurm install`."


def install(folder: Path) -> None:
    """Write every stand-in; or none, if any would replace something else."""
    if taken := [name for name in NAMES if os.path.lexists(folder / name) and not _is_stand_in(folder / name)]:
        raise InputError(f"{folder} already has {', '.join(taken)}, which Rota did not write. Choose another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in NAMES:
            # -P keeps the current folder's modules from shadowing Rota's.
            line = f'exec {shlex.quote(sys.executable)} -P -m rota._slurm.commands {name} "$@"'
            draft = folder / f".{name}.{os.urandom(4).hex()}"
            draft.write_bytes(_HEAD + os.fsencode(f" Format 1.\n{line}\n"))
            draft.chmod(0o755)
            draft.rename(folder / name)  # jobs may be calling it
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None


def uninstall(folder: Path) -> list[str]:
    """Remove the stand-ins and nothing else. Returns their names."""
    own = [name for name in NAMES if _is_stand_in(folder / name)]
    for name in own:
        (folder / name).unlink()
    return own


def real_commands() -> list[str]:
    """Slurm's own, on PATH."""
    return [found for name in NAMES if (found := shutil.which(name)) and not _is_stand_in(Path(found).resolve())]


def stand_ins_in_use() -> dict[Path, list[str]]:
    """Those that PATH leads to, each with the commands of Slurm's own that it hides."""
    in_use = {}
    for name in NAMES:
        found = [path for folder in os.get_exec_path() if (path := shutil.which(name, path=folder))]
        if found and _is_stand_in(first := Path(found[0]).resolve()):
            in_use[first] = [path for path in found if not _is_stand_in(Path(path).resolve())]
    return in_use


def interpreter_of(stand_in: Path) -> str:
    return shlex.split(os.fsdecode(stand_in.read_bytes()).partition("\nexec ")[2])[0]


def _is_stand_in(path: Path) -> bool:
    try:
        if path.is_symlink() or not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(_HEAD)) == _HEAD
    except OSError:
        return False
