"""Copies of functions and arguments as they are at this moment, with what identifies them."""

import io
import pickle
import pkgutil
import sys
from concurrent.futures import Future
from operator import is_
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeVar

import cloudpickle

from rota._ensemble.identity import (
    CONSTANTS,
    captured,
    digest,
    fingerprint,
    global_names,
    is_importable,
    plain_pickle,
    shared_generator,
)
from rota._ensemble.stand_ins import result_number
from rota._ensemble.work.parcels import describe

_T = TypeVar("_T")
_MOST_FUNCTIONS = 256
_MOST_BYTES_KEPT = 64 * 1024  # of one function


class Frozen(NamedTuple):
    pickled: bytes | tuple[str]  # or why it cannot be, which fails the task on its worker
    identity: bytes


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    futures: list[Future[Any]] | None = None

    def reducer_override(self, value: Any) -> Any:
        if self.futures is not None and isinstance(value, Future):
            self.futures.append(value)  # once each, thanks to the memo
            return result_number, (len(self.futures) - 1,)
        if name := shared_generator(value):
            return pkgutil.resolve_name, (name,)
        return super().reducer_override(value)


def _pickle(value: object, futures: list[Future[Any]] | None = None) -> bytes:
    file = io.BytesIO()
    pickler = _Pickler(file, 5)
    pickler.futures = futures
    pickler.dump(value)
    return file.getvalue()


def freeze(value: object, futures: list[Future[Any]] | None = None) -> Frozen:
    """Given a list, the futures anywhere in the value are added to it, and stand-ins take their places."""
    if (plain := plain_pickle(value)) is not None:
        return Frozen(pickle.dumps(value, 5), digest(plain))  # `plain` does not keep two references to one list
    try:
        pickled = _pickle(value, futures)
    except Exception as error:
        if futures:
            futures.clear()
        return Frozen((describe(error),), digest(ascii(error).encode()))
    try:
        return Frozen(pickled, fingerprint(value, futures or ()))
    except Exception:  # the pickle is an identity too, though one that the next run may not share
        return Frozen(pickled, digest(pickled))


class Functions:
    """Freezes functions. Pickling one takes longer than running a short task, so it is done only after a change."""

    def __init__(self) -> None:
        self._by_name: dict[Any, Frozen] = {}
        self._by_code: dict[int, tuple[list[Any], Frozen]] = {}
        self._latest = Frozen(b"", b"")

    def freeze(self, function: Any) -> Frozen:
        kind = type(function)
        if kind is FunctionType or kind is BuiltinFunctionType or kind is type:
            if frozen := self._by_name.get(function):
                return frozen
            if _is_found_by_name(function):
                return _keep(self._by_name, function, freeze(function))
        if kind is FunctionType and (state := _constant_state(function)) is not None:
            before = self._by_code.get(id(function.__code__))
            if before and len(before[0]) == len(state) and all(map(is_, before[0], state)):
                return before[1]
            frozen = freeze(function)
            if len(frozen.pickled) <= _MOST_BYTES_KEPT:
                _keep(self._by_code, id(function.__code__), (state, frozen))
            return frozen
        try:  # it refers to something that can change without our knowing
            if _pickle(function) == (latest := self._latest).pickled:
                return latest
        except Exception:
            return freeze(function)
        self._latest = frozen = freeze(function)
        return frozen


def _keep(cache: dict[Any, _T], key: Any, value: _T) -> _T:
    if len(cache) >= _MOST_FUNCTIONS:
        cache.clear()
    cache[key] = value
    return value


def _is_found_by_name(value: Any) -> bool:
    if type(value) is BuiltinFunctionType:
        return isinstance(value.__self__, ModuleType)  # and not a method of a list, say
    return (type(value) is FunctionType or isinstance(value, type)) and is_importable(value)


def _constant_state(function: FunctionType) -> list[Any] | None:
    """Every object that its pickle is made from, unless one of them can be changed in place."""
    state: list[Any] = []
    functions = [function]
    for one in functions:  # which grows
        scope, code = one.__globals__, one.__code__
        values = [scope.get(name, sys) for name in global_names(code)]  # any constant will do for a built-in
        if one.__closure__:
            values += captured(one)
        if one.__defaults__:
            values += one.__defaults__
        if one.__kwdefaults__ or one.__dict__:
            values += [*(one.__kwdefaults__ or {}).values(), *one.__dict__.values()]
        for value in values:
            kind = type(value)
            if kind in CONSTANTS or kind is ModuleType or _is_found_by_name(value):
                continue
            if kind is FunctionType:
                if value not in functions:
                    functions.append(value)
            elif kind is not tuple or not CONSTANTS.issuperset(map(type, value)):
                return None
        state.append(code)
        state += values
    return state


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", None) or type(function).__name__)
