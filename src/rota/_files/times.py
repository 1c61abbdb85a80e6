"""Parsers for the columns of a table that are documented as seconds."""

import re
from datetime import UTC, datetime
from enum import StrEnum

from rota._errors import InputError, quote
from rota._files.values import is_number, parse_number
from rota._model.units import LONGEST_DURATION, parse_duration

LONGEST_TIME = int(LONGEST_DURATION)

_SPREADSHEET_DAYS = range(40_000, 55_000)  # the years 2009 to 2050
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:T|$)")
_LIKE_A_DATE = re.compile(r"[0-9]+([-/.])(?:[0-9]+|[A-Za-z]+)\1[0-9]+")
_TWO_PART_CLOCK = re.compile(r"([0-9]+):([0-9]{2})")
_DAYS_BEFORE_CLOCK = re.compile(r" days?,? (?=[0-9]+:)")  # as Python and pandas print a duration


def parse_seconds(text: str) -> float:
    """A number of seconds, or a duration such as 90m or 01:30:00."""
    if len(text) < 10 and text.isdecimal():  # nearly every value, and within the limit
        return float(text)
    if is_number(text):
        return parse_number(text, most=LONGEST_TIME)
    if clock := _TWO_PART_CLOCK.fullmatch(text):
        first, second = clock.groups()
        raise InputError(f"{quote(text)} is ambiguous. Write {first}h{second}m or {first}m{second}s.")
    try:
        return parse_duration(_DAYS_BEFORE_CLOCK.sub("-", text))
    except InputError:
        raise InputError(
            f"{quote(text)} is not a time of 0 to 100 years. Write seconds, or like 90m, 1h30m or 01:30:00."
        ) from None


class _Form(StrEnum):
    SECONDS = "seconds from the start"
    LOCAL_DATE = "a date without a time zone"
    ZONED_DATE = "a date with a time zone"


class Timeline:
    """Parses moments that will be compared with each other, so all must be written in one form."""

    def __init__(self) -> None:
        self._form: _Form | None = None
        self._first = ""
        self._all_like_day_numbers = True
        self._day_number = ""

    @property
    def dated(self) -> bool:
        """The moments were dates, and `parse` gave them as seconds since 1970."""
        return self._form in (_Form.LOCAL_DATE, _Form.ZONED_DATE)

    @property
    def spreadsheet_date(self) -> str | None:
        """One of the moments, if all look like the day numbers of a spreadsheet's unformatted dates."""
        return self._day_number if self._all_like_day_numbers and self._day_number else None

    def parse(self, text: str) -> float:
        if text.isdecimal() or not _LIKE_A_DATE.match(text):
            form, seconds = _Form.SECONDS, parse_seconds(text)
        else:
            date = _parse_date(text)
            form = _Form.ZONED_DATE if date.tzinfo else _Form.LOCAL_DATE
            # This machine's time zone must not change a result.
            seconds = (date if date.tzinfo else date.replace(tzinfo=UTC)).timestamp()
        if self._form is None:
            self._form, self._first = form, text
        elif form is not self._form:
            raise InputError(
                f"{quote(text)} is {form}, but {quote(self._first)} before it is {self._form}. "
                "Write all times in one form."
            )
        if self._all_like_day_numbers:
            self._all_like_day_numbers = is_number(text) and int(seconds) in _SPREADSHEET_DAYS
            self._day_number = text if seconds % 1 else self._day_number
        return seconds


def _parse_date(text: str) -> datetime:
    if not _ISO_DATE.match(text):
        raise InputError(f"{quote(text)} is not a date in a known form. Write it like 2026-03-04 15:30:00.")
    try:
        return datetime.fromisoformat(text)
    except ValueError as error:
        raise InputError(f"{quote(text)} is not a date: {error}.") from None
