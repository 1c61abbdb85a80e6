"""How many GPUs were in service, wanted and held at each moment of a simulation."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise, repeat
from operator import mul, sub

from rota._model.jobs import Shape
from rota._model.scenario import Scenario
from rota._simulator.driver import Attempt, Simulation, Work

Span = tuple[float, float]


class Level:
    """A number of GPUs that changes in steps."""

    def __init__(self) -> None:
        self._change_by_time: defaultdict[float, float] = defaultdict(int)

    def __bool__(self) -> bool:
        return bool(self._change_by_time)

    def add(self, start: float, end: float, gpus: float) -> None:
        if start < end:
            self._change_by_time[start] += gpus
            self._change_by_time[end] -= gpus

    def gpu_seconds(self, edges: Sequence[float]) -> list[float]:
        """The area under the level, between each edge and the next."""
        times = sorted(self._change_by_time)
        return _areas(times, list(self._at(times)), edges)

    def gpu_seconds_within(self, limit: "Level", share: float, edges: Sequence[float]) -> list[float]:
        """The same, counting at each moment no more than a share of another level."""
        times = sorted(self._change_by_time.keys() | limit._change_by_time.keys())
        return _areas(times, list(map(min, self._at(times), map(mul, limit._at(times), repeat(share)))), edges)

    def _at(self, times: Sequence[float]) -> Iterator[float]:
        return accumulate(map(self._change_by_time.get, times, repeat(0)))


def _areas(times: Sequence[float], heights: Sequence[float], edges: Sequence[float]) -> list[float]:
    area_before = list(accumulate(map(mul, heights, map(sub, times[1:], times)), initial=0.0))

    def area_until(edge: float) -> float:
        step = bisect_right(times, edge) - 1
        return area_before[step] + heights[step] * (edge - times[step]) if step >= 0 else 0.0

    return [after - before for before, after in pairwise(map(area_until, edges))]


@dataclass(slots=True)
class ProjectLevels:
    demand: Level = field(default_factory=Level)  # of its funded jobs, waiting or running
    funded: Level = field(default_factory=Level)
    free: Level = field(default_factory=Level)


@dataclass(slots=True)
class Levels:
    projects: dict[str, ProjectLevels]
    outages: dict[str, list[Span]]  # by node; in order, and apart
    capacity: Level = field(default_factory=Level)  # in service
    demand: Level = field(default_factory=Level)  # of all jobs, waiting or running
    held: Level = field(default_factory=Level)  # on nodes in service


def trace_levels(scenario: Scenario, work: Iterable[Work], simulation: Simulation) -> Levels:
    cluster, end = scenario.cluster, simulation.now
    levels = Levels({path: ProjectLevels() for path in cluster.project_shares()}, _outages(simulation))
    projects, outages = levels.projects, levels.outages
    levels.capacity.add(0.0, end, cluster.gpus)
    for node in cluster.nodes:
        for outage in outages.get(node.name, ()):
            levels.capacity.add(*outage, -node.gpus)
    asked = simulation.instances.gpus_asked
    for job, item in zip(scenario.jobs, work, strict=True):
        if item.eligible is not None:
            ended = end if item.ended is None else item.ended
            gpus = asked(item.spec.shape)
            levels.demand.add(item.eligible, ended, gpus)
            if job.min_runtime:
                projects[job.project].demand.add(item.eligible, ended, gpus + _spare_gpus(item.spec.shape))
    for attempt in simulation.attempts:
        for part in attempt.parts():
            _add_held(levels, part, end)
        spec = attempt.work.spec
        level = projects[spec.project].funded if spec.min_runtime else projects[spec.project].free
        span = attempt.start, min(attempt.end, end)
        level.add(*span, attempt.gpus + _spare_gpus(spec.shape))
        if spec.shape.slicing and (more := attempt.gpus - asked(spec.shape)):  # while it runs, it wants what it has
            levels.demand.add(*span, more)
            if spec.min_runtime:
                projects[spec.project].demand.add(*span, more)
    return levels


def _spare_gpus(shape: Shape) -> int:
    """As in the ledger, an attempt pays throughout for all that it started with, spares included."""
    gpus = 0
    for role in shape.roles:
        gpus += role.spare_gpus
    return gpus


def _add_held(levels: Levels, attempt: Attempt, end: float) -> None:
    start, ended, gpus = attempt.start, min(attempt.end, end), 0.0
    for member in attempt.members:
        gpus += (held := len(member.gpus) * attempt.instance.part)
        for left, returned in levels.outages.get(member.node, ()):
            if left < ended and start < returned:
                levels.held.add(max(start, left), min(ended, returned), -held)
    levels.held.add(start, ended, gpus)


def _outages(simulation: Simulation) -> dict[str, list[Span]]:
    spans_by_node: dict[str, list[Span]] = {}
    for node, start, returned in simulation.nodes.outages():
        until = min(returned, simulation.now)
        if start < until:
            spans = spans_by_node.setdefault(node, [])
            if spans and start <= spans[-1][1]:
                spans[-1] = spans[-1][0], max(spans[-1][1], until)
            else:
                spans.append((start, until))
    return spans_by_node
