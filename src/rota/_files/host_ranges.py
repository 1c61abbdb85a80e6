"""Host ranges such as gpu-[001-100] or a[1-3,7]: expanding them, and writing names as ranges."""

import re
from collections.abc import Iterable
from itertools import groupby, product
from math import prod

from rota._errors import InputError, quote
from rota._files.values import LONGEST_NAME

MOST_NODES = 100_000

_NAME = re.compile(r"\w[\w.:+@-]*")  # safe as a file's name and in a list with commas
_PATTERN = re.compile(r"(?:[^\[\],]|\[[^\[\]]*\])+")
_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_RANGE = re.compile(r"\s*([0-9]{1,18})\s*(?:-\s*([0-9]{1,18})\s*)?")
_NUMBERED = re.compile(r"(.*?)([0-9]{1,18})")
_LONGEST_PATTERN = 1 << 16


def expand_hosts(text: str) -> list[str]:
    """The names in a list of patterns with commas. A number is as wide as the start of its range."""
    if len(text) > _LONGEST_PATTERN:
        raise InputError(f"{quote(text)} is longer than {_LONGEST_PATTERN:,} characters. Make it a list.")
    if _PATTERN.sub("", text).strip(","):
        raise InputError(f"{quote(text)} has a bracket without its pair.")
    names: list[str] = []
    for pattern in filter(None, map(str.strip, _PATTERN.findall(text))):
        names += _expand(pattern, room=MOST_NODES - len(names))
    if not names:
        raise InputError(f"{quote(text)} names no node.")
    return names


def compress_hosts(names: Iterable[str]) -> list[str]:
    """Patterns of one range each that expand to these names, in this order."""
    patterns = []
    split = (match.groups() if (match := _NUMBERED.fullmatch(name)) else (name, "") for name in names)
    for stem, group in groupby(split, key=lambda pair: pair[0]):
        runs: list[list[str]] = []
        for _, number in group:
            run = runs[-1] if runs else [""]
            if run[0] and number == str(int(run[-1]) + 1).zfill(len(run[0])):
                run.append(number)
            else:
                runs.append([number])
        patterns += [f"{stem}[{run[0]}-{run[-1]}]" if len(run) > 1 else stem + run[0] for run in runs]
    return patterns


def _expand(pattern: str, room: int) -> list[str]:
    pieces = _BRACKETS.split(pattern)
    literals = pieces[::2]
    brackets = [[_parse_range(part, pattern) for part in piece.split(",")] for piece in pieces[1::2]]
    if prod(sum(len(numbers) for numbers, _ in bracket) for bracket in brackets) > room:
        raise InputError(f"{quote(pattern)} makes more nodes than the limit of {MOST_NODES:,}.")
    if not _NAME.fullmatch("0".join(literals)):
        raise InputError(
            f"{quote(pattern)} is not a node's name or a range like gpu-[01-16]. "
            "A name has letters, digits and any of _ . : + @ - after its first character."
        )
    numbers = [[str(n).zfill(width) for span, width in bracket for n in span] for bracket in brackets]
    template = "{}".join(literals)
    if len(template.format(*(max(choices, key=len) for choices in numbers))) > LONGEST_NAME:
        raise InputError(f"{quote(pattern)} makes names longer than the limit of {LONGEST_NAME} characters.")
    return [template.format(*choice) for choice in product(*numbers)]


def _parse_range(text: str, pattern: str) -> tuple[range, int]:
    match = _RANGE.fullmatch(text)
    if not match:
        raise InputError(f"{quote(text)} in {quote(pattern)} is not a number or a range like 01-16.")
    first, last = int(match[1]), int(match[2] or match[1])
    if last < first:
        raise InputError(f"the range {quote(text)} in {quote(pattern)} runs backwards.")
    return range(first, last + 1), len(match[1])
