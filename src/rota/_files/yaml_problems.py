"""Collecting what is wrong in a YAML file, so that one run shows several mistakes.

Under `all_problems`, a bad optional value gives its default and an unknown key is passed over, so that reading goes on.
Everything is raised together at the end, and what was read meanwhile is never used.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rota._errors import InputError
from rota._files.problems import MOST_LISTED, one_message

T = TypeVar("T")
Item = TypeVar("Item")


class WrongAsWrittenError(InputError):
    """A key or a value is wrong whatever the rest of the file says."""

    line = 0


_found: ContextVar[dict[str, int] | None] = ContextVar("found", default=None)  # each message, with its line


@contextmanager
def all_problems() -> Iterator[None]:
    """Also a decorator. Inside another, it adds to that one's list."""
    if _found.get() is not None:
        yield
        return
    found: dict[str, int] = {}
    token = _found.set(found)
    try:
        yield
    except InputError as error:
        if not found:
            raise
        _add(found, error)
    finally:
        _found.reset(token)
    if found:
        raise InputError(one_message(sorted(found, key=found.__getitem__)))


def defer(error: InputError) -> None:
    """Keep the error for the end. It is raised now if none are being collected, or enough have been."""
    if (found := _found.get()) is None or len(found) > MOST_LISTED:
        raise error
    _add(found, error)


def read_each(items: Iterable[Item], read: Callable[[Item], T]) -> Iterator[T]:
    """Go on past an item that is wrong."""
    for item in items:
        try:
            value = read(item)
        except InputError as error:
            defer(error)
        else:
            yield value


def _add(found: dict[str, int], error: InputError) -> None:
    if isinstance(error, WrongAsWrittenError):
        found.setdefault(str(error), error.line)
    elif not found:  # after another, it may only follow from a value that was left out
        found[str(error)] = 0
