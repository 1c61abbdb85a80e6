"""Reads a half-typed line against the commands' own declarations. Only the command on the line is loaded."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import typer

from rota._cli.commands import COMMANDS, app_for
from rota._cli.completion.values import FoundByShell, source_for


@dataclass(frozen=True, slots=True)
class Offer:
    kind: str = "words"  # or what the shell finds by itself: files, folders or programs
    words: Mapping[str, str] = field(default_factory=dict)  # each with a description, or none


def split_line(line: str) -> tuple[list[str], str]:
    """Its words, of which the last is being typed and may be empty; and the quote that is still open, if any."""
    for quote in ("", "'", '"'):
        try:
            *words, last = shlex.split(f"{line}\0{quote}")
        except ValueError:
            continue
        return [*words, last.removesuffix("\0")], quote
    raise AssertionError("One of those closes any line.")


def offer_for(before: Sequence[str], typed: str) -> Offer:
    """`before` has the whole words after `rota`."""
    if not before and not typed.startswith("-"):
        return _matching({name: entry.summary for name, entry in COMMANDS.items()}, typed)
    first = before[0] if before else "--help"
    place = _Place(typer.main.get_command(app_for(first if first in COMMANDS else "--help")))
    for word in before:
        place.pass_over(word)
    return place.offer(typed)


class _Place:
    """Where on a command line the cursor stands."""

    def __init__(self, root: Any) -> None:
        self._command = root
        self._path: list[str] = []
        self._arguments = 0  # given so far
        self._awaiting: Any = None  # a flag whose value comes next
        self._past_flags = False

    def pass_over(self, word: str) -> None:
        if self._awaiting:
            self._awaiting = None
        elif word == "--" and not self._past_flags:
            self._past_flags, self._arguments = True, 0
        elif word.startswith("-") and not self._past_flags:
            flag = self._flags().get(word)
            self._awaiting = flag if flag and not flag.is_flag else None
        elif word in self._subcommands():
            self._enter(word)
        else:
            self._enter_default()
            self._arguments += 1

    def offer(self, typed: str) -> Offer:
        if self._past_flags:
            return Offer("files" if self._arguments or "/" in typed else "programs")
        if self._awaiting:
            return self._values(self._awaiting, typed)
        if not typed.startswith("-"):
            return self._positional(typed)
        self._enter_default()
        name, has_value, value = typed.partition("=")
        if not has_value:
            flags = {name: flag.help or "" for name, flag in self._flags().items() if name.startswith("--")}
            return _matching(flags | {"--help": "Show the help and exit."}, typed)
        flag = self._flags().get(name)
        return self._values(flag, value, kept=f"{name}=") if flag and not flag.is_flag else Offer()

    def _positional(self, typed: str) -> Offer:
        commands = _matching({name: each.get_short_help_str(80) for name, each in self._subcommands().items()}, typed)
        if commands.words:
            return commands
        self._enter_default()
        arguments = [each for each in self._command.params if each.param_type_name == "argument"]
        for index, argument in enumerate(arguments):
            if index == self._arguments or (argument.nargs < 0 and index < self._arguments):
                return self._values(argument, typed)
        return Offer()

    def _values(self, parameter: Any, typed: str, kept: str = "") -> Offer:
        source = source_for(self._path, parameter)
        if isinstance(source, FoundByShell):
            return Offer(source)
        if (parameter.metavar or "").endswith(",..."):
            earlier, comma, typed = typed.rpartition(",")
            kept += earlier + comma
        found = _matching(source(typed), typed).words
        return Offer(words={kept + word: text for word, text in found.items()})

    def _flags(self) -> dict[str, Any]:
        flags = (each for each in self._command.params if each.param_type_name == "option" and not each.hidden)
        return {name: flag for flag in flags for name in (*flag.opts, *flag.secondary_opts)}

    def _subcommands(self) -> dict[str, Any]:
        return dict(getattr(self._command, "commands", {}))

    def _enter(self, name: str) -> None:
        self._command = self._command.commands[name]
        self._path.append(name)

    def _enter_default(self) -> None:
        if name := getattr(self._command, "default_command", None):
            self._enter(name)


def _matching(words: Mapping[str, str], typed: str) -> Offer:
    return Offer(words={word: text for word, text in words.items() if word.startswith(typed) and word.isprintable()})
