"""Durations, memory sizes, GPU time, counts and lists, and how people write them."""

import math
import re
from collections.abc import Sequence

from rota._errors import InputError, quote

MINUTE = 60.0
HOUR = 3600.0
DAY = 86400.0
NEVER = float("inf")
LONGEST_DURATION = 36500 * DAY

# The ledger counts whole units. 2,800 divides a GPU into 4 or 7 slices, and a weight into hundredths.
UNITS_PER_GPU = 2800
_CHARGE_PER_GPU_HOUR = UNITS_PER_GPU * 3_600_000

_SECONDS_BY_UNIT = {
    name: seconds
    for seconds, names in (
        (1.0, "s sec secs second seconds"),
        (MINUTE, "m min mins minute minutes"),
        (HOUR, "h hr hrs hour hours"),
        (DAY, "d day days"),
        (7 * DAY, "w week weeks"),
    )
    for name in names.split()
}
_MOST_LISTED = 4
_MOST_MEMORY = 1 << 50
_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{0,15})?|\.[0-9]{1,15}"
_DURATION_PART = re.compile(rf"({_NUMBER})\s*([a-z]+)\s*")
_CLOCK = re.compile(r"(?:([0-9]{1,6})-)?([0-9]{1,6}):([0-5][0-9]):([0-5][0-9])")
_MEMORY = re.compile(rf"({_NUMBER})\s*([kmgt])(?:i?b)?")


def parse_duration(text: str) -> float:
    """Seconds from '90m', '1h30m' or '01:30:00'. A bare number other than 0 is refused as ambiguous."""
    written = text.strip().lower()
    parts = _DURATION_PART.findall(written)
    if clock := _CLOCK.fullmatch(written):
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        total = days * DAY + hours * HOUR + minutes * MINUTE + seconds
    elif parts and not _DURATION_PART.sub("", written) and all(unit in _SECONDS_BY_UNIT for _, unit in parts):
        total = sum(float(number) * _SECONDS_BY_UNIT[unit] for number, unit in parts)
    elif re.fullmatch(_NUMBER, written):
        if float(written):
            raise InputError(f"{quote(text)} has no unit. Write {written}s, {written}m or {written}h.")
        total = 0.0
    else:
        raise InputError(f"{quote(text)} is not a duration. Write it like 30s, 90m, 1h30m, 7d or 01:30:00.")
    if total > LONGEST_DURATION:
        raise InputError(f"{quote(text)} is longer than 100 years.")
    return total


def format_duration(seconds: float) -> str:
    """The two largest units of a duration, such as '1h30m'."""
    if seconds == NEVER:
        return "forever"
    if 0 < seconds < 10:
        return f"{round(seconds, 1):g}s"
    left = round(max(0, seconds))
    parts: list[str] = []
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2]) or "0s"


def write_duration(seconds: float) -> str:
    """Unlike format_duration, this loses nothing."""
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds and seconds % size == 0:
            return f"{int(seconds // size)}{unit}"
    return f"{seconds:.3f}".rstrip("0").rstrip(".") + "s"


def parse_memory(text: str) -> int:
    """Bytes from '512M' or '20G'. Units are powers of 1,024."""
    written = text.strip().lower()
    if size := _MEMORY.fullmatch(written):
        total = round(float(size[1]) * (1 << 10 * ("kmgt".index(size[2]) + 1)))
        if total > _MOST_MEMORY:
            raise InputError(f"{quote(text)} is more memory than any node has. The limit is 1024T.")
        return total
    if written == "0":
        return 0
    raise InputError(f"{quote(text)} is not a memory size. Write it with a unit, like 512M or 20G.")


def format_memory(size: int) -> str:
    for power, unit in ((10, "K"), (20, "M"), (30, "G")):
        if (count := round(size / (1 << power), 1)) < 1024:
            return f"{count:g}{unit}"
    return f"{size / (1 << 40):.1f}".removesuffix(".0") + "T"


def write_memory(size: int) -> str:
    """Unlike format_memory, this loses nothing."""
    for unit, power in (("T", 40), ("G", 30), ("M", 20), ("K", 10)):
        if size % (1 << power) == 0:
            return f"{size >> power}{unit}"
    return f"{size / 1024:.4f}K"


def format_standing(standing: float) -> str:
    """Enough digits to tell two apart, even on a new cluster, where they begin near 0."""
    if standing < 5e-7:
        return "0"
    return f"{standing:,.{min(6, max(2, 2 - math.floor(math.log10(standing))))}f}"


def format_gpu_hours(hours: float) -> str:
    return f"{hours:,.0f}" if hours >= 100 else f"{round(hours, 4):.3g}"


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def charge_for(units: int, start: float, end: float) -> int:
    """What holding `units` from `start` to `end` costs, in unit-milliseconds."""
    return units * (milliseconds(end) - milliseconds(start))


def gpu_hours(charge: float) -> float:
    return charge / _CHARGE_PER_GPU_HOUR


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[object]) -> str:
    names = [str(item) for item in items[:_MOST_LISTED]]
    if len(items) > _MOST_LISTED:
        names.append(f"{len(items) - _MOST_LISTED:,} more")
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def listed_jobs(ids: Sequence[int]) -> str:
    return f"job{'' if len(ids) == 1 else 's'} {listed(ids)}"
