"""The one table reader: rows of a CSV file, as people save them, in; dataclass instances out.

    @dataclass
    class Task:
        name: str
        gpus: int = 1  # a default makes the column optional, and stands in for its empty cells
        line: int = 0  # a field of this name gets the row's line

    columns = [Column("task", parse_name, field="name"), Column("gpus", parse_count, numeric=True)]
    tasks = list(read_table(path, Task, columns))

Rows are converted a batch at a time, column by column, and each distinct text in a batch is parsed once.
That is what makes it fast, and lets equal values share their memory.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import MISSING, dataclass
from functools import partial
from itertools import islice, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from rota._errors import InputError, quote
from rota._files.notation import Notation
from rota._files.problems import MOST_LISTED, Problems
from rota._files.spreadsheet import unguard_cell
from rota._files.table_layout import Header, data_rows, open_table, read_lines, warn_of_unread
from rota._files.values import Parser

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Record = TypeVar("Record", bound="DataclassInstance")

_BATCH_ROWS = 500  # small enough that a batch is gone before the garbage collector takes it for long-lived
_NO_NUMBER = frozenset(("-", "na", "n/a", "#n/a", "nan", "none", "null"))


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    parse: Parser[Any]  # gets trimmed text, never empty; repeats of a text may share one call
    numeric: bool = False  # it holds numbers, durations or dates, which reach `parse` in plain notation
    field: str = ""  # of the record, if that is not `name`


def read_table(
    path: str | Path,
    record: type[Record],
    columns: Sequence[Column],
    check: Callable[[Record], None] | None = None,
    ignored: Sequence[str] = (),
) -> Iterator[Record]:
    """Stream a table's rows as records. `check` may refuse a whole row by raising an InputError.

    Columns of the user's own are passed over with a warning, and those in `ignored` without one.
    What is wrong is raised as one InputError after the last good row, so act on none before the end.
    """
    path = Path(path)
    defaults = {field.name: field.default for field in dataclasses.fields(record)}
    required = [column.name for column in columns if defaults[column.field or column.name] is MISSING]
    known = [column.name for column in columns]
    header, lines = open_table(path, known, required)
    warn_of_unread(path, header, known, ignored)
    notation = Notation(header.delimiter, partial(_numeric_cells, path, columns, header))
    problems = Problems(path)
    converters = {
        field: _Converter(column, header.position_by_name[column.name], defaults[field], notation, problems)
        for column in columns
        if column.name in header.position_by_name and (field := column.field or column.name)
    }
    rows = data_rows(header, lines, required, problems)
    while not problems.full and (batch := list(islice(rows, _BATCH_ROWS))):
        line_numbers, cells_by_row = zip(*batch, strict=True)
        cells_by_column = list(zip(*cells_by_row, strict=True))
        bad_lines: set[int] = set()
        values: dict[str, Iterable[Any]] = {"line": line_numbers}
        for field, converter in converters.items():
            values[field] = converter.convert(cells_by_column[converter.position], line_numbers, bad_lines)
        records = map(record, *(values.get(field, repeat(default)) for field, default in defaults.items()))
        for line, row in zip(line_numbers, records, strict=False):
            if line in bad_lines:
                continue
            try:
                if check:
                    check(row)
            except InputError as error:
                problems.add(line, None, str(error))
            else:
                yield row
    problems.raise_any()


@dataclass(frozen=True, slots=True)
class _Converter:
    """Turns the cells of one column into values."""

    column: Column
    position: int
    default: Any
    notation: Notation
    problems: Problems

    def convert(self, cells: Sequence[str], lines: Sequence[int], bad_lines: set[int]) -> Iterable[Any]:
        """The values in order. A bad cell gives None, a problem, and a line in `bad_lines`."""
        value_by_text: dict[str, Any] = dict.fromkeys(cells)
        parse = self.column.parse if self._are_plain(value_by_text) else self._tidy_and_parse
        cause_by_text: dict[str, str] = {}
        for text in value_by_text:
            try:
                value_by_text[text] = parse(text) if text else self._empty()
            except InputError as error:
                cause_by_text[text] = str(error)
        if cause_by_text:
            bad = [(line, text) for line, text in zip(lines, cells, strict=True) if text in cause_by_text]
            bad_lines.update(line for line, _ in bad)
            for line, text in bad[: MOST_LISTED + 1]:
                self.problems.add(line, self.column.name, cause_by_text[text])
        return map(value_by_text.__getitem__, cells)

    def _are_plain(self, texts: Iterable[str]) -> bool:
        joined = "".join(texts)
        if self.column.numeric:
            return joined.isdigit()
        return joined.isprintable() and " " not in joined and "'" not in joined

    def _tidy_and_parse(self, cell: str) -> Any:
        text = unguard_cell(cell.strip())
        if not text or (self.column.numeric and self.default is not MISSING and text.lower() in _NO_NUMBER):
            return self._empty()
        plain = self.notation.to_plain(text) if self.column.numeric else text
        try:
            return self.column.parse(plain)
        except InputError as error:  # the user looks for the value as it is in the file
            raise InputError(str(error).replace(quote(plain), quote(text), 1)) from None

    def _empty(self) -> Any:
        if self.default is MISSING:
            raise InputError("a value is needed.")
        return self.default


def _numeric_cells(path: Path, columns: Sequence[Column], header: Header) -> Iterator[str]:
    if not path.is_file():  # a pipe can't be read twice
        return
    lines = islice(read_lines(path), header.line, None)
    numeric = {column.name for column in columns if column.numeric}
    positions = [at for name, at in header.position_by_name.items() if name in numeric]
    for _, cells in data_rows(header, lines, (), Problems(path)):
        yield from (cells[at].strip() for at in positions)
