"""What `rota ensemble run` was asked to do: groups of commands, what they need, and how to run them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rota._ensemble.commands.points import Axis, count_points, points, read_rows
from rota._ensemble.commands.template import Command, Template, fits_arithmetic, placeholders
from rota._ensemble.settings import Options, Settings
from rota._ensemble.tree.policies import Policies
from rota._errors import InputError, quote
from rota._files.text_file import read_chunks
from rota._files.values import parse_count, parse_flag, parse_integer, parse_name, parse_number
from rota._model.units import parse_duration

MOST_TASKS = 10**12
LARGEST_COMMAND_FILE = 4 << 30


@dataclass(frozen=True, slots=True)
class Listed:
    """Commands that were written out, each with its line or its place in a list."""

    numbers: Sequence[int]
    commands: Sequence[Command]

    @property
    def count(self) -> int:
        return len(self.commands)

    def __iter__(self) -> Iterator[tuple[int, Command]]:
        return zip(self.numbers, self.commands, strict=True)


@dataclass(frozen=True, slots=True)
class Filled:
    """A template at every point of some axes."""

    template: Template
    axes: Sequence[Axis]

    @property
    def count(self) -> int:
        return count_points(self.axes)

    def __iter__(self) -> Iterator[tuple[int, Command]]:
        return enumerate(map(self.template.fill, points(self.axes)), 1)


@dataclass(frozen=True, slots=True)
class Group:
    name: str  # empty for the only one
    tasks: Listed | Filled
    options: Options
    after: tuple[str, ...] = ()

    def task_name(self, number: int) -> str:
        return f"{self.name}.{number}" if self.name else str(number)


@dataclass(frozen=True, slots=True)
class Plan:
    groups: Sequence[Group]
    settings: Settings
    max_failures: int | None = None

    @classmethod
    def of(cls, groups: Sequence[Group], given: Mapping[str, Any]) -> "Plan":
        """`given` is by the keys of SETTING_PARSERS."""
        settings = {key: value for key, value in given.items() if key != "max_failures"}
        return cls(groups, Settings(**settings), given.get("max_failures"))

    @property
    def count(self) -> int:
        return sum(group.tasks.count for group in self.groups)


def _parse_gpus(text: str) -> float:
    above, slash, below = text.partition("/")
    gpus = parse_number(above, most=1024) / (parse_integer(below, least=1) if slash else 1)
    if gpus > 1 and not gpus.is_integer():
        raise InputError(f"{quote(text)} is neither a whole number of GPUs nor a part of one, like 0.25 or 1/3.")
    return gpus


def _parse_span(text: str) -> float:
    if not (seconds := parse_duration(text)):
        raise InputError(f"{quote(text)} is no time at all.")
    return seconds


def _parse_policy(kind: str, text: str) -> str:
    names = text.strip().lower().replace("_", "-")
    Policies.of(**{kind: names})  # type: ignore[arg-type]
    return names


_parse_positive = partial(parse_integer, least=1)
# By key in a YAML file. The flags are named alike.
OPTION_PARSERS: dict[str, Callable[[str], Any]] = {
    "cores": _parse_positive,
    "gpus": _parse_gpus,
    "nodes": _parse_positive,
    "mpi": _parse_positive,
    "estimate": _parse_span,
    "time_limit": _parse_span,
    "retries": partial(parse_count, most=1000),
    "tag": parse_name,
}
SETTING_PARSERS: dict[str, Callable[[str], Any]] = {
    "workers": partial(parse_integer, least=1, most=4096),
    "order": partial(_parse_policy, "order"),
    "routing": partial(_parse_policy, "routing"),
    "depth": partial(parse_count, most=16),
    "fan_out": partial(parse_integer, least=2),
    "steal": parse_flag,
    "max_failures": _parse_positive,
}


def task_options(given: Mapping[str, Any], env: Mapping[str, str] | None = None) -> Options:
    """`given` is by the keys of OPTION_PARSERS."""
    ranks = given.get("mpi", 0)
    if ranks > given.get("cores", ranks):
        raise InputError(f"{ranks} MPI ranks on a node need as many cores, not {given['cores']}.")
    return Options(**{key: value for key, value in given.items() if key != "mpi"}, ranks=ranks, env=env)


def read_commands(path: Path) -> Listed:
    """One command a line. Empty lines and comments are left out, and a backslash at the end continues a line."""
    numbers: list[int] = []
    commands: list[str] = []
    number, continued = 0, False
    for chunk in read_chunks(path, LARGEST_COMMAND_FILE):
        for line in chunk.removesuffix("\n").split("\n"):
            number += 1
            command = line.strip()
            if continued:
                commands[-1] = commands[-1][:-1] + line.rstrip()
            elif command and command[0] != "#":
                numbers.append(number)
                commands.append(command)
            else:
                continue
            continued = command[-1:] == "\\" and (len(command) - len(command.rstrip("\\"))) % 2 == 1
            if continued and not line.endswith("\\"):
                raise InputError(
                    f"{path}, line {number}: a space follows the backslash at the end. Remove one of them."
                )
    if continued:
        raise InputError(f"{path}, line {number}: it ends with a backslash, but no line follows.")
    return Listed(numbers, commands)


def fill(command: Command, grid: Sequence[Axis], rows: Path | None) -> Listed | Filled:
    """The command for each row at each point of the grid. With neither, it is one task and its braces are text."""
    if not grid and not rows:
        return Listed([1], [command])
    names = [axis.names[0] for axis in grid]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"the grid has {quote(twice[0])} twice.")
    table = [read_rows(rows, [name for name in placeholders(command) if name not in names])] if rows else []
    axes = [*table, *grid]
    filled = Filled(Template(command, [name for axis in axes for name in axis.names]), axes)
    if filled.count > MOST_TASKS:
        raise InputError(f"the grid has {filled.count:,} points, more than the limit of {MOST_TASKS:,}.")
    for axis in axes:
        for at, name in enumerate(axis.names):
            for index in range(1 if axis.steps else axis.count) if name in filled.template.in_arithmetic else ():
                if not fits_arithmetic(value := axis.row(index)[at]):
                    raise InputError(f"{{{name}}} is used in $(( )), but {quote(value)} is not a whole number.")
    return filled
