"""Chooses the files of a snapshot, and packs them. The same files always make the same archive."""

import gzip
import os
import stat
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from pathspec import GitIgnoreSpec

from rota._api.code import LARGEST_SNAPSHOT
from rota._errors import InputError
from rota._model.units import format_memory
from rota._supervisor.code.checkout import Checkout, listed
from rota._supervisor.code.preparation import COPIES
from rota._supervisor.code.unpacking import FORMAT, FORMAT_HEADER

IGNORE_FILE = ".rotaignore"
GIT_PATIENCE = 120.0
_MOST_FILES = 50_000
_NEITHER_COPIED_NOR_LINKED = frozenset({".git", COPIES, "__pycache__"})
_ADVICE = f"List what need not be frozen in .gitignore or {IGNORE_FILE}; the copy then links to it."


@dataclass
class Selection:
    """Paths are relative to the root."""

    root: Path
    files: dict[str, os.stat_result] = field(default_factory=dict)
    ignored: set[str] = field(default_factory=set)


def select(root: Path, checkout: Checkout | None) -> Selection:
    selection, rules = Selection(root), _rules(root, in_git=checkout is not None)
    names = _known_to_git(checkout, "", selection.ignored) if checkout else _walk(root, "", rules, selection.ignored)
    for name in names:
        if not _NEITHER_COPIED_NOR_LINKED.isdisjoint(name.split("/")):
            continue
        if rules.match_file(name):
            folders = (str(folder) for folder in reversed(Path(name).parents[:-1]))
            selection.ignored.add(next((each for each in folders if rules.match_file(f"{each}/")), name))
        elif os.path.lexists(root / name):  # git also lists what was deleted
            found = (root / name).lstat()
            if stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode):
                selection.files[name] = found
        if len(selection.files) > _MOST_FILES:
            raise InputError(f"A snapshot can have {_MOST_FILES:,} files, and {root} has more. {_ADVICE}")
    selection.ignored = {name for name in selection.ignored if _NEITHER_COPIED_NOR_LINKED.isdisjoint(name.split("/"))}
    _check_size(selection)
    return selection


def pack(selection: Selection, start: str, target: IO[bytes]) -> None:
    """`start` is the folder in which the job starts, which may have no files."""
    with (
        gzip.GzipFile("", "wb", compresslevel=3, fileobj=target, mtime=0) as stream,
        tarfile.open(fileobj=stream, mode="w|", pax_headers={FORMAT_HEADER: FORMAT}) as archive,
    ):
        folder = tarfile.TarInfo(start)
        folder.type = tarfile.DIRTYPE
        archive.addfile(folder)
        for name, found in sorted(selection.files.items()):
            try:
                _add(archive, selection.root, name, found)
            except OSError as error:
                raise InputError(f"Cannot freeze {listed([name])}: {error.strerror or error}. {_ADVICE}") from None


def _add(archive: tarfile.TarFile, root: Path, name: str, found: os.stat_result) -> None:
    member, path = tarfile.TarInfo(name), root / name
    if stat.S_ISLNK(found.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, _link_target(path, root)
        archive.addfile(member)
        return
    with path.open("rb") as file:
        member.size, member.mode = os.fstat(file.fileno()).st_size, found.st_mode & 0o777
        archive.addfile(member, file)


def _link_target(link: Path, root: Path) -> str:
    """A relative link that leaves the root would lead somewhere else from the copy."""
    target = link.readlink()
    reached = Path(os.path.normpath(link.parent / target))
    return str(target if reached.is_relative_to(root) else reached)


def _rules(root: Path, in_git: bool) -> GitIgnoreSpec:
    files = [root / name for name in ([IGNORE_FILE] if in_git else [".gitignore", IGNORE_FILE])]
    lines = [line for file in files if file.is_file() for line in os.fsdecode(file.read_bytes()).splitlines()]
    try:
        return GitIgnoreSpec.from_lines(lines)
    except ValueError as error:
        raise InputError(f"An ignore file in {root} cannot be read: {error}") from None


def _known_to_git(checkout: Checkout, prefix: str, ignored: set[str]) -> Iterator[str]:
    entries = checkout.paths("status", "--porcelain", "--no-renames", "--untracked-files=normal", "--ignored=matching")
    ignored.update(prefix + entry[3:].rstrip("/") for entry in entries if entry.startswith("!!"))
    for name in checkout.paths("ls-files", "--cached", "--others", "--exclude-standard"):
        path = Path(checkout.root, name)
        if os.path.lexists(path / ".git") and not path.is_symlink():  # a submodule, or a repository inside this one
            inner = Checkout(str(path), os.environ, GIT_PATIENCE)
            if inner.root != checkout.root:
                yield from _known_to_git(inner, f"{prefix}{name.rstrip('/')}/", ignored)
        else:
            yield prefix + name


def _walk(root: Path, prefix: str, rules: GitIgnoreSpec, ignored: set[str]) -> Iterator[str]:
    for entry in list(os.scandir(root / prefix)):
        name = prefix + entry.name
        if not entry.is_dir(follow_symlinks=False):
            yield name
        elif rules.match_file(f"{name}/") or os.path.lexists(root / name / "pyvenv.cfg"):
            ignored.add(name)
        elif entry.name not in _NEITHER_COPIED_NOR_LINKED:
            yield from _walk(root, f"{name}/", rules, ignored)


def _check_size(selection: Selection) -> None:
    sizes = {name: found.st_size for name, found in selection.files.items()}
    if (total := sum(sizes.values())) > LARGEST_SNAPSHOT:
        largest = sorted(sizes, key=lambda name: -sizes[name])[:5]
        named = ", ".join(f"{listed([name])} ({format_memory(sizes[name])})" for name in largest if sizes[name] >> 10)
        raise InputError(
            f"A snapshot can be {format_memory(LARGEST_SNAPSHOT)} at most, and one of {selection.root} would be "
            f"{format_memory(total)}. Its largest files are {named}. {_ADVICE}"
        )
