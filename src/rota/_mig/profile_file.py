"""The tables of `rota mig profile`: commands in, and a table of tasks out."""

import csv
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from rota._errors import InputError, quote
from rota._files.problems import Problems
from rota._files.spreadsheet import guard_cell
from rota._files.staging import replacing
from rota._files.table_layout import Header, read_lines
from rota._files.values import parse_name
from rota._mig.task_file import Row, open_tasks, rows_by_column
from rota._model.geometry import Geometry


@dataclass(frozen=True, slots=True)
class NamedCommand:
    task: str
    line: str
    memory: str = ""  # passed on as it was written


def read_commands(path: Path, geometry: Geometry) -> list[NamedCommand]:
    """A table with the columns task and command. A table of tasks will do; its times are passed over."""
    problems = Problems(path)
    commands: dict[str, NamedCommand] = {}
    for line, row in _read(path, geometry, ["task", "command"], problems)[1]:
        try:
            name = parse_name(row["task"])
            if name in commands:
                raise InputError(f"the task {quote(name)} is listed twice.")
            if not row["command"]:
                raise InputError(f"the task {quote(name)} has no command.")
            commands[name] = NamedCommand(name, row["command"], row.get("memory", ""))
        except InputError as error:
            problems.add(line, None, str(error))
    problems.raise_any()
    if not commands:
        raise InputError(f"{path} has no commands. Add a row for each below the header.")
    return list(commands.values())


class TimesTable:
    """A table of tasks that grows as they are measured. With a `path`, it starts from that file and is saved there."""

    def __init__(self, path: Path | None, geometry: Geometry, sizes: list[int], coming: list[NamedCommand]) -> None:
        self.path = path
        self._columns = ["task", *map(str, sizes), "command"]
        self._titles: dict[str, str] = {}  # as the file has them
        self._rows: list[Row] = []
        self._preamble, self._delimiter = "", ","
        self._remarks: dict[int, str] = {}  # comments and blank lines, by the number of rows above them
        if path and path.exists() and not path.is_file():
            raise InputError(f"{path} is not a plain file, so rows cannot be added to it.")
        if path and path.exists() and path.stat().st_size:
            self._load(path, geometry)
        if path and not os.access(path.resolve().parent, os.W_OK):
            raise InputError(f"{path} cannot be written: its folder is missing or read-only.")
        for command in coming:
            self._check(command)

    def _check(self, command: NamedCommand) -> None:
        """Refuse to replace the times of another command that happens to have the same name."""
        for row in self._rows:
            if row["task"] == command.task and row.get("command", "") not in ("", command.line):
                raise InputError(
                    f"{self.path} has a task {quote(command.task)} with another command. "
                    "Give this one another name, or remove that row."
                )

    def put(self, command: NamedCommand, seconds: Mapping[int, float | None]) -> None:
        """Fill in the task's row, or add one. None is a size that cannot run it."""
        row = next((row for row in self._rows if row["task"] == command.task), None)
        if row is None:
            self._rows.append(row := {})
        row |= {"task": command.task, "command": command.line} | ({"memory": command.memory} if command.memory else {})
        row |= {str(size): "-" if time is None else self._number(time) for size, time in seconds.items()}
        self._columns[-1:-1] = [column for column in row if column not in self._columns]
        if self.path:
            self._save(self.path.resolve())

    def write(self, file: TextIO) -> None:
        file.write(self._preamble)
        writer = csv.writer(file, delimiter=self._delimiter, lineterminator="\n")
        writer.writerow(self._titles.get(column, column) for column in self._columns)
        for above, row in enumerate(self._rows):
            file.write(self._remarks.get(above, ""))
            cells = (row.get(column, "-" if column.isdigit() else "") for column in self._columns)
            writer.writerow(cell if cell == "-" else guard_cell(cell) for cell in cells)
        file.write(self._remarks.get(len(self._rows), ""))

    def _save(self, path: Path) -> None:
        with replacing(path.parent, [path.name]) as staging:
            with (staging / path.name).open("w", encoding="utf-8", errors="replace", newline="") as file:
                self.write(file)
            if path.exists():
                shutil.copymode(path, staging / path.name)

    def _load(self, path: Path, geometry: Geometry) -> None:
        problems = Problems(path)
        header, rows = _read(path, geometry, ["task"], problems)
        problems.raise_any()
        theirs = sorted(header.position_by_name, key=header.position_by_name.__getitem__)
        self._columns = theirs + [column for column in self._columns if column not in theirs]
        self._titles = {column: header.cells[at] for column, at in header.position_by_name.items()}
        self._rows, self._delimiter = [row for _, row in rows], header.delimiter
        lines = [line.rstrip("\r\n") + "\n" for line in read_lines(path)]
        self._preamble = "".join(lines[: header.line - 1])
        end = header.line
        for above, (first, row) in enumerate([*rows, (len(lines) + 1, {})]):
            between = lines[end : first - 1]
            self._remarks[above] = "".join(line for line in between if not line.strip() or line.startswith("#"))
            end = first + sum(cell.count("\n") for cell in row.values())

    def _number(self, seconds: float) -> str:
        """Four decimals, as three could be read as thousands; and the table's own decimal mark."""
        times = (cell for row in self._rows for column, cell in row.items() if column.isdigit())
        uses_comma = self._delimiter != "," and any("," in cell and "." not in cell for cell in times)
        return f"{seconds:.4f}".replace(".", "," if uses_comma else ".")


def _read(
    path: Path, geometry: Geometry, required: list[str], problems: Problems
) -> tuple[Header, list[tuple[int, Row]]]:
    header, lines = open_tasks(path, geometry, required)
    return header, rows_by_column(header, lines, required, problems)
