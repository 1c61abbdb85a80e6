"""Checks an operator's orders about nodes, and passes them to the controller."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from rota._api.nodes import NodeNames, NodeOrder, ResumeOrder, WindowRequest
from rota._errors import InputError, NotFoundError
from rota._health.messages import Attendance, CalledOff, Forgotten, HealthEvent, Mended, Ordered, Planned
from rota._health.records import Absence, Away, Order, Window
from rota._model.cluster import NodeState
from rota._model.units import DAY, MINUTE, listed, listed_jobs
from rota._server.control.controller import Controller
from rota._server.jobs.intake import Caller
from rota._server.nodes.targets import resolve
from rota._server.remarks import checked_remark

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
        order = Order(self.caller.name, checked_remark(request.reason, _LONGEST_REASON), self.controller.now())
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

    def declare_off(self, request: NodeOrder) -> list[str]:
        """The word holds until the node is next heard from."""
        controller, reason = self.controller, checked_remark(request.reason, _LONGEST_REASON)
        silences = self._silences(request.nodes, "Only a silent node can be declared off: see `rota node down`.")
        text = ": ".join(filter(None, [f"Declared off by {self.caller.name}", reason.rstrip(".")])) + "."
        joined = {node: absence for node, absence in silences.items() if absence.kind is not Away.NOT_JOINED}
        controller.roster.give_up_on(joined)
        controller.order([Attendance(node, Absence(Away.OFF, text, each.since)) for node, each in joined.items()])
        for node in joined:
            controller.executor.declare_off(node)
        return list(silences)

    def remove(self, request: NodeNames) -> list[str]:
        controller = self.controller
        if not controller.setup.many_machines:
            raise InputError("This server's nodes do not come and go. Change them with `rota config apply`.")
        nodes = list(self._silences(request.nodes, "Drain it, and run `rota leave` there, before removing it."))
        setup, scheduler = controller.setup, controller.scheduler()
        if in_file := sorted({node.name for node in setup.written.nodes}.intersection(nodes)):
            raise InputError(f"The cluster file lists {listed(in_file)}. Take that out first: `rota config apply`.")
        if jobs := sorted({job for node in nodes for job in scheduler.departures(node)}):
            raise InputError(
                f"What {listed_jobs(jobs)} had there may be running still. "
                "If the machine is off, say so first with `rota node off`."
            )
        controller.roster.give_up_on(nodes)
        controller.order([Forgotten(node) for node in nodes])
        setup = controller.setup
        controller.change_setup(
            setup.with_joined({name: seen for name, seen in setup.joined.items() if name not in nodes})
        )
        controller.roster.forget(nodes)
        return nodes

    def _silences(self, targets: Sequence[str], advice: str) -> dict[str, Absence]:
        health, roster = self.controller.health(), self.controller.roster
        found = {node: roster.unheard(node, health) for node in resolve(self.controller.setup.cluster, targets)}
        if answering := [node for node, absence in found.items() if absence is None]:
            raise InputError(f"{listed(answering)} still answer{'s' * (len(answering) == 1)}. {advice}")
        return {node: absence for node, absence in found.items() if absence}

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
        window = Window(
            number,
            tuple(nodes),
            start,
            request.until,
            self.caller.name,
            checked_remark(request.reason, _LONGEST_REASON),
        )
        controller.order([Planned(window)])
        return window

    def call_off(self, window_id: int) -> Window:
        if (window := self.controller.health().calendar.get(window_id)) is None:
            raise NotFoundError(f"No maintenance window {window_id} is planned or open. See `rota node maintenance`.")
        self.controller.order([CalledOff(window_id)])
        return window
