"""A small table in any form that Slurm's commands print or people save: delimited, or in columns of fixed width."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rota._errors import InputError, quote
from rota._files.notation import Notation
from rota._files.problems import Problems
from rota._files.spreadsheet import unguard_cell
from rota._files.table_layout import LAST_HEADER_LINE, data_rows, open_table
from rota._files.text_file import CODE_FENCE
from rota._files.values import Parser, T
from rota._import.findings import Findings
from rota._model.units import counted

Spellings = Mapping[str, Sequence[str]]  # the headings that a column may have, best first

_RULE = re.compile(r" *-{2,}(?: +-{2,})+ *")
_TOTALS = ("Total", "TOTAL", "Totals", "Sum")  # Slurm's own names are in lower case
_VISIBLE = re.compile(r"\S")
_NOT_IN_KEY = re.compile(r"[\W_]")


@dataclass(frozen=True, slots=True)
class Row:
    line: int | None  # None for a record of a JSON list
    cells: Sequence[str]  # with their indentation, by which Slurm draws a tree
    record: int = 0


class Listing:
    """Columns go by the names in `spellings`. A cell that is refused is added to `problems`."""

    def __init__(self, path: Path, headings: Sequence[str], rows: list[Row], spellings: Spellings, delimiter: str):
        self.path = path
        self.headings = [heading.strip() for heading in headings]
        self.rows = rows
        self.fixed_width = delimiter == " "
        self.problems = Problems(path)
        self._delimiter = "," if delimiter in " |" else delimiter  # Slurm writes decimal points
        keys = [heading_key(heading) for heading in headings]
        self.position = {
            name: found[0]
            for name, choices in spellings.items()
            if (found := [keys.index(key) for key in map(heading_key, choices) if key in keys])
        }

    def __contains__(self, column: str) -> bool:
        return column in self.position

    def text(self, row: Row, column: str) -> str:
        return unguard_cell(row.cells[self.position[column]].strip()) if column in self else ""

    def value(self, row: Row, column: str, parse: Parser[T], *, numeric: bool = False) -> T | None:
        """None for a cell that is empty, or refused."""
        if not (text := self.text(row, column)):
            return None
        try:
            if self.fixed_width and text.endswith("+") and text != "+":
                raise InputError(f"{quote(text)} is cut short to fit its column. Run the command again with -P.")
            return parse(self._notation.to_plain(text) if numeric else text)
        except InputError as error:
            self.refuse(row, column, str(error))
            return None

    def refuse(self, row: Row, column: str, cause: str) -> None:
        heading = self.headings[self.position[column]]
        if row.line is None:
            raise InputError(f"{self.path}, record {row.record}, key {quote(heading)}: {cause}")
        self.problems.add(row.line, heading, cause)
        if self.problems.full:
            self.problems.raise_any()

    def drop_total(self, column: str, findings: Findings) -> None:
        if self.rows and self.text(self.rows[-1], column) in _TOTALS:
            findings.skip("rows of totals", self.rows.pop().line)

    def indents(self, column: str) -> list[int]:
        cells = [row.cells[self.position[column]] for row in self.rows]
        if self.fixed_width and not any(cell.endswith(" ") for cell in cells if cell.strip()):
            return [0] * len(cells)  # aligned to the right
        return [len(cell) - len(cell.lstrip()) for cell in cells]

    @cached_property
    def _notation(self) -> Notation:
        return Notation(self._delimiter, lambda: (cell.strip() for row in self.rows for cell in row.cells))


def heading_key(heading: str) -> str:
    return _NOT_IN_KEY.sub("", heading.casefold())


def read_listing(path: Path, lines: list[str], spellings: Spellings, advice: str) -> Listing:
    """`advice` is for a file that is no such table at all."""
    for at, line in enumerate(lines[1:LAST_HEADER_LINE], 1):
        if _RULE.fullmatch(line):
            return _fixed_width(path, lines, at, spellings)
    known = [spelling for choices in spellings.values() for spelling in choices]
    cells = (cell for line in lines[:LAST_HEADER_LINE] for cell in re.split("[,;|\t]", line))
    if set(map(heading_key, known)).isdisjoint(map(heading_key, cells)):
        raise InputError(f"{path} {'has no header that Rota knows' if any(lines) else 'is empty'}. {advice}")
    header, below = open_table(path, known, (), others=True, lines=(line + "\n" for line in lines))
    problems = Problems(path)
    if header.delimiter == "|":
        rows = list(_parsable_rows(header.cells, lines, header.line, problems))
    else:
        found = data_rows(header, below, (), problems)
        rows = [Row(line, _indented(cells, lines[line - 1], header.delimiter)) for line, cells in found]
    problems.raise_any()
    return Listing(path, header.cells, rows, spellings, header.delimiter)


def json_in(path: Path, lines: list[str]) -> Any:
    """What the lines hold if they are JSON, or None. Several values, such as one on each line, make a list."""
    text = "\n".join(lines)
    if not text.lstrip().startswith(("{", "[")):
        return None
    decoder, values, at = json.JSONDecoder(), [], 0
    try:
        while start := _VISIBLE.search(text, at):
            value, at = decoder.raw_decode(text, start.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}, column {error.colno}: this is not JSON: {error.msg}.") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path} has JSON that is nested too deeply, or a number that is too long.") from None
    return values[0] if len(values) == 1 else values


def _fixed_width(path: Path, lines: list[str], rule: int, spellings: Spellings) -> Listing:
    spans = [dashes.span() for dashes in re.finditer("-+", lines[rule])]

    def cut(line: str) -> list[str]:
        return [line[start:end].ljust(end - start) for start, end in spans]

    rows, problems = [], Problems(path)
    for number, line in enumerate(lines[rule + 1 :], rule + 2):
        if not line.strip() or line in (lines[rule - 1], lines[rule]) or line.startswith(("#", CODE_FENCE)):
            continue
        if any(line[end : end + 1].strip() for _, end in spans[:-1]):
            problems.add(number, None, "the values are not under their headings. Run the command again with -P.")
        rows.append(Row(number, cut(line)))
    problems.raise_any()
    return Listing(path, cut(lines[rule - 1]), rows, spellings, " ")


def _parsable_rows(headings: list[str], lines: list[str], header_line: int, problems: Problems) -> Iterator[Row]:
    """Slurm quotes nothing, so a reason that a person typed may hold quotes and bars."""
    keys = [heading_key(heading) for heading in headings]
    for number, line in enumerate(lines[header_line:], header_line + 1):
        if (
            not line.strip("| \t")
            or line == lines[header_line - 1]
            or (line.startswith(("#", CODE_FENCE)) and "|" not in line)
        ):
            continue
        cells = line.split("|")
        if (surplus := len(cells) - len(keys)) > 0 and "reason" in keys:
            reason = slice(keys.index("reason"), keys.index("reason") + surplus + 1)
            cells[reason] = ["|".join(cells[reason])]
        if len(cells) < len(keys) or any(cell.strip() for cell in cells[len(keys) :]):
            problems.add(number, None, f"the row has {counted(len(cells), 'cell')}, but the header has {len(keys)}.")
        else:
            yield Row(number, [cell[1:-1] if cell[:1] == cell[-1:] == '"' else cell for cell in cells])


def _indented(cells: list[str], line: str, delimiter: str) -> list[str]:
    """The table reader drops the spaces before a value."""
    written = line.split(delimiter)
    if len(written) != len(cells):
        return cells
    return [" " * (len(raw) - len(raw.lstrip(" "))) + cell for raw, cell in zip(written, cells, strict=True)]
