"""Who holds what on the nodes."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from rota._model.cluster import NodeState
from rota._model.jobs import JobSpec
from rota._scheduler.fleet import Fleet
from rota._scheduler.grids import Slot


class NodeUse(NamedTuple):
    """In brief, as there may be thousands. A MIG instance counts as its part of a GPU."""

    state: NodeState
    gpus_by_project: dict[str, float]
    blocked_gpus: float  # by instances that no job holds
    reserved: bool


class Tenancy(NamedTuple):
    spec: JobSpec
    gpus: tuple[int, ...]
    slot: Slot | None
    protected_until: float
    stopping: bool
    spare: bool


class Holdings:
    """It holds until the scheduler's next step."""

    def __init__(self, fleet: Fleet) -> None:
        self._nodes = fleet.node_by_name

    def state(self, name: str) -> NodeState:
        return self._nodes[name].state

    def use(self, name: str) -> NodeUse:
        node, gpus = self._nodes[name], defaultdict[str, float](int)
        for run, need in node.runs.items():
            gpus[run.job.project.path] += need.slot.part if need.slot else need.gpus
        split = node.split
        blocked = (split.blocked & ~split.held).bit_count() / split.grid.geometry.slices if split else 0
        return NodeUse(node.state, gpus, blocked, bool(node.reservation or node.claims or node.spare_for))

    def tenancies(self, name: str) -> Iterator[Tenancy]:
        node = self._nodes[name]
        for run, need in node.runs.items():
            gpus = tuple(sorted(gpu for member in run.members if member.node == name for gpu in member.gpus))
            yield Tenancy(run.job.spec, gpus, need.slot, run.protected_until, bool(run.stop_reason), spare=False)
        if keeper := node.spare_for:
            yield Tenancy(keeper.job.spec, (), None, keeper.protected_until, stopping=False, spare=True)

    def promises(self, name: str) -> list[tuple[JobSpec, float]]:
        """Each with the latest that it will start."""
        node = self._nodes[name]
        return [(claim.job.spec, claim.start_by) for claim in (*node.claims, node.reservation) if claim]
