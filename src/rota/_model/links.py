"""How the GPUs inside a node are joined, and the islands that follow from it."""

from collections.abc import Callable
from enum import IntEnum
from itertools import combinations

Islands = tuple[tuple[int, ...], ...]

NVLINK_LABEL = "nvlink"  # names the NVLink domain of a node, where one spans several


class Link(IntEnum):
    """The path between two GPUs; greater is closer."""

    FAR = 0  # through the link between CPU sockets, or unknown
    PCIE = 1  # within one socket
    DIRECT = 2  # NVLink or MetaXLink


def islands_of(gpus: int, link: Callable[[int, int], Link]) -> Islands:
    """The sets of GPUs that reach each other by the best kind of link that the node has. None if all do."""
    links = {pair: link(*pair) for pair in combinations(range(gpus), 2)}
    best = max([Link.PCIE, *links.values()])
    island_by_gpu = {gpu: frozenset([gpu]) for gpu in range(gpus)}
    for (one, other), kind in links.items():
        if kind is best and other not in island_by_gpu[one]:
            joined = island_by_gpu[one] | island_by_gpu[other]
            island_by_gpu |= dict.fromkeys(joined, joined)
    islands = sorted({tuple(sorted(island)) for island in island_by_gpu.values()})
    return tuple(islands) if len(islands) > 1 else ()
