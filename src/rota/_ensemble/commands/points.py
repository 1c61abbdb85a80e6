"""The values that fill a template: lists, ranges and the rows of a table, crossed without being written out."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from math import prod
from pathlib import Path

from rota._ensemble.commands.template import NAME
from rota._errors import InputError, InputWarning, quote
from rota._files.problems import Problems
from rota._files.table_layout import data_rows, open_table

_NUMBER = r"[+-]?[0-9]{1,12}(?:\.[0-9]{1,12})?"
_RANGE = re.compile(rf"({_NUMBER}) ?\.\. ?({_NUMBER})(?: ?\.\. ?({_NUMBER}))?")
_NEARLY_A_RANGE = re.compile(r"\{?[+-]?[0-9][0-9.e+-]*(?:\.\.|\N{HORIZONTAL ELLIPSIS})[0-9.e+-]*\}?")
_TOTAL = re.compile(r"(?:grand )?totals?:?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+(?:[eE][+-]?[0-9]+)?")


@dataclass(frozen=True, slots=True)
class Steps:
    """Evenly spaced numbers, counted in units of their last decimal so that 0.1 + 0.2 is 0.3."""

    first: int
    step: int
    count: int
    decimals: int = 0
    width: int = 0  # filled with zeros

    def value(self, index: int) -> str:
        units = self.first + index * self.step
        text = f"{Decimal(units).scaleb(-self.decimals):f}" if self.decimals else str(units)
        return text.zfill(self.width)


@dataclass(frozen=True, slots=True)
class Axis:
    """Parameters that change together: one of a grid, or the columns of a table."""

    names: list[str]
    rows: list[list[str]]
    steps: Steps | None = None  # in place of rows

    @property
    def count(self) -> int:
        return self.steps.count if self.steps else len(self.rows)

    def row(self, index: int) -> list[str]:
        return [self.steps.value(index)] if self.steps else self.rows[index]


def count_points(axes: Iterable[Axis]) -> int:
    return prod(axis.count for axis in axes)


def points(axes: Sequence[Axis]) -> Iterator[list[str]]:
    """The values at each point. The last axis changes fastest. `itertools.product` would write each axis out first."""
    if not axes:
        yield []
        return
    *outer, last = axes
    for values in points(outer):
        for index in range(last.count):
            yield values + last.row(index)


def parse_parameter(name: str) -> str:
    if not NAME.fullmatch(name):
        raise InputError(f"{quote(name)} cannot name a parameter. Use letters, digits and _, beginning with a letter.")
    return name


def parse_axis(name: str, text: str) -> Axis:
    """From 'a,b,c', '1..100' or '0..1..0.25'. A value with a comma goes in double quotes."""
    text = text.strip()
    if steps := _parse_steps(text):
        return Axis([parse_parameter(name)], [], steps)
    try:
        values = [value.strip() for value in next(csv.reader([text], skipinitialspace=True, strict=True), [])]
    except csv.Error:
        raise InputError(f"{quote(text)} has a line break, or a quote that is not closed.") from None
    for value in values:
        if _NEARLY_A_RANGE.fullmatch(value):
            raise InputError(f"{quote(text)} is not a range. Write one alone, like 1..100, or with a step: 0..1..0.25.")
    return listed_axis(name, values)


def listed_axis(name: str, values: Sequence[str]) -> Axis:
    if not values:
        raise InputError(f"{quote(name)} has no values. Write a list, like a,b,c, or a range, like 1..100.")
    return Axis([parse_parameter(name)], [[value] for value in values])


def _parse_steps(text: str) -> Steps | None:
    if not (found := _RANGE.fullmatch(text)):
        return None
    written = [found[1], found[2], found[3] or "1"]
    # The end does not affect how values are written, so a longer range begins with the same commands.
    decimals = max(len(number.partition(".")[2]) for number in written[::2])
    start, end, stride = (Decimal(number).scaleb(decimals) for number in written)
    if "." in found[1] + found[2] and not found[3]:
        raise InputError(f"{quote(text)} needs a step, like {text}..0.1.")
    if not stride:
        raise InputError(f"{quote(text)} has a step of 0.")
    step = int(abs(stride) if end >= start else -abs(stride))
    width = len(found[1]) if re.match("0[0-9]", found[1]) else 0
    return Steps(int(start), step, int((end - start) // step) + 1, decimals, width)


def read_rows(path: Path, names: Sequence[str]) -> Axis:
    """These columns of a table, as text. It may have others."""
    if not names:
        raise InputError(f"the command uses no column of {path}. Put a column's name in braces, like {{seed}}.")
    header, lines = open_table(path, names, names, others=True)
    problems = Problems(path)
    positions = [header.position_by_name[name] for name in names]
    rows = []
    for line, cells in data_rows(header, lines, names, problems):
        rows.append(row := [cells[at].strip() for at in positions])
        if _TOTAL.fullmatch(cells[0].strip()):
            warnings.warn(f"{path}, line {line}: the row {quote(cells[0])} is a task too.", InputWarning, stacklevel=1)
        for name, value in zip(names, row, strict=True) if header.delimiter in ";\t" else ():
            if _DECIMAL_COMMA.fullmatch(value) and not problems.full:
                advice = f"Write {value.replace(',', '.')} for a number; for text, separate the columns with commas."
                problems.add(line, name, f"{quote(value)} may be a number with a decimal comma. {advice}")
    problems.raise_any()
    if not rows:
        raise InputError(f"{path} has no rows below its header.")
    return Axis(list(names), rows)
