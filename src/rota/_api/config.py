"""A running server's cluster file, and changes to it."""

from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(frozen=True, slots=True)
class Config:
    cluster: dict[str, Any]  # in the cluster file's form, with the operator's commands; empty if there is no file
    file: str | None  # where it came from


@dataclass(frozen=True, slots=True)
class ConfigRequest:
    __pydantic_config__: ClassVar[dict[str, str]] = {"extra": "forbid"}

    cluster: dict[str, Any]
    file: str  # an absolute path; the operator's commands start in its folder
    expected: str | None = None  # the `id` from a check; any other change is then refused


@dataclass(frozen=True, slots=True)
class Difference:
    part: str  # a top-level key of the cluster file, or "file"
    text: str  # it never holds a command's words


@dataclass(frozen=True, slots=True)
class ConfigChange:
    id: str  # stands for the two configurations, and for the effects
    differences: tuple[Difference, ...]
    effects: tuple[str, ...]  # on the jobs that run or wait, a sentence each
    applied: bool = False
