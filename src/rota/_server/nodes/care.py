"""Drives the health machine for the controller, which commits each step's moves with the scheduler's decisions."""

import logging
from collections import deque
from collections.abc import Sequence

from rota._care.base import Caretaker
from rota._health.machine import Health, Saved
from rota._health.messages import (
    Answer,
    Attendance,
    ChecksDue,
    ChecksRemoved,
    Emptied,
    HealthEvent,
    LaunchesFailed,
    Moves,
    Notify,
)
from rota._model.cluster import ClusterSpec
from rota._model.health import GPU_CHECKS
from rota._model.reasons import LaunchesFailing
from rota._model.units import NEVER
from rota._scheduler.decisions import Decision, NodeMoved
from rota._scheduler.scheduler import Scheduler
from rota._server.config.setup import Setup
from rota._server.jobs.intake import Caller
from rota._store.store import Store
from rota._store.watch_notices import post_call_for_help

logger = logging.getLogger(__name__)


class NodeCare:
    """Call it from the controller's thread. Only `report` may be called from others."""

    def __init__(self, cluster: ClusterSpec, caretaker: Caretaker) -> None:
        self._store: Store | None = None
        self._stepped_at = 0.0
        self.caretaker = caretaker
        self._cluster = cluster
        self.health = self._machine(Saved())
        self._news: deque[HealthEvent] = deque()  # not yet committed
        self._taken = 0  # of those, by the step in hand
        self._next_round = NEVER
        self._logged: dict[str, list[str]] = {}  # by node, the kinds of its causes

    @property
    def has_news(self) -> bool:
        return bool(self._news)

    @property
    def wake_at(self) -> float:
        return min(self.health.wake_at, self._next_round)

    def report(self, answer: Answer) -> None:
        self._news.append(answer)

    def configure(self, setup: Setup, now: float) -> None:
        """Begin a round of checks under this setup. Call `restore` next."""
        self._cluster = cluster = setup.cluster
        gpu_ids = {node.name: setup.real_gpus(node) for node in cluster.nodes}
        self.caretaker.configure(cluster, setup.working_folder, gpu_ids)
        self._next_round = now if self.caretaker.has_checks else NEVER

    def drop_checks_of(self, earlier: ClusterSpec) -> None:
        """No node stays out for a check that has been taken out of the file."""
        if removed := _check_names(earlier) - _check_names(self._cluster):
            self._news.append(ChecksRemoved(removed))

    def restore(self, store: Store) -> None:
        """Start from what the store holds. The next step repeats the commands that were not answered."""
        self._store = store
        self.health = self._machine(store.health())
        for node, reason in store.reasons_for_nodes_not_up().items():
            if reason["kind"] == LaunchesFailing.kind and self._has_not_heard(node):  # a crash came between
                self._news.append(LaunchesFailed(node, reason["text"]))

    def decide(self, now: float, orders: Sequence[HealthEvent]) -> Moves:
        self._stepped_at = now
        news = list(self._news.copy())
        self._taken = len(news)
        # Who is there comes first, so that a node which has just gone silent is not taken to have emptied.
        events = sorted([*news, *orders], key=lambda event: not isinstance(event, Attendance))
        if now >= self._next_round:
            self._next_round = now + self._cluster.health.check_every
            events.append(ChecksDue(tuple(node.name for node in self._cluster.nodes)))
        return self.health.step(now, events)

    def act(self, moves: Moves, decisions: Sequence[Decision], scheduler: Scheduler) -> None:
        """Once the step is committed: run its commands, and note what the machine must hear of its decisions."""
        for _ in range(self._taken):
            self._news.popleft()
        for health in moves.changed:
            self._log(health.node)
        for command in moves.commands:
            if isinstance(command, Notify):
                self._call_for_help(command)
            self.caretaker.carry_out(command)
        for decision in decisions:
            if isinstance(decision, NodeMoved) and isinstance(decision.reason, LaunchesFailing):
                self._news.append(LaunchesFailed(decision.node, decision.reason.describe()))
        self._news.extend(Emptied(node) for node in self.health.draining if not scheduler.departures(node))

    def _call_for_help(self, call: Notify) -> None:
        """The machine repeats the command until it is answered, so a crash before this commit loses nothing."""
        logger.error("%s", call.message, extra={"node": call.node})
        if self._store and (notices := self._cluster.notices).channels:
            checks = [finding.check for finding in call.findings]
            with self._store.transaction() as connection:
                post_call_for_help(connection, notices, self._stepped_at, call.node, checks, Caller.owner().name)

    def _machine(self, saved: Saved) -> Health:
        can_repair = bool(self._cluster.scripts.repair)
        return Health(self._cluster, saved, has_checks=self.caretaker.has_checks, can_repair=can_repair)

    def _has_not_heard(self, node: str) -> bool:
        return self.health.record(node).case is None and any(node == each.name for each in self._cluster.nodes)

    def _log(self, node: str) -> None:
        found = self.health.causes(node)
        if (kinds := [cause.kind for cause in found]) != self._logged.get(node, []):
            self._logged[node] = kinds
            if "needs_person" not in kinds:  # that has a line of its own
                text = " ".join(cause.text for cause in found) or "It is well again."
                logger.warning("Node %s: %s", node, text, extra={"node": node})


def _check_names(cluster: ClusterSpec) -> frozenset[str]:
    return frozenset([*cluster.scripts.checks, *GPU_CHECKS * cluster.health.gpu_checks])
