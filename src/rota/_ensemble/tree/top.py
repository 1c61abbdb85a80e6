"""The upper half of the root: taking tasks in, and giving each result out once."""

import math

from rota._ensemble.tree.actions import Deliver, Refuse
from rota._ensemble.tree.gangs import Gangs
from rota._ensemble.tree.hub import Hub
from rota._ensemble.tree.level import Level, depth_of_window
from rota._ensemble.tree.messages import Batch, Cleared, Needs
from rota._ensemble.tree.policies import Policies, arrival
from rota._ensemble.tree.ranges import IdRange, IdSet, merged, size
from rota._ensemble.tree.shape import Tree

LEAST_AHEAD = 256  # tasks, so that those of other needs are seen behind a run of one kind
LOOK_AHEAD = 100_000  # for an order to choose among
AWAIT_NODES = 30.0  # seconds for a lost node to come back, before the tasks that fit no other fail


class Top:
    def __init__(self, tree: Tree, below: Level, policies: Policies) -> None:
        self._tree, self._below = tree, below
        self._hub = below if isinstance(below, Hub) else None
        self._gangs = None
        if self._hub:
            self._gangs = Gangs(tree, self._hub, policies.routing(0))
            self._hub.on_gang = self._gangs.place
        self._cores = sum(len(node.cores) for node in tree.nodes)
        self._ahead = LEAST_AHEAD if policies.order(0) is arrival else LOOK_AHEAD
        self._ids = IdSet()  # neither delivered, refused nor cancelled
        self._causes: dict[Needs, str] = {}
        self._stranded_since: dict[Needs, float] = {}
        self.unfinished = 0
        self.wake_at = math.inf

    def room(self) -> int:
        window = self._cores * depth_of_window(self._below.status().speed, self._tree.height)
        if self._below.backlog.size < self._ahead:
            window = max(window, self.unfinished - self._below.backlog.size)  # parts of the tree may hold more
        limit = int(window) + self._ahead
        room = limit - self.unfinished
        # Waiting for a fair amount of room keeps batches large.
        return room if room >= min(limit // 8, self._ahead // 2 + self._below.backlog.size) else 0

    def submit(self, batch: Batch) -> None:
        if batch.size <= 0:
            return
        if batch.needs not in self._causes:
            self._causes[batch.needs] = self._why_never(batch.needs)
        if cause := self._causes[batch.needs]:
            self._below.actions.append(Refuse(batch, cause))
            return
        self._below.backlog.add(batch)
        self._ids.add(batch.first, batch.stop)
        self.unfinished += batch.size

    def cancel(self, ranges: list[IdRange]) -> None:
        if unfinished := self._close(ranges):
            self._below.cancel(unfinished)

    def collect(self, now: float) -> None:
        """Before work is dealt, since what has ended makes room."""
        below = self._below
        if below.parcels:
            if fresh := self._close(below.done):
                below.actions.append(Deliver(fresh, below.parcels))
            below.done, below.parcels = [], []
            if self._hub:
                self._hub.reported(0)
                self._hub.confirm(now, 0)
        if self._gangs is not None:
            self._gangs.review(now, self._ids)
            for message in below.upward:
                if isinstance(message, Cleared):
                    self._gangs.cleared(now, message)
            below.upward.clear()

    def flush(self, now: float) -> None:
        if self._hub is None or self._gangs is None:
            return
        since = self._stranded_since = {needs: self._stranded_since.get(needs, now) for needs in self._hub.unplaceable}
        self.wake_at = min([self._gangs.wake_at, *(at + AWAIT_NODES for at in since.values())])
        for needs, at in since.items():
            if now >= at + AWAIT_NODES:
                lost = self._hub.lost
                cause = "the nodes that could run it were lost" if lost else "the routing policy allows it nowhere"
                for batch in self._hub.backlog.take_many(needs, self._hub.backlog.size):
                    for id_range in self._close([(batch.first, batch.stop)]):
                        self._hub.actions.append(Refuse(batch.cut(*id_range), cause))

    def _close(self, ranges: list[IdRange]) -> list[IdRange]:
        found = [part for first, stop in merged(ranges) for part in self._ids.take(first, stop)]
        self.unfinished -= size(found)
        return found

    def _why_never(self, needs: Needs) -> str:
        nodes = self._tree.nodes
        if needs.cores < 1 or needs.nodes < 0 or not needs.gpus >= 0 or (needs.gpus > 1 and needs.gpus % 1):
            return "it must ask for at least one core, and for whole GPUs or a part of one"
        if needs.cores > (most := max(len(node.cores) for node in nodes)):
            return f"it needs {needs.cores} cores, and no node has more than {most}"
        if needs.gpus > (most := max(len(node.gpus) for node in nodes)):
            wanted = f"{needs.gpus:g} GPU{'s' if needs.gpus > 1 else ''}"
            return f"it needs {wanted}, and no node has {f'more than {most}' if most else 'any'}"
        fitting = sum(node.fits(needs) for node in nodes)
        if not fitting:
            return f"no node has both the {needs.cores} cores and the GPUs that it needs"
        if needs.nodes > 1 and self._gangs is not None:
            fitting = len(self._gangs.suitable(needs))
        if needs.nodes > fitting:
            return f"it needs {needs.nodes} nodes, and the ensemble has {fitting} that it could use"
        return ""
