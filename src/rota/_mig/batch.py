"""What a planner is given: a checked table of tasks, and the GPUs to run them on."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rota._errors import InputError
from rota._model.geometry import GEOMETRIES, Geometry, find_geometry

KNOWN_SIZES = frozenset(size for geometry in GEOMETRIES.values() for size in geometry.sizes)
_MOST_GPUS = 1024
_LARGEST_AMOUNT = 1e12  # keeps sums of times exact to well under a millisecond


@dataclass(frozen=True)
class Outset:
    """A GPU that need not be empty. Placements are given by index."""

    live: Mapping[int, float] = field(default_factory=dict)  # its instances, with the seconds until each is idle
    barred: frozenset[int] = frozenset()  # the placements that overlap slices that cannot be used


@dataclass(frozen=True)
class Batch:
    """Tasks for `gpus` empty GPUs of one kind. `times[task]` has only the sizes that can run it: at least one."""

    geometry: Geometry
    times: tuple[Mapping[int, float], ...]
    gpus: int = 1

    @property
    def lower_bound(self) -> float:
        """The area bound: each task's least work in slice-seconds, spread evenly over every slice."""
        work = sum(min(size * seconds for size, seconds in row.items()) for row in self.times)
        return work / (self.geometry.slices * self.gpus)


def checked_batch(
    times: Iterable[Mapping[Any, Any]],
    gpu: str | Geometry = "A100",
    *,
    gpus: int = 1,
    memory_gb: Sequence[Any] | None = None,
    names: Sequence[str] | None = None,
) -> Batch:
    """Check a user's table, in which numbers may be text. An error names the task by `names`, or else by index."""
    geometry = find_geometry(gpu)
    check_whole(gpus, "The number of GPUs", 1, _MOST_GPUS)
    rows = _listed(times, "times must be a list with one {size: seconds} for each task")
    needs = [None] * len(rows) if memory_gb is None else _listed(memory_gb, "memory_gb must be a list")
    labels = range(len(rows)) if names is None else _listed(names, "names must be a list")
    for what, column in (("memory_gb", needs), ("names", labels)):
        if len(column) != len(rows):
            raise InputError(f"{what} needs one entry for each task: it has {len(column)}, for {len(rows)} tasks.")
    checked = []
    for row, need, label in zip(rows, needs, labels, strict=True):
        try:
            checked.append(_fitting(_read_row(row, geometry), need, geometry))
        except InputError as error:
            raise InputError(f"Task {label}: {error}.") from None
    return Batch(geometry, tuple(checked), gpus)


def check_whole(value: Any, what: str, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise InputError(f"{what} must be a whole number from {least} to {most:,}, not {value!r}.")


def _listed(values: Any, complaint: str) -> list[Any]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{complaint}.")
    return list(values)


def _read_row(row: Any, geometry: Geometry) -> dict[int, float]:
    if not isinstance(row, Mapping):
        raise InputError(f"expected {{size: seconds}}, not {row!r}")
    # One table may serve several kinds of GPU, so another kind's size is no mistake.
    sizes = {str(size): size for size in KNOWN_SIZES.union(geometry.sizes)}
    times = {}
    for key, value in row.items():
        size = sizes.get(str(key).strip())
        if size is None:
            raise InputError(f"{key!r} is not a size; {geometry.name} has {_join(geometry.sizes)}")
        if size in times:
            raise InputError(f"size {size} is given twice")
        times[size] = _amount(value, f"the time at size {size}")
    return times


def _fitting(times: dict[int, float], need: Any, geometry: Geometry) -> dict[int, float]:
    sizes = [size for size in geometry.sizes if times.get(size, math.inf) < math.inf]
    if not sizes:
        raise InputError(f"it fits no size: it has no time for any of the {geometry.name}'s ({_join(geometry.sizes)})")
    need_gb = 0 if need is None else _amount(need, "its memory")
    most_gb = max(geometry.memory_gb[size] for size in sizes)
    if need_gb > most_gb:
        raise InputError(
            f"it fits no size: it needs {need_gb:g} GB, and the sizes that it has times for ({_join(sizes)}) "
            f"have at most {most_gb:g} GB on the {geometry.name}"
        )
    return {size: times[size] for size in sizes if geometry.memory_gb[size] >= need_gb}


def _amount(value: Any, what: str) -> float:
    """A number from 0 up. Infinity passes: as a time, it says that the size cannot run the task."""
    if value is None or (isinstance(value, str) and not value.strip()):
        raise InputError(f"{what} is missing")
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except OverflowError:
        raise InputError(f"{what} is too large") from None
    except (TypeError, ValueError):
        number = math.nan
    if math.isnan(number):
        raise InputError(f"{what} is not a number: {value!r}")
    if number < 0:
        raise InputError(f"{what} is negative: {value}")
    if _LARGEST_AMOUNT < number < math.inf:
        raise InputError(f"{what} is too large: {value}")
    return number


def _join(sizes: Iterable[int]) -> str:
    return ", ".join(map(str, sizes))
