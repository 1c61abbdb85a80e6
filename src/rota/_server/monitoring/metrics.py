"""The cluster's present state as Prometheus's gauges. The work follows the nodes and budgets, and not the jobs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

import rota
from rota._health.records import Phase
from rota._model.cluster import NodeState
from rota._model.units import HOUR
from rota._scheduler.views import BudgetView, NodeView
from rota._server.control.controller import Controller
from rota._server.monitoring.tallies import Tallies
from rota._store.schema import notices
from rota._store.store import Store

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_Values = Mapping[tuple[str, ...], float]


@dataclass(frozen=True, slots=True, eq=False)  # a registry hashes its collectors
class Scrape:
    """`take` it on the control thread, and ask for its `text` on any other."""

    cluster: str
    emulated: bool
    paused: bool
    nodes: Sequence[NodeView]
    needing_a_person: int
    jobs: Mapping[str, int]
    budgets: Sequence[BudgetView]
    tallies: Tallies
    store: Store

    @classmethod
    def take(cls, controller: Controller) -> "Scrape":
        scheduler = controller.scheduler_to_read()
        setup, lineup, nodes = controller.setup, scheduler.lineup(), scheduler.nodes()
        cases = (controller.care.health.record(node.spec.name).case for node in nodes if node.state is not NodeState.UP)
        return cls(
            cluster=setup.cluster.name,
            emulated=setup.emulated,
            paused=scheduler.pause is not None,
            nodes=nodes,
            needing_a_person=sum(case.phase is Phase.NEEDS_PERSON for case in cases if case),
            jobs={"running": lineup.running, "queued": lineup.waiting - lineup.held, "held": lineup.held},
            budgets=scheduler.budgets(controller.now()),
            tallies=controller.tallies,
            store=controller.store,
        )

    def text(self) -> bytes:
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        return generate_latest(registry)

    def collect(self) -> Iterable[Metric]:
        about = self.cluster, rota.__version__, str(self.emulated).lower()
        yield _gauge("info", "Always 1.", {about: 1}, "cluster", "version", "emulated")
        yield _gauge("paused", "1 while an operator has paused all starts.", {(): self.paused})
        yield _gauge("jobs", "Unfinished jobs.", {(state,): count for state, count in self.jobs.items()}, "state")
        with self.store.transaction() as connection:
            waiting = connection.scalar(sa.select(sa.func.count()).select_from(notices)) or 0
        yield _gauge("notices_waiting", "Notices that have yet to be sent.", {(): waiting})
        yield from self._hardware()
        yield from self._budgets()
        yield from self._utilisation()
        for counted in self.tallies.registry.collect():
            counted.samples = [sample for sample in counted.samples if not sample.name.endswith("_created")]
            yield counted

    def _hardware(self) -> Iterator[Metric]:
        nodes: _Values = {(state.value,): sum(node.state is state for node in self.nodes) for state in NodeState}
        gpus: Counter[tuple[str, ...]] = Counter()
        for node in self.nodes:
            kind, is_up = node.spec.gpu_type, node.state is NodeState.UP
            out = 0 if is_up else node.idle_gpus if node.state is NodeState.DRAIN else node.spec.gpus
            idle = node.idle_gpus * is_up
            gpus["held", kind] += node.spec.gpus - out - idle
            gpus["idle", kind] += idle
            gpus["out", kind] += out
        yield _gauge("nodes", "Nodes.", nodes, "state")
        yield _gauge("nodes_needing_person", "Nodes that Rota has given up repairing.", {(): self.needing_a_person})
        yield _gauge("gpus", "GPUs that jobs hold, that are idle, or that are out of service.", gpus, "state", "type")

    def _budgets(self) -> Iterator[Metric]:
        by_path: dict[tuple[str, ...], BudgetView] = {
            (each.path, "project" if each.is_project else "parent"): each for each in self.budgets
        }

        def family(name: str, text: str, field: str, scale: float = 1) -> Metric:
            values = {key: scale * getattr(each, field) for key, each in by_path.items()}
            return _gauge(f"budget_{name}", text, values, "budget", "level")

        yield family("share_ratio", "A budget's part of the cluster.", "share")
        yield family("standing", "Time used or promised over time allocated. The lower goes first.", "standing")
        yield family("allocated_gpu_seconds", "Time allocated within the lookback.", "allocated", HOUR)
        yield family("used_gpu_seconds", "Funded time used within the lookback.", "used", HOUR)
        yield family("funded_gpus", "GPUs that a budget's funded jobs hold.", "funded_gpus")
        yield family("free_gpus", "GPUs that a budget's free jobs hold.", "free_gpus")
        yield family("queued_gpus", "GPUs that a budget's queued jobs ask for.", "queued_gpus")

    def _utilisation(self) -> Iterator[Metric]:
        """A project with nothing measured has no series, so that it cannot be taken for 0."""
        last = self.tallies.last_round
        sources = {project: "emulated" if each.emulated else "nvml" for project, each in last.present.items()}

        def family(name: str, text: str, values: Mapping[str, float]) -> Metric:
            labelled: _Values = {(project, source): values.get(project, 0) for project, source in sources.items()}
            return _gauge(name, text, labelled, "budget", "source")

        measured = {project: each.measured for project, each in last.present.items()}
        busy = {project: each.busy for project, each in last.present.items()}
        yield family("measured_gpus", "Held GPUs whose utilisation is known.", measured)
        yield family("busy_gpus", "The sum of the utilisations of those GPUs.", busy)
        yield family("unused_gpus", "GPUs that jobs hold, and are flagged for not using.", last.idle_gpus)
        yield _gauge("idle_jobs", "Jobs that are flagged for not using their GPUs.", {(): len(last.idle)})


def _gauge(name: str, text: str, values: _Values, *labels: str) -> Metric:
    family = GaugeMetricFamily(f"rota_{name}", text, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
