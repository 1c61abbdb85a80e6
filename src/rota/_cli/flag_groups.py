"""Lets several commands share a set of flags, which is written once as a dataclass."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from typing import Any


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees each parameter that is a dataclass as its fields, and the command gets the dataclass filled."""
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        if is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
            flat += (
                inspect.Parameter(each.name, parameter.KEYWORD_ONLY, default=each.default, annotation=each.type)
                for each in fields(parameter.annotation)
            )
        else:
            flat.append(parameter.replace(kind=parameter.KEYWORD_ONLY))

    @functools.wraps(command)
    def gathering(**given: Any) -> None:
        filled = {
            name: group(**{each.name: given.pop(each.name) for each in fields(group)}) for name, group in groups.items()
        }
        command(**filled, **given)

    set_parameters(gathering, flat)
    return gathering


def set_parameters(command: Callable[..., None], parameters: Sequence[inspect.Parameter]) -> None:
    """Typer reads a command's flags from its signature and annotations."""
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
