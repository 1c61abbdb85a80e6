"""Tasks of several nodes. The root alone gathers their nodes, so two of them can never each hold half of what the
other needs, and it repeats its orders until the task ends, so no manager in between has anything to remember."""

import math
from dataclasses import dataclass, field

from rota._ensemble.tree.backlog import NeedsQueue
from rota._ensemble.tree.child import CORES
from rota._ensemble.tree.hub import Hub
from rota._ensemble.tree.messages import Batch, Cleared, Needs, Release, Reserve
from rota._ensemble.tree.policies import Routing, TaskInfo
from rota._ensemble.tree.ranges import IdSet
from rota._ensemble.tree.shape import Tree

REPEAT_EVERY = 2.0  # seconds
MOST_CANDIDATES = 3  # for each node needed


@dataclass
class Gang:
    task: Batch
    nodes: list[str]  # until it starts, there may be more than it needs: the first to empty are used
    cleared: list[str] = field(default_factory=list)
    started: bool = False


@dataclass
class _NodeAsBranch:
    name: str
    cores: int
    gpus: int
    tags: frozenset[str]
    load: float = 0
    turn: int = 0


class Gangs:
    def __init__(self, tree: Tree, hub: Hub, routing: Routing) -> None:
        self._tree, self._hub, self._routing = tree, hub, routing
        self._gangs: dict[int, Gang] = {}  # by ticket
        self._tickets: dict[str, int] = {}  # by node
        self._last_ticket = 0
        self._suitable: dict[Needs, list[str]] = {}
        self._lost = hub.lost
        self.wake_at = math.inf

    def __bool__(self) -> bool:
        return bool(self._gangs)

    def suitable(self, needs: Needs) -> list[str]:
        if needs not in self._suitable:
            nodes = [
                _NodeAsBranch(node.name, len(node.cores), len(node.gpus), node.tags | {node.name})
                for node in self._tree.nodes
                if node.fits(needs)
            ]
            if any(needs.tag in node.tags for node in nodes):
                nodes = list(self._routing.allowed(TaskInfo(*needs, None), nodes))
            self._suitable[needs] = [node.name for node in nodes]
        return self._suitable[needs]

    def place(self, now: float, queue: NeedsQueue) -> bool:
        needs = queue.needs
        if len(self._tickets) + needs.nodes > len(self._tree.nodes) and not self._hub.lost:
            return False
        free = self._free(needs)
        if len(free) < needs.nodes:
            if sum(node not in self._hub.lost for node in self.suitable(needs)) < needs.nodes:
                self._hub.unplaceable.add(needs)
            return False
        self._last_ticket += 1
        self._gangs[self._last_ticket] = Gang(self._hub.backlog.take(queue, 1), [])
        self._enlist(now, self._last_ticket, free[: needs.nodes])
        self.wake_at = min(self.wake_at, now + REPEAT_EVERY)
        return True

    def cleared(self, now: float, message: Cleared) -> None:
        node, ticket = message.node, message.ticket
        if self._tickets.get(node) != ticket:
            self._hub.reserve(now, Release(node, ticket))
            return
        gang = self._gangs[ticket]
        if gang.started or node in gang.cleared:
            return
        gang.cleared.append(node)
        if len(gang.cleared) == gang.task.needs.nodes:
            self._release(now, ticket, set(gang.nodes).difference(gang.cleared))
            gang.nodes, gang.started = gang.cleared, True
            self._order(now, ticket, gang.nodes)

    def review(self, now: float, unfinished: IdSet) -> None:
        """Free the nodes of tasks that have ended, start again those that lost one, and repeat orders."""
        lost, self._lost = self._hub.lost - self._lost if self._hub.lost is not self._lost else None, self._hub.lost
        for ticket, gang in list(self._gangs.items()):
            ended = gang.task.first not in unfinished
            if ended or (lost and not lost.isdisjoint(gang.nodes)):
                self._release(now, ticket, set(gang.nodes))
                del self._gangs[ticket]
                if not ended:
                    self._hub.backlog.add(gang.task)
        if now >= self.wake_at:
            self.wake_at = now + REPEAT_EVERY if self._gangs else math.inf
            for ticket, gang in self._gangs.items():
                self._order(now, ticket, gang.nodes)
                needed = gang.task.needs.nodes
                # The nodes first chosen may be running something long, while others would empty at once.
                if more := min(needed - len(gang.cleared), needed * MOST_CANDIDATES - len(gang.nodes)):
                    self._enlist(now, ticket, self._free(gang.task.needs)[:more])

    def _free(self, needs: Needs) -> list[str]:
        """Those in the least loaded branches first, which also keeps a task's nodes together."""
        hub = self._hub
        loads = {child: child.held[CORES] / (child.cores or 1) for child in hub.children.values() if child.attached}
        taken = self._tickets.keys() | hub.lost
        free = [node for node in self.suitable(needs) if node not in taken and hub.child_of[node] in loads]
        return sorted(free, key=lambda node: loads[hub.child_of[node]])

    def _enlist(self, now: float, ticket: int, nodes: list[str]) -> None:
        self._gangs[ticket].nodes += nodes
        self._tickets.update(dict.fromkeys(nodes, ticket))
        self._order(now, ticket, nodes)

    def _order(self, now: float, ticket: int, nodes: list[str]) -> None:
        gang = self._gangs[ticket]
        task, members = (gang.task, tuple(gang.nodes)) if gang.started else (None, ())
        for node in nodes:
            self._hub.reserve(now, Reserve(node, ticket, task, members))

    def _release(self, now: float, ticket: int, nodes: set[str]) -> None:
        for node in sorted(nodes):
            del self._tickets[node]
            self._hub.reserve(now, Release(node, ticket))
