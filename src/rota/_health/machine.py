"""The health machine's one entry point."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from rota._health import causes
from rota._health.calendar import Calendar
from rota._health.cases import Cases
from rota._health.messages import (
    Attendance,
    CalledOff,
    Check,
    Checked,
    ChecksDue,
    ChecksRemoved,
    Emptied,
    Forgotten,
    HealthEvent,
    LaunchesFailed,
    LetGo,
    Mended,
    Moves,
    Notified,
    Notify,
    Ordered,
    Planned,
    Repair,
    Repaired,
)
from rota._health.records import LAUNCHES, Away, Finding, NodeHealth, Phase, Window
from rota._model.cluster import ClusterSpec, NodeState
from rota._model.health import RepairCounts
from rota._model.units import NEVER
from rota._scheduler.events import NodeChanged, NodeClosing


@dataclass(frozen=True, slots=True)
class Saved:
    records: Sequence[NodeHealth] = ()
    windows: Sequence[Window] = ()
    node_states: Mapping[str, NodeState] = field(default_factory=dict)  # as the scheduler has them, if not up


class Health:
    """Events in, moves out. A node's state is worked out afresh from all its causes, so none can undo another."""

    def __init__(self, cluster: ClusterSpec, saved: Saved | None = None, *, has_checks: bool, can_repair: bool) -> None:
        saved, names = saved or Saved(), {node.name for node in cluster.nodes}
        self.limit = cluster.health.most_in_repair(len(names))
        self.calendar = Calendar(lead=cluster.policy.max_grace)
        self.draining: list[str] = []  # the driver says when each of these has emptied
        self.wake_at = NEVER  # when to step again if nothing happens before then
        self._has_checks = has_checks
        self._cases = Cases(cluster.health, can_repair, -NEVER)
        self._records = {health.node: health for health in saved.records if health.node in names}
        self._sick = {node: None for node, health in self._records.items() if health.case}
        for window in saved.windows:
            self.calendar.add(replace(window, nodes=tuple(node for node in window.nodes if node in names)))
        # What the scheduler has been told, and what the driver has been asked to do.
        self._states = {node: state for node, state in saved.node_states.items() if node in names}
        self._closings = self.closings()
        self._checking: dict[str, float] = {}
        self._left_alone: set[str] = set()
        self._asked: dict[str, tuple[Phase, float]] = {}
        # The nodes that this step must look at, each with its record as it was before.
        self._touched = {node: self.record(node) for node in (*self._records, *self._states, *self._closings)}
        self._moves = Moves()

    def step(self, now: float, events: Iterable[HealthEvent] = ()) -> Moves:
        self._cases = replace(self._cases, now=max(now, self._now))
        for event in events:
            self._take(event)
        self._keep_time()
        for node in list(self._touched):
            self._settle(node)
        self._admit()
        for node, before in self._touched.items():
            self._announce(self.record(node), before)
            self._command(self.record(node))
        self.draining = [health.node for health in self._in_phase(Phase.DRAINING) if not health.absence]
        rests = [self._rested_at(health) for health in self._in_phase(Phase.RESTING) if not health.absence]
        self.wake_at = min([self.calendar.wake_at(), *rests, *map(self._overdue_at, self._in_phase(Phase.VERIFYING))])
        moves, self._moves, self._touched = self._moves, Moves(), {}
        return moves

    # Questions

    def record(self, node: str) -> NodeHealth:
        return self._records.get(node) or NodeHealth(node)

    def state(self, node: str) -> NodeState:
        health = self.record(node)
        if health.down:
            return NodeState.DOWN
        if self.is_silent(node):
            return NodeState.SILENT
        out = health.absence or self._is_held(health) or health.unproven or causes.is_out_for_health(health)
        return NodeState.DRAIN if out else NodeState.UP

    def is_silent(self, node: str) -> bool:
        absence = self.record(node).absence
        return absence is not None and absence.kind is not Away.MISMATCH

    def closings(self) -> dict[str, float]:
        return {node: self.calendar.closing(node) for window in self.calendar for node in window.nodes}

    def foreseen(self) -> list[Window]:
        """The windows, each with only the nodes that nothing else keeps out of service."""

        def will_return(node: str) -> bool:
            return not (_is_ordered(health := self.record(node)) or health.absence or causes.is_out_for_health(health))

        return [replace(window, nodes=tuple(filter(will_return, window.nodes))) for window in self.calendar]

    def causes(self, node: str) -> list[causes.Cause]:
        """Why the node is not plainly up, the weightiest first."""
        windows = self.calendar.of(node) if self.calendar.closing(node) <= self._now else []
        return causes.of(self.record(node), windows[0] if windows else None, self._cases)

    def counts(self) -> RepairCounts:
        return RepairCounts.total(health.counts for health in self._records.values())

    def places_taken(self) -> int:
        """A node that needs a person keeps its place, or a bad check would take one node after another."""
        return sum(
            health.phase is not Phase.WAITING and not (health.phase is Phase.NEEDS_PERSON and _is_ordered(health))
            for health in map(self.record, self._sick)
        )

    # Events

    def _take(self, event: HealthEvent) -> None:
        match event:
            case Planned(window):
                self.calendar.add(window)
                self._moves.planned.append(window)
                self._touch(window.nodes)
            case CalledOff(window_id):
                if planned := self.calendar.get(window_id):
                    self._end_window(planned)
            case ChecksDue(nodes):
                for node in nodes:
                    self._check(self.record(node))
            case ChecksRemoved(names):
                for node in list(self._sick):
                    self._put(self._cases.without(self.record(node), names))
            case _:
                self._put(self._after(self.record(event.node), event))

    def _after(self, health: NodeHealth, event: HealthEvent) -> NodeHealth:
        cases, case = self._cases, health.case
        match event:
            case Checked(node, at, findings) if self._checking.get(node) == at:
                del self._checking[node]
                return cases.checked(health, findings)
            case Repaired(_, at, error) if case and (case.phase, case.since) == (Phase.REPAIRING, at):
                return cases.repaired(health, error)
            case Notified() if case and case.phase is Phase.NEEDS_PERSON:
                return replace(health, case=replace(case, told=True))
            case LaunchesFailed(node, text):
                self._states.setdefault(node, NodeState.DRAIN)
                return cases.found(health, [*(case.findings if case else ()), Finding(LAUNCHES, text, lasting=True)])
            case Emptied() if not (self._is_held(health) or health.absence):
                return cases.emptied(health)
            case Attendance(_, absence):
                return replace(health, absence=absence)
            case Forgotten(node):
                return NodeHealth(node, absence=health.absence)
            case Ordered(_, NodeState.DOWN, order) if order or health.down:
                return replace(health, down=order, unproven=True)
            case Ordered(_, NodeState.DRAIN, order) if order or health.drain:
                return replace(health, drain=order, unproven=True)
            case Mended(node, force):
                if health.phase is Phase.NEEDS_PERSON:
                    self._checking.pop(node, None)  # it may have begun before the person's work was done
                return cases.forced(health) if force else cases.mended(health)
        return health

    def _keep_time(self) -> None:
        for window in self.calendar.take_closed(self._now):
            self._touch(window.nodes)
        for window in self.calendar.ended(self._now):
            self._end_window(window)
        for health in self._in_phase(Phase.RESTING):
            if self._rested_at(health) <= self._now and not (self._is_held(health) or health.absence):
                self._put(self._cases.rested(health))
        for health in self._in_phase(Phase.VERIFYING):
            if self._overdue_at(health) <= self._now:
                self._put(self._cases.never_came_back(health))

    def _end_window(self, window: Window) -> None:
        self.calendar.remove(window)
        self._moves.over.append(window)
        for health in map(self.record, window.nodes):
            self._put(replace(health, unproven=health.unproven or window.start <= self._now))

    # Consequences

    def _settle(self, node: str) -> None:
        health = self.record(node)
        if self._is_held(health):
            self._put(self._cases.set_aside(health))
        elif not self._has_checks and _awaits_a_check(health):
            self._put(self._cases.checked(health, ()))

    def _admit(self) -> None:
        """Give the places that are left to the nodes that have been sick longest."""
        waiting = [each for each in self._in_phase(Phase.WAITING) if not (each.unproven or self._is_in_hand(each))]
        waiting.sort(key=lambda health: (health.case.opened_at if health.case else NEVER, health.node))
        for health in waiting[: max(0, self.limit - self.places_taken())]:
            self._put(self._cases.admitted(health))

    def _announce(self, health: NodeHealth, before: NodeHealth) -> None:
        node, moves = health.node, self._moves
        if health != before:
            moves.changed.append(health)
        if (closing := self.calendar.closing(node)) != self._closings.get(node, NEVER):
            self._closings[node] = closing
            moves.events.append(NodeClosing(node, None if closing == NEVER else closing))
        if (state := self.state(node)) is not self._states.pop(node, NodeState.UP):
            moves.events.append(NodeChanged(node, state))
        if state is not NodeState.UP:
            self._states[node] = state

    def _command(self, health: NodeHealth) -> None:
        node, case, commands = health.node, health.case, self._moves.commands
        if not self._is_in_hand(health):
            self._left_alone.discard(node)
            if _awaits_a_check(health):
                self._check(health)
        elif node not in self._left_alone:
            self._left_alone.add(node)
            self._checking.pop(node, None)
            commands.append(LetGo(node))
        if case is None:
            self._asked.pop(node, None)
        elif self._asked.get(node) != (case.phase, case.since):
            self._asked[node] = case.phase, case.since
            if case.phase is Phase.REPAIRING:
                commands.append(Repair(node, case.since, health.tries, case.findings))
            elif case.phase is Phase.NEEDS_PERSON and not case.told:
                commands.append(Notify(node, causes.call_for_help(health, self._cases), case.findings))

    def _check(self, health: NodeHealth) -> None:
        if self._has_checks and health.node not in self._checking and not self._is_in_hand(health):
            self._checking[health.node] = self._now
            self._moves.commands.append(Check(health.node, self._now))

    # Records

    @property
    def _now(self) -> float:
        return self._cases.now

    def _put(self, health: NodeHealth) -> None:
        self._touch([health.node])
        self._records[health.node] = health
        if health.case:
            self._sick[health.node] = None
        else:
            self._sick.pop(health.node, None)

    def _touch(self, nodes: Iterable[str]) -> None:
        for node in nodes:
            self._touched.setdefault(node, self.record(node))

    def _in_phase(self, phase: Phase) -> list[NodeHealth]:
        return [health for health in map(self.record, self._sick) if health.phase is phase]

    def _rested_at(self, health: NodeHealth) -> float:
        return health.case.since + self._cases.settings.check_every if health.case else NEVER

    def _overdue_at(self, health: NodeHealth) -> float:
        """A repair may reboot the node, which then has as long again to come back."""
        if health.case and health.absence:
            return max(health.case.since, health.absence.since) + self._cases.settings.repair_timeout
        return NEVER

    def _is_held(self, health: NodeHealth) -> bool:
        """Whether a person has the node. A check would then mean little, and a repair might undo their work."""
        return _is_ordered(health) or self.calendar.closing(health.node) <= self._now

    def _is_in_hand(self, health: NodeHealth) -> bool:
        return self._is_held(health) or health.absence is not None or health.phase is Phase.REPAIRING


def _is_ordered(health: NodeHealth) -> bool:
    return bool(health.down or health.drain)


def _awaits_a_check(health: NodeHealth) -> bool:
    return health.phase is Phase.VERIFYING or (health.unproven and health.phase is not Phase.REPAIRING)
