"""An ensemble as a YAML file. docs/reference/ensembles.md lists the keys."""

import os
from collections.abc import Callable, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from rota._ensemble.commands.plan import (
    OPTION_PARSERS,
    SETTING_PARSERS,
    Filled,
    Group,
    Listed,
    Plan,
    fill,
    read_commands,
    task_options,
)
from rota._ensemble.commands.points import Axis, listed_axis, parse_axis
from rota._ensemble.commands.template import Command
from rota._ensemble.settings import Options
from rota._errors import InputError, quote, suggest
from rota._files.values import parse_name
from rota._files.yaml_problems import all_problems
from rota._files.yaml_reader import YamlValue, read_yaml

_SOURCE_KEYS = ("command", "commands", "file")
_TASK_KEYS = (*_SOURCE_KEYS, "grid", "rows")
_INHERITED_KEYS = (*OPTION_PARSERS, "env")


@all_problems()
def read_plan(path: Path, options: Mapping[str, Any], settings: Mapping[str, Any]) -> Plan:
    """`options` and `settings` are flags. They replace what the top of the file says, but not what a group says."""
    top = read_yaml(path).only("groups", *_TASK_KEYS, *_INHERITED_KEYS, *SETTING_PARSERS)
    shared, env = _given(top, OPTION_PARSERS) | dict(options), _read_env(top["env"])
    chosen = _given(top, SETTING_PARSERS) | dict(settings)
    if top["groups"].absent:
        return Plan.of([Group("", _read_tasks(top, path), _options(top, shared, env))], chosen)
    if top["groups"].is_sequence:
        raise top["groups"].error("write each group under its name, like 'groups: {train: {command: ...}}'.")
    if stray := [key for key in _TASK_KEYS if not top[key].absent]:
        raise top[stray[0]].error("where there are groups, this belongs in one of them.")
    sections = top["groups"].mapping()
    groups = [
        Group(
            section.only(*_TASK_KEYS, *_INHERITED_KEYS, "after").parse(name, parse_name),
            _read_tasks(section, path),
            _options(section, shared | _given(section, OPTION_PARSERS), env | _read_env(section["env"])),
            _read_after(section["after"], [section.parse(other, parse_name) for other in sections]),
        )
        for name, section in sections.items()
    ]
    try:
        TopologicalSorter({group.name: group.after for group in groups}).prepare()
    except CycleError as error:
        circle = " after ".join(reversed(error.args[1]))
        raise top["groups"].error(f"these wait for each other, so none can start: {circle}.") from None
    return Plan.of(groups, chosen)


def _given(section: YamlValue, parsers: Mapping[str, Callable[[str], Any]]) -> dict[str, Any]:
    given = {}
    for key, parse in parsers.items():
        value = section[key]
        if value.is_sequence and key in ("order", "routing"):  # one for each level
            given[key] = ",".join(level.required(parse) for level in value.sequence())
        elif (parsed := value.optional(parse, None)) is not None:
            given[key] = parsed
    return given


def _options(section: YamlValue, given: Mapping[str, Any], env: Mapping[str, str]) -> Options:
    return section.parse("", lambda _: task_options(given, env))


def _read_env(section: YamlValue) -> dict[str, str]:
    for name, value in section.mapping().items():
        if not name or "=" in name:
            raise value.error(f"{quote(name)} cannot name a variable.")
    return {name: value.optional(str, "") for name, value in section.mapping().items()}


def _read_after(after: YamlValue, names: list[str]) -> tuple[str, ...]:
    for item in after.sequence():
        if (name := item.required(parse_name)) not in names:
            raise item.error(f"there is no group {quote(name)}. {suggest(name, names)}")
    return tuple(item.required(parse_name) for item in after.sequence())


def _read_tasks(section: YamlValue, path: Path) -> Listed | Filled:
    def beside(text: str) -> Path:
        return path.parent / os.path.expanduser(text)  # noqa: PTH111  (never raises)

    sources = [key for key in _SOURCE_KEYS if not section[key].absent]
    if not sources:
        raise section.error("there is nothing to run. Give `command`, a list of `commands`, or a `file` of them.")
    if len(sources) > 1:
        raise section[sources[1]].error(f"give either `{sources[0]}` or `{sources[1]}`.")
    source = section[sources[0]]
    if sources == ["command"]:
        command, rows = _read_command(source), section["rows"].optional(beside, None)
        grid = [_read_axis(name, values) for name, values in section["grid"].mapping().items()]
        return source.parse("", lambda _: fill(command, grid, rows))
    if stray := [key for key in ("grid", "rows") if not section[key].absent]:
        raise section[stray[0]].error(f"this fills one `command`, and does not go with `{sources[0]}`.")
    if sources == ["file"]:
        return source.required(lambda text: read_commands(beside(text)))
    if not source.is_sequence:
        raise source.error("write a list, with '- ' before each command.")
    commands = [_read_command(item) for item in source.sequence()]
    return Listed(range(1, len(commands) + 1), commands)


def _read_command(command: YamlValue) -> Command:
    """A list is a program and its arguments. Text is for the shell."""
    words = command.sequence()
    for word in words:
        if word.is_mapping:
            raise word.error("YAML takes {name}, and text with ': ' in it, for keys. Put it in quotes.")
    if not words:
        raise command.error("there is nothing to run.")
    return tuple(word.required(_no_nul) for word in words) if command.is_sequence else command.required(_no_nul).strip()


def _read_axis(name: str, values: YamlValue) -> Axis:
    if not values.is_sequence:
        return values.required(lambda text: parse_axis(name, _no_nul(text)))
    listed = [item.required(_no_nul) for item in values.sequence()]
    if len(listed) == 1 and ".." in listed[0] and listed[0][0].isdigit():
        raise values.error(f"write a range without brackets, like '{name}: 1..100'.")
    return values.parse(name, lambda name: listed_axis(name, listed))


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise InputError("no argument can hold the character NUL.")
    return text
