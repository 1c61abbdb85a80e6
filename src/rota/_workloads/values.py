"""Reading the values that only a description has: mixes, lengths, hours and parts."""

import re

from rota._errors import InputError, quote
from rota._files.settings import parse_fraction
from rota._files.values import Parser, is_number, parse_flag, parse_number
from rota._files.yaml_reader import YamlValue
from rota._model.units import DAY, HOUR, MINUTE, parse_duration, write_duration
from rota._workloads.draws import Draw, LogNormal, Uniform, Weighted

_HOURS = re.compile(r"([0-9]{1,2})(?::([0-5][0-9]))?\s*[-\u2013]\s*([0-9]{1,2})(?::([0-5][0-9]))?")
_LONGEST_TAIL = 10  # times the p90


def read_mix(value: YamlValue, parse: Parser[int]) -> Weighted:
    """One value, a list of equally likely ones, or values with weights."""
    if value.is_mapping:
        pairs = [(entry.parse(key, parse), entry.required(_parse_weight)) for key, entry in value.mapping().items()]
    else:
        pairs = [(entry.required(parse), 1.0) for entry in (value.sequence() if value.is_sequence else [value])]
    weights: dict[int, float] = {}
    for choice, weight in pairs:
        weights[choice] = weights.get(choice, 0) + weight
    if not any(weights.values()):
        raise value.error("at least one value needs a weight above 0.")
    return Weighted(weights)


def read_length(value: YamlValue) -> Draw:
    if not value.is_mapping:
        length = value.required(_parse_length)
        return Uniform(length, length)
    value.only("min", "max", "median", "p90")
    if value["median"].absent and value["p90"].absent:
        least = value["min"].required(_parse_length)
        return Uniform(least, _longer(value["max"], "min", least))
    if not value["min"].absent:
        raise value["min"].error("a length has either min and max, or median and p90 with perhaps a max.")
    median = value["median"].required(_parse_length)
    p90 = _longer(value["p90"], "median", median)
    return LogNormal(median, p90, _LONGEST_TAIL * p90 if value["max"].absent else _longer(value["max"], "p90", p90))


def parse_hours(text: str) -> tuple[float, float]:
    """When they open, and how long they last."""
    if match := _HOURS.fullmatch(text.strip()):
        opens, closes = (int(match[at]) * HOUR + int(match[at + 1] or 0) * MINUTE for at in (1, 3))
        if opens < DAY and closes <= DAY and opens != closes:
            return opens, (closes - opens) % DAY or DAY
    raise InputError(f"{quote(text)} is not a range of hours. Write it like 9-18, 08:30-17:00 or 22-6.")


def parse_part(text: str) -> float:
    """All of the jobs, none, or a part of them."""
    if is_number(text.strip().removesuffix("%").strip()):
        return parse_fraction(text)
    try:
        return float(parse_flag(text))
    except InputError:
        raise InputError(f"{quote(text)} is not true, false or a part like 30%.") from None


def _parse_weight(text: str) -> float:
    return parse_number(text.strip().removesuffix("%"))


def _parse_length(text: str) -> float:
    if (seconds := parse_duration(text)) < 1:
        raise InputError(f"{quote(text)} is too short. The least is 1s.")
    return seconds


def _longer(value: YamlValue, other: str, bound: float) -> float:
    if (seconds := value.required(_parse_length)) <= bound:
        raise value.error(f"{write_duration(seconds)} must be above {other}, which is {write_duration(bound)}.")
    return seconds
