"""What makes a task the same task in another run: its function and its arguments, never its place in a batch.

Ordinary pickles will not do. They differ with the order of a set, with which equal strings happen to be one
object, and with the random id that cloudpickle gives a class. Where this module errs, it errs towards calling
two tasks different, which costs a second run and never gives a wrong result.
"""

import copyreg
import io
import pickle
import sys
from collections import ChainMap
from collections.abc import Sequence
from enum import Enum
from functools import lru_cache
from hashlib import blake2b
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeVar

KEY_BYTES = 16
CONSTANTS = frozenset({type(None), bool, int, float, complex, str, bytes})
_LIBRARIES = (f"{sys.prefix}/lib", f"{sys.base_prefix}/lib")
_MOST_REMEMBERED = 100_000
_SHARED_GENERATORS = {"Random": ("random", "_inst"), "RandomState": ("numpy.random.mtrand", "_rand")}
_CACHED: Any = type(lru_cache(abs))
_CLASS_NOISE = {"__dict__", "__weakref__", "__doc__", "__slotnames__", "__firstlineno__", "_abc_impl"}


def digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=KEY_BYTES).digest()


class Occurrences:
    """Tells repeats of one task apart, so that the third `simulate()` gets the third's result again.

    Memory is bounded by forgetting tasks seen only once. Identical tasks very far apart may then share a key,
    and the journal gives each of them one of the results.
    """

    def __init__(self) -> None:
        self._seen: dict[bytes, int] = {}

    def key(self, task: bytes) -> bytes:
        before = self._seen.get(task, 0)
        if not before and len(self._seen) >= _MOST_REMEMBERED:
            repeated = {seen: count for seen, count in self._seen.items() if count > 1}
            self._seen = repeated if len(repeated) < _MOST_REMEMBERED // 2 else {}
        self._seen[task] = before + 1
        return digest(b"%b#%d" % (task, before)) if before else task


class _NotPlainError(Exception):
    pass


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, _value: object) -> Any:
        raise _NotPlainError


def plain_pickle(value: object) -> bytes | None:
    """A pickle that depends only on the value, if it is made of numbers, strings, tuples, lists and dicts."""
    file = io.BytesIO()
    pickler = _PlainPickler(file, 3)  # in this protocol a set counts as an object, and is turned away
    pickler.fast = True  # no memo
    try:
        pickler.dump(value)
    except (_NotPlainError, ValueError, OverflowError, RecursionError):
        return None
    return file.getvalue()


def fingerprint(value: object, stand_ins: Sequence[object] = ()) -> bytes:
    """Of anything that cloudpickle can send. The stand-ins within it count only by their place in that list."""
    return _Describer.fingerprint(value, {id(one): index for index, one in enumerate(stand_ins)})


class _Describer(pickle.Pickler):
    """Writes a description that is only ever hashed."""

    def __init__(self, file: Any, definitions: dict[Any, int]) -> None:
        from cloudpickle import Pickler

        self.dispatch_table = ChainMap(dict(Pickler.dispatch_table), copyreg.dispatch_table)  # type: ignore[arg-type]
        super().__init__(file, 5)
        self._definitions = definitions
        self._texts: dict[str | bytes, str | bytes] = {}

    @classmethod
    def fingerprint(cls, value: object, definitions: dict[Any, int]) -> bytes:
        sink = _Hasher()
        cls(sink, definitions).dump(value)
        return sink.state.digest()

    def persistent_id(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            return self._texts.setdefault(value, value)
        if kind is set or kind is frozenset:
            members = sorted(self.fingerprint(member, dict(self._definitions)) for member in value)
            return [kind.__name__, b"".join(members)]
        if kind is CodeType:
            return _describe_code(value)
        if isinstance(value, ModuleType):
            return ["module", value.__name__]
        if in_module := kind is _InModule:
            value, kind = value.function, FunctionType
        if kind is FunctionType or isinstance(value, type):
            # When a result brings a class back, cloudpickle swaps the functions that it refers to for copies.
            bare = kind is FunctionType and not (value.__closure__ or value.__defaults__ or value.__kwdefaults__)
            name = (value.__module__, value.__code__) if bare else id(value)
            if name in self._definitions:  # which also ends recursion
                return ["again", self._definitions[name]]
            self._definitions[name] = len(self._definitions)
            return _describe_function(value, in_module) if kind is FunctionType else _describe_class(value)
        if id(value) in self._definitions:
            return ["stand-in", self._definitions[id(value)]]
        if isinstance(value, Enum):
            return ["member", kind.__module__, kind.__qualname__, value.name, value.value]
        return None

    def reducer_override(self, value: Any) -> Any:
        if type(value) is _CACHED:
            return tuple, ([value.__wrapped__],)
        if isinstance(value, TypeVar):
            return str, (repr(value),)
        if name := shared_generator(value):
            return str, (name,)
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.Tensor):  # its pickle holds an address in memory
            content = value.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
            facts = [type(value), str(value.dtype), str(value.device), list(value.shape), value.requires_grad]
            return tuple, ([*facts, vars(value), value.grad if value.is_leaf else None, digest(content.data)],)
        return NotImplemented


class _InModule(NamedTuple):
    """A function that workers get by importing its module, even if it has no name there, as under a decorator."""

    function: FunctionType


class _Hasher:
    def __init__(self) -> None:
        self.state = blake2b(digest_size=KEY_BYTES)
        self.write = self.state.update


def shared_generator(value: object) -> str | None:
    """Its name, if it is the generator behind `from random import random`, or NumPy's.

    A copy would give every task the same numbers, and each run's copy would differ.
    """
    place = _SHARED_GENERATORS.get(type(value).__name__)
    return ":".join(place) if place and getattr(sys.modules.get(place[0]), place[1], None) is value else None


def is_importable(definition: Any) -> bool:
    """Whether workers find it by name. If not, it is sent to them with all that it refers to."""
    found: Any = sys.modules.get(definition.__module__) if definition.__module__ != "__main__" else None
    for part in definition.__qualname__.split("."):
        found = getattr(found, part, None)
    return found is definition


def _is_installed(module: str) -> bool:
    if str(module).partition(".")[0] == "rota":  # even from a checkout: rota.job's constants differ in each attempt
        return True
    file = getattr(sys.modules.get(module), "__file__", None)
    return module != "__main__" and (not file or file.startswith(_LIBRARIES) or "-packages/" in file)


@lru_cache(maxsize=1024)
def global_names(code: CodeType) -> tuple[str, ...]:
    import dis

    names = {op.argval for op in dis.get_instructions(code) if op.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names.update(global_names(constant))
    return tuple(sorted(names))


def captured(function: FunctionType) -> list[Any]:
    """The values in its closure."""
    values = []
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:  # not assigned yet
            values.append(None)
    return values


def _describe_code(code: CodeType) -> list[Any]:
    """Without its file and line numbers, so that moving a function or adding a comment changes nothing."""
    arguments = [code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags]
    return [code.co_code, list(code.co_consts), list(code.co_names), list(code.co_varnames), arguments]


def _describe_function(function: FunctionType, in_module: bool) -> list[Any]:
    name = [function.__module__, function.__qualname__]
    scope = function.__globals__
    imported = in_module or is_importable(function)
    if imported and _is_installed(function.__module__):
        return name
    state = {name: scope[name] for name in global_names(function.__code__) if name in scope}
    state |= {f"#{n}": value for n, value in enumerate([*captured(function), *(function.__defaults__ or ())])}
    state |= {f"={name}": value for name, value in (function.__kwdefaults__ or {}).items()}
    state |= {f".{name}": value for name, value in vars(function).items()}
    attributes = _fixed_parts(_used_attributes(function, state))
    return [*name, function.__code__, _fixed_parts(state) if imported else state, attributes]


def _describe_class(kind: type) -> list[Any]:
    name = [kind.__module__, kind.__qualname__]
    imported = is_importable(kind)
    if _is_installed(kind.__module__) and (imported or kind.__module__ == "builtins"):
        return name
    if issubclass(kind, Enum):
        return [*name, list(kind), {key: value for key, value in vars(kind).items() if type(value) is FunctionType}]
    members = {key: value for key, value in sorted(vars(kind).items()) if key not in _CLASS_NOISE}
    return [*name, list(kind.__bases__), _fixed_parts(members) if imported else members]


def _fixed_parts(state: dict[str, Any]) -> dict[str, Any]:
    """Workers import their own copy of a module, so only its code and plain data say what they will do."""
    parts: dict[str, Any] = {}
    for name, value in state.items():
        if type(value) in (staticmethod, classmethod, _CACHED):
            value = value.__wrapped__
        elif type(value) is property:
            value = value.fget
        if type(value) is FunctionType:
            parts[name] = _InModule(value)
        elif (isinstance(value, type) and is_importable(value)) or _is_plain(value):
            parts[name] = value
    return parts


def _is_plain(value: Any) -> bool:
    if type(value) is set or type(value) is frozenset:
        value = list(value)
    return type(value) in (*CONSTANTS, tuple, list, dict) and plain_pickle(value) is not None


def _used_attributes(function: FunctionType, state: dict[str, Any]) -> dict[str, Any]:
    """What it may reach as `module.name`, in the user's own modules."""
    modules = {name: one for name, one in state.items() if type(one) is ModuleType and not _is_installed(one.__name__)}
    codes = [function.__code__]
    for code in codes:  # which grows
        codes += [constant for constant in code.co_consts if type(constant) is CodeType]
    used = sorted({name for code in codes for name in code.co_names})
    return {f"{name}.{attr}": vars(one)[attr] for name, one in modules.items() for attr in used if attr in vars(one)}
