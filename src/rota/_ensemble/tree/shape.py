"""Which manager answers to which."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from rota._ensemble.tree.messages import Needs
from rota._errors import InputError

ROOT = "root"  # the name by which managers write to the root
FAN_OUT = 32


@dataclass(frozen=True)
class Node:
    name: str
    cores: tuple[int, ...]  # one for each worker; a core appears twice where there are more workers than cores
    gpus: tuple[str, ...] = ()
    tags: frozenset[str] = frozenset()

    def fits(self, needs: Needs) -> bool:
        return needs.cores <= len(self.cores) and needs.gpus <= len(self.gpus)


@dataclass(frozen=True)
class Tree:
    """A manager and all below it. A leaf has a node and no children."""

    name: str
    children: tuple["Tree", ...] = ()
    node: Node | None = None

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        return (self.node,) if self.node else tuple(node for child in self.children for node in child.nodes)

    @cached_property
    def height(self) -> int:
        return 1 + max(child.height for child in self.children) if self.children else 0

    def walk(self, parent: str | None = None) -> Iterator[tuple["Tree", str | None]]:
        """Each manager with the name of its parent, parents first."""
        yield self, parent
        for child in self.children:
            yield from child.walk(self.name)


def plan(nodes: Sequence[Node], depth: int | None = None, fan_out: int | None = None) -> Tree:
    """Depth counts the levels above the nodes' own managers: 1 is flat, and at 0 the root runs its one node itself.

    Given both, the root takes as many children as the fan-out of the levels below it leaves over.
    """
    if not nodes or not all(node.cores for node in nodes):
        raise InputError("An ensemble needs at least one node, and a worker on each.")
    if len({node.name for node in nodes}) < len(nodes):
        raise InputError("Two of the ensemble's nodes have the same name.")
    if fan_out is not None and fan_out < 2:
        raise InputError(f"The fan-out must be at least 2, not {fan_out}.")
    if depth is None:
        depth = 0
        while (fan_out or FAN_OUT) ** depth < len(nodes):
            depth += 1
    least = 0 if len(nodes) == 1 else 1
    if depth < least:
        raise InputError(f"The depth must be at least {least}, not {depth}.")
    return _grow(ROOT, nodes, depth, fan_out)


def _grow(name: str, nodes: Sequence[Node], depth: int, fan_out: int | None) -> Tree:
    if depth == 0:
        return Tree(name, node=nodes[0])
    if depth == 1:
        count = len(nodes)
    elif fan_out:
        count = math.ceil(len(nodes) / fan_out ** (depth - 1))
    else:
        count = math.ceil(len(nodes) ** (1 / depth) - 1e-9)
    edges = pairwise(len(nodes) * index // count for index in range(count + 1))
    return Tree(name, tuple(_grow(f"{name}.{i}", nodes[a:b], depth - 1, fan_out) for i, (a, b) in enumerate(edges)))
