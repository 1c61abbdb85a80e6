"""Dataclasses to and from plain JSON data, for the store and for the wire.

Reading is forgiving, so that versions can differ: unknown keys are skipped, missing ones take their
defaults, and an unknown member of an enum stays a string. Input from users is checked elsewhere.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from operator import attrgetter
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")
_Reader = Callable[[Any], Any]
_Writer = Callable[[Any], Any]

_SCALARS = frozenset({NoneType, str, int, bool})  # most values, which are spared a call


def to_plain(value: Any) -> Any:
    """Lists, dicts and scalars. An object with a `to_dict` method decides its own form."""
    return _writer(value.__class__)(value)


def from_plain(cls: type[T], data: Any) -> T:
    value: T = _reader(cls)(data)  # type: ignore[arg-type]  # classes are hashable
    return value


@cache
def _writer(cls: type) -> _Writer:
    if issubclass(cls, NoneType | str | int):
        return attrgetter("value") if issubclass(cls, Enum) else _as_it_is  # pickled, a member would name its class
    if issubclass(cls, float):
        return lambda value: value if math.isfinite(value) else None  # JSON has no infinity
    if hasattr(cls, "to_dict"):
        return lambda value: to_plain(value.to_dict())
    if is_dataclass(cls):
        return _dataclass_writer(cls)
    if issubclass(cls, Mapping):
        return lambda value: {key: item if type(item) in _SCALARS else to_plain(item) for key, item in value.items()}
    return lambda value: [item if type(item) in _SCALARS else to_plain(item) for item in value]


def _dataclass_writer(cls: type) -> _Writer:
    names = [field.name for field in fields(cls)]

    def write(value: Any) -> dict[str, Any]:
        plain = {}
        for name in names:
            item = getattr(value, name)
            plain[name] = item if type(item) in _SCALARS else _writer(item.__class__)(item)
        return plain

    return write


@cache
def _reader(annotation: Any) -> _Reader:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is UnionType:
        read = _reader(next(argument for argument in arguments if argument is not NoneType))
        return read if read is _as_it_is else lambda data: None if data is None else read(data)
    if origin in (tuple, Sequence):
        read_item = _reader(arguments[0])
        return tuple if read_item is _as_it_is else lambda data: tuple(map(read_item, data))
    if origin is Mapping and arguments[0] is int:  # JSON's keys are strings
        return lambda data: {int(key): item for key, item in data.items()}
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        members = {member.value: member for member in annotation}
        return lambda data: members.get(data, data)
    if isinstance(annotation, type) and is_dataclass(annotation):
        return _dataclass_reader(annotation)
    return _as_it_is


def _dataclass_reader(cls: type) -> _Reader:
    hints = get_type_hints(cls)
    readers = {field.name: _reader(hints[field.name]) for field in fields(cls)}
    nested = [(name, read) for name, read in readers.items() if read is not _as_it_is]

    def read(data: Mapping[str, Any]) -> Any:
        values = {**data}
        if not values.keys() <= readers.keys():
            values = {name: value for name, value in values.items() if name in readers}
        for name, read_value in nested:
            if name in values:
                values[name] = read_value(values[name])
        return cls(**values)

    return read


def _as_it_is(value: Any) -> Any:
    return value
