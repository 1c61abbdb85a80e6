"""Reading the items of a JSON list one at a time, from a file that may be far larger than memory."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rota._errors import InputError
from rota._model.units import format_memory

LARGEST_ITEM = 256 << 20

_SPACE = re.compile(r"\s*")
_NEAR_THE_END = 16  # an error this close to the end of the buffer may be a word or an escape that is cut in two


class JsonStream:
    def __init__(self, path: Path, chunks: Iterator[str]) -> None:
        self._path, self._chunks = path, chunks
        self._decoder = json.JSONDecoder(strict=False)
        self._text, self._at = "", 0
        self._line, self._counted_to = 1, 0

    @property
    def line(self) -> int:
        self._line += self._text.count("\n", self._counted_to, self._at)
        self._counted_to = self._at
        return self._line

    def peek(self) -> str:
        """The next character but for spaces, or nothing at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def names(self) -> Iterator[str]:
        """Of the object that comes next. Take each one's value before asking for another."""
        for _ in self._members("{", "}"):
            if self.peek() != '"':
                raise self._error("a name in double quotes was expected")
            key = self.value()
            self._take(":")
            yield key

    def items(self) -> Iterator[tuple[int, Any]]:
        """Of the list that comes next, each with its first line."""
        for _ in self._members("[", "]"):
            self.peek()
            yield self.line, self.value()

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                may_go_on = error.pos > len(self._text) - _NEAR_THE_END or error.msg.startswith("Unterminated")
                if may_go_on and self._read_more():
                    continue
                self._at = len(self._text) if may_go_on and error.msg.startswith("Unterminated") else error.pos
                raise self._error(error.msg[0].lower() + error.msg[1:]) from None
            except (RecursionError, ValueError):
                raise self._error("it is nested too deeply, or a number is too long") from None
            if end < len(self._text) - _NEAR_THE_END or not self._read_more():  # a number may go on
                self._at = end
                return value

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        first = True
        while self.peek() != closing:
            if not first:
                self._take(",")
            first = False
            yield None
        self._take(closing)

    def _take(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._error(f"{mark!r} was expected")
        self._at += 1

    def _read_more(self) -> bool:
        """At least double what is left, so that a large item is parsed only a few times."""
        left = len(self._text) - self._at
        if left > LARGEST_ITEM:
            raise InputError(
                f"{self._path}, line {self.line}: this is over the limit of {format_memory(LARGEST_ITEM)}."
            )
        parts, size = [], 0
        while size <= left and (chunk := next(self._chunks, None)) is not None:
            parts.append(chunk)
            size += len(chunk)
        if size:
            self._line = self.line
            self._text = self._text[self._at :] + "".join(parts)
            self._at = self._counted_to = 0
        return bool(size)

    def _error(self, cause: str) -> InputError:
        if not self._text[self._at :].strip():
            return InputError(f"{self._path}, line {self.line}: the JSON is cut short.")
        return InputError(f"{self._path}, line {self.line}: this is not JSON: {cause}.")
