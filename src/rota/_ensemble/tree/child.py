"""What a manager knows of one of its children."""

import math

from rota._ensemble.tree.level import depth_of_window
from rota._ensemble.tree.link import Link
from rota._ensemble.tree.messages import Batch, Needs, Status
from rota._ensemble.tree.outstanding import Outstanding, Piece
from rota._ensemble.tree.ranges import IdRange, IdSet
from rota._ensemble.tree.shape import Node, Tree

CORES, GPUS = 0, 1  # a task is counted against one of these, so that a branch full of one kind still gets the other
SLACK = 1e-6
LONG = 5.0  # seconds
FIRST_REST, LONGEST_REST = 0.2, 30.0


def kind_of(needs: Needs) -> int:
    return GPUS if needs.gpus else CORES


class Child:
    """This is the `Branch` that routing policies see."""

    def __init__(self, tree: Tree, link: Link) -> None:
        self.name, self.tree, self.link = tree.name, tree, link
        self.tags = frozenset(tag for node in tree.nodes for tag in (node.name, *node.tags))
        self.load = 0.0
        self.turn = 0
        self.attached = False
        self.gone = False
        self.claims: IdSet | None = None  # what it said it holds, until this manager knows what that is
        self.wants_welcome = False
        self.asked: set[Needs] | None = None  # while it owes the answer to a steal: what it has given none of so far
        self.rests: dict[Needs, tuple[float, float]] = {}  # it had none of these queued: until when, and for how long
        self.timer = math.inf
        self.outstanding = Outstanding()
        self.counts: dict[Needs, int] = {}
        self.held = [0.0, 0.0]
        self._held_long = [0.0, 0.0]
        self.status = Status(0, frozenset(), frozenset())
        self._measure()
        self.depth = depth_of_window(0, tree.height)

    def update(self, status: Status) -> None:
        before, self.status = self.status, status
        self.depth = depth_of_window(status.speed, self.tree.height)
        if (before.lost, before.reserved) != (status.lost, status.reserved):
            self._measure()

    def _measure(self) -> None:
        living = [node for node in self.tree.nodes if node.name not in self.status.lost]
        free = [node for node in living if node.name not in self.status.reserved]
        self.cores = sum(len(node.cores) for node in living)
        self.gpus = sum(len(node.gpus) for node in living)
        self.capacity = (sum(len(node.cores) for node in free), sum(len(node.gpus) for node in free))
        self._living, self._free = _one_of_each(living), _one_of_each(free)

    def fits(self, needs: Needs) -> bool:
        return any(node.fits(needs) for node in self._living)

    def fits_now(self, needs: Needs) -> bool:
        return any(node.fits(needs) for node in self._free)

    def weight(self, needs: Needs) -> float:
        if needs.nodes:
            node = self.tree.nodes[0]
            return max(len(node.gpus), needs.gpus) if needs.gpus else len(node.cores)
        return needs.gpus or needs.cores

    def room(self, kind: int) -> float:
        return self.capacity[kind] * self.depth - self.held[kind]

    def room_for(self, batch: Batch) -> float:
        """Long tasks are not sent ahead: that would save little, and tie each to a place before one is free."""
        kind = kind_of(batch.needs)
        room = self.room(kind)
        return min(room, self.capacity[kind] - self._held_long[kind]) if _is_long(batch) else room

    def may_have_queued(self, now: float, needs: Needs) -> bool:
        return needs in self.counts and (needs not in self.rests or now >= self.rests[needs][0])

    def end_steal(self, now: float) -> None:
        """Tasks come back to a queue only from a worker or a dead node, so asking again soon is seldom worth it."""
        for needs in self.asked or ():
            rest = min(4 * self.rests[needs][1], LONGEST_REST) if needs in self.rests else FIRST_REST
            self.rests[needs] = (now + rest, rest)
        self.asked = None

    def lend(self, batch: Batch) -> None:
        self.rests.pop(batch.needs, None)
        self._count(batch, batch.size)
        for first, stop, replaced in self.outstanding.add(batch):
            self._count(replaced, first - stop)

    def settle(self, ranges: list[IdRange]) -> list[Piece]:
        """These are no longer the child's to run."""
        if self.claims:
            for id_range in ranges:
                self.claims.take(*id_range)
        pieces = [piece for first, stop in ranges for piece in self.outstanding.take(first, stop)]
        for first, stop, batch in pieces:
            self._count(batch, first - stop)
        if not self.outstanding:
            self.held, self._held_long = [0.0, 0.0], [0.0, 0.0]  # sums of parts of GPUs drift
        return pieces

    def _count(self, batch: Batch, change: int) -> None:
        needs = batch.needs
        kind, weight = kind_of(needs), change * self.weight(needs)
        self.held[kind] += weight
        if _is_long(batch):
            self._held_long[kind] += weight
        if count := self.counts.get(needs, 0) + change:
            self.counts[needs] = count
        else:
            del self.counts[needs]
            self.rests.pop(needs, None)


def _is_long(batch: Batch) -> bool:
    return batch.estimate is not None and batch.estimate >= LONG


def _one_of_each(nodes: list[Node]) -> list[Node]:
    return list({(len(node.cores), len(node.gpus)): node for node in nodes}.values())
