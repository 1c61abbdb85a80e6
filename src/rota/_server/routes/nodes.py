"""The routes that look at nodes, and that take them out of service and back."""

from collections.abc import Callable
from typing import Annotated
from urllib.parse import unquote

from fastapi import Path, Query, Response

from rota._api import LARGEST_ID, nodes, records
from rota._api.map import MapPage
from rota._model.cluster import NodeState
from rota._server.control.controller import Controller
from rota._server.control.loop import ControlLoop
from rota._server.jobs.intake import Caller
from rota._server.nodes.map_pages import MapPages
from rota._server.nodes.orders import NodeOrders
from rota._server.nodes.reports import NodeReports
from rota._server.routes.common import DEFAULT_PAGE, Control, Cursor, Limit, answer, new_router
from rota._server.web.access import Operator, Who
from rota._server.web.audit import Audit, Change
from rota._server.web.sharing import Shared

Targets = Annotated[list[str] | None, Query(description="Names, ranges, or domains such as rack=r01")]

router = new_router()


@router.get("/nodes", response_model=records.NodePage)
async def list_nodes(
    control: Control,
    shared: Shared,
    _caller: Who,
    target: Targets = None,
    cursor: Cursor = 0,
    limit: Limit = DEFAULT_PAGE,
) -> Response:
    """The nodes in the topology's order, with their health and what runs on each."""
    return await shared(
        lambda: control.read(lambda controller: NodeReports(controller).page(target or (), cursor, limit))
    )


@router.get("/overview", response_model=nodes.Overview)
async def get_overview(control: Control, shared: Shared, _caller: Who) -> Response:
    """The topology tree and its fragmentation, the counts of repairs, and planned maintenance."""
    return await shared(lambda: control.read(lambda controller: NodeReports(controller).overview()))


@router.get("/map", response_model=MapPage)
async def get_map(
    control: Control,
    shared: Shared,
    _caller: Who,
    within: Annotated[str, Query(description="A domain's labels, each followed by a slash, like p1/r01/")] = "",
    node: Annotated[str | None, Query(description="A node to describe as well")] = None,
    cursor: Cursor = 0,
    limit: Limit = DEFAULT_PAGE,
) -> Response:
    """Which projects hold the GPUs of the cluster or of one domain, and the health of its nodes."""
    path = tuple(map(unquote, within.removesuffix("/").split("/"))) if within else ()
    return await shared(lambda: control.read(lambda controller: MapPages(controller).page(path, cursor, limit, node)))


@router.post("/nodes/drain", response_model=nodes.NodeList)
async def drain_nodes(control: Control, caller: Operator, audit: Audit, order: nodes.NodeOrder) -> Response:
    """Give the nodes no new work. Their jobs leave as their protection ends."""
    return await _give(control, caller, audit, order.reason, lambda orders: orders.take_out(NodeState.DRAIN, order))


@router.post("/nodes/down", response_model=nodes.NodeList)
async def mark_nodes_down(control: Control, caller: Operator, audit: Audit, order: nodes.NodeOrder) -> Response:
    """The nodes have failed. What runs on them is killed at once, protected or not."""
    return await _give(control, caller, audit, order.reason, lambda orders: orders.take_out(NodeState.DOWN, order))


@router.post("/nodes/resume", response_model=nodes.NodeList)
async def resume_nodes(control: Control, caller: Operator, audit: Audit, order: nodes.ResumeOrder) -> Response:
    """Lift `drain` and `down`, and say that nodes which needed a person are mended. They are checked first."""
    return await _give(control, caller, audit, "forced" * order.force, lambda orders: orders.resume(order))


@router.post("/nodes/off", response_model=nodes.NodeList)
async def declare_nodes_off(control: Control, caller: Operator, audit: Audit, order: nodes.NodeOrder) -> Response:
    """Vouch that nothing runs on silent nodes, so that their jobs may start elsewhere."""
    return await _give(control, caller, audit, order.reason, lambda orders: orders.declare_off(order))


@router.post("/nodes/remove", response_model=nodes.NodeNames)
async def remove_nodes(control: Control, caller: Operator, audit: Audit, order: nodes.NodeNames) -> Response:
    """Forget silent nodes that have left for good."""
    names = await control.call(lambda controller: NodeOrders(controller, caller).remove(order))
    audit.describe(" ".join(names))
    return answer(nodes.NodeNames(tuple(names)))


@router.get("/maintenance", response_model=nodes.MaintenanceList)
async def list_maintenance(control: Control, _caller: Who) -> Response:
    """The windows that are planned or open."""
    return answer(await control.call(lambda controller: NodeReports(controller).windows()))


@router.post("/maintenance", response_model=nodes.Maintenance, status_code=201)
async def plan_maintenance(control: Control, caller: Operator, audit: Audit, request: nodes.WindowRequest) -> Response:
    """Have the nodes empty from `start` to `until`."""

    def plan(controller: Controller) -> nodes.Maintenance:
        window = NodeOrders(controller, caller).plan(request)
        audit.describe(" ".join(window.nodes), f"Window {window.id}. {window.reason}".rstrip())
        return NodeReports(controller).window(window)

    return answer(await control.call(plan), 201)


@router.post("/maintenance/{window_id}/cancel", response_model=nodes.Maintenance)
async def cancel_maintenance(
    control: Control, caller: Operator, audit: Audit, window_id: Annotated[int, Path(ge=0, le=LARGEST_ID)]
) -> Response:
    """Call a window off, or end it early."""

    def cancel(controller: Controller) -> nodes.Maintenance:
        window = NodeOrders(controller, caller).call_off(window_id)
        audit.describe(" ".join(window.nodes), f"Window {window.id}.")
        return NodeReports(controller).window(window)

    return answer(await control.call(cancel))


async def _give(
    control: ControlLoop, caller: Caller, audit: Change, detail: str, order: Callable[[NodeOrders], list[str]]
) -> Response:
    def give(controller: Controller) -> nodes.NodeList:
        names = order(NodeOrders(controller, caller))
        audit.describe(" ".join(names), detail)
        return NodeReports(controller).named(names)

    return answer(await control.call(give))
