"""Plays the nodes to the health machine: faults come and go, checks find sickness, and repairs cure it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from heapq import heappop, heappush
from itertools import count
from math import ceil
from typing import Literal

from rota._health.machine import Health
from rota._health.messages import (
    Check,
    Checked,
    ChecksDue,
    Command,
    Emptied,
    HealthEvent,
    Mended,
    Notified,
    Notify,
    Ordered,
    Planned,
    Repair,
    Repaired,
)
from rota._health.records import Finding, Order, Window
from rota._model.cluster import ClusterSpec, NodeState
from rota._model.health import RepairCounts
from rota._model.scenario import Fault, FaultKind, SimulationSettings
from rota._model.units import NEVER
from rota._scheduler.events import NodeChanged, NodeClosing

_SICK = (Finding("simulated", "It is sick."),)
_ORDER = Order("faults.csv", "", 0.0)
# Of things at the same moment. Faults begin before others end, so that a node does not return between the two.
_BEGINS, _ENDS, _FOLLOWS = range(3)

_Happening = Callable[[], list[HealthEvent]]


@dataclass(slots=True, eq=False)
class _Sickness:
    node: str
    repairs_left: float


class SimulatedNodes:
    def __init__(self, cluster: ClusterSpec, settings: SimulationSettings, faults: Iterable[Fault]) -> None:
        self._settings = settings
        self._care = cluster.health
        self._agenda: list[tuple[float, int, int, _Happening]] = []
        self._numbers = count()
        self._orders: Counter[tuple[str, NodeState]] = Counter()  # faults may overlap
        self._sicknesses: dict[str, list[_Sickness]] = defaultdict(list)  # by node
        self._left_at: dict[str, float] = {}
        self._outages: list[tuple[str, float, float]] = []
        self._unmeasured = RepairCounts()
        faults = sorted(faults, key=lambda fault: (fault.node, fault.kind))
        self._announce([fault for fault in faults if fault.kind is FaultKind.MAINTENANCE])
        for fault in faults:
            self._expect(fault)
        sickly = any(fault.kind is FaultKind.SICK for fault in faults)
        self.health = Health(cluster, has_checks=sickly, can_repair=True)
        self.wake_at = self._next_moment()

    def advance(self, now: float) -> Iterator[NodeChanged | NodeClosing]:
        """One happening at a time, so that even a fault with no length is seen."""
        while self._agenda and self._agenda[0][0] <= now:
            yield from self._step(now, heappop(self._agenda)[-1]())
        if self.health.wake_at <= now:
            yield from self._step(now, [])
        self.wake_at = self._next_moment()

    def note_empty(self, now: float, has_jobs: Callable[[str], object]) -> None:
        if emptied := [node for node in self.health.draining if not has_jobs(node)]:
            self._plan(now, _FOLLOWS, lambda: [Emptied(node) for node in emptied])
            self.wake_at = now

    def run_alone(self, until: float) -> None:
        """The jobs are over, but availability and repairs count to the end."""
        while (now := self.wake_at) < until:
            list(self.advance(now))
            self.note_empty(now, lambda _: False)

    def outages(self) -> list[tuple[str, float, float]]:
        """Each time that a node was out of service: its name, when it left, and when it returned."""
        return [*self._outages, *((node, left, NEVER) for node, left in self._left_at.items())]

    def measured_repairs(self) -> RepairCounts:
        return self.health.counts().since(self._unmeasured)

    def _step(self, now: float, events: list[HealthEvent]) -> Iterator[NodeChanged | NodeClosing]:
        while True:
            moves = self.health.step(now, events)
            for event in moves.events:
                if isinstance(event, NodeChanged):
                    self._note_change(now, event)
                yield event
            if not (events := [answer for command in moves.commands for answer in self._carry_out(command)]):
                break
        if now < self._settings.measure_from:
            self._unmeasured = self.health.counts()

    def _carry_out(self, command: Command) -> Iterator[HealthEvent]:
        match command:
            case Check(node, at):
                yield Checked(node, at, _SICK if self._sicknesses[node] else ())
            case Repair(_, at):
                took = min(self._settings.repair_time, self._care.repair_timeout)
                self._plan(at + took, _FOLLOWS, partial(self._end_repair, command))
            case Notify(node):
                yield Notified(node)
                if not self._sicknesses[node]:  # it cleared as the node waited, so no later end will bring a person
                    yield Mended(node)

    def _note_change(self, now: float, change: NodeChanged) -> None:
        if change.state is NodeState.UP:
            self._outages.append((change.node, self._left_at.pop(change.node), now))
        else:
            self._left_at.setdefault(change.node, now)

    # Happenings

    def _announce(self, maintenance: list[Fault]) -> None:
        nodes_by_span = defaultdict(list)
        for fault in maintenance:
            nodes_by_span[fault.start, fault.until].append(fault.node)
        if windows := [Window(n, tuple(nodes), *span) for n, (span, nodes) in enumerate(nodes_by_span.items())]:
            self._plan(0.0, _BEGINS, lambda: [Planned(window) for window in windows])

    def _expect(self, fault: Fault) -> None:
        if fault.kind is FaultKind.SICK:
            sickness = _Sickness(fault.node, fault.repairs or NEVER)
            self._plan(fault.start, _BEGINS, partial(self._fall_sick, sickness, fault.start))
            self._plan(fault.until, _ENDS, partial(self._be_mended, sickness, fault.until))
        elif fault.kind is not FaultKind.MAINTENANCE:
            state: Literal[NodeState.DOWN, NodeState.DRAIN]
            state = NodeState.DOWN if fault.kind is FaultKind.DOWN else NodeState.DRAIN
            self._plan(fault.start, _BEGINS, partial(self._order, fault.node, state, 1))
            self._plan(fault.until, _ENDS, partial(self._order, fault.node, state, -1))

    def _order(self, node: str, state: Literal[NodeState.DOWN, NodeState.DRAIN], change: int) -> list[HealthEvent]:
        self._orders[node, state] += change
        return [Ordered(node, state, _ORDER if self._orders[node, state] else None)]

    def _fall_sick(self, sickness: _Sickness, now: float) -> list[HealthEvent]:
        self._sicknesses[sickness.node].append(sickness)
        self._check_in_next_round(sickness.node, now)
        return []

    def _be_mended(self, sickness: _Sickness, now: float) -> list[HealthEvent]:
        node = sickness.node
        if sickness not in self._sicknesses[node]:
            return []  # a repair cured it
        self._sicknesses[node].remove(sickness)
        self._check_in_next_round(node, now)
        return [] if self._sicknesses[node] else [Mended(node)]

    def _end_repair(self, repair: Repair) -> list[HealthEvent]:
        if self._settings.repair_time > self._care.repair_timeout:
            return [Repaired(repair.node, repair.at, "The repair ran out of time.")]
        for sickness in self._sicknesses[repair.node]:
            sickness.repairs_left -= 1
        self._sicknesses[repair.node] = [each for each in self._sicknesses[repair.node] if each.repairs_left]
        return [Repaired(repair.node, repair.at)]

    def _check_in_next_round(self, node: str, now: float) -> None:
        """Only a round that follows a change can find anything new, so the others are left out."""
        every = self._care.check_every
        self._plan(max(now, ceil(now / every) * every), _FOLLOWS, lambda: [ChecksDue((node,))])

    def _plan(self, at: float, turn: int, happening: _Happening) -> None:
        heappush(self._agenda, (at, turn, next(self._numbers), happening))

    def _next_moment(self) -> float:
        return min(self._agenda[0][0] if self._agenda else NEVER, self.health.wake_at)
