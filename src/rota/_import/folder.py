"""The scenario's folder that imports add to, in any order, without losing what a person edited.

    with open_folder(path, findings, force) as folder:
        folder.put_section("nodes", nodes_to_list(nodes))
        with folder.put_file("faults.csv") as file: ...

Nothing changes until the block ends without an error.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, TextIO

from rota._errors import InputError
from rota._files.cluster_file import VERSION, read_cluster
from rota._files.scenario import is_scenario_file
from rota._files.staging import file_checksum, replacing
from rota._files.text_file import read_chunks
from rota._import.clock import Clock
from rota._import.findings import Findings, findings_from_plain
from rota._import.sections import section_text, with_section
from rota._model.cluster import ClusterSpec
from rota._plain import from_plain, to_plain

MANIFEST = "import.json"
CLUSTER = "cluster.yaml"
JOBS = "jobs.csv"
FORMAT = 1  # of the manifest, and of every file that only imports write

_LARGEST_TEXT = 64 << 20


@dataclass(slots=True)
class Manifest:
    """What the imports into one folder need to know of each other."""

    format: int = FORMAT
    clock: Clock | None = None  # None until jobs are imported
    checksums: dict[str, str] = field(default_factory=dict)  # of what was written, by file or part of cluster.yaml
    guessed: list[str] = field(default_factory=list)  # the parts that were made up from the jobs
    facts: dict[str, Any] = field(default_factory=dict)  # by kind of import
    findings: dict[str, Findings] = field(default_factory=dict)  # of the last import of each kind


class Folder:
    def __init__(self, path: Path, staging: Path, names: list[str], findings: Findings, force: bool) -> None:
        self.path = path
        self.findings = findings
        self.manifest = read_manifest(path)
        self._staging, self._names, self._force = staging, names, force
        self._check_for_clash(CLUSTER)
        self._first_text = _read_text(path / CLUSTER) if (path / CLUSTER).exists() else ""
        self._text = self._first_text or f"version: {VERSION}\n"
        self._edited: set[str] = set()

    def current(self, name: str) -> Path | None:
        """A file as it will be when this import is done, if there will be one."""
        path = (self._staging if name in self._names else self.path) / name
        return path if path.exists() else None

    def cluster(self) -> ClusterSpec:
        """As it will be when this import is done. It may have no nodes yet."""
        if self._text == self._first_text:
            return read_cluster(self.path / CLUSTER, nodes_optional=True)
        draft = self._staging / CLUSTER
        draft.write_text(self._text, encoding="utf-8")
        try:
            return read_cluster(draft, nodes_optional=True)
        except InputError as error:
            cause = str(error).replace(str(draft), CLUSTER)
            raise InputError(f"With this import, {self.path / CLUSTER} would be wrong: {cause}") from None

    def has_section(self, key: str) -> bool:
        return bool(section_text(self._text, key))

    def is_edited(self, key: str) -> bool:
        """Whether a person wrote or changed this part of cluster.yaml."""
        text = section_text(self._text, key)
        return bool(text) and _checksum(text) != self.manifest.checksums.get(key)

    def may_guess(self, key: str) -> bool:
        """Whether this part of cluster.yaml is missing, or holds only an earlier guess."""
        return not self.has_section(key) or (key in self.manifest.guessed and not self.is_edited(key))

    def assume_nodes(self, text: str, flag: str) -> None:
        """Say how the nodes were guessed, in place of any earlier guess. `flag` names `rota import nodes`."""
        for findings in (self.findings, *self.manifest.findings.values()):
            findings.assumed = [each for each in findings.assumed if "rota import nodes" not in each.flag]
        self.findings.assume(text, flag)

    def put_section(self, key: str, value: Any, *, guessed: bool = False) -> None:
        """Replace a top-level part of cluster.yaml with plain data, or remove it with None."""
        if self.is_edited(key):
            self._give_up(CLUSTER, f"The part '{key}' of {self.path / CLUSTER}")
        self._text = with_section(self._text, key, value)
        self.manifest.checksums[key] = _checksum(section_text(self._text, key))
        self.manifest.guessed = [other for other in self.manifest.guessed if other != key] + [key] * guessed

    def check_file(self, name: str) -> None:
        """Refuse now, before a long read, if `put_file` would."""
        if name not in self._names and self._is_foreign(name):
            self._give_up(name, str(self.path / name))
        self._check_for_clash(name)

    @contextmanager
    def put_file(self, name: str, *, keeps_edits: bool = False) -> Iterator[TextIO]:
        """Write a whole file. `keeps_edits` says that it is made from the present one, which may still be read."""
        if not keeps_edits:
            self.check_file(name)
        edited = keeps_edits and name not in self._names and self._is_foreign(name)
        if edited:
            self._edited.add(name)
        draft = self._staging / f"{name}.new"
        with draft.open("w", encoding="utf-8", newline="") as file:
            yield file
        if not edited:
            self.manifest.checksums[name] = file_checksum(draft)
        draft.replace(self._staging / name)
        self._list(name)

    def remove_file(self, name: str) -> None:
        self.check_file(name)
        (self._staging / name).unlink(missing_ok=True)
        self.manifest.checksums.pop(name, None)
        self._list(name)

    def _check_for_clash(self, name: str) -> None:
        """A scenario cannot have both jobs.csv and jobs.tsv, or both cluster.yaml and cluster.yml."""
        for other in self.path.glob(f"{name.partition('.')[0]}.*"):
            if other.name != name and is_scenario_file(other):
                raise InputError(f"{other} would clash with {name}. Move it away, or use another folder.")

    def _list(self, name: str) -> None:
        if name not in self._names:
            self._names.append(name)

    def _is_foreign(self, name: str) -> bool:
        path = self.path / name
        return path.exists() and file_checksum(path) != self.manifest.checksums.get(name)

    def _give_up(self, name: str, what: str) -> None:
        if not self._force:
            raise InputError(
                f"{what} was not written by rota import, or has been edited since. "
                "Use another --out, or add --force to replace it and keep a copy."
            )
        self._edited.add(name)

    def _finish(self) -> None:
        if self._text != self._first_text:
            self.cluster()
            self._list(CLUSTER)
        for name in sorted(self._edited):
            copy = next(path for n in count(1) if not (path := self.path / f"{name}.{n}.bak").exists())
            shutil.copy2(self.path / name, copy)
            self.findings.notes.append(f"Your {name} is kept as {copy}.")
        self.findings.wrote = [str(self.path / name) for name in self._names if self.current(name)]
        self.manifest.findings[self.findings.kind] = self.findings
        (self._staging / MANIFEST).write_text(json.dumps(to_plain(self.manifest), indent=2) + "\n")
        self._list(MANIFEST)


@contextmanager
def open_folder(path: Path, findings: Findings, force: bool = False) -> Iterator[Folder]:
    if path.exists() and not path.is_dir():
        raise InputError(f"{path} is a file. Give --out a folder to write the scenario to.")
    is_new = not path.exists()
    names: list[str] = []
    try:
        with replacing(path, names) as staging:
            folder = Folder(path, staging, names, findings, force)
            yield folder
            folder._finish()
    except (PermissionError, NotADirectoryError) as error:
        raise InputError(f"The folder {path} cannot be written: {error.strerror}.") from None
    finally:
        if is_new:
            with suppress(OSError):
                path.rmdir()  # which succeeds only if the import failed


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.exists():
        return Manifest()
    try:
        data = json.loads(_read_text(path))
        if data["format"] > FORMAT:
            raise InputError(f"{path} has format {data['format']}, but this Rota reads {FORMAT}. Upgrade Rota.")
        manifest = from_plain(Manifest, data)
        manifest.findings = {kind: findings_from_plain(each) for kind, each in data.get("findings", {}).items()}
        return manifest
    except (ValueError, TypeError, KeyError, AttributeError):
        raise InputError(f"{path} is damaged, or was not written by rota import. Use another folder.") from None


def _read_text(path: Path) -> str:
    text = "".join(read_chunks(path, _LARGEST_TEXT))
    return text if text.endswith("\n") or not text else text + "\n"


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
