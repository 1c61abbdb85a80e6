"""Answers to questions about the scheduler's present state."""

from dataclasses import dataclass

from rota._model.cluster import NodeSpec, NodeState


@dataclass(frozen=True, slots=True)
class BudgetView:
    """One budget over the lookback window. Times are GPU-hours, weighted by GPU type."""

    path: str
    is_project: bool
    share: float  # of the whole cluster
    allocated: float
    used: float
    promised: float  # minimum runtime granted or reserved, and not yet run
    standing: float  # the number that siblings are sorted by; lowest goes first
    funded_gpus: int  # held now
    free_gpus: int
    queued_gpus: int


@dataclass(frozen=True, slots=True)
class NodeView:
    spec: NodeSpec
    state: NodeState
    idle_gpus: int
    jobs: tuple[int, ...]
    promised_to: tuple[int, ...]
