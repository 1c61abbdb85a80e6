"""The facts of the Python names, and of every class of Rota's that they take or give."""

import dis
import inspect
import re
import typing
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cached_property
from importlib import import_module
from types import UnionType

from tests.support.surface.record import Fact

MODULES = ("rota", "rota.job", "rota.ensemble", "rota.mig")
# What Rota keeps for itself on records that callers see.
NOT_PROMISED = re.compile(
    r"RepairCounts\.(describe|since|total)|.*(JobRequest(\.wants_slices|\.batch|\(batch\))|Geometry\.children|Error\.(failure|_.*))"
)
_PROTOCOLS = ("__call__", "__enter__", "__exit__", "__iter__")


def facts(modules=MODULES) -> set[Fact]:
    loaded = [import_module(each) if isinstance(each, str) else each for each in modules]
    names = {getattr(module, name): f"{module.__name__}.{name}" for module in loaded for name in module.__all__}
    walk = _Walk(names)
    for value, subject in names.items():
        if inspect.isclass(value):
            walk.reach(value, taken=not is_dataclass(value))
        else:
            walk.found.update(list(walk.function(subject, value)))
    return walk.found


class _Walk:
    def __init__(self, public_names: dict) -> None:
        self._public_names = public_names
        self.found: set[Fact] = set()
        self._seen: set[tuple[type, bool]] = set()

    def reach(self, hint, taken: bool) -> None:
        """`taken`: callers make such values, and do not only read them."""
        for part in hint if isinstance(hint, list) else typing.get_args(hint):
            self.reach(part, taken)
        if inspect.isclass(hint) and _is_own(hint) and (hint, taken) not in self._seen:
            self._seen.add((hint, taken))
            self.found.update(list(self._class(hint, taken)))

    def function(self, subject: str, function, hints=None) -> Iterator[Fact]:
        hints = hints or _hints(function)
        parameters = [
            each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")
        ]
        yield subject, "callable"
        for position, parameter in enumerate(parameters, 1):
            stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
            by_name = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            if parameter.name.startswith("_") or NOT_PROMISED.fullmatch(f"{subject}({parameter.name})"):
                continue
            name = stars or (parameter.name if by_name else str(position))
            own, hint = f"{subject}({name})", hints.get(parameter.name, typing.Any)
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
                yield own, f"position {position}"
            if parameter.default is not parameter.empty:
                yield own, f"default {parameter.default!r}"
            elif not stars:
                yield subject, f"needs {name}"
            is_union = typing.get_origin(hint) in (UnionType, typing.Union)
            yield from ((own, f"takes {_written(each)}") for each in (typing.get_args(hint) if is_union else [hint]))
            self.reach(hint, taken=True)
        if "return" in hints and hints["return"] is not type(None):
            yield subject, f"returns {_written(hints['return'])}"
            self.reach(hints["return"], taken=False)

    def _class(self, cls: type, taken: bool) -> list[Fact]:
        name = self._public_names.get(cls, cls.__name__)
        found = [
            (name, "class"),
            *((name, f"is a {base.__name__}") for base in cls.__mro__[1:] if _is_named_base(base)),
        ]
        if issubclass(cls, BaseException) and inspect.isfunction(cls.__init__):
            kept = (each.argval for each in dis.get_instructions(cls.__init__) if each.opname == "STORE_ATTR")
            found += [(f"{name}.{each}", "attribute") for each in kept if not NOT_PROMISED.fullmatch(f"{name}.{each}")]
        if issubclass(cls, Enum):
            return found + [(f"{name}.{member.name}", f"value {member.value!r}") for member in cls]
        hints = _hints(cls)
        for attribute in [each.name for each in fields(cls)] if is_dataclass(cls) else hints:
            if not (attribute.startswith("_") or NOT_PROMISED.fullmatch(f"{name}.{attribute}")):
                found.append((f"{name}.{attribute}", f"holds {_written(hints[attribute])}"))
                self.reach(hints[attribute], taken)
        if (
            taken
            and cls in self._public_names
            and not typing.is_typeddict(cls)
            and not getattr(cls, "_is_protocol", False)
        ):
            if is_dataclass(cls) or issubclass(cls, tuple):
                found += self.function(name, cls, hints)
            elif inspect.isfunction(cls.__init__) and not issubclass(cls, BaseException):
                found += self.function(name, cls.__init__)
        for owner in filter(_is_own, reversed(cls.__mro__)):
            for attribute, member in vars(owner).items():
                if attribute in _PROTOCOLS or not attribute.startswith("_"):
                    found += self._member(f"{name}.{attribute}", member)
        return found

    def _member(self, subject: str, member) -> list[Fact]:
        if NOT_PROMISED.fullmatch(subject):
            return []
        if isinstance(member, classmethod | staticmethod):
            member = member.__func__
        if isinstance(member, property | cached_property):
            hint = _hints(member.fget if isinstance(member, property) else member.func)["return"]
            self.reach(hint, taken=False)
            return [(subject, f"holds {_written(hint)}")]
        return list(self.function(subject, member)) if inspect.isfunction(member) else []


def _is_own(cls: type) -> bool:
    return cls.__module__.partition(".")[0] == "rota"


def _is_named_base(base: type) -> bool:
    is_plumbing = base.__module__ in ("typing", "enum", "abc") or base.__module__.startswith("rota._client.")
    return not (base.__name__.startswith("_") or is_plumbing or base is object)


def _hints(thing) -> dict:
    return typing.get_type_hints(thing)


def _written(hint) -> str:
    """Without modules, as those of Rota's that begin with _ may move, and in one spelling for every Python."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(hint, list):
        return f"[{', '.join(map(_written, hint))}]"
    if origin in (UnionType, typing.Union):
        return " | ".join(sorted(map(_written, arguments)))
    if origin and arguments:
        return f"{_written(origin)}[{', '.join(map(_written, arguments))}]"
    if isinstance(hint, typing.TypeVar | typing.ParamSpec | typing.ParamSpecArgs | typing.ParamSpecKwargs):
        return "T"
    return "None" if hint is type(None) else "..." if hint is ... else getattr(hint, "__name__", None) or repr(hint)
