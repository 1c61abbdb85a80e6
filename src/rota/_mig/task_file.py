"""Reading a table of tasks: a name, the time at each size, and perhaps the memory needed and a command.

Its columns depend on the GPU, and an empty cell differs from an absent column, so it uses the table reader's parts.
"""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from rota._errors import InputError, quote, suggest
from rota._files.notation import Notation
from rota._files.own_columns import is_plainly_own
from rota._files.problems import Problems
from rota._files.spreadsheet import unguard_cell
from rota._files.table_layout import Header, data_rows, open_table, warn_of_unread
from rota._files.values import is_number, parse_name, parse_number
from rota._mig.batch import KNOWN_SIZES, Batch, checked_batch
from rota._model.geometry import Geometry
from rota._model.units import parse_duration, parse_memory

_CANNOT_RUN = frozenset(("-", "\N{EN DASH}", "\N{EM DASH}", "inf"))
_ADVICE = "Give seconds, or - if the task cannot run at this size."
_TOTALS = frozenset(("total", "totals", "grand total", "sum"))
_GB = 1 << 30
_LIKE_A_COLUMN_OF_OURS = re.compile(r"\d|\b(?:gpu)?(?:mem|memory|v?ram|gb|cmd)\b")

Row = dict[str, str]


@dataclass(frozen=True, slots=True)
class Task:
    name: str
    times: Mapping[int, float]  # only for the sizes that can run it
    command: str = ""


def read_tasks(path: Path, geometry: Geometry, gpus: int) -> tuple[list[str], Batch]:
    """The tasks' names, and their batch. Every row that is wrong is listed in one InputError."""
    tasks = read_whole_table(path, geometry)
    return [task.name for task in tasks], checked_batch([task.times for task in tasks], geometry, gpus=gpus)


def read_whole_table(path: Path, geometry: Geometry, *, to_run: bool = False, may_be_empty: bool = False) -> list[Task]:
    problems = Problems(path)
    tasks = read_rows(path, geometry, problems, to_run=to_run)
    problems.raise_any()
    if not tasks and not may_be_empty:
        raise InputError(f"{path} has no tasks. Add a row for each below the header.")
    return tasks


def read_rows(path: Path, geometry: Geometry, problems: Problems, *, to_run: bool) -> list[Task]:
    """The good rows; the others go to `problems`. A task that is `to_run` needs a command."""
    header, lines = open_tasks(path, geometry, ["task", "command"] if to_run else ["task"])
    sizes = [size for size in geometry.sizes if str(size) in header.position_by_name]
    if not sizes:
        wanted = ", ".join(map(str, geometry.sizes))
        raise InputError(f"{path}, line {header.line}: the header names no size. The {geometry.name} has {wanted}.")
    rows = rows_by_column(header, lines, ["task"], problems)
    notation = Notation(header.delimiter, lambda: (row[str(size)] for _, row in rows for size in sizes))
    tasks: list[Task] = []
    for line, row in rows:
        if problems.full:
            break
        try:
            name = parse_name(row["task"])
            own = _task_times(name, row, sizes, notation, geometry)
            if name.lower().rstrip(":") in _TOTALS and _adds_up(own, [task.times for task in tasks]):
                raise InputError(f"{quote(name)} looks like the sum of the rows above. Remove it, or rename the task.")
            if to_run and not row["command"]:
                raise InputError(f"Task {quote(name)} has no command.")
            tasks.append(Task(name, own, row.get("command", "")))
        except InputError as error:
            problems.add(line, None, str(error))
    return tasks


def open_tasks(path: Path, geometry: Geometry, required: list[str]) -> tuple[Header, Iterator[str]]:
    """The user's own columns are let through, unless one may be a size or the memory under a wrong name."""
    # One table may serve several kinds of GPU, so the columns of the others are known too.
    sizes = sorted(KNOWN_SIZES.union(geometry.sizes))
    known = ["task", *map(str, sizes), "memory", "command"]
    header, lines = open_table(path, known, required)
    ours = {name: at for name, at in header.position_by_name.items() if name in known}
    theirs = {name: at for name, at in header.position_by_name.items() if at not in ours.values()}
    unused, problems = [name for name in known if name not in ours], Problems(path)
    of_sizes = [ours[str(size)] for size in geometry.sizes if str(size) in ours]
    gaps = range(min(of_sizes), max(of_sizes)) if 0 < len(of_sizes) < len(geometry.sizes) else ()
    for at in theirs.values():
        title = header.cells[at].strip().casefold().replace("_", " ")
        if (at in gaps or _LIKE_A_COLUMN_OF_OURS.search(title)) and not is_plainly_own(title):
            problems.add(
                header.line, None, f"unknown column {quote(header.cells[at])}. {suggest(title, unused or known)}"
            )
    problems.raise_any()
    warn_of_unread(path, header, known)
    return header, lines


def rows_by_column(
    header: Header, lines: Iterator[str], required: list[str], problems: Problems
) -> list[tuple[int, Row]]:
    return [
        (line, {column: unguard_cell(cells[at].strip()) for column, at in header.position_by_name.items()})
        for line, cells in data_rows(header, lines, required, problems)
    ]


def _task_times(name: str, row: Row, sizes: list[int], notation: Notation, geometry: Geometry) -> Mapping[int, float]:
    times, memory = {}, row.get("memory")
    try:
        for size in sizes:
            column = f"size {size}"
            times[size] = _seconds(row[str(size)], notation)
        column = "memory"
        memory_gb = parse_memory(notation.to_plain(memory)) / _GB if memory and memory != "-" else None
    except InputError as error:
        raise InputError(f"Task {quote(name)}, {column}: {error}") from None
    return checked_batch([times], geometry, memory_gb=[memory_gb], names=[quote(name)]).times[0]


def _adds_up(row: Mapping[int, float], above: list[Mapping[int, float]]) -> bool:
    return any(math.isclose(row[size], sum(each.get(size, 0) for each in above), rel_tol=0.01) for size in row)


def _seconds(text: str, notation: Notation) -> float:
    if not text:
        raise InputError(f"the time is missing. {_ADVICE}")
    if text.lower() in _CANNOT_RUN:
        return math.inf
    plain = notation.to_plain(text)
    if is_number(plain):
        return parse_number(plain)
    try:
        return parse_duration(plain)
    except InputError:
        raise InputError(f"{quote(text)} is not a time. {_ADVICE}") from None
