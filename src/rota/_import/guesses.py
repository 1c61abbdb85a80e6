"""Nodes and budgets made up from the jobs, so that a history can be simulated before the real ones are imported."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from rota._errors import InputError
from rota._files.host_ranges import MOST_NODES
from rota._files.sections.budgets import MOST_BUDGETS
from rota._files.sections.nodes import MOST_GPUS_IN_NODE
from rota._import.folder import Folder
from rota._import.past_jobs import PastJob
from rota._import.placing_nodes import USUAL_GPUS
from rota._model.units import HOUR, counted

_LEAST_SHARE = 0.01


def put_nodes_by_use(folder: Folder, jobs: Sequence[PastJob], gpus: int, gpus_per_node: int, reason: str) -> None:
    """`gpus`, which `reason` explains, and `gpus_per_node` are worked out if they are 0."""
    fullest = max((-(-job.gpus // job.nodes) for job in jobs if job.nodes), default=0)
    each = gpus_per_node or min(fullest, MOST_GPUS_IN_NODE) or USUAL_GPUS
    if gpus:
        count = -(-gpus // each)
    else:
        count = max(-(-_peak(jobs) // each), max(job.nodes for job in jobs), 1)
        has_starts = any(job.start is not None for job in jobs)
        reason = "the most in use at once" if has_starts else "enough for no job to wait, as no starts are recorded"
    if count > MOST_NODES:
        raise InputError(f"The jobs need {count:,} nodes, over the limit of {MOST_NODES:,}. Set a size with --gpus.")
    names = f"node-[{1:0{len(str(count))}}-{count}]" if count > 1 else "node-1"
    folder.put_section("nodes", [{"names": names, "gpus": each}], guessed=True)
    folder.assume_nodes(
        f"The cluster is {counted(count, 'node')} of {counted(each, 'GPU')}: {reason}.",
        "--gpus, --gpus-per-node, or rota import nodes",
    )


def _peak(jobs: Sequence[PastJob]) -> int:
    def start(job: PastJob) -> float:
        return (job.submit or 0) if job.start is None else job.start

    ends: list[tuple[float, int]] = []
    held = peak = 0
    for job in sorted(jobs, key=start):
        now = start(job)
        while ends and ends[0][0] <= now:
            held -= heapq.heappop(ends)[1]
        heapq.heappush(ends, (now + (job.duration or 0), job.gpus))
        held += job.gpus
        peak = max(peak, held)
    return peak


def gpu_hours_by_project(jobs: Sequence[PastJob]) -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float)
    for job in jobs:
        seconds[job.project] += job.gpus * (job.duration or 0)
    return {project: round(total / HOUR, 4) for project, total in seconds.items()}


def put_budgets_by_use(folder: Folder, *, guessed: bool = False) -> None:
    """Give each project a share in proportion to the GPU time that its imported jobs used."""
    hours = folder.manifest.facts.get("jobs", {}).get("gpu_hours")
    if not hours:
        raise InputError(f"{folder.path} has no imported jobs to measure use by. Import them first.")
    if len(hours) > MOST_BUDGETS:
        raise InputError(f"The jobs have {len(hours):,} projects, over the limit of {MOST_BUDGETS:,}.")
    folder.put_section("budgets", _budgets(hours), guessed=guessed)
    if len(hours) > 1:
        folder.findings.assume("Budgets are in proportion to each project's past use.", "rota import budgets" * guessed)


def _budgets(hours_by_path: Mapping[str, float]) -> dict[str, Any]:
    """Shares are percentages. A project such as a/b is inside the budget a."""
    below: dict[str, dict[str, float]] = {}
    for path, hours in hours_by_path.items():
        name, _, rest = path.partition("/")
        below.setdefault(name, {})[rest] = hours
    total = sum(hours_by_path.values()) or 1
    budgets: dict[str, Any] = {}
    for name, inside in sorted(below.items(), key=lambda item: (-sum(item[1].values()), item[0])):
        budgets[name] = {"share": max(round(100 * sum(inside.values()) / total, 2), _LEAST_SHARE)}
        if any(inside):
            if "" in inside:
                inside[name] = inside.get(name, 0) + inside.pop("")
            budgets[name]["children"] = _budgets(inside)
    return budgets
