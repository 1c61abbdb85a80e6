"""Putting values into a command so that each stays one argument, whatever it holds.

In a shell line, only values of harmless characters in plain words are written in place. Otherwise they are assigned
to variables in front, and each placeholder becomes a use of its variable, quoted to suit its place. A shell does not
parse what a variable holds.
"""

import re
import shlex
from collections.abc import Collection, Sequence

from rota._errors import InputError, suggest

Command = str | tuple[str, ...]  # a line for the shell, or a program and its arguments

NAME = re.compile(r"[^\W\d]\w*")
_PLACEHOLDER = re.compile(rf"\{{\{{({NAME.pattern})\}}\}}|(?<!\$)\{{({NAME.pattern})\}}")
_HARMLESS = re.compile(r"[A-Za-z0-9_@%+:,./-]+")
_PLAIN_WORD = re.compile(r"""[A-Za-z0-9_@%+:,./="'-]*;?""")  # in others a value could join an operator, as in 2>x
_HERE_DOCUMENT = re.compile(r"""<<-?[ \t]*(['"\\]?)([^\s'";&|<>()]+)['"]?""")
_USE_BY_PLACE = {"'": "'\"${%s}\"'", '"': "${%s}", "<<": "${%s}", "((": "${%s}"}
_WHOLE_NUMBER = re.compile(r"[+-]?[0-9]+")


def placeholders(command: Command) -> list[str]:
    """The names in braces, each once, in order."""
    texts = [command] if isinstance(command, str) else command
    return list(dict.fromkeys(found[2] for text in texts for found in _PLACEHOLDER.finditer(text) if found[2]))


def check_names(command: Command, names: Collection[str]) -> None:
    for name in placeholders(command):
        if name not in names:
            raise InputError(f"{{{name}}} has no values. {suggest(name, names)} For the text, write {{{{{name}}}}}.")
    for name in names:
        if isinstance(command, str) and f"${{{name}}}" in command and name not in placeholders(command):
            raise InputError(f"${{{name}}} is a variable of the shell. For the parameter, write {{{name}}}.")


def as_text(command: Command) -> str:
    """As one would type it."""
    return command if isinstance(command, str) else shlex.join(command)


class Template:
    """A command with placeholders, filled from values in the order of `names`."""

    def __init__(self, command: Command, names: Sequence[str]) -> None:
        check_names(command, names)
        self._is_line = isinstance(command, str)
        self._used = [names.index(name) for name in placeholders(command)]
        self._formats = [_format(text, names) for text in ([command] if isinstance(command, str) else command)]
        self._script = ""
        self._has_plain_form = False
        self.in_arithmetic: set[str] = set()
        if isinstance(command, str):
            self._script = self._with_variables(command)
            self._has_plain_form = "<<" not in command and all(
                _PLAIN_WORD.fullmatch(_PLACEHOLDER.sub("", word)) for word in command.split() if placeholders(word)
            )

    def fill(self, values: Sequence[str]) -> Command:
        if not self._is_line:
            return tuple([word.format(*values) for word in self._formats])
        if not self._used or (self._has_plain_form and all(_HARMLESS.fullmatch(values[at]) for at in self._used)):
            return self._formats[0].format(*values)  # easier to read, and it may need no shell
        assignments = " ".join(f"_v{number}={shlex.quote(values[at])}" for number, at in enumerate(self._used, 1))
        return f"{assignments}; {self._script}"

    def _with_variables(self, line: str) -> str:
        parts, scanner, start, used = [], _Scanner(line), 0, placeholders(line)
        for found in _PLACEHOLDER.finditer(line):
            parts.append(line[start : found.start()])
            start = found.end()
            if found[1]:
                parts.append(f"{{{found[1]}}}")
                continue
            place = scanner.place_of(found.start())
            if place in ("<<'", "\\"):
                where = "follows a backslash" if place == "\\" else "is in a here-document whose marker is quoted"
                raise InputError(f"{found[0]} {where}, where the shell puts no value in.")
            if place == "((":
                self.in_arithmetic.add(found[2])
            parts.append(_USE_BY_PLACE.get(place, '"${%s}"') % f"_v{used.index(found[2]) + 1}")
        return "".join(parts) + line[start:]


def fits_arithmetic(value: str) -> bool:
    """Anything else would be evaluated in $(( )), where bash even runs commands."""
    return _WHOLE_NUMBER.fullmatch(value) is not None


def _format(text: str, names: Sequence[str]) -> str:
    """The text for str.format."""

    def escaped(plain: str) -> str:
        return plain.replace("{", "{{").replace("}", "}}")

    parts, start = [], 0
    for found in _PLACEHOLDER.finditer(text):
        parts += [escaped(text[start : found.start()]), found[0] if found[1] else f"{{{names.index(found[2])}}}"]
        start = found.end()
    return "".join(parts) + escaped(text[start:])


class _Scanner:
    """Follows the quoting of a shell line from left to right."""

    def __init__(self, line: str) -> None:
        self._line = line
        self._at = 0
        self._open = [""]  # innermost last: ' " ` ( (( # << or <<'
        self._coming: list[tuple[str, str]] = []  # here-documents that start on the next line, with their markers
        self._marker = ""

    def place_of(self, position: int) -> str:
        while self._at < position:
            self._at += self._step(self._open[-1], self._line[self._at])
        return self._open[-1] if self._at == position else "\\"

    def _step(self, place: str, letter: str) -> int:
        """Take in what starts here, and give its length."""
        line, at = self._line, self._at
        if letter == "\n" and place not in ("'", '"'):
            return self._new_line(place)
        if place in ("#", "<<'") or (place == "'" and letter != "'"):
            return 1
        if letter == place and letter != "(":
            self._open.pop()
        elif letter == "\\":
            return 2
        elif line.startswith("$((", at):
            self._open += ["((", "(("]
            return 3
        elif line.startswith("$(", at):
            self._open.append("(")
            return 2
        elif letter == "`":
            self._open.append(letter)
        elif place not in ('"', "<<"):
            return self._unquoted(place, letter)
        return 1

    def _unquoted(self, place: str, letter: str) -> int:
        line, at = self._line, self._at
        if letter == ")" and place in ("(", "(("):
            self._open.pop()
        elif letter == "(":
            self._open.append("((" if place == "((" or line.startswith("((", at) else "(")
        elif place == "((":
            return 1
        elif letter in "'\"" or (letter == "#" and line[at - 1 : at] in ("", " ", "\t", "\n", ";")):
            self._open.append(letter)
        elif line.startswith("<<<", at):
            return 3
        elif document := _HERE_DOCUMENT.match(line, at):
            self._coming.append(("<<'" if document[1] else "<<", document[2]))
            return len(document[0])
        return 1

    def _new_line(self, place: str) -> int:
        ended = self._line[self._line.rfind("\n", 0, self._at) + 1 : self._at]
        if place == "#" or (place.startswith("<<") and ended.lstrip("\t") == self._marker):
            self._open.pop()
        if self._coming and not self._open[-1].startswith("<<"):
            kind, self._marker = self._coming.pop(0)
            self._open.append(kind)
        return 1
