"""A controller for emulated racks, whose nodes a test can fail."""

from rota._api.nodes import NodeOrder, ResumeOrder
from rota._executors.base import RanksLost
from rota._model.cluster import BudgetSpec, ClusterSpec, NodeSpec, NodeState
from rota._model.jobs import JobState
from rota._scheduler.events import Exit
from rota._server.config.setup import Setup
from rota._server.nodes.orders import NodeOrders
from tests.support.control import ADA, Control


def racks(names: str = "ab", size: int = 3) -> Setup:
    """Nodes a1, a2, ... of 4 GPUs in two islands. The racks are in one pod."""
    nodes = tuple(
        NodeSpec(
            f"{rack}{index}",
            4,
            labels={"pod": "p", "rack": rack, "clique": f"c-{rack}", "slot": str(index)},
            islands=((0, 1), (2, 3)),
        )
        for rack in names
        for index in range(1, size + 1)
    )
    cluster = ClusterSpec("racks", nodes, (BudgetSpec("a", 1), BudgetSpec("b", 1)), ("pod", "rack"))
    return Setup(cluster, emulated=True, config="/cluster.yaml")


def fail(control: Control, node: str) -> None:
    """Mark a node down, and report what an executor would."""
    NodeOrders(control.controller, ADA).take_out(NodeState.DOWN, NodeOrder([node]))
    for job in control.store.jobs_by_id(control.store.running_ids()).values():
        attempt = control.store.attempts(job.spec.id)[-1]
        nodes = [member.node for member in attempt.members]
        if node not in nodes:
            continue
        if job.spec.restart_member and job.state is JobState.RUNNING and set(nodes) - {node, ""}:
            rank = nodes.index(node)
            control.controller.report_end(RanksLost(job.spec.id, attempt.number, node, rank, attempt.restarts(rank)))
            control.pass_time(0)
        else:
            control.end(job.spec.id, Exit.LOST, node_at_fault=node)


def mend(control: Control, node: str) -> None:
    NodeOrders(control.controller, ADA).resume(ResumeOrder([node]))
    control.pass_time(0)


def nodes_of(control: Control, job: int) -> list[str | None]:
    return [rank.node for rank in control.job(job).attempts[-1].ranks]
