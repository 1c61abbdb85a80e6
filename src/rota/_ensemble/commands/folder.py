"""Where the journals of a folder's ensembles are, unless the user says otherwise."""

import os
import re
import zlib
from contextlib import closing
from pathlib import Path

from rota._ensemble.commands.template import Command, as_text
from rota._ensemble.journal.file import JournalFile, JournalWriter
from rota._errors import InputError, suggest

FOLDER = Path(".rota-ensembles")
_SUFFIX = ".journal"
_LONGEST_NAME = 50


def journal_of_file(file: Path) -> Path:
    """The same however the path is spelled, and different for files of one name in different folders."""
    relative = os.path.relpath(file.parent.resolve() / file.name)
    name = _tidy(file.name)
    return FOLDER / f"{name if name == relative else f'{name}-{_mark(relative)}'}{_SUFFIX}"


def journal_of_template(command: Command) -> Path:
    """The values play no part, so that a wider grid goes on from the narrower one."""
    text = as_text(command)
    return FOLDER / f"{_tidy(text.split()[0].rpartition('/')[2])}-{_mark(text)}{_SUFFIX}"


def make_folder() -> None:
    try:
        FOLDER.mkdir(exist_ok=True)
        if not (ignore := FOLDER / ".gitignore").exists():
            ignore.write_text("*\n")
    except OSError as error:
        cause = f"The journal cannot be kept in {FOLDER.absolute()}: {error.strerror}."
        raise InputError(f"{cause} Give --journal PATH, or --no-journal.") from None


def forget(journal: Path) -> None:
    """Delete a journal and its output, once it is seen to be a journal that no run is using."""
    import shutil

    if not journal.exists():
        return
    with closing(JournalWriter(journal)):
        for output in Path(f"{journal}.output").glob("run-*"):
            shutil.rmtree(output)
        journal.unlink()


def name_of(journal: Path) -> str:
    return journal.name.removesuffix(_SUFFIX) if journal.parent == FOLDER else str(journal)


def find_journal(which: str | None) -> Path:
    """By the ensemble's file or name, or the journal's own path. With none of them, the last to be written."""
    here = list(FOLDER.glob(f"*{_SUFFIX}"))
    if which is None:
        if not here:
            raise InputError("No ensemble has run in this folder. Go to its folder, or give the path of its journal.")
        return max(here, key=lambda journal: journal.stat().st_mtime)
    for journal in (journal_of_file(Path(which)), FOLDER / f"{which}{_SUFFIX}"):
        if journal in here:
            return journal
    if os.path.isfile(which):  # noqa: PTH113  (never raises)
        try:
            JournalFile(Path(which)).close()
        except InputError as error:
            raise InputError(f"No ensemble has run from {which} in this folder. {error}") from None
        return Path(which)
    raise InputError(f"No ensemble called {which!r} has run in this folder. {suggest(which, map(name_of, here))}")


def _tidy(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip("-.")[:_LONGEST_NAME] or "command"


def _mark(text: str) -> str:
    return f"{zlib.crc32(os.fsencode(text)):08x}"
