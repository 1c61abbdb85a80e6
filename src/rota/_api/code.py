"""Which code a job runs: the checkout that it was submitted from, and any frozen copy of that."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rota._api.texts import LONGEST_PATH
from rota._errors import InputError

LARGEST_SNAPSHOT = 100 << 20  # bytes of files
LARGEST_ARCHIVE = 110 << 20  # with their headers, if nothing compresses
PART_SIZE = 1 << 20  # of an archive, as it is sent and stored
MOST_PATHS = 200  # in each list below
DIGEST = r"^[0-9a-f]{64}$"


@dataclass(frozen=True, slots=True)
class Snapshot:
    """Frozen files. Its paths are relative to the code's root."""

    digest: str  # SHA-256 of the archive
    size: int  # of the archive, in bytes
    files: int
    links: Sequence[str] = ()  # ignored files and folders; the copy has links to the originals
    import_paths: Sequence[str] = ()  # of editable installs; the copy's go on PYTHONPATH
    named: Sequence[str] = ()  # frozen files that a command names by an absolute path
    copy: str = ""  # the absolute path of the folder that it is unpacked to, which the server chooses


@dataclass(frozen=True, slots=True)
class Code:
    """A job's code, as it was at submission."""

    root: str  # the top of the checkout; outside git, the job's folder
    commit: str | None = None  # None outside git, and empty before a first commit
    changes: Mapping[str, str] = field(default_factory=dict)  # a digest for each uncommitted file, up to MOST_PATHS
    change_count: int = 0
    digest: str = ""  # of all the uncommitted changes
    snapshot: Snapshot | None = None


@dataclass(frozen=True, slots=True)
class ArchivePart:
    """A piece of a snapshot's archive. They are sent in order."""

    size: int  # of the whole archive
    offset: int
    data: str = field(repr=False)  # in base 64


@dataclass(frozen=True, slots=True)
class ArchiveState:
    stored: bool  # the caller has uploaded all of it


def check_code(code: Code | None, folder: str | None, wants_snapshot: bool) -> None:
    if code is None:
        return
    if not code.root.startswith("/") or not _is_path(code.root):
        raise InputError("code.root must be an absolute path.")
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}|", code.commit or ""):
        raise InputError("code.commit must be the full name of a commit.")
    if not all(re.fullmatch(r"[0-9a-f]{0,64}", each) for each in (code.digest, *code.changes.values())):
        raise InputError("The digests in code must be hexadecimal.")
    _check_inside(list(code.changes))
    if (snapshot := code.snapshot) is None:
        return
    if not wants_snapshot:
        raise InputError("code.snapshot goes only with snapshot.")
    if not re.fullmatch(DIGEST, snapshot.digest):
        raise InputError("code.snapshot.digest must be a SHA-256 in hexadecimal.")
    if not f"{folder}/".startswith(code.root.rstrip("/") + "/"):
        raise InputError(f"The job's folder is outside its snapshot, which is of {code.root}.")
    for paths in (snapshot.links, snapshot.import_paths, snapshot.named):
        _check_inside(paths)


def _check_inside(paths: Sequence[str]) -> None:
    if len(paths) > MOST_PATHS:
        raise InputError(f"Each list of paths in code can have {MOST_PATHS} at most.")
    if not all(_is_path(path) and not path.startswith("/") for path in paths):
        raise InputError("The paths in code must be relative, and lie inside its root.")


def _is_path(text: str) -> bool:
    try:
        encoded = text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return False
    return 0 < len(encoded) <= LONGEST_PATH and b"\0" not in encoded and b".." not in encoded.split(b"/")
