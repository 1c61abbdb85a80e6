"""Collecting what is wrong in a table, so that one run shows several mistakes."""

from collections.abc import Sequence
from pathlib import Path

from rota._errors import InputError

MOST_LISTED = 20


class Problems:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._found: list[tuple[int, str]] = []

    @property
    def full(self) -> bool:
        """There are more than will be listed, so looking further would only delay the answer."""
        return len(self._found) > MOST_LISTED

    def add(self, line: int, column: str | None, cause: str) -> None:
        place = f"{self._path}, line {line}" + (f", column {column}" if column else "")
        self._found.append((line, f"{place}: {cause}"))

    def raise_any(self) -> None:
        if self._found:
            messages = [message for _, message in sorted(self._found, key=lambda found: found[0])]
            raise InputError(one_message(messages))


def one_message(messages: Sequence[str]) -> str:
    more = [f"Only the first {MOST_LISTED} problems are listed."] if len(messages) > MOST_LISTED else []
    return "\n".join([*messages[:MOST_LISTED], *more])
