"""Unpacks a snapshot. Call it only with the job's own rights: the archive is whatever its owner sent."""

import gzip
import os
import shutil
import tarfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

FORMAT = "1"  # a gzipped pax archive of files, folders and symbolic links
FORMAT_HEADER = "ROTA.format"
_MOST_UNPACKED = 1 << 30  # far more than a client packs


def unpack(archive: BinaryIO, copy: Path, root: Path, links: Sequence[str]) -> None:
    """The copy appears whole or not at all. If another rank's appears first, that one stays."""
    draft = copy.with_name(f".{copy.name}.{os.urandom(6).hex()}")
    draft.mkdir(0o700)
    try:
        _extract(archive, draft)
        for name in links:
            if (root / name).exists():  # or a job could not make the folder itself
                with suppress(OSError):
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    (draft / name).symlink_to(root / name)
        with suppress(OSError):
            draft.chmod(root.stat().st_mode & 0o2777 | 0o700)
        draft.rename(copy)
    except (OSError, ValueError, EOFError, tarfile.TarError, zlib.error) as error:
        shutil.rmtree(draft, ignore_errors=True)
        if not copy.is_dir():
            raise OSError(getattr(error, "strerror", None) or str(error)) from None


def make_room(folder: Path) -> None:
    """Make the folder that holds copies, and keep git from listing them."""
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(f"{folder} cannot be written")
    with suppress(FileExistsError), (folder / ".gitignore").open("x") as file:
        file.write("*\n")


def _extract(archive: BinaryIO, top: Path) -> None:
    links: dict[Path, str] = {}
    room = _MOST_UNPACKED
    with gzip.GzipFile(fileobj=archive, mode="rb") as stream, tarfile.open(fileobj=stream, mode="r|") as members:
        if members.pax_headers.get(FORMAT_HEADER) != FORMAT:
            raise ValueError("it is not in a format that this node's Rota reads")
        for member in members:
            if member.name.startswith("/") or ".." in member.name.split("/"):
                raise ValueError("it has a path that leads out of it")
            if (room := room - member.size - tarfile.BLOCKSIZE) < 0:
                raise ValueError("it is too large")
            path = top / member.name
            (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
            if member.issym():
                links[path] = member.linkname
            elif member.isreg() and (content := members.extractfile(member)):
                with path.open("xb") as file:
                    shutil.copyfileobj(content, file)
                path.chmod(member.mode & 0o777)
            elif not member.isdir():
                raise ValueError("it has something that is not a file, a folder or a symbolic link")
    for path, target in links.items():  # last, so that nothing is written through one
        path.symlink_to(target)
