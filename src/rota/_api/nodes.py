"""An operator's orders about nodes, and the answers that describe the cluster's shape and health."""

from dataclasses import dataclass
from typing import ClassVar

from rota._api.records import Node
from rota._model.health import RepairCounts


@dataclass(frozen=True, slots=True)
class _Targeted:
    __pydantic_config__: ClassVar[dict[str, str]] = {"extra": "forbid"}

    nodes: tuple[str, ...]  # names, ranges such as gpu-[01-04], domains such as rack=r01, or all


@dataclass(frozen=True, slots=True)
class NodeNames(_Targeted):
    pass


@dataclass(frozen=True, slots=True)
class NodeOrder(_Targeted):
    reason: str = ""


@dataclass(frozen=True, slots=True)
class ResumeOrder(_Targeted):
    force: bool = False  # return them unchecked, and ignore each failing check until it has passed once


@dataclass(frozen=True, slots=True)
class WindowRequest(_Targeted):
    start: float
    until: float
    reason: str = ""


@dataclass(frozen=True, slots=True)
class NodeList:
    nodes: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Maintenance:
    id: int
    nodes: tuple[str, ...]  # as host ranges
    node_count: int
    start: float
    until: float
    by: str
    reason: str
    # Jobs that were protected before it was planned may stay past its start, though not past `empty_by`.
    late_jobs: tuple[int, ...]
    empty_by: float


@dataclass(frozen=True, slots=True)
class MaintenanceList:
    windows: tuple[Maintenance, ...]  # the earliest first


@dataclass(frozen=True, slots=True)
class Domain:
    """A part of the topology tree. Only GPUs in service count as idle, and what is whole is all idle."""

    level: str  # empty for the cluster itself
    path: tuple[str, ...]  # labels from the widest level; one is empty where its nodes lack that label
    nodes: int
    gpus: int
    idle_gpus: int
    whole_nodes: int
    nodes_out: int  # not in service
    fragmentation: float | None  # the part of its idle GPUs that is on partly used nodes
    promised_to: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class LevelSummary:
    level: str
    domains: int
    whole: int
    most_whole_nodes: int  # in any one of them
    fragmentation: float | None  # the part of its idle GPUs that is in partly used domains


@dataclass(frozen=True, slots=True)
class Overview:
    domains: tuple[Domain, ...]  # the cluster, then each domain before those within it
    levels: tuple[LevelSummary, ...]  # the widest first, and the nodes last
    repairs: RepairCounts
    in_repair: int
    repair_limit: int
    windows: tuple[Maintenance, ...]
