"""A scenario as the text of its files, in the form that `read_scenario` takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from rota._files.roles import RULE_KEYS, write_roles
from rota._files.settings import settings_to_dict
from rota._files.slice_times import write_slice_times
from rota._files.spreadsheet import table_text
from rota._model.scenario import Fault, SimulationSettings, TraceJob
from rota._model.units import write_memory

_JOB_COLUMNS = ("submit", "project", "user", "gpus", "duration", "min_runtime", "resumable")
_OPTIONAL_JOB_COLUMNS = (
    *("nodes", "after", "priority", "gpu_type", "cpus", "memory", "time_limit"),
    *(*RULE_KEYS, "prefer_wait", "restart_member", "roles", "slices", "gpu_memory", "slice_times"),
    "communication",
)


def cluster_text(cluster: Mapping[str, Any], settings: SimulationSettings) -> str:
    """`cluster` is as `cluster_to_dict` gives it."""
    simulation = {key: value for key, value in settings_to_dict(settings).items() if value is not None}
    return yaml.safe_dump({**cluster, "simulation": simulation}, sort_keys=False, allow_unicode=True)


def table_files(jobs: Sequence[TraceJob], faults: Sequence[Fault]) -> dict[str, str]:
    columns = [*_JOB_COLUMNS, *(name for name in _OPTIONAL_JOB_COLUMNS if any(getattr(job, name) for job in jobs))]
    job_rows = ([job.name, *[_field(job, name) for name in columns]] for job in jobs)
    files = {"jobs.csv": table_text(["id", *columns], job_rows)}
    if faults:
        fault_rows = ((fault.node, fault.start, fault.until, fault.kind) for fault in faults)
        files["faults.csv"] = table_text(["node", "from", "until", "kind"], fault_rows)
    return files


def _field(job: TraceJob, name: str) -> str | float:
    value: str | float | None = getattr(job, name)
    if name in ("memory", "gpu_memory"):
        return write_memory(getattr(job, name)) if value else ""
    if name == "slice_times":
        return write_slice_times(job.slice_times)
    if name == "roles":
        return write_roles(job.roles)
    return "" if value is None or (name in ("nodes", "group", "slices") and not value) else value
