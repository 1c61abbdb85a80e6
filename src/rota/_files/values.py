"""Parsers for single values, shared by YAML files and tables.

A parser takes text and returns a value, or raises an InputError that quotes the text and names the cause.
The readers add the place. `parse_duration` and `parse_memory` in rota._model.units are parsers too.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import TypeVar

from rota._errors import InputError, quote, suggest

T = TypeVar("T")
Parser = Callable[[str], T]

LARGEST_NUMBER = 10**9
LONGEST_NAME = 253

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_NUMBER = re.compile(rf"[+-]?(?:{_DIGITS}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_FLAG_BY_WORD = {
    **dict.fromkeys(("true", "yes", "on", "t", "y", "1"), True),
    **dict.fromkeys(("false", "no", "off", "f", "n", "0"), False),
}
_JOINERS_TO_SPACES = str.maketrans("\u200c\u200d", "  ")  # invisible, but part of Persian words and of emoji


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def parse_number(text: str, *, least: float = 0, most: float = LARGEST_NUMBER) -> float:
    written = text.strip()
    if not is_number(written):
        hint = " Write decimals with a point, and no separator for thousands." if "," in text else ""
        raise InputError(f"{quote(text)} is not a number.{hint}")
    number = float(written)
    if number < least:
        raise InputError(f"{quote(text)} is {'negative' if least == 0 else f'less than {least:,}'}.")
    if number > most:
        raise InputError(f"{quote(text)} is more than the limit of {most:,}.")
    return number + 0.0  # turns -0.0 into 0.0


def parse_integer(text: str, *, least: int = -LARGEST_NUMBER, most: int = LARGEST_NUMBER) -> int:
    """A whole number. 8.0 is one, since that is how a column with gaps leaves a data frame."""
    number = parse_number(text, least=least, most=most)
    if not number.is_integer():
        raise InputError(f"{quote(text)} is not a whole number.")
    return int(number)


def parse_count(text: str, *, most: int = LARGEST_NUMBER) -> int:
    return parse_integer(text, least=0, most=most)


def parse_flag(text: str) -> bool:
    flag = _FLAG_BY_WORD.get(text.strip().lower())
    if flag is None:
        raise InputError(f"{quote(text)} is neither true nor false.")
    return flag


def parse_name(text: str) -> str:
    """One line of visible text, with accents in one form so that names from different files match."""
    name = text.strip()
    if not name.isascii():
        name = unicodedata.normalize("NFC", name.replace("\N{NO-BREAK SPACE}", " "))
    if not name:
        raise InputError("a name cannot be empty.")
    if len(name) > LONGEST_NAME:
        raise InputError(f"{quote(text)} is longer than the limit of {LONGEST_NAME} characters.")
    if not name.isprintable() and not name.translate(_JOINERS_TO_SPACES).isprintable():
        raise InputError(f"{quote(text)} has a line break or an invisible character.")
    return name


def one_of(choices: Mapping[str, T], noun: str) -> Parser[T]:
    """A parser for a fixed set of lower-case words, which may be written in any case."""

    def parse(text: str) -> T:
        word = text.strip().lower()
        if word not in choices:
            raise InputError(f"{quote(text)} is not a {noun}. {suggest(word, choices)}")
        return choices[word]

    return parse
