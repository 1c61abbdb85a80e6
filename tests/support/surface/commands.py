"""The facts of the commands, their flags and their arguments."""

from collections.abc import Iterator
from enum import Enum

import typer

from rota._cli.commands import app_for
from tests.support.surface.record import Fact


def facts(app: typer.Typer | None = None) -> set[Fact]:
    return set(_command("rota", typer.main.get_command(app or app_for(""))))


def _command(subject: str, command) -> Iterator[Fact]:
    yield subject, "command"
    position = 0
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            names = [f"<{(position := position + 1)}>"]
        else:
            names = [*parameter.opts, *parameter.secondary_opts]
        if parameter.required:
            yield subject, f"needs {names[0]}"
        yield from ((f"{subject} {names[0]}", f"also {name}") for name in names[1:])
        yield from ((f"{subject} {names[0]}", fact) for fact in _parameter(parameter))
    if default := getattr(command, "default_command", None):
        yield subject, f"by default {default}"
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _command(f"{subject} {name}", subcommand)


def _parameter(parameter) -> Iterator[str]:
    is_switch = getattr(parameter, "is_flag", False)
    yield "switch" if is_switch else "value"
    if parameter.multiple or parameter.nargs < 0:
        yield "repeats"
    if not (parameter.required or is_switch):
        yield "optional"
    if (default := parameter.default) is not None and not (is_switch and not default):
        yield f"default {str(default.value if isinstance(default, Enum) else default)!r}"
    if parameter.envvar:
        yield f"from ${parameter.envvar}"
    yield from (f"may be {choice}" for choice in parameter.type_descriptor.choices or ())
