"""The bus islands inside a node."""

from collections.abc import Sequence

from rota._scheduler.state import Need, Node, Run


def take_gpus(node: Node, count: int, then: Sequence[int] = ()) -> tuple[int, ...]:
    """Take GPUs off a node's idle list: from the tightest island that holds them, or else from the fewest.

    `then` are the counts still to be taken from one island each, for which room is left.
    """
    idle = node.idle
    if not node.spec.islands:
        taken = idle[:count]
        del idle[:count]
        return tuple(taken)
    islands = [[gpu for gpu in island if gpu in idle] for island in node.spec.islands]
    taken = []
    while short := count - len(taken):
        holding = [
            island
            for island in islands
            if len(island) >= short and loads(then, [len(other) - short * (other is island) for other in islands])
        ]
        island = min(holding, key=len) if holding else max(islands, key=len)
        islands.remove(island)
        taken += island[:short]
    idle[:] = [gpu for gpu in idle if gpu not in taken]
    return tuple(taken)


def loads(counts: Sequence[int], room: Sequence[int]) -> list[tuple[int, ...]]:
    """Each way for islands with this much room to give every count from just one: what each island then gives."""
    ways = [(0,) * len(room)]
    for count in counts:
        grown = ((*way[:i], way[i] + count, *way[i + 1 :]) for way in ways for i in range(len(room)))
        ways = [way for way in dict.fromkeys(grown) if all(load <= most for load, most in zip(way, room, strict=True))]
    return ways


def idle_by_island(node: Node) -> list[int]:
    return [sum(gpu in node.idle for gpu in island) for island in node.spec.islands] or [len(node.idle)]


def is_choosy(node: Node, need: Need) -> bool:
    """Whether it matters to a need which of the node's GPUs it gets."""
    return bool(need.in_islands and node.spec.islands)


def held_in(run: Run, node: Node, island: tuple[int, ...]) -> int:
    return sum(gpu in island for member in run.members if member.node == node.spec.name for gpu in member.gpus)
