"""A batch script's text, and the options in its #SBATCH lines."""

import re
import shlex
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from rota._api.batch import LONGEST_SCRIPT
from rota._errors import InputError, quote
from rota._files.text_file import read_chunks
from rota._slurm.options import Setting, parse_command_line

_SUFFIXES = (".sbatch", ".slurm")
_DIRECTIVE = re.compile(r"#(?:SBATCH|SLURM)(?=\s|-|$)")
_FOREIGN = re.compile(r"#(PBS|BSUB)\s")
_HETEROGENEOUS = ("hetjob", "packjob", ":")


@dataclass(slots=True)
class Header:
    settings: list[Setting] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def is_script(word: str) -> bool:
    """Whether a command's first word names a batch script: by its suffix, or by a #SBATCH line at its top."""
    if word.lower().endswith(_SUFFIXES):
        return True
    with suppress(InputError, OSError, ValueError):
        if Path(word).is_file():  # a pipe could be read only once
            with closing(read_chunks(Path(word), 4 * LONGEST_SCRIPT)) as chunks:
                lines = next(chunks, "").split("\n")
            return any(map(_DIRECTIVE.match, lines[: _header_length(lines)]))
    return False


def read_script(path: Path) -> str:
    """With Unix line ends and no byte-order mark, at which a shell would stumble."""
    return "".join(read_chunks(path, LONGEST_SCRIPT))


def read_header(text: str, name: str) -> Header:
    header, lines = Header(), text.split("\n")
    length = _header_length(lines)
    for number, line in enumerate(lines[:length], start=1):
        where = f"{name}, line {number}"
        if match := _DIRECTIVE.match(line):
            try:
                header.settings += _settings(line[match.end() :], where)
            except InputError as error:
                header.problems.append(str(error))
        elif _DIRECTIVE.match(line.lstrip()):
            header.warnings.append(f"{where}: this #SBATCH is indented, so it is a comment, as it is to Slurm.")
        elif match := _FOREIGN.match(line):
            header.warnings.append(f"{where}: Rota does not read #{match[1]} lines.")
    late = next((at for at in range(length, len(lines)) if _DIRECTIVE.match(lines[at])), None)
    if late is not None and not any("<<" in line for line in lines[length:late]):  # that would be another script's
        header.warnings.append(
            f"{name}, line {late + 1}: #SBATCH lines after the first command, on line {length + 1}, are comments, "
            "as they are to Slurm."
        )
    return header


def _header_length(lines: list[str]) -> int:
    return next((at for at, line in enumerate(lines) if line.strip()[:1] not in ("", "#")), len(lines))


def _settings(text: str, where: str) -> list[Setting]:
    try:
        words = shlex.split(text.replace("\xa0", " "), comments=True)  # text from a web page has such spaces
    except ValueError:
        raise InputError(f"{where}: a quote is not closed, or the line ends in a backslash.") from None
    settings, rest = parse_command_line(words, where)
    if rest and rest[0].lower() in _HETEROGENEOUS:
        raise InputError(f"{where}: Rota runs no heterogeneous script. Write a job file with roles.")
    if rest:
        raise InputError(f"{where}: {quote(rest[0])} is not an option. Quote a value with spaces, and put none by =.")
    return settings
