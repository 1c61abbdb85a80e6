"""Counts for every node at once, packed into one integer.

Each node has a field of a few bits. A *tally* holds a GPU count in each field, so adding two tallies adds
them node by node. A *node set* has the top bit of each chosen field set, so `&`, `|` and `bit_count` work on
it. Asking which of 10,000 nodes could give 8 GPUs is then three integer operations, not a loop.
"""

from collections.abc import Iterator

Tally = int
NodeSet = int


class NodeBits:
    def __init__(self, count: int, most: int) -> None:
        """Fields for `count` nodes, each able to count to `most`."""
        self._count = count
        self._width = max(most, 1).bit_length() + 1
        self.top = 1 << self._width - 1
        self._ones = ((1 << count * self._width) - 1) // ((1 << self._width) - 1)
        self._lift_by_count: dict[int, Tally] = {}
        self.everyone: NodeSet = self._ones * self.top

    def shift(self, index: int) -> int:
        """Where a node's field begins. The first node has the highest field, which `bit_length` finds at once."""
        return (self._count - 1 - index) * self._width

    def only(self, index: int) -> NodeSet:
        return self.top << self.shift(index)

    def lift(self, count: int) -> Tally:
        """Added to a tally, this carries into the top bit of just those fields that hold `count` or more."""
        if (lift := self._lift_by_count.get(count)) is None:
            lift = self._lift_by_count[count] = self._ones * max(0, self.top - count)
        return lift if count < self.top else 0

    def at_least(self, tally: Tally, count: int) -> NodeSet:
        return (tally + self.lift(count)) & self.everyone

    def covers(self, tally: Tally, other: Tally) -> NodeSet:
        """The nodes on which `tally` is at least `other`."""
        return ((tally | self.everyone) - other) & self.everyone

    def lowest(self, count: int) -> NodeSet:
        """The set of the `count` lowest fields."""
        return ((1 << count * self._width) - 1) // ((1 << self._width) - 1) * self.top

    def first(self, nodes: NodeSet) -> int:
        return self._count - nodes.bit_length() // self._width

    def indexes(self, nodes: NodeSet) -> Iterator[int]:
        while nodes:
            length = nodes.bit_length()
            yield self._count - length // self._width
            nodes ^= 1 << length - 1
