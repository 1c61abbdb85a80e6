"""Turning the numbers and dates of any locale into plain ones: 1.234,5 into 1234.5, and dates into ISO's."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property

from rota._errors import InputError, quote

_GROUPING_GAP = re.compile("(?<=[0-9])[ '\u2019\u00a0\u2009\u202f](?=[0-9]{3}(?![0-9]))")
_DIGITS_AND_MARKS = re.compile(r"[0-9][0-9.,]*")
_NUMBER_BY_DECIMAL_MARK = {
    ".": re.compile(r"(?:[0-9]+|[1-9][0-9]{0,2}(?:,[0-9]{3})+)(?:\.[0-9]+)?"),
    ",": re.compile(r"(?:[0-9]+|[1-9][0-9]{0,2}(?:\.[0-9]{3})+)(?:,[0-9]+)?"),
}

_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_BY_NAME = {name[:length]: n for n, name in enumerate(_MONTHS, 1) for length in (3, 4, len(name))}
_YEAR, _DAY, _MONTH_NAME = r"(?P<year>[0-9]{4})", r"(?P<day>[0-9]{1,2})", r"(?P<month>[a-z]{3,9})\.?"
_TIME = (
    r"(?:(?:t|,?\s+)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?P<second>:[0-9]{2}(?:[.,][0-9]+)?)?"
    r"\s*(?P<half>[ap]m)?\s*(?P<zone>z|utc|gmt|[+-][0-9]{2}(?::?[0-9]{2})?)?)?"
)
_DATES = [
    re.compile(date + _TIME, re.IGNORECASE)
    for date in (
        rf"{_YEAR}[-/.](?P<month>[0-9]{{1,2}})[-/.]{_DAY}",
        rf"{_DAY}\. ?(?P<month>[0-9]{{1,2}})\. ?{_YEAR}",  # no locale puts the month first with dots
        rf"{_DAY}\.?[ -]{_MONTH_NAME}[ -]{_YEAR}",
        rf"{_MONTH_NAME} {_DAY},? {_YEAR}",
    )
]
_DATE_IN_EITHER_ORDER = re.compile(
    rf"(?P<first>[0-9]{{1,2}})[-/](?P<next>[0-9]{{1,2}})[-/]{_YEAR}{_TIME}", re.IGNORECASE
)


class Notation:
    """How one table writes its numbers and dates.

    Most values speak for themselves. For one that doesn't, such as 1,234 or 03/04/2026, `cells` is called
    to go through the table's other values. Unless they all point one way, the value is refused.
    """

    def __init__(self, delimiter: str, cells: Callable[[], Iterable[str]]) -> None:
        self._delimiter = delimiter
        self._cells = cells

    def to_plain(self, text: str) -> str:
        if text.isdigit() or (self._delimiter == "," and text.replace(".", "", 1).isdigit()):
            return text
        if date := _DATE_IN_EITHER_ORDER.fullmatch(text):
            return _iso_date(date, *self._month_and_day(date))
        for pattern in _DATES:
            if date := pattern.fullmatch(text):
                month = date["month"].lower()
                number = int(month) if month.isdigit() else _MONTH_BY_NAME.get(month)
                return _iso_date(date, number, int(date["day"])) if number else text
        joined = _GROUPING_GAP.sub("", text).replace("\N{MINUS SIGN}", "-")
        return _DIGITS_AND_MARKS.sub(lambda number: self._plain_number(number[0]), joined)

    def _plain_number(self, written: str) -> str:
        readings = _readings(written)
        if len(set(readings.values())) < 2:
            return next(iter(readings.values()), written)
        mark = "." if self._delimiter == "," and "." in written else self._decimal_mark
        if mark is None:
            fraction, whole = sorted(readings.values(), key=float)
            raise InputError(
                f"{quote(written)} is ambiguous: its mark may set off decimals or thousands. "
                f"Write {fraction}0 or {whole}."
            )
        return readings[mark]

    def _month_and_day(self, date: re.Match[str]) -> tuple[int, int]:
        first, second = int(date["first"]), int(date["next"])
        day_first = first > 12 if max(first, second) > 12 or first == second else self._day_first
        if day_first is None:
            raise InputError(
                f"{quote(date[0])} is ambiguous: the day or the month may come first. "
                f"Write {date['year']}-{second:02}-{first:02} or {date['year']}-{first:02}-{second:02}."
            )
        return (second, first) if day_first else (first, second)

    @cached_property
    def _decimal_mark(self) -> str | None:
        numbers = (cell for cell in self._cells() if not cell.isdigit())
        marks = {mark for readings in map(_readings, numbers) if len(readings) == 1 for mark in readings}
        return marks.pop() if len(marks) == 1 else None

    @cached_property
    def _day_first(self) -> bool | None:
        dates = filter(None, map(_DATE_IN_EITHER_ORDER.fullmatch, self._cells()))
        pairs = ((int(date["first"]), int(date["next"])) for date in dates)
        orders = {first > 12 for first, second in pairs if max(first, second) > 12}
        return orders.pop() if len(orders) == 1 else None


def _readings(written: str) -> dict[str, str]:
    """The plain number, for each decimal mark under which `written` is one."""
    return {
        mark: written.replace("," if mark == "." else ".", "").replace(mark, ".")
        for mark, pattern in _NUMBER_BY_DECIMAL_MARK.items()
        if pattern.fullmatch(written)
    }


def _iso_date(date: re.Match[str], month: int, day: int) -> str:
    hour = int(date["hour"] or 0)
    if date["half"] and hour <= 12:
        hour = hour % 12 + (12 if date["half"].lower() == "pm" else 0)
    zone = "Z" if (date["zone"] or "").isalpha() else date["zone"] or ""
    time = f"{hour:02}:{date['minute'] or '00'}{date['second'] or ''}"
    return f"{date['year']}-{month:02}-{day:02}T{time}{zone}"
