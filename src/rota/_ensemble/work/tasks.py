"""Packs tasks into parcels. Packing never raises over a task: one that cannot be sent fails when its turn comes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rota._ensemble.work.parcels import CALLS, COMMANDS, MAP, STARMAP, Parcels, pickle_alone, wrap

Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]
Command = str | Sequence[str]  # a line for /bin/sh, or a program and its arguments


class Mapped:
    """A function that is applied to many arguments. It is pickled once, here."""

    def __init__(self, function: Callable[..., Any], *, star: bool = False) -> None:
        self._function = pickle_alone(function)
        self._kind = STARMAP if star else MAP

    def pack(self, arguments: Sequence[Any]) -> Parcels:
        """A task for each item of a list: its one argument or, with `star`, a tuple of them."""
        return wrap(self._kind, arguments, self._function)


def pack_calls(calls: Sequence[Call]) -> Parcels:
    """A task for each (function, args, kwargs)."""
    index_by_identity: dict[int, int] = {}
    functions: list[bytes | tuple[str]] = []
    items = []
    for function, args, kwargs in calls:
        index = index_by_identity.get(id(function))
        if index is None:
            index = index_by_identity[id(function)] = len(functions)
            functions.append(pickle_alone(function))
        items.append((index, args, kwargs or None))
    if len(functions) == 1 and not any(item[2] for item in items):
        return wrap(STARMAP, [item[1] for item in items], functions[0])
    return wrap(CALLS, items, tuple(functions))


def pack_commands(
    commands: Sequence[Command], *, env: Mapping[str, str] | None = None, folder: str | None = None, ranks: int = 0
) -> Parcels:
    """A task for each command. With `ranks`, each is an MPI program, started that many times on each of its nodes."""
    body = tuple([command if isinstance(command, str) else tuple(command) for command in commands])
    return [(COMMANDS, len(body), body, 0, (dict(env or {}), folder, ranks))] if body else []
