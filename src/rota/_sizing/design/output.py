"""Writing a design's files, without losing any that a person wrote or changed."""

import json
from collections.abc import Collection, Mapping
from hashlib import sha256
from itertools import chain, count
from pathlib import Path
from typing import Any

from rota._errors import InputError
from rota._files.staging import file_checksum, replacing

SUMMARY = "design.json"
PAGE = "design.html"
BILL = "bom.csv"


def write_design(folder: Path, summary: Mapping[str, Any], files: Mapping[str, str]) -> tuple[list[Path], list[Path]]:
    """Returns the files written, and those that were kept as they are. The new text of one of those goes beside it."""
    contents = {name: text.encode("utf-8", "backslashreplace") for name, text in files.items()}
    checksums = {name: sha256(content).hexdigest() for name, content in contents.items()}
    try:
        recorded = _recorded(folder)
        places = {name: _free_name(folder, name, (recorded.get(name), checksums[name])) for name in contents}
        contents = {places[name]: content for name, content in contents.items()}
        contents[SUMMARY] = json.dumps({**summary, "sha256": checksums}, indent=2).encode() + b"\n"
        with replacing(folder, contents) as staging:
            for name, content in contents.items():
                (staging / name).write_bytes(content)
    except OSError as error:
        raise InputError(f"--out {folder} cannot be written to: {error.strerror}.") from None
    return [folder / name for name in contents], [folder / name for name, place in places.items() if place != name]


def _free_name(folder: Path, name: str, own_checksums: Collection[str | None]) -> str:
    """The first of bom.csv, bom-new.csv, bom-new-2.csv and so on that holds nobody's work."""
    stem, _, ending = name.partition(".")
    names = chain((name, f"{stem}-new.{ending}"), (f"{stem}-new-{number}.{ending}" for number in count(2)))
    return next(each for each in names if not (folder / each).exists() or file_checksum(folder / each) in own_checksums)


def _recorded(folder: Path) -> dict[str, str]:
    """What the last run wrote here."""
    if not (folder / SUMMARY).exists():
        return {}
    try:
        return dict(json.loads((folder / SUMMARY).read_bytes())["sha256"])
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"--out {folder}: its {SUMMARY} is not from `rota size design`. Name another folder."
        ) from None
