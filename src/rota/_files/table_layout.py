"""Finding a table in its file: the header, the delimiter, and the rows that hold data."""

import csv
import io
import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from rota._errors import InputError, InputWarning, quote, suggest
from rota._files.own_columns import is_plainly_own, likely_meant
from rota._files.problems import Problems
from rota._files.text_file import CODE_FENCE, OnProgress, read_chunks
from rota._model.units import counted

LARGEST_TABLE = 4 << 30
MOST_LINES = 20_000_000
LAST_HEADER_LINE = 100
MOST_COLUMNS = 20_000  # more than a spreadsheet has

_DELIMITERS = ",;\t|"
_IGNORED_IN_HEADER = re.compile(r"[(\[](?:s|secs?|seconds)[)\]]|[\W_]")
_MOST_COLUMNS_NAMED = 5


@dataclass(frozen=True, slots=True)
class Header:
    line: int
    delimiter: str
    cells: list[str]
    position_by_name: dict[str, int]  # the user's own columns are there too, as "column 3"


def read_lines(path: Path, *, on_progress: OnProgress | None = None) -> Iterator[str]:
    return chain.from_iterable(_line_groups(path, on_progress))


def open_table(
    path: Path,
    known: Collection[str],
    required: Collection[str],
    *,
    others: bool = False,
    lines: Iterator[str] | None = None,
) -> tuple[Header, Iterator[str]]:
    """The table's header, and the lines below it. `lines` are the file's, if it is already open.

    An unknown column is let through, unless it may be a known one under a wrong name. With `others`, any is.
    """
    lines = read_lines(path) if lines is None else lines
    top = list(islice(lines, LAST_HEADER_LINE))
    if not any(line.strip() for line in top):
        raise InputError(f"{path} is empty. Its first line should name the columns: {', '.join(required)}.")
    header = _likeliest_header(top, known, required)
    if not header.position_by_name:
        raise InputError(f"{path} has no header. Its first line should name the columns: {', '.join(required)}.")
    problems = Problems(path)
    if len(header.cells) > MOST_COLUMNS:
        raise InputError(f"{path} has more columns than the limit of {MOST_COLUMNS:,}.")
    header = _with_other_columns(header, known)
    _check_header(header, known, required, problems, others=others)
    for line, text in enumerate(top[: header.line - 1], 1):
        filled = sum(bool(cell.strip()) for cell in split_row(text, header.delimiter))
        if filled >= max(len(required), 3) and not text.startswith("#"):
            problems.add(line, None, f"this looks like data, but the header is below, on line {header.line}.")
    problems.raise_any()
    return header, chain(top[header.line :], lines)


def warn_of_unread(path: Path, header: Header, read: Collection[str], ignored: Collection[str] = ()) -> None:
    """Name the columns that are passed over, in case one of them was meant to count."""
    expected = {_key(name) for name in ignored}
    headings = (header.cells[at].strip() for name, at in header.position_by_name.items() if name not in read)
    if unread := [quote(each) for each in headings if not is_plainly_own(each) and _key(each) not in expected]:
        more = len(unread) - _MOST_COLUMNS_NAMED
        listed = ", ".join(unread[:_MOST_COLUMNS_NAMED]) + (f" and {more:,} more" if more > 0 else "")
        subject = f"the column {listed} is" if len(unread) == 1 else f"the columns {listed} are"
        warnings.warn(f"{path}: {subject} not read.", InputWarning, stacklevel=1)


def data_rows(
    header: Header, lines: Iterator[str], required: Collection[str], problems: Problems
) -> Iterator[tuple[int, list[str]]]:
    """Each row with its first line, as wide as the header. Empty rows and repeated headers are left out."""
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    width, first_header = len(header.cells), header.cells[0]
    least_width = max((header.position_by_name[name] + 1 for name in required), default=0)
    # An unnamed first column holds row numbers. Any other must be empty.
    unnamed = sorted(set(range(1, width)).difference(header.position_by_name.values()))
    line = first_line = header.line + 1
    try:
        for cells in reader:
            if len(cells) == width and not unnamed and cells[0].strip() and cells[0] != first_header:
                yield line, cells
            elif cells and _holds_data(cells, header):
                if cause := _misfit(cells, header, least_width, unnamed):
                    problems.add(line, None, cause)
                    if problems.full:
                        return
                else:
                    yield line, cells[:width] + [""] * (width - len(cells))
            line = first_line + reader.line_num
    except csv.Error as error:
        problems.add(line, None, _explain(error))


def _misfit(cells: list[str], header: Header, least_width: int, unnamed: list[int]) -> str | None:
    width = len(header.cells)
    if len(cells) < least_width:
        row = header.delimiter.join(cells)
        return f"{quote(row)} has {counted(len(cells), 'cell')}, but the header has {width}."
    for cell in chain((cells[at] for at in unnamed if at < len(cells)), cells[width:]):
        if cell.strip():
            advice = f"Put a value that contains {header.delimiter!r} in double quotes."
            return f"{quote(cell)} is in a column with no header. {advice}"
    return None


def _line_groups(path: Path, on_progress: OnProgress | None) -> Iterator[io.StringIO]:
    count = 0
    for chunk in read_chunks(path, LARGEST_TABLE, on_progress=on_progress):
        count += chunk.count("\n")
        if count > MOST_LINES:
            raise InputError(f"{path} has more lines than the limit of {MOST_LINES:,}.")
        yield io.StringIO(chunk)


def _likeliest_header(top: list[str], known: Collection[str], required: Collection[str]) -> Header:
    """The first line that names every required column, under any delimiter; else the closest to one."""
    name_by_key = {_key(name): name for name in known}
    best = Header(0, "", [], {})
    for line, text in enumerate(top, 1):
        for delimiter in _DELIMITERS:
            cells = split_row(text, delimiter)
            keys = map(_key, cells[:MOST_COLUMNS])
            positions = {name_by_key[key]: at for at, key in enumerate(keys) if key in name_by_key}
            if len(positions) > len(best.position_by_name):
                best = Header(line, delimiter, cells, positions)
        is_complete = bool(required) and best.position_by_name.keys() >= set(required)
        if is_complete and len(best.position_by_name) >= min(2, len(known)):  # one name alone may be a title's word
            break
    return best


def _with_other_columns(header: Header, known: Collection[str]) -> Header:
    """Known names take the column that is spelled just like them, if there is one: t and T may both be there."""
    cells = [cell.strip() for cell in header.cells]
    positions = header.position_by_name | {name: cells.index(name) for name in known if name in cells}
    taken = set(positions.values())
    unsettled = {_key(name) for name in known if name not in cells}
    others = {
        f"column {at}": at
        for at, cell in enumerate(cells)
        if cell and at not in taken and cell not in known and _key(cell) not in unsettled
    }
    return replace(header, position_by_name=others | positions)


def _check_header(
    header: Header, known: Collection[str], required: Collection[str], problems: Problems, *, others: bool
) -> None:
    keys = {_key(name) for name in known}
    absent = [name for name in known if name not in header.position_by_name]
    missing = [name for name in required if name in absent]
    name_by_position = {at: name for name, at in header.position_by_name.items()}
    for at, cell in enumerate(header.cells):
        if not cell.strip() or name_by_position.get(at) in known or problems.full:
            continue
        if at not in name_by_position or (not others and _key(cell) in keys):
            problems.add(header.line, None, f"the column {quote(cell)} appears twice.")
        elif not others and (meant := likely_meant(cell, absent)):
            advice = f"Did you mean '{meant}'? If it is your own, begin its name with 'note'."
            problems.add(header.line, None, f"unknown column {quote(cell)}. {advice}")
        elif not others and missing and not is_plainly_own(cell):
            problems.add(header.line, None, f"unknown column {quote(cell)}. {suggest(cell, missing)}")
    if missing:
        problems.add(header.line, None, f"the header lacks {', '.join(map(repr, missing))}.")


def _holds_data(cells: list[str], header: Header) -> bool:
    filled = [cell for cell in cells if cell.strip()]
    is_comment = len(filled) == 1 and len(header.cells) > 1 and filled[0].startswith(("#", CODE_FENCE))
    return bool(filled) and not is_comment and cells != header.cells


def split_row(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def _key(header_cell: str) -> str:
    return _IGNORED_IN_HEADER.sub("", header_cell.casefold())


def _explain(error: csv.Error) -> str:
    if "field limit" in str(error):
        return f"a quote is never closed, or a cell is longer than {csv.field_size_limit():,} characters."
    return 'a quote is never closed, or text follows it. Inside quotes, write a quote twice: "a ""b"" c".'
