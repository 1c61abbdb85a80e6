"""A cluster as its operator describes it: nodes, budgets and the policy's settings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from rota._model.containers import ContainerSettings
from rota._model.faults import FaultSettings
from rota._model.geometry import Geometry
from rota._model.health import HealthScripts, HealthSettings
from rota._model.job_settings import JobSettings
from rota._model.limits import LimitSettings
from rota._model.monitoring import MonitoringSettings
from rota._model.notices import NoticeSettings
from rota._model.retention import RetentionSettings
from rota._model.settings import PolicySettings

DEFAULT_USER_SHARE = 1.0


class NodeState(StrEnum):
    UP = "up"
    DRAIN = "drain"  # takes no new runs; those on it leave as their protection ends
    DOWN = "down"
    SILENT = "silent"  # takes no new runs; those on it may be running still, and are left alone


@dataclass(frozen=True, slots=True)
class NodeSpec:
    name: str
    gpus: int
    gpu_type: str = ""
    cpus: int | None = None  # None: not counted, so any request fits
    memory: int | None = None  # bytes; None: not counted
    labels: Mapping[str, str] = field(default_factory=dict)
    islands: tuple[tuple[int, ...], ...] = ()  # GPUs that share a bus, each GPU once; none means all of them do
    mig: tuple[int, ...] = ()  # the indexes of those of its GPUs that are in MIG mode, rising
    geometry: Geometry | None = None  # of those GPUs

    def without_mig(self) -> "NodeSpec":
        """The node as jobs of several GPUs find it. Its islands keep the indexes of the real one."""
        if not self.mig:
            return self
        islands = tuple(filter(None, (tuple(gpu for gpu in each if gpu not in self.mig) for each in self.islands)))
        return replace(
            self, gpus=self.gpus - len(self.mig), islands=islands * (len(islands) > 1), mig=(), geometry=None
        )


@dataclass(frozen=True, slots=True)
class BudgetSpec:
    """A budget; one without children is a project."""

    name: str
    share: float  # relative to its siblings
    children: tuple["BudgetSpec", ...] = ()
    user_shares: Mapping[str, float] = field(default_factory=dict)  # in a project

    def share_of(self, user: str) -> float:
        return self.user_shares.get(user, DEFAULT_USER_SHARE)


@dataclass(frozen=True, slots=True)
class ClusterSpec:
    name: str
    nodes: tuple[NodeSpec, ...]
    budgets: tuple[BudgetSpec, ...]
    topology: tuple[str, ...] = ()  # levels above the node, widest first
    gpu_weights: Mapping[str, float] = field(default_factory=dict)  # by GPU type; others weigh 1
    policy: PolicySettings = field(default_factory=PolicySettings)
    health: HealthSettings = field(default_factory=HealthSettings)
    scripts: HealthScripts = field(default_factory=HealthScripts)
    jobs: JobSettings = field(default_factory=JobSettings)
    containers: ContainerSettings = field(default_factory=ContainerSettings)
    faults: FaultSettings = field(default_factory=FaultSettings)
    notices: NoticeSettings = field(default_factory=NoticeSettings)
    monitoring: MonitoringSettings = field(default_factory=MonitoringSettings)
    limits: LimitSettings = field(default_factory=LimitSettings)
    retention: RetentionSettings = field(default_factory=RetentionSettings)

    @property
    def gpus(self) -> int:
        return sum(node.gpus for node in self.nodes)

    def mig_models(self) -> list[tuple[Geometry, str]]:
        """Each geometry and GPU type that occur together, once."""
        pairs = ((node.geometry, node.gpu_type) for node in self.nodes if node.geometry)
        return list({(geometry.name, gpu_type): (geometry, gpu_type) for geometry, gpu_type in pairs}.values())

    def domain(self, node: NodeSpec, level: str) -> tuple[str, ...] | None:
        """The labels down to `level`, as two pods may each have a rack r1. A node without that label is in none."""
        if level not in node.labels:
            return None
        return tuple(node.labels.get(above, "") for above in self.topology[: self.topology.index(level) + 1])

    def walk_budgets(self) -> Iterator[tuple[str, BudgetSpec, float]]:
        """Each budget, parents first, with its path and its part of the whole cluster."""
        return _walk(self.budgets, "", 1.0)

    def project_shares(self) -> dict[str, float]:
        return {path: part for path, budget, part in self.walk_budgets() if not budget.children}


def _walk(siblings: tuple[BudgetSpec, ...], prefix: str, whole: float) -> Iterator[tuple[str, BudgetSpec, float]]:
    total = sum(budget.share for budget in siblings) or 1
    for budget in siblings:
        path, part = prefix + budget.name, whole * budget.share / total
        yield path, budget, part
        yield from _walk(budget.children, f"{path}/", part)
