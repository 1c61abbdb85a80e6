"""Orders about jobs that have been submitted, and about all starts. Durations are seconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar


@dataclass(frozen=True, slots=True)
class _Strict:
    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid", "allow_inf_nan": False}


@dataclass(frozen=True, slots=True)
class Remark(_Strict):
    reason: str = ""  # every user can read it


@dataclass(frozen=True, slots=True)
class RequeueOrder(_Strict):
    hold: bool = False  # once it has stopped, it waits until it is released


@dataclass(frozen=True, slots=True)
class ProtectOrder(_Strict):
    duration: float  # of running, from now


@dataclass(frozen=True, slots=True)
class JobEdit(_Strict):
    """New limits for a job that waits. None leaves one as it is."""

    time_limit: float | None = None
    no_time_limit: bool = False
    min_runtime: float | None = None
    priority: int | None = None
    retries: int | None = None
    exclude: Sequence[str] | None = None  # in place of those that it had
    gpus: int | None = None
    nodes: int | None = None  # if only `gpus` is given, the fewest that hold them
