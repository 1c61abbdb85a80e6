"""Reading and writing a dataclass of settings. Its fields are the keys, and their marks say how to parse.

Adding a setting to the dataclass is all it takes. A setting `default_x` is capped by `max_x`.
"""

import dataclasses
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

from rota._errors import InputError, quote
from rota._files.times import LONGEST_TIME
from rota._files.values import Parser, is_number, parse_count, parse_flag, parse_number
from rota._files.yaml_problems import read_each
from rota._files.yaml_reader import YamlValue
from rota._model.units import NEVER, parse_duration, write_duration

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Settings = TypeVar("Settings", bound="DataclassInstance")

_LARGEST_FACTOR = 10_000
_FOREVER = "forever"


def setting_names(settings: type["DataclassInstance"]) -> list[str]:
    return list(_kinds(settings))


def read_settings(
    section: YamlValue, settings: type[Settings], beside: Sequence[str] = (), *, bare_seconds: bool = False
) -> Settings:
    """`beside` names the section's other keys, which the caller reads. `bare_seconds` makes units optional."""
    kinds = _kinds(settings)
    section.only(*kinds, *beside)
    keys = (key for key in kinds if not section[key].absent)
    given = dict(read_each(keys, lambda key: (key, kinds[key].read(section[key], bare_seconds))))
    values = dataclasses.asdict(settings()) | given
    for key, kind in kinds.items():
        cap = key.replace("default_", "max_", 1)
        if key.startswith("default_") and values.get(cap) is not None and values[key] > values[cap]:
            if key in given:
                where = f" ({section[cap].node.place})" if cap in given else ""
                raise section[key].error(
                    f"{kind.write(values[key])} is above {cap}, which is {kind.write(values[cap])}{where}."
                )
            values[key] = values[cap]
    return settings(**values)


def settings_to_dict(settings: "DataclassInstance") -> dict[str, Any]:
    """Every setting, defaults too, so that what is stored means the same after a default changes."""
    values = dataclasses.asdict(settings)
    kinds = _kinds(type(settings))
    return {key: None if value is None else kinds[key].write(value) for key, value in values.items()}


def write_lifetime(seconds: float) -> str:
    return _FOREVER if seconds == NEVER else write_duration(seconds)


def _parse_lifetime(text: str) -> float:
    if is_number(number := text.strip()) and parse_number(number) > 0:  # the usual advice of 90m would delete at once
        raise InputError(f"{quote(text)} has no unit. For days, write {number}d.")
    try:
        return NEVER if text.strip().lower() == _FOREVER else parse_period(text)
    except InputError as error:
        raise InputError(f"{error} To keep everything, write {_FOREVER}.") from None


def _parse_duration(text: str) -> float:
    return round(parse_duration(text), 3)  # the ledger counts milliseconds


def parse_period(text: str) -> float:
    if not (seconds := _parse_duration(text)):
        raise InputError(f"{quote(text)} is too short. It must be above 0.")
    return seconds


def parse_ratio(text: str) -> float:
    percent = text.strip().removesuffix("%")
    if percent != text.strip() and is_number(percent.strip()):
        return float(Decimal(repr(parse_number(percent))) / 100)  # 1.1 / 100 is not 0.011 in binary
    return parse_number(text)


def parse_fraction(text: str) -> float:
    if (fraction := parse_ratio(text)) > 1:
        raise InputError(f"{quote(text)} is above 100%. Write a part of the whole like 0.05 or 5%.")
    return fraction


def _parse_factor(text: str) -> float:
    return parse_number(text, least=1, most=_LARGEST_FACTOR)


class _Kind(NamedTuple):
    parse: Parser[Any]
    write: Callable[[Any], object]
    by_name: bool = False  # a value for each of some names

    def read(self, value: YamlValue, bare_seconds: bool) -> Any:
        if self.by_name:
            return {name: each.required(self.parse) for name, each in value.mapping().items() if not each.absent}
        return value.required(self.parse_seconds if bare_seconds else self.parse)

    def parse_seconds(self, text: str) -> Any:
        bare = self.write is write_duration and is_number(text.strip())
        return self.parse(write_duration(parse_number(text, most=LONGEST_TIME)) if bare else text)


_KIND_BY_MARK: dict[object, _Kind] = {
    "duration": _Kind(_parse_duration, write_duration),
    "period": _Kind(parse_period, write_duration),
    "lifetime": _Kind(_parse_lifetime, write_lifetime),
    "fraction": _Kind(parse_fraction, float),
    "ratio": _Kind(parse_ratio, float),
    "count": _Kind(parse_count, int),
    "factors": _Kind(_parse_factor, dict, by_name=True),
    bool: _Kind(parse_flag, bool),
}


@cache
def _kinds(settings: type) -> dict[str, _Kind]:
    return {key: _kind_of(hint) for key, hint in get_type_hints(settings, include_extras=True).items()}


def _kind_of(hint: Any) -> _Kind:
    if type(None) in get_args(hint):
        hint = get_args(hint)[0]
    return _KIND_BY_MARK[get_args(hint)[1] if get_origin(hint) is Annotated else hint]
