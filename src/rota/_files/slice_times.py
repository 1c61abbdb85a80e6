"""A job's time at each MIG size, written like 1=40m 2=22m 7=9m."""

import re
from collections.abc import Iterable

from rota._errors import InputError, quote
from rota._files.times import parse_seconds
from rota._files.values import Parser

_PAIR = re.compile(r"([0-9]{1,3})[=:](\S+)")


def parse_slice_times(text: str, parse_time: Parser[float] = parse_seconds) -> tuple[tuple[int, float], ...]:
    """By size. Spaces, commas or semicolons part the pairs."""
    seconds: dict[int, float] = {}
    for pair in re.split(r"[\s,;]+", re.sub(r"\s*=\s*", "=", text).strip(" ,;")):
        if not (match := _PAIR.fullmatch(pair)) or not (size := int(match[1])):
            raise InputError(f"{quote(pair)} is not a size and its time. Write them like 1=40m,2=22m,7=9m.")
        if size in seconds:
            raise InputError(f"size {size} is given two times.")
        seconds[size] = parse_time(match[2])
        if not seconds[size]:
            raise InputError(f"the time at size {size} is 0. Leave out a size that cannot run the job.")
    return tuple(sorted(seconds.items()))


def write_slice_times(times: Iterable[tuple[int, float]]) -> str:
    return " ".join(f"{size}={f'{seconds:f}'.rstrip('0').rstrip('.')}s" for size, seconds in times)
