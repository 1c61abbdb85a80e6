"""Nodes that leave service or return, and what that does to runs, promises and allocations."""

from collections.abc import Callable

from rota._model.cluster import NodeState
from rota._model.reasons import (
    LaunchesFailing,
    NodeClosed,
    NodeDraining,
    NodeLost,
    NodeWentSilent,
    Reason,
    Route,
)
from rota._model.units import NEVER
from rota._scheduler.decisions import Allocated, NodeMoved
from rota._scheduler.events import (
    AttemptEnded,
    Exit,
)
from rota._scheduler.mending import Patches, Restarts
from rota._scheduler.planner import Planner
from rota._scheduler.state import Node, Run

_LOSS_BY_STATE: dict[NodeState, Callable[[str], Reason]] = {
    NodeState.DOWN: NodeLost,
    NodeState.DRAIN: NodeDraining,
    NodeState.SILENT: NodeWentSilent,
}


class NodeStates:
    def __init__(self, planner: Planner, restarts: Restarts, patches: Patches) -> None:
        self._planner = planner
        self._restarts, self._patches = restarts, patches

    def count_launch(self, run: Run, event: AttemptEnded) -> None:
        if event.exit is not Exit.NOT_LAUNCHED:
            for node in run.needs:
                node.failed_launches = 0
            return
        limit = self._planner.settings.launch_failure_limit
        for node in run.needs:
            if event.node == node.spec.name:  # with none named, it was stopped or cut short before it launched
                node.failed_launches += 1
                if 0 < limit <= node.failed_launches and node.state is NodeState.UP:
                    self.move(node, NodeState.DRAIN, LaunchesFailing(node.failed_launches))

    def move(self, node: Node, state: NodeState, reason: Reason) -> None:
        if state is node.state:
            return
        planner, name = self._planner, node.spec.name
        planner.decisions.append(NodeMoved(name, state, reason))
        planner.fleet.set_state(node, state)
        if state is NodeState.UP:
            node.failed_launches = 0
        else:
            self._void_claims(node, -NEVER, _LOSS_BY_STATE[state](name))
        if state is NodeState.DRAIN:
            for run in list(node.runs):
                if not run.protected and not run.stop_reason:
                    planner.stop(run, NodeDraining(name))
        self.allocate()

    def close(self, node: Node, at: float) -> None:
        self._planner.fleet.set_closing(node, at)
        self._void_claims(node, at, NodeClosed(node.spec.name))

    def _void_claims(self, node: Node, reaching_past: float, reason: Reason) -> None:
        for claim in filter(None, [node.reservation, *node.claims]):
            if claim.protected_until <= reaching_past:
                continue
            if claim.job.run:
                self._patches.drop(claim)
            elif claim.route is Route.REPAIR and claim.holding and node.state is not NodeState.UP:
                self._restarts.lose_node(claim)
            else:
                self._planner.void(claim.job, reason)

    def allocate(self) -> None:
        planner = self._planner
        if allocation := planner.ledger.allocation_for(planner.fleet.capacity, planner.now):
            planner.ledger.allocate(allocation)
            planner.decisions.append(Allocated(allocation))
