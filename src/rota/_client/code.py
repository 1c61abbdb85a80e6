"""Adds to a request the code that it is submitted from: its commit and changes, and any snapshot."""

import base64
import hashlib
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from rota._api.code import MOST_PATHS, PART_SIZE, ArchivePart, Code, Snapshot
from rota._api.request import JobRequest
from rota._client.connection import Connection, persist
from rota._errors import InputError, RotaError
from rota._plain import to_plain
from rota._supervisor.code.checkout import Checkout, GitError, digest_of
from rota._supervisor.code.preparation import COPIES

_RECORD_PATIENCE = 5.0  # seconds; a job is submitted without the record sooner than wait longer for it
_UPLOAD_PATIENCE = 30.0  # for each part, which is enough for a standby to take over


def with_code(request: JobRequest, connection: Connection) -> JobRequest:
    """The request must have its folder. Code that it already names is kept."""
    if request.code or not request.folder:
        return request
    if not request.snapshot:
        with suppress(GitError):
            if _is_under_git(Path(request.folder)) and COPIES not in Path(request.folder).parts:
                return replace(request, code=_record(Checkout(request.folder, os.environ, _RECORD_PATIENCE)))
        return request
    folder = Path(os.path.realpath(request.folder))
    try:
        return replace(request, folder=str(folder), code=_freeze(request, folder, connection))
    except GitError as error:
        raise InputError(f"No snapshot can be taken of {folder}: {error}.") from None
    except OSError as error:
        raise InputError(f"No snapshot can be taken of {error.filename or folder}: {error.strerror}.") from None


def _is_under_git(folder: Path) -> bool:
    return any(os.path.lexists(f"{each}/.git") for each in (folder, *folder.parents))


def _record(checkout: Checkout) -> Code:
    changes = checkout.changes()
    digest = digest_of(*chain.from_iterable(sorted(changes.items()))) if changes else ""
    return Code(checkout.root, checkout.commit(), dict(islice(changes.items(), MOST_PATHS)), len(changes), digest)


def _freeze(request: JobRequest, folder: Path, connection: Connection) -> Code:
    from rota._client import freezing  # most jobs need no tar or patterns

    checkout = Checkout(str(folder), os.environ, freezing.GIT_PATIENCE) if _is_under_git(folder) else None
    if checkout and checkout.git("check-ignore", "--", str(folder), allowed=(0, 1)) and checkout.root != str(folder):
        checkout = None  # git would list none of this folder's files
    code = _record(checkout) if checkout else Code(str(folder))
    root = Path(code.root)
    if Path(os.path.realpath(os.environ.get("HOME", "/"))).is_relative_to(root):
        raise InputError(f"A snapshot of {root} would take in your home folder, keys and all. Use a project's folder.")
    selection = freezing.select(root, checkout)
    words = set(chain.from_iterable(_commands(request)))
    projects = (
        path.relative_to(root) for path in _editable_folders(request, folder, root) if path.is_relative_to(root)
    )
    with tempfile.TemporaryFile() as archive:
        freezing.pack(selection, str(folder.relative_to(root)), archive)
        size = archive.tell()
        archive.seek(0)
        snapshot = Snapshot(
            digest=hashlib.file_digest(archive, "sha256").hexdigest(),
            size=size,
            files=len(selection.files),
            links=sorted(selection.ignored, key=partial(_precedence, root))[:MOST_PATHS],
            import_paths=sorted({str(path) for path in projects})[:MOST_PATHS],
            named=sorted(name for name in selection.files if f"{root}/{name}" in words)[:MOST_PATHS],
        )
        _upload(archive, snapshot, connection)
    return replace(code, snapshot=snapshot)


def _commands(request: JobRequest) -> list[Sequence[str]]:
    return [request.command, *(role.command for role in request.roles)]


def _precedence(root: Path, name: str) -> tuple[bool, int, str]:
    """If not all that is ignored can be linked, folders matter most."""
    return not (root / name).is_dir(), name.count("/"), name


def _editable_folders(request: JobRequest, folder: Path, root: Path) -> Iterator[Path]:
    """Where the job's Python may import editable installs from. PEP 610 has installers record them."""
    variables: Mapping[str, str] = {**(request.inherited_env or os.environ), **request.env}
    programs = ["python", "python3", *(command[0] for command in _commands(request) if command)]
    found = (str(folder / each) if "/" in each else shutil.which(each, path=variables.get("PATH")) for each in programs)
    prefixes = {Path(each).parent.parent for each in found if each} | {Path(sys.prefix), root / ".venv"}
    with suppress(RuntimeError):
        prefixes.add(Path.home() / ".local")
    for prefix in prefixes:
        for record in prefix.glob("lib/python*/*-packages/*.dist-info/direct_url.json"):
            with suppress(OSError, ValueError, LookupError, TypeError):
                origin = json.loads(record.read_bytes())
                if origin["dir_info"]["editable"]:
                    project = Path(os.path.realpath(unquote(origin["url"].removeprefix("file://"))))
                    is_src_layout = (project / "src").is_dir() and not (project / "src/__init__.py").exists()
                    has_flat_package = any(project.glob(f"{record.parent.name.partition('-')[0]}/__init__.py"))
                    yield project / "src" if is_src_layout and not has_flat_package else project


def _upload(archive: IO[bytes], snapshot: Snapshot, connection: Connection) -> None:
    """If the server has it already, it says so after the first part."""
    archive.seek(0)
    for offset in range(0, snapshot.size, PART_SIZE):
        part = ArchivePart(snapshot.size, offset, base64.b64encode(archive.read(PART_SIZE)).decode())
        send = partial(connection.request, "POST", f"/snapshots/{snapshot.digest}", body=to_plain(part))
        if persist(send, time.monotonic() + _UPLOAD_PATIENCE).json()["stored"]:
            return
    raise RotaError("The server did not keep the snapshot. Submit the job again.")
