"""Who has joined and who answers: the executor's news of nodes, held until the controller can take it in."""

import logging
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

from rota._executors.base import NodeSeen, NodeSilent
from rota._health.machine import Health
from rota._health.messages import Attendance
from rota._health.records import Absence, Away
from rota._model.cluster import NodeSpec
from rota._model.units import NEVER, counted
from rota._server.config.setup import Setup
from rota._server.nodes.merging import not_in_mig_mode, stray_labels

logger = logging.getLogger(__name__)

# Nothing is decided for this long, rather than take a restart for a loss and void promises or preempt for it.
PATIENCE = 10.0
_BETWEEN_CHANGES = 0.5  # seconds in which joining nodes gather, as each change of the cluster costs a rebuild

_NOT_JOINED = "The cluster file lists it, but it has not joined. Run `rota join` on it."
_SILENT = "It does not answer. What ran there may be running still."
_CHANGED = "It now reports other GPUs than its jobs were given, and returns once those jobs have left."


class Roster:
    """Call it from the controller's thread. Only `report` may be called from others."""

    def __init__(self) -> None:
        self._news: deque[NodeSeen | NodeSilent] = deque()
        self._fresh: dict[str, NodeSeen] = {}  # reports that differ from the setup's
        self._held_up: dict[str, NodeSeen] = {}  # likewise, but jobs hold GPUs that these lack
        self._silent: dict[str, float] = {}  # since when
        self._awaited: set[str] = set()  # silent, but not yet taken for it
        self._patient_until = NEVER
        self._next_change = -NEVER
        self._unsettled = False  # the health machine may not have heard the latest

    def report(self, news: NodeSeen | NodeSilent) -> None:
        self._news.append(news)

    @property
    def wake_at(self) -> float:
        if self._news or self._unsettled:
            return -NEVER
        return min(self._next_change if self._fresh else NEVER, self._patient_until if self._awaited else NEVER)

    @property
    def awaited(self) -> Collection[str]:
        return self._awaited

    def unheard(self, node: str, health: Health) -> Absence | None:
        """Why the node is silent, if it is, even while the health machine has not been told."""
        if node in self._awaited:
            return Absence(Away.SILENT, _SILENT, self._silent[node])
        return health.record(node).absence if health.is_silent(node) else None

    def begin(self, setup: Setup, health: Health, now: float) -> None:
        """A new server has heard from no node."""
        self._silent = dict.fromkeys(setup.joined, now)
        self._awaited = {node for node in setup.joined if not health.is_silent(node)}
        self._patient_until = now + PATIENCE

    def listen(self, setup: Setup, now: float, is_promised: Callable[[str], bool]) -> None:
        while self._news:
            news, self._unsettled = self._news.popleft(), True
            if isinstance(news, NodeSeen):
                self._hear(news, setup)
                continue
            self._fresh.pop(news.node, None)  # it will say so again when it is back
            if news.node in setup.joined and news.node not in self._silent:
                self._silent[news.node] = min(news.since, now)
                if is_promised(news.node):
                    self._patient_until = self._patient_until if self._awaited else now + PATIENCE
                    self._awaited.add(news.node)
        if self._awaited and now >= self._patient_until:
            self.give_up_on(list(self._awaited))

    def give_up_on(self, nodes: Iterable[str]) -> None:
        self._awaited.difference_update(nodes)
        self._unsettled = True

    def due(self, now: float) -> Mapping[str, NodeSeen]:
        """The reports that it is time to take into the setup."""
        return dict(self._fresh) if self._fresh and now >= self._next_change else {}

    def taken(self, reports: Iterable[str], held_up: Collection[str], now: float) -> None:
        for node in reports:
            self._held_up[node] = self._fresh.pop(node)
            if node not in held_up:
                del self._held_up[node]
            self._answers(node)
        self._next_change, self._unsettled = now + _BETWEEN_CHANGES, True

    def retry(self, is_empty: Callable[[str], bool]) -> None:
        for node in [node for node in self._held_up if is_empty(node) and node not in self._silent]:
            self._fresh[node] = self._held_up[node]

    def forget(self, nodes: Iterable[str]) -> None:
        for node in nodes:
            for records in (self._silent, self._fresh, self._held_up):
                records.pop(node, None)
            self._awaited.discard(node)

    def unsettle(self) -> None:
        self._unsettled = True

    def attendance(self, setup: Setup, health: Health, now: float) -> list[Attendance]:
        """What the health machine has yet to hear. If that is then lost, call `unsettle`."""
        unsettled, self._unsettled, changes = self._unsettled, False, []
        for node in setup.cluster.nodes if unsettled and setup.many_machines else ():
            if node.name not in self._awaited:
                known, absence = health.record(node.name).absence, self._absence(node, setup, now)
                if not _amounts_to(known, absence):
                    changes.append(Attendance(node.name, absence))
        return changes

    def _hear(self, seen: NodeSeen, setup: Setup) -> None:
        name = seen.node.name
        self._held_up.pop(name, None)
        if setup.joined.get(name) == seen:
            self._fresh.pop(name, None)
            self._answers(name)
        else:
            logger.info("Node %s has joined, with %s.", name, counted(seen.node.gpus, "GPU"), extra={"node": name})
            for sentence in stray_labels(seen.node, setup.cluster):
                logger.warning("%s", sentence, extra={"node": name})
            self._fresh[name] = seen

    def _answers(self, node: str) -> None:
        self._silent.pop(node, None)
        self._awaited.discard(node)

    def _absence(self, node: NodeSpec, setup: Setup, now: float) -> Absence | None:
        if (seen := setup.joined.get(node.name)) is None:
            return Absence(Away.NOT_JOINED, _NOT_JOINED, now)
        if (since := self._silent.get(node.name)) is not None:
            return Absence(Away.SILENT, _SILENT, since)
        if self._held_up.get(node.name, seen) != seen:
            return Absence(Away.MISMATCH, _CHANGED, now)
        if seen.node.gpus < node.gpus:
            text = f"The cluster file lists {counted(node.gpus, 'GPU')}, but it has {seen.node.gpus or 'none'}."
            return Absence(Away.MISMATCH, text, now)
        if not seen.emulated and (lack := not_in_mig_mode(node, seen.node)):
            return Absence(Away.MISMATCH, f"The cluster file lists {lack}", now)
        return None


def _amounts_to(known: Absence | None, absence: Absence | None) -> bool:
    """An absence keeps the time at which it began, and a node that was declared off stays so while it is silent."""
    if known is None or absence is None:
        return known is absence
    return replace(known, since=absence.since) == absence or (known.kind, absence.kind) == (Away.OFF, Away.SILENT)
