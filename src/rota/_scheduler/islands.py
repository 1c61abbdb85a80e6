"""The bus islands inside a node."""

from rota._scheduler.state import Node, Run


def take_gpus(node: Node, count: int) -> tuple[int, ...]:
    """Take GPUs off a node's idle list: from the tightest island that holds them, or else from the fewest."""
    idle = node.idle
    if not node.spec.islands:
        taken = idle[:count]
        del idle[:count]
        return tuple(taken)
    islands = [[gpu for gpu in island if gpu in idle] for island in node.spec.islands]
    taken = []
    while short := count - len(taken):
        holding = [island for island in islands if len(island) >= short]
        island = min(holding, key=len) if holding else max(islands, key=len)
        islands.remove(island)
        taken += island[:short]
    idle[:] = [gpu for gpu in idle if gpu not in taken]
    return tuple(taken)


def most_in_one_island(node: Node) -> int:
    return max([sum(gpu in node.idle for gpu in island) for island in node.spec.islands], default=len(node.idle))


def held_in(run: Run, node: Node, island: tuple[int, ...]) -> int:
    return sum(gpu in island for member in run.members if member.node == node.spec.name for gpu in member.gpus)
