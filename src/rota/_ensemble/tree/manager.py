"""One manager of an ensemble's tree, at any level.

It has a lower half, which runs a node's workers (`Leaf`) or other managers (`Hub`), and an upper half, which answers
to a parent (`Uplink`) or to the user (`Top`). A driver tells it what has happened and then calls `flush`, and calls
`flush` also when `wake_at` comes.
"""

import math

from rota._ensemble.tree.actions import Action
from rota._ensemble.tree.hub import Hub
from rota._ensemble.tree.leaf import Leaf
from rota._ensemble.tree.link import Link
from rota._ensemble.tree.messages import Batch, Letter
from rota._ensemble.tree.policies import Policies
from rota._ensemble.tree.ranges import IdRange
from rota._ensemble.tree.shape import Tree
from rota._ensemble.tree.top import Top
from rota._ensemble.tree.uplink import Uplink

_DEFAULTS = Policies()


class Manager:
    def __init__(self, tree: Tree, parent: str | None, policies: Policies = _DEFAULTS, life: int = 0) -> None:
        """`life` must be higher for each replacement."""
        level = tree.name.count(".")
        self._below = Leaf(tree.node, policies, level) if tree.node else Hub(tree, policies, level, life)
        self._above = (
            Top(tree, self._below, policies)
            if parent is None
            else Uplink(Link(tree.name, life), parent, self._below, tree.height, policies.batches)
        )

    def receive(self, now: float, letter: Letter) -> None:
        if isinstance(self._above, Uplink) and letter.sender == self._above.parent:
            self._above.receive(now, letter)
        elif isinstance(self._below, Hub):
            self._below.receive(now, letter)

    def lose(self, now: float, child: str) -> None:
        """The child is gone, and its work should go elsewhere. One that is being replaced needs no call."""
        assert isinstance(self._below, Hub)
        self._below.lose(now, child)

    def flush(self, now: float) -> list[Action]:
        above, below = self._above, self._below
        if isinstance(above, Top):
            above.collect(now)
        below.dispatch(now)
        above.flush(now)
        actions, below.actions = below.actions, []
        return actions

    @property
    def wake_at(self) -> float | None:
        at = min(self._above.wake_at, self._below.wake_at)
        return None if at == math.inf else at

    # At the root.

    def room(self) -> int:
        """How many more tasks it wants now. More may be submitted, at the cost of memory."""
        return self._top.room()

    def submit(self, batch: Batch) -> None:
        self._top.submit(batch)

    def cancel(self, ranges: list[IdRange]) -> None:
        """Their results will not be delivered, and those that are running are stopped."""
        self._top.cancel(ranges)

    @property
    def unfinished(self) -> int:
        return self._top.unfinished

    @property
    def _top(self) -> Top:
        assert isinstance(self._above, Top)
        return self._above

    # At a leaf.

    def finished(self, now: float, worker: int, first: int, count: int, parcel: object, seconds: float) -> None:
        """Some of a worker's tasks have ended, well or badly, having run for `seconds` in all."""
        assert isinstance(self._below, Leaf)
        self._below.finished(now, worker, first, count, parcel, seconds)

    def returned(self, worker: int, first: int, count: int) -> None:
        """The worker will not run these."""
        assert isinstance(self._below, Leaf)
        self._below.returned(worker, first, count)
