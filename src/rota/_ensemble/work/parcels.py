"""Tasks and results on the wire. Both are lists of parcels, which can be cut and joined without unpickling anything.

A parcel is a plain tuple of built-in values, so it is cheap to send and `marshal` can store it:

    (kind, count, body, skip, shared)

`body` is either one pickle of many items, of which the parcel stands for `count` after the first `skip`, or a
tuple of `count` items. Only built-in values share a pickle, since loading those cannot fail. Any other object is
pickled by itself, so that one which cannot be loaded fails alone.
"""

import io
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Parcel = tuple[int, int, Any, int, Any]
Parcels = list[Parcel]
Command = str | Sequence[str]  # a line for /bin/sh, or a program and its arguments

# The kinds. Journals hold them, so their numbers never change.
MAP = 0  # items are the one argument of the function pickled in `shared`
STARMAP = 1  # items are tuples of its arguments
CALLS = 2  # items are (index into the functions pickled in `shared`, args, kwargs), each pickled by itself
COMMANDS = 3  # items are shell lines or tuples of arguments; `shared` is (variables, folder, MPI ranks a node)
VALUES = 4  # items are what tasks returned
NOTHING = 5  # tasks that succeeded and returned None; no body
FAILED = 6  # `body` is a tuple of one Failure's fields

# Every cut of a shared pickle carries all of it, so these bound the waste.
_MOST_ITEMS = 2048
_MOST_BYTES = 128 * 1024


def count_of(parcels: Parcels) -> int:
    return sum([parcel[1] for parcel in parcels])


def cut(parcels: Parcels, skip: int, take: int) -> Parcels:
    """The `take` tasks or results after the first `skip`."""
    kept = []
    for parcel in parcels:
        if take <= 0:
            break
        kind, count, body, skipped, shared = parcel
        if skip >= count:
            skip -= count
            continue
        size = min(take, count - skip)
        if size == count:
            kept.append(parcel)
        elif type(body) is bytes:
            kept.append((kind, size, body, skipped + skip, shared))
        else:
            kept.append((kind, size, body and body[skip : skip + size], 0, shared))
        skip, take = 0, take - size
    return kept


def wrap(kind: int, items: Sequence[Any], shared: Any = None) -> Parcels:
    """Parcels of any objects. In place of one that cannot be pickled stands a tuple that says why."""
    if len(items) > _MOST_ITEMS:
        starts = range(0, len(items), _MOST_ITEMS)
        return [parcel for at in starts for parcel in wrap(kind, items[at : at + _MOST_ITEMS], shared)]
    if not items:
        return []
    stream = io.BytesIO()
    try:
        _BuiltInsOnly(stream, pickle.HIGHEST_PROTOCOL).dump(items)
    except (_NotBuiltIn, RecursionError):
        return [(kind, len(items), _pickle_each(items), 0, shared)]
    if stream.tell() <= _MOST_BYTES or len(items) == 1:
        return [(kind, len(items), stream.getvalue(), 0, shared)]
    step = max(1, len(items) * _MOST_BYTES // stream.tell() // 2)
    return [parcel for at in range(0, len(items), step) for parcel in wrap(kind, items[at : at + step], shared)]


def pack_commands(
    commands: Sequence[Command], *, env: Mapping[str, str] | None = None, folder: str | None = None, ranks: int = 0
) -> Parcels:
    """A task for each command. With `ranks`, each is an MPI program, started that many times on each of its nodes."""
    body = tuple([command if isinstance(command, str) else tuple(command) for command in commands])
    return [(COMMANDS, len(body), body, 0, (dict(env or {}), folder, ranks))] if body else []


def load_shared(parcel: Parcel) -> list[Any]:
    """The items of a parcel whose body is one pickle."""
    _, count, body, skip, _ = parcel
    items = pickle.loads(body)
    if len(items) != count:
        items = items[skip : skip + count]
    return items if type(items) is list else list(items)


def load_alone(item: bytes | tuple[str]) -> Any:
    """An object that was pickled by itself. Raises CannotPickle, or whatever loading it raises."""
    if isinstance(item, tuple):
        raise CannotPickle(item[0])
    return pickle.loads(item)


def pickle_alone(item: object) -> bytes | tuple[str]:
    return _pickle_each([item])[0]


class CannotPickle(Exception):
    """The sender could not pickle this object. The message is the error that it got."""


def describe(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = "(its message cannot be shown)"
    text = text[:2000].encode(errors="backslashreplace").decode()
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _pickle_each(items: Sequence[Any]) -> tuple[bytes | tuple[str], ...]:
    import cloudpickle  # a worker whose tasks deal in built-in values never needs it

    stream = io.BytesIO()
    pickler = cloudpickle.Pickler(stream, pickle.HIGHEST_PROTOCOL)
    dump: Callable[[object], None] = pickler.dump
    pickles: list[bytes | tuple[str]] = []
    for item in items:
        try:
            dump(item)
            pickles.append(stream.getvalue())
        except Exception as error:
            pickles.append((describe(error),))
        pickler.clear_memo()
        stream.seek(0)
        stream.truncate()
    return tuple(pickles)


class _NotBuiltIn(Exception):
    pass


class _BuiltInsOnly(pickle.Pickler):
    def reducer_override(self, obj: object) -> Any:
        # Not called for None, bool, int, float, str, bytes, bytearray, tuple, list, set, frozenset or dict.
        raise _NotBuiltIn
