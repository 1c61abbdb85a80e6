"""How the seconds of an imported scenario relate to the calendar."""

from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from rota._errors import InputError, quote, suggest

EARLIEST_UNIX_TIME = 5e8  # 1985; as seconds from a trace's start, it would be 16 years


@dataclass(frozen=True, slots=True)
class Clock:
    origin: float | None = None  # the Unix time of second 0; None if the jobs came without dates
    timezone: str = "UTC"  # of dates that are written without one

    def write(self, seconds: float) -> str:
        """A moment of the scenario, for a message."""
        if self.origin is None:
            return f"second {seconds:,.0f}"
        return f"{datetime.fromtimestamp(self.origin + seconds, find_zone(self.timezone)):%Y-%m-%d %H:%M %Z}"


def find_zone(name: str) -> tzinfo:
    if name.upper() == "UTC":
        return UTC
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        advice = suggest(name, available_timezones())
        raise InputError(f"{quote(name)} is not a time zone such as Europe/Oslo. {advice}") from None


def unix_time(date: datetime, zone: tzinfo) -> float:
    return (date if date.tzinfo else date.replace(tzinfo=zone)).timestamp()
