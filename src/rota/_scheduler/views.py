"""Answers to questions about the scheduler's present state."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from rota._model.cluster import NodeSpec, NodeState
from rota._model.jobs import JobState
from rota._model.units import gpu_hours, milliseconds
from rota._scheduler.fleet import Fleet
from rota._scheduler.ledger import Ledger
from rota._scheduler.state import Job


@dataclass(frozen=True, slots=True)
class BudgetView:
    """One budget over the lookback window. Times are GPU-hours, weighted by GPU type."""

    path: str
    is_project: bool
    share: float  # of the whole cluster
    allocated: float
    used: float
    promised: float  # minimum runtime granted or reserved, and not yet run
    standing: float  # the number that siblings are sorted by; lowest goes first; infinite with no share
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


def budgets(ledger: Ledger, jobs: Iterable[Job], now: float) -> list[BudgetView]:
    gpus: Counter[tuple[str, str]] = Counter()
    for job in jobs:
        if job.state is not JobState.HELD:
            kind = "queued" if job.run is None else "funded" if job.min_runtime else "free"
            for budget in job.project.lineage:
                gpus[budget.path, kind] += job.form.gpus
    at = milliseconds(now)
    return [
        BudgetView(
            path,
            is_project=not budget.children,
            share=budget.share,
            allocated=gpu_hours(ledger.allocated(budget, at)),
            used=gpu_hours(ledger.used(budget, at)),
            promised=gpu_hours(budget.promised(at)),
            standing=ledger.measure(budget, at)[0],
            funded_gpus=gpus[path, "funded"],
            free_gpus=gpus[path, "free"],
            queued_gpus=gpus[path, "queued"],
        )
        for path, budget in ledger.budgets.items()
    ]


def nodes(fleet: Fleet) -> list[NodeView]:
    return [
        NodeView(
            node.spec,
            node.state,
            idle_gpus=len(node.idle),
            jobs=tuple(run.job.id for run in node.runs),
            promised_to=tuple(claim.job.id for claim in (*node.claims, node.reservation) if claim),
        )
        for node in fleet.nodes
    ]
