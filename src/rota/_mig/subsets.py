"""The best places for a handful of tasks while the rest stay put, by dynamic programming over subsets.

The cost is the sum over leaves of exp(load / softness). It follows the heaviest leaf when softness is small, and
also rewards saving work elsewhere when it is larger. It splits along the tree: an instance's tasks multiply the
cost of all beneath it, and siblings add. So each subtree has a table of its least cost for every subset of the
tasks, written as a bit mask.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from rota._mig.layout import Layout, Seat

Table = NDArray[np.float64]

_EXPONENT_RANGE = 600  # of the 709 that a float has
_NEVER = 1e100  # seconds at a size that cannot run the task; infinity would make NaN when multiplied by 0


class _Subsets:
    """Every way to split every subset of `count` tasks in two: 3 ** count pairs, grouped by subset."""

    def __init__(self, count: int) -> None:
        part = rest = np.zeros(1, dtype=np.intp)
        for bit in range(count):
            part, rest = np.concatenate([part, part | 1 << bit, part]), np.concatenate([rest, rest, rest | 1 << bit])
        order = np.argsort(part | rest, kind="stable")
        self.part, self.rest = part[order], rest[order]
        self.starts = np.searchsorted(self.part | self.rest, np.arange((1 << count) + 1))
        self.members = (np.arange(1 << count)[:, None] >> np.arange(count) & 1).astype(np.float64)

    def splits(self, subset: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        group = slice(self.starts[subset], self.starts[subset + 1])
        return self.part[group], self.rest[group]


_subsets = cache(_Subsets)


@dataclass(slots=True)
class _Instance:
    cost: Table
    seat: Seat
    own: Table  # the factor for running a subset here
    below: "_Instance | _Pair | None"


@dataclass(slots=True)
class _Pair:
    cost: Table
    first: "_Instance | _Pair"
    second: "_Instance | _Pair"


def rearrange(layout: Layout, tasks: Sequence[int], gpus: Sequence[int], softness: float) -> None:
    """Move `tasks`, which are on `gpus`, to the cheapest of all their arrangements on those GPUs."""
    heaviest = max(max(layout.loads(gpu)) for gpu in gpus)
    for task in tasks:
        layout.lift(task)
    with np.errstate(over="ignore"):  # a hopeless arrangement costs infinity
        _Solver(layout, tasks, gpus, heaviest, softness).place()


class _Solver:
    def __init__(
        self, layout: Layout, tasks: Sequence[int], gpus: Sequence[int], heaviest: float, softness: float
    ) -> None:
        self.layout, self.tasks, self.gpus, self.heaviest = layout, tasks, gpus, heaviest
        self.geometry = geometry = layout.batch.geometry
        self.subsets = _subsets(len(tasks))
        self.loads = {gpu: layout.loads(gpu) for gpu in gpus}
        self.in_use = {gpu: layout.busy(gpu).keys() | layout.outsets[gpu].live.keys() for gpu in gpus}
        leaves = [place_id for place_id, children in enumerate(geometry.children) if not children]
        lightest = min(loads[leaf] for loads in self.loads.values() for leaf in leaves)
        # No leaf's cost may round to 0, and the arrangement that the tasks came from must stay finite.
        self.softness = max(softness, (heaviest - lightest) / _EXPONENT_RANGE, 1e-9)
        seconds = np.array([[layout.batch.times[task].get(size, _NEVER) for task in tasks] for size in geometry.sizes])
        factors = np.exp(seconds @ self.subsets.members.T / self.softness)
        self.factors: dict[int, Table] = dict(zip(geometry.sizes, factors, strict=True))

    def place(self) -> None:
        self._unfold(self._join([self._instance(gpu, 0) for gpu in self.gpus]), (1 << len(self.tasks)) - 1)

    def _instance(self, gpu: int, place_id: int) -> _Instance:
        geometry = self.geometry
        size = geometry.placements[place_id].size
        setup = 0.0 if place_id in self.in_use[gpu] else geometry.create_s[size] + geometry.destroy_s[size]
        factors, opening = self.factors[size], np.exp(setup / self.softness)
        if place_id in self.layout.outsets[gpu].barred:
            opening = np.inf
        own = factors * opening
        own[0] = 1
        if not geometry.children[place_id]:
            others = np.exp((self.loads[gpu][place_id] - self.heaviest) / self.softness)
            return _Instance(own * others, (gpu, place_id), own, None)
        below = self._join([self._instance(gpu, child) for child in geometry.children[place_id]])
        # Tasks on one instance do not interact, so they can be offered to it one by one.
        cost = below.cost.copy()
        for bit in range(len(self.tasks)):
            halves = cost.reshape(-1, 2, 1 << bit)
            with_task = halves[:, 1]
            np.minimum(with_task, halves[:, 0] * factors[1 << bit], out=with_task)
        return _Instance(np.minimum(below.cost, cost * opening), (gpu, place_id), own, below)

    def _join(self, siblings: Sequence[_Instance]) -> _Instance | _Pair:
        subsets = self.subsets
        joined: _Instance | _Pair = siblings[0]
        for sibling in siblings[1:]:
            costs = joined.cost.take(subsets.part, mode="wrap")  # the quickest mode; no index is out of range
            costs += sibling.cost.take(subsets.rest, mode="wrap")
            joined = _Pair(np.minimum.reduceat(costs, subsets.starts[:-1]), joined, sibling)
        return joined

    def _unfold(self, tree: _Instance | _Pair, subset: int) -> None:
        """Put the tasks of `subset` where they give `tree` its least cost."""
        if not subset:
            return
        part, rest = self.subsets.splits(subset)
        if isinstance(tree, _Pair):
            first = int(part[(tree.first.cost[part] + tree.second.cost[rest]).argmin()])
            self._unfold(tree.first, first)
            self._unfold(tree.second, subset ^ first)
            return
        here = subset
        if tree.below is not None:
            here = int(part[(tree.own[part] * tree.below.cost[rest]).argmin()])
            self._unfold(tree.below, subset ^ here)
        for bit, task in enumerate(self.tasks):
            if here >> bit & 1:
                self.layout.put(task, tree.seat)
