"""A Slurm batch script, and what its #SBATCH lines ask for that only the cluster can turn into a job's size."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from rota._api.texts import LONGEST_PATH, check_text
from rota._errors import InputError

LONGEST_SCRIPT = 512 * 1024  # bytes
LARGEST_COUNT = 10_000_000
LONGEST_WARNING = 65_535  # seconds, as in Slurm
_MOST_VARIABLES = 32


@dataclass(frozen=True, slots=True)
class Batch:
    """Where the request itself gives nodes, GPUs, CPUs, memory or a placement, that wins over what is here."""

    script: str = field(repr=False)
    account: str | None = None
    nodes: int | None = None
    tasks: int | None = None
    tasks_per_node: int | None = None
    tasks_per_gpu: int | None = None
    gpus: int | None = None
    gpus_per_node: int | None = None
    gpus_per_task: int | None = None
    gpu_type: str | None = None  # in any case
    cpus_per_task: int | None = None
    cpus_per_gpu: int | None = None
    least_cpus: int | None = None
    memory: int | None = None  # bytes for each node; 0 is all of it
    memory_per_cpu: int | None = None
    memory_per_gpu: int | None = None
    exclusive: bool = False
    constraint: str | None = None
    node_list: str | None = None
    segment: int | None = None
    one_switch: bool = False
    switch_wait: int | None = None
    output: str | None = None  # this and the next two are patterns
    error: str | None = None
    input: str | None = None
    append: bool | None = None  # by default, on every attempt but the first
    warning: int | None = None  # seconds between the request's signal and SIGTERM; None if it asked for no signal
    warn_shell: bool = False  # that signal goes to the script, and not to its tasks
    variables: Mapping[str, str] = field(default_factory=dict)  # of Slurm's

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}


def check_batch(batch: Batch) -> None:
    check_text("The script", batch.script, LONGEST_SCRIPT)
    texts = (batch.account, batch.gpu_type, batch.constraint, batch.node_list, batch.output, batch.error, batch.input)
    for text in (*texts, *batch.variables, *batch.variables.values()):
        check_text("An option of the script", text or "", LONGEST_PATH)
    if len(batch.variables) > _MOST_VARIABLES or not all(map(_is_slurms, batch.variables)):
        raise InputError(f"A script can be given {_MOST_VARIABLES} variables of its own, all named SLURM_*.")
    counts = (
        *(batch.nodes, batch.tasks, batch.tasks_per_node, batch.tasks_per_gpu, batch.segment),
        *(batch.gpus, batch.gpus_per_node, batch.gpus_per_task),
        *(batch.cpus_per_task, batch.cpus_per_gpu, batch.least_cpus),
    )
    if not all(count is None or 1 <= count <= LARGEST_COUNT for count in counts):
        raise InputError(f"A script's counts of nodes, tasks, GPUs and CPUs must be from 1 to {LARGEST_COUNT:,}.")
    amounts = (batch.memory, batch.memory_per_cpu, batch.memory_per_gpu, batch.switch_wait)
    if not all(0 <= (amount or 0) < 2**63 for amount in amounts):
        raise InputError("A script's memory, or its wait for a switch, is out of range.")
    if not 0 <= (batch.warning or 0) <= LONGEST_WARNING:
        raise InputError(f"A script's signal can come {LONGEST_WARNING:,} seconds before its end at most.")


def _is_slurms(name: str) -> bool:
    return name.startswith("SLURM_") and name.isidentifier()
