"""The numbers of nodes that are tried. Each is at most an eighth above the last, and divides well."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from math import ceil
from typing import NamedTuple

MOST_NODES = 1 << 15


class Size(NamedTuple):
    nodes: int
    gpus_per_node: int
    working: int  # the cards that the workload uses. A layout that divides better may leave some spare
    in_rack: int | None = None  # of a rack's nodes, how many work, if they share a bus and some are spare

    @property
    def gpus(self) -> int:
        return self.nodes * self.gpus_per_node


Rung = tuple[Size, ...]  # ways to use the same hardware, with the most cards first


def _round_counts(most: int) -> list[int]:
    """1 to 16, and then eight steps to each doubling."""
    return sorted({n for step in range(1, 17) for power in range(most.bit_length()) if (n := step << power) <= most})


def ladder(gpus_per_node: int, rack_nodes: int | None, multiple: int = 1, more: Iterable[int] = ()) -> list[Size]:
    """The working cards are a multiple of `multiple`. `more` are numbers of cards to try as well."""
    sizes = set()
    for gpus, in_rack in (*_round_gpus(gpus_per_node, rack_nodes), *((each, None) for each in more)):
        if working := gpus - gpus % multiple:
            sizes.add(holding(working, gpus_per_node, rack_nodes, in_rack))
    return sorted(sizes, key=lambda size: (size.gpus, -size.working, size.in_rack or 0))


def holding(gpus: int, gpus_per_node: int, rack_nodes: int | None, in_rack: int | None = None) -> Size:
    """The least hardware that has so many cards."""
    nodes = ceil(gpus / gpus_per_node)
    if rack_nodes:
        return Size(ceil(nodes / (in_rack or rack_nodes)) * rack_nodes, gpus_per_node, gpus, in_rack)
    return Size(nodes, min(gpus, gpus_per_node), gpus)


def rungs(sizes: Iterable[Size]) -> list[Rung]:
    return [tuple(group) for _, group in groupby(sizes, key=lambda size: size.gpus)]


def within(sizes: Iterable[Size], nodes: int, gpus_per_node: int) -> Rung:
    """The ways to use exactly so many full nodes."""
    fitting = (size._replace(nodes=nodes, gpus_per_node=gpus_per_node) for size in sizes if size.nodes <= nodes)
    return tuple(sorted(fitting, key=lambda size: -size.working))


def _round_gpus(gpus_per_node: int, rack_nodes: int | None) -> Iterator[tuple[int, int | None]]:
    for power in range((gpus_per_node - 1).bit_length()):
        yield 1 << power, None
    for nodes in _round_counts(rack_nodes or MOST_NODES):
        yield nodes * gpus_per_node, None
    if rack_nodes:
        even = 1 << (rack_nodes.bit_length() - 1)
        for racks in _round_counts(MOST_NODES // rack_nodes):
            yield racks * rack_nodes * gpus_per_node, None
            if racks > 1 and even < rack_nodes:
                yield racks * even * gpus_per_node, even
