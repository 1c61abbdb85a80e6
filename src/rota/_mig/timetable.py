"""One GPU's timetable, for planners that only say which task goes where, and in what order."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from typing import Literal

from rota._mig.plans import Step
from rota._model.geometry import Geometry, Placement


class Timetable:
    """Each task starts as early as it can after those already given its slices, with the reconfiguring it needs."""

    def __init__(self, geometry: Geometry, gpu: int) -> None:
        self.steps: list[Step] = []
        self._geometry = geometry
        self._gpu = gpu
        self._live: set[Placement] = set()
        self._free = [0.0] * geometry.placements[0].width
        self._driver_busy: list[tuple[float, float]] = []  # in order of time

    @property
    def mean_free(self) -> float:
        return sum(self._free) / len(self._free)

    @property
    def all_free(self) -> float:
        return max(self._free)

    def begin(self, now: float, idle_at: Mapping[Placement, float]) -> None:
        """Start later than 0, with instances that exist already."""
        self._live = set(idle_at)
        self._free = [now] * len(self._free)
        for place, until in idle_at.items():
            self._free[place.slice : place.slice + place.width] = [until] * place.width

    def run(self, task: int, seconds: float, place: Placement, *, not_before: float = 0.0) -> None:
        if place not in self._live:
            for other in sorted(self._live, key=lambda other: (self._free[other.slice], other.slice)):
                if other.slice in place.blocked or place.slice in other.blocked:
                    self._reconfigure("destroy", other, self._geometry.destroy_s[other.size])
                    self._live.remove(other)
            self._reconfigure("create", place, self._geometry.create_s[place.size])
            self._live.add(place)
        start = max(self._free[place.slice], not_before)
        self._add(Step("run", place.size, place.slice, start, start + seconds, task, self._gpu), place)

    def _reconfigure(self, op: Literal["create", "destroy"], place: Placement, seconds: float) -> None:
        # Tasks are not given in order of time, so this takes the first gap in the driver's work that is long enough.
        start = max(self._free[number] for number in place.blocked)
        at = bisect_right(self._driver_busy, start, key=lambda busy: busy[1])
        while at < len(self._driver_busy) and start + seconds > self._driver_busy[at][0]:
            start = self._driver_busy[at][1]
            at += 1
        self._driver_busy.insert(at, (start, start + seconds))
        self._add(Step(op, place.size, place.slice, start, start + seconds, gpu=self._gpu), place)

    def _add(self, step: Step, place: Placement) -> None:
        self.steps.append(step)
        for number in place.blocked:
            self._free[number] = step.end


def empty_timetables(geometry: Geometry, gpus: int) -> list[Timetable]:
    return [Timetable(geometry, gpu) for gpu in range(gpus)]


def steps_of(timetables: Iterable[Timetable]) -> list[Step]:
    return [step for timetable in timetables for step in timetable.steps]
