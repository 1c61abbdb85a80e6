"""The lines of slurm.conf and topology.conf, which share a syntax: KEY=VALUE, comments, continuations and Include."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rota._errors import InputError, quote
from rota._files.text_file import read_chunks
from rota._files.values import Parser, T

LARGEST_FILE = 64 << 20
MOST_INCLUDES = 1000
DEEPEST_INCLUDE = 20

_COMMENT = re.compile(r"(?<!\\)#.*")
_INCLUDE = re.compile(r"include\s+(.+)", re.IGNORECASE)
_PAIR = re.compile(r'\s*(\w+)\s*\+?=(?:\s*"([^"]*)"|\s+(?=\w+=)|\s*(\S*))')


@dataclass(frozen=True, slots=True)
class ConfLine:
    path: Path
    number: int
    text: str

    @property
    def key(self) -> str:
        """The first, which says what the line describes. In lower case."""
        return self.text.partition("=")[0].strip().lower() if "=" in self.text else ""

    def pairs(self) -> dict[str, str]:
        """Values by their keys in lower case."""
        pairs, at = {}, 0
        while at < len(self.text):
            if not (pair := _PAIR.match(self.text, at)):
                raise self.error(f"{quote(self.text[at:].strip())} is not like KEY=VALUE.")
            pairs[pair[1].lower()], at = pair[2] or pair[3] or "", pair.end()
        return pairs

    def parse(self, key: str, text: str, parser: Parser[T]) -> T:
        try:
            return parser(text)
        except InputError as error:
            raise InputError(f"{self.path}, line {self.number}, {key}: {error}") from None

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.number}: {cause}")


def text_lines(path: Path) -> list[str]:
    return "".join(read_chunks(path, LARGEST_FILE, whole_lines=False)).split("\n")


def conf_lines(path: Path, lines: Iterable[str]) -> Iterator[ConfLine]:
    """The lines that say something, with those of included files in their place."""
    return _Includes(path.parent).expand(path, lines, (path.resolve(),))


class _Includes:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._cluster = ""
        self._count = 0

    def expand(self, path: Path, lines: Iterable[str], within: tuple[Path, ...]) -> Iterator[ConfLine]:
        for line in _joined(path, lines):
            if line.key == "clustername":
                self._cluster = line.pairs().get("clustername", "").lower()
            if not (include := _INCLUDE.fullmatch(line.text)):
                yield line
                continue
            for file in self._find(include[1].strip('"').replace("%c", self._cluster), line):
                self._count += 1
                if file.resolve() in within:
                    raise line.error(f"{file} includes itself.")
                if self._count > MOST_INCLUDES or len(within) > DEEPEST_INCLUDE:
                    raise line.error(f"the limit is {MOST_INCLUDES:,} included files, {DEEPEST_INCLUDE} deep.")
                yield from self.expand(file, text_lines(file), (*within, file.resolve()))

    def _find(self, name: str, line: ConfLine) -> list[Path]:
        """Files copied from the controller lie side by side, whatever path they had there."""
        parts = Path(name).parts
        tails = [str(Path(*parts[at:])) for at in range(max(len(parts) - 3, 1), len(parts))]
        for pattern in [*tails, name] if Path(name).is_absolute() else [name, *tails]:
            place = self._folder / pattern
            with suppress(OSError, ValueError):  # a name that no file could have
                found = sorted(place.parent.glob(place.name)) if "*" in place.name else [place]
                if files := [file for file in found if file.is_file()]:
                    return files
        if "*" in name:
            return []
        raise line.error(f"the included file {quote(name)} is not there. Copy it into {self._folder.absolute()}.")


def _joined(path: Path, lines: Iterable[str]) -> Iterator[ConfLine]:
    first = 0
    parts: list[str] = []
    for number, raw in enumerate([*lines, ""], 1):
        text = _COMMENT.sub("", raw).replace("\\#", "#").rstrip()
        first = first if parts else number
        parts.append(text.removesuffix("\\"))
        if not text.endswith("\\"):
            if whole := "".join(parts).strip():
                yield ConfLine(path, first, whole)
            parts = []
