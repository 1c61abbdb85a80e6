"""Checks an operator's orders about nodes, and passes them to the controller."""

from dataclasses import dataclass
from typing import Literal

from rota._api.nodes import NodeOrder, ResumeOrder, WindowRequest
from rota._errors import InputError, NotFoundError
from rota._health.messages import CalledOff, HealthEvent, Mended, Ordered, Planned
from rota._health.records import Order, Window
from rota._model.cluster import NodeState
from rota._model.units import DAY, MINUTE
from rota._server.controller import Controller
from rota._server.intake import Caller
from rota._server.targets import resolve

_LONGEST_REASON = 300
_FURTHEST_AHEAD = 3650 * DAY
_CLOCKS_DIFFER_BY = 5 * MINUTE  # at most, between the server and a caller who says "now"


@dataclass(frozen=True, slots=True)
class NodeOrders:
    """Each order is for all of its nodes or none."""

    controller: Controller
    caller: Caller

    def take_out(self, state: Literal[NodeState.DRAIN, NodeState.DOWN], request: NodeOrder) -> list[str]:
        nodes = resolve(self.controller.setup.cluster, request.nodes)
        order = Order(self.caller.name, _checked(request.reason), self.controller.now())
        self.controller.order([Ordered(node, state, order) for node in nodes])
        return nodes

    def resume(self, request: ResumeOrder) -> list[str]:
        nodes = resolve(self.controller.setup.cluster, request.nodes)
        events: list[HealthEvent] = []
        for node in nodes:
            events += Ordered(node, NodeState.DOWN, None), Ordered(node, NodeState.DRAIN, None)
            events.append(Mended(node, request.force))
        self.controller.order(events)
        return nodes

    def plan(self, request: WindowRequest) -> Window:
        controller, now = self.controller, self.controller.now()
        nodes = resolve(controller.setup.cluster, request.nodes)
        if not request.start >= now - _CLOCKS_DIFFER_BY:  # written so as to refuse NaN too
            raise InputError("The window would open in the past.")
        if not request.until > max(request.start, now):
            raise InputError("The window must end after it opens.")
        if request.until > now + _FURTHEST_AHEAD:
            raise InputError("The window would end more than 10 years from now.")
        number, start = controller.store.next_window_id(), max(request.start, now)
        window = Window(number, tuple(nodes), start, request.until, self.caller.name, _checked(request.reason))
        controller.order([Planned(window)])
        return window

    def call_off(self, window_id: int) -> Window:
        if (window := self.controller.health().calendar.get(window_id)) is None:
            raise NotFoundError(f"No maintenance window {window_id} is planned or open. See `rota node maintenance`.")
        self.controller.order([CalledOff(window_id)])
        return window


def _checked(reason: str) -> str:
    if len(reason) > _LONGEST_REASON or not reason.isprintable():
        raise InputError(f"A reason is one line of up to {_LONGEST_REASON} printable characters.")
    return reason.strip()
