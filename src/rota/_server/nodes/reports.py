"""Answers to questions about nodes, from the scheduler and the health machine together."""

from collections.abc import Sequence

from rota._api import records
from rota._api.nodes import Maintenance, MaintenanceList, NodeList, Overview
from rota._files.host_ranges import compress_hosts
from rota._health.causes import Cause
from rota._health.records import Window
from rota._model.cluster import NodeState
from rota._scheduler.views import NodeView
from rota._server.control.controller import Controller
from rota._server.nodes import tree
from rota._server.nodes.targets import resolve


class NodeReports:
    """One view of the present. Make a new one for each request."""

    def __init__(self, controller: Controller) -> None:
        self._scheduler = controller.scheduler_to_read()
        self._setup = controller.setup  # only now, as nodes may just have joined
        self._health = controller.care.health
        self._roster = controller.roster
        self._cards = controller.cards
        self._now = controller.now()

    def page(self, targets: Sequence[str], cursor: int, limit: int) -> records.NodePage:
        views = self._views(resolve(self._setup.cluster, targets)) if targets else self._scheduler.nodes()
        end = cursor + limit
        return records.NodePage(tuple(map(self._node, views[cursor:end])), next=end if end < len(views) else None)

    def named(self, names: Sequence[str]) -> NodeList:
        return NodeList(tuple(map(self._node, self._views(names))))

    def overview(self) -> Overview:
        levels, health = self._setup.cluster.topology, self._health
        domains = tuple(tree.domains(levels, self._scheduler.nodes()))
        summaries = tuple(tree.summaries(levels, domains))
        return Overview(
            domains, summaries, health.counts(), health.places_taken(), health.limit, self.windows().windows
        )

    def windows(self) -> MaintenanceList:
        return MaintenanceList(tuple(map(self.window, self._health.calendar)))

    def window(self, window: Window) -> Maintenance:
        signalled_from = max(self._now, window.start - self._setup.cluster.policy.max_grace)
        departures = (self._scheduler.departures(node, signalled_from) for node in window.nodes)
        late = {job: at for each in departures for job, at in each.items() if at > window.start + 1}
        return Maintenance(
            id=window.id,
            nodes=tuple(compress_hosts(window.nodes)),
            node_count=len(window.nodes),
            start=window.start,
            until=window.until,
            by=window.by,
            reason=window.reason,
            late_jobs=tuple(sorted(late)),
            empty_by=max(late.values(), default=window.start),
        )

    def _views(self, names: Sequence[str]) -> list[NodeView]:
        return self._scheduler.nodes(set(names))

    def _node(self, view: NodeView) -> records.Node:
        name, record = view.spec.name, self._health.record(view.spec.name)
        state, causes, seen = view.state, self._health.causes(name), self._setup.joined.get(name)
        if name in self._roster.awaited and (absence := self._roster.unheard(name, self._health)):
            state = state if state is NodeState.DOWN else NodeState.SILENT
            causes.insert(0, Cause(absence.kind, absence.text, absence.since))
        leaving = self._scheduler.departures(name, self._now) if state is NodeState.DRAIN else {}
        return records.Node(
            name=name,
            state=state,
            causes=tuple(records.Reason(cause.kind, cause.text, {"since": cause.since}) for cause in causes),
            gpus=view.spec.gpus,
            idle_gpus=view.idle_gpus,
            gpu_type=view.spec.gpu_type or None,
            cpus=view.spec.cpus,
            memory=view.spec.memory,
            labels=view.spec.labels,
            jobs=view.jobs,
            promised_to=view.promised_to,
            empty_by=max(leaving.values(), default=None),
            windows=tuple(window.id for window in self._health.calendar.of(name)),
            ignored_checks=record.waived,
            repairs=record.counts,
            emulated=seen.emulated if seen else self._setup.emulated and not self._setup.many_machines,
            versions=seen.versions if seen else None,
            mig=tuple(self._cards.records(view.spec)),
        )
