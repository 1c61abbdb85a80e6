"""Turning the cells of a history's rows into values, with errors that give the line, column and value."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from rota._errors import InputError, quote
from rota._files.notation import Notation
from rota._files.problems import Problems
from rota._files.spreadsheet import unguard_cell
from rota._files.times import LONGEST_TIME, Timeline
from rota._files.values import Parser
from rota._import.clock import EARLIEST_UNIX_TIME, find_zone, unix_time
from rota._import.past_jobs import Source
from rota._model.units import DAY

NO_VALUE = frozenset(("", "-", "na", "n/a", "#n/a", "nan", "nat", "none", "null", "unknown", "invalid"))

_MILLISECOND_DIGITS = 13
_TEXTS_REMEMBERED = 4096
_PLAIN_DATE = re.compile(r"20[0-5][0-9]-..-..[T ]..:..:[0-9]{2}").fullmatch
_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True, slots=True)
class Field:
    column: str
    position: int
    parse: Parser[Any]  # gives None for a cell with no value


def text_cell(parse: Parser[Any]) -> Parser[Any]:
    @lru_cache(_TEXTS_REMEMBERED)  # which also lets equal names share their memory
    def parse_cell(cell: str) -> Any:
        text = unguard_cell(cell.strip())
        return parse(text) if text else None

    return parse_cell


def numeric_cell(parse: Parser[Any], notation: Notation) -> Parser[Any]:
    @lru_cache(_TEXTS_REMEMBERED)
    def parse_cell(cell: str) -> Any:
        text = cell.strip()
        if text.lower() in NO_VALUE:
            return None
        plain = notation.to_plain(text)
        try:
            return parse(plain)
        except InputError as error:
            raise InputError(str(error).replace(quote(plain), quote(text), 1)) from None

    return parse_cell


def convert(
    rows: Iterable[tuple[int, Sequence[str]]], fields: Mapping[str, Field], problems: Problems
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each good row's values by field. What is wrong is raised after the last of them."""
    plan = [(name, field.position, field.parse) for name, field in fields.items()]
    for line, cells in rows:
        try:
            values = {name: parse(cells[at]) for name, at, parse in plan}
        except InputError:
            for field in fields.values():
                try:
                    field.parse(cells[field.position])
                except InputError as error:
                    problems.add(line, field.column, str(error))
            if problems.full:
                break
        else:
            yield line, values
    problems.raise_any()


class Moments:
    """Parses the moments of one history: dates, Unix times, or seconds from its start."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._zone = find_zone(source.timezone) if source.timezone not in (None, "UTC") else None
        self._timeline = Timeline()
        self._has_local_dates = False
        self._is_unix: bool | None = None

    def cell(self, notation: Notation, parse: Parser[float | None] | None = None) -> Parser[float | None]:
        """A parser of cells that is quick for sacct's own dates, which are most of the work of an import."""
        parse_any = numeric_cell(parse or self.parse, notation)

        def parse_cell(cell: str) -> float | None:
            if self._has_local_dates and _PLAIN_DATE(cell):
                try:
                    date = datetime.fromisoformat(cell)
                except ValueError:
                    pass
                else:
                    return unix_time(date, self._zone) if self._zone else (date - _EPOCH).total_seconds()
            moment: float | None = parse_any(cell)
            return moment

        return parse_cell

    def parse(self, text: str) -> float | None:
        if len(text.partition(".")[0]) == _MILLISECOND_DIGITS and text[:_MILLISECOND_DIGITS].isdecimal():
            text = f"{text[:10]}.{text[10:13]}"
        if text in ("-1", "-1.0"):
            return None
        seconds = self._timeline.parse(text)
        if self._timeline.dated:
            if self._zone or not self._has_local_dates:
                date = datetime.fromisoformat(text)
                self._has_local_dates = date.tzinfo is None
                seconds = unix_time(date, self._zone) if self._zone else seconds
            if seconds > LONGEST_TIME:
                raise InputError(f"{quote(text)} is too far in the future.")
            return seconds if seconds > DAY else None  # some programs write the epoch for "never"
        if seconds:  # which leaves 0 to mean either the start or "never"
            is_unix = seconds >= EARLIEST_UNIX_TIME
            if self._is_unix is None:
                self._is_unix = is_unix
            elif is_unix != self._is_unix:
                kind = "a Unix time" if is_unix else "seconds from the start"
                raise InputError(f"{quote(text)} looks like {kind}, unlike the times before it.")
        return seconds

    def finish(self, column: str) -> None:
        source = self._source
        if date := self._timeline.spreadsheet_date:
            raise InputError(
                f"{source.path}, column {column}: {quote(date)} and the rest look like a spreadsheet's dates saved "
                f"as numbers. Format them as dates or, if they are seconds, write one like {date}s."
            )
        source.origin = 0.0 if self._timeline.dated or self._is_unix else None
        if self._has_local_dates:
            source.findings.assume(f"Dates are in the time zone {source.timezone or 'UTC'}.", "--timezone")

    @property
    def absolute(self) -> bool:
        return self._timeline.dated or bool(self._is_unix)
