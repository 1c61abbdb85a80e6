"""One part of the topology, with who holds its GPUs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from rota._api.map import Area, Holding, MapNode, MapPage, Reservation
from rota._errors import NotFoundError
from rota._model.cluster import NodeSpec, NodeState
from rota._scheduler.holdings import Tenancy
from rota._server.control.controller import Controller
from rota._server.nodes.reports import NodeReports

_MOST_NODES_DRAWN = 128  # an area with more is shown by its domains, if it has any
_MOST_TROUBLED = 20
_GRAVITY = (NodeState.DOWN, NodeState.SILENT, NodeState.DRAIN, NodeState.UP)

Path = tuple[str, ...]


class MapPages:
    """One view of the present. Make a new one for each request."""

    def __init__(self, controller: Controller) -> None:
        self._reports = NodeReports(controller)
        self._holdings = controller.scheduler_to_read().holdings()
        self._store = controller.store
        self._health = controller.care.health
        self._awaited = controller.roster.awaited
        self._levels = tuple(controller.setup.cluster.topology)
        self._specs = {node.name: node for node in controller.setup.cluster.nodes}
        self._planned = {name for window in self._health.calendar for name in window.nodes}

    def page(self, path: Path, cursor: int, limit: int, chosen: str | None) -> MapPage:
        inside = self._inside(path)
        groups: dict[Path, list[NodeSpec]] = defaultdict(list)
        by_domain = len(inside) > _MOST_NODES_DRAWN and len(path) < len(self._levels)
        for node in inside:
            groups[self._path_of(node)[: len(path) + 1] if by_domain else self._path_of(node)].append(node)
        parts = [self._area(own, nodes) for own, nodes in groups.items()]
        total, end = len(parts if by_domain else inside), cursor + limit
        drawn = [] if by_domain else [node.name for nodes in groups.values() for node in nodes][cursor:end]
        names, troubled = {node.name for node in inside}, self._troubled(inside)
        windows = (window for window in self._health.calendar if not names.isdisjoint(window.nodes))
        detail = self._nodes([chosen])[0] if chosen and chosen in self._specs else None
        jobs = self._store.jobs_by_id([*detail.node.jobs, *detail.node.promised_to]) if detail else {}
        return MapPage(
            levels=self._levels,
            area=_sum_of(path, parts),
            areas=tuple(parts[cursor:end]) if by_domain else (),
            nodes=self._nodes(drawn),
            next=end if end < total else None,
            total=total,
            troubled=self._nodes(troubled[:_MOST_TROUBLED]),
            troubled_total=len(troubled),
            windows=tuple(map(self._reports.window, windows)),
            chosen=detail,
            job_names={job_id: job.name for job_id, job in jobs.items()},
        )

    def _path_of(self, node: NodeSpec) -> Path:
        return tuple([node.labels.get(level, "") for level in self._levels])

    def _inside(self, path: Path) -> list[NodeSpec]:
        if not path:
            return list(self._specs.values())
        if not (inside := [node for node in self._specs.values() if self._path_of(node)[: len(path)] == path]):
            raise NotFoundError(f"No node is in {'/'.join(path)}.")
        return inside

    def _area(self, path: Path, nodes: Sequence[NodeSpec]) -> Area:
        by_project: dict[str, float] = defaultdict(int)
        idle = out = 0.0
        nodes_out = reserved = 0
        for node in nodes:
            use = self._holdings.use(node.name)
            for project, gpus in use.gpus_by_project.items():
                by_project[project] += gpus
            unheld = node.gpus - sum(use.gpus_by_project.values())
            lost = min(unheld, use.blocked_gpus) if use.state is NodeState.UP else unheld
            idle, out = idle + unheld - lost, out + lost
            nodes_out, reserved = nodes_out + (use.state is not NodeState.UP), reserved + use.reserved
        gpus, planned = sum(node.gpus for node in nodes), sum(node.name in self._planned for node in nodes)
        return Area(
            path,
            len(nodes),
            gpus,
            _ranked(by_project.items()),
            round(idle, 2),
            round(out, 2),
            nodes_out,
            reserved,
            planned,
        )

    def _troubled(self, nodes: Sequence[NodeSpec]) -> list[str]:
        states = ((self._holdings.state(node.name), node.name) for node in nodes)
        found = [
            (state, name)
            for state, name in states
            if state is not NodeState.UP or name in self._awaited or self._health.record(name).case
        ]
        return [name for _, name in sorted(found, key=lambda each: _GRAVITY.index(each[0]))]

    def _nodes(self, names: Sequence[str]) -> tuple[MapNode, ...]:
        records = {node.name: node for node in self._reports.named(names).nodes}
        return tuple(
            MapNode(
                records[name],
                self._path_of(self._specs[name]),
                tuple(_holding(tenancy, self._specs[name]) for tenancy in self._holdings.tenancies(name)),
                tuple(Reservation(spec.id, spec.project, by) for spec, by in self._holdings.promises(name)),
            )
            for name in names
        )


def _holding(tenancy: Tenancy, node: NodeSpec) -> Holding:
    spec, spot = tenancy.spec, tenancy.slot.spot if tenancy.slot else None
    places = node.geometry.placements if spot and node.geometry else ()
    slices = next((tuple(at.blocked) for at in places if spot and (at.size, at.slice) == (spot.size, spot.slice)), ())
    return Holding(
        job=spec.id,
        project=spec.project,
        user=spec.user,
        gpus=tenancy.gpus,
        size=spot.size if spot else None,
        slices=slices,
        funded=spec.funded,
        protected_until=tenancy.protected_until,
        stopping=tenancy.stopping,
        spare=tenancy.spare,
    )


def _sum_of(path: Path, parts: Sequence[Area]) -> Area:
    by_project: dict[str, float] = defaultdict(int)
    for part in parts:
        for project, gpus in part.gpus_by_project.items():
            by_project[project] += gpus
    return Area(
        path=path,
        nodes=sum(part.nodes for part in parts),
        gpus=sum(part.gpus for part in parts),
        gpus_by_project=_ranked(by_project.items()),
        idle_gpus=round(sum(part.idle_gpus for part in parts), 2),
        out_gpus=round(sum(part.out_gpus for part in parts), 2),
        nodes_out=sum(part.nodes_out for part in parts),
        nodes_reserved=sum(part.nodes_reserved for part in parts),
        nodes_planned=sum(part.nodes_planned for part in parts),
    )


def _ranked(gpus_by_project: Iterable[tuple[str, float]]) -> dict[str, float]:
    most_first = sorted(gpus_by_project, key=lambda pair: (-pair[1], pair[0]))
    return {project: round(gpus, 2) for project, gpus in most_first if gpus}
