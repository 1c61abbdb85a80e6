"""Asking for part of a GPU, and which MIG sizes answer the request. docs/reference/slices.md gives the rules."""

from dataclasses import dataclass

from rota._model.geometry import Geometry
from rota._model.units import format_memory

GIB = 1 << 30

_WORTH_GROWING = 0.9  # a larger size must take at most this part of the time
_MOST_WORK_IF_FASTER = 2.0  # times the least, as the job pays for it
_MOST_WORK_IF_SMALLER = 1.25


@dataclass(frozen=True, slots=True)
class Sizes:
    """The sizes that a job may be given on one model of GPU."""

    thrifty: tuple[int, ...]  # the best first; it waits, preempts and is promised for these
    faster: tuple[int, ...] = ()  # rising; for room that nobody else wants


@dataclass(frozen=True, slots=True)
class Slicing:
    """A request for one MIG instance. It gives `size` or `times`, or `memory` alone or with `times`."""

    size: int = 0  # compute slices; a model without that size gives its next larger
    memory: int = 0  # bytes of GPU memory, at least
    times: tuple[tuple[int, float], ...] = ()  # (size, the seconds that its owner expects), by size
    time_limit: float | None = None  # the job's, if it has `times`; admission fills it in

    def sizes_on(self, geometry: Geometry) -> Sizes | None:
        """None if that model has no size that will do."""
        roomy = [size for size in geometry.sizes if size >= self.size and geometry.memory_gb[size] * GIB >= self.memory]
        if not self.times:
            return Sizes((roomy[0],)) if roomy else None
        if not (seconds := {size: time for size, time in self.times if size in roomy}):
            return None
        if self.time_limit is not None:
            in_time = max(self.time_limit, min(seconds.values()))
            seconds = {size: time for size, time in seconds.items() if time <= in_time}
        work = {size: size * time for size, time in seconds.items()}
        best, *others = sorted(work, key=lambda size: (work[size], size))
        smaller = [size for size in others if size < best and work[size] <= _MOST_WORK_IF_SMALLER * work[best]]
        ladder = [best]
        for size in sorted(work):
            gains = size > best and seconds[size] <= _WORTH_GROWING * seconds[ladder[-1]]
            if gains and work[size] <= _MOST_WORK_IF_FASTER * work[best]:
                ladder.append(size)
        return Sizes((best, *smaller), tuple(ladder[1:]))

    def pace(self, size: int) -> float:
        """How fast the job goes at a size, against the smallest that it gives a time for."""
        seconds = dict(self.times).get(size)
        return self.times[0][1] / seconds if seconds else 1.0

    def describe(self) -> str:
        """Such as '2 slices' or '20G of GPU memory'."""
        sizes = [str(size) for size, _ in self.times] or [str(self.size)] * bool(self.size)
        choice = " or ".join(filter(None, [", ".join(sizes[:-1]), *sizes[-1:]]))
        slices = choice and f"{choice} slice{'s' * (choice != '1')}"
        memory = f"{format_memory(self.memory)} of GPU memory" if self.memory else ""
        return " with ".join(filter(None, [slices, memory]))
