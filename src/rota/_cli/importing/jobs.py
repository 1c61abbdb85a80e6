"""The commands that import a history of jobs."""

import gc
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rota._cli.common import AsJson, parsed
from rota._cli.importing.common import DEFAULT_OUT, Force, Out, Source, Timezone, print_findings
from rota._cli.progress import progress_bar
from rota._model.units import parse_duration

if TYPE_CHECKING:
    from rota._import import past_jobs


def _text(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


Since = Annotated[str | None, _text("WHEN", "Only jobs submitted from this date, or this long after the first.")]
Until = Annotated[str | None, _text("WHEN", "Only jobs submitted before this date, or this long after the first.")]
MinRuntime = Annotated[str | None, _text("TIME", "For every job. Default: its time limit, 8h at most, or 1h.")]
Resume = Annotated[
    bool | None, typer.Option("--resume/--no-resume", help="Whether preempted jobs resume. Default: yes.")
]
Gpus = Annotated[str | None, _text("N", "The size of the cluster. Default: the most in use at once.")]
GpusPerNode = Annotated[str | None, _text("N", "GPUs in a node. If none are recorded, jobs take whole nodes.")]
CpusPerGpu = Annotated[str | None, _text("N", "Count a GPU for every N processors that a job had.")]
CpuJobs = Annotated[bool, typer.Option("--cpu-jobs", help="Keep the jobs that used no GPU.")]
Running = Annotated[str | None, _text("keep|skip", "Jobs that had not ended. Default: keep all but runaways.")]


def sacct(
    file: Source,
    out: Out = DEFAULT_OUT,
    since: Since = None,
    until: Until = None,
    partition: Annotated[list[str] | None, _text("NAME", "Only this partition's jobs. May be repeated.")] = None,
    project_from: Annotated[str | None, _text("FIELD", "account (the default), user, group, partition or qos.")] = None,
    from_submit: Annotated[bool, typer.Option("--from-submit", help="Jobs arrive at Submit, not Eligible.")] = False,
    min_runtime: MinRuntime = None,
    resume: Resume = None,
    gpus: Gpus = None,
    gpus_per_node: GpusPerNode = None,
    cpus_per_gpu: CpusPerGpu = None,
    cpu_jobs: CpuJobs = False,
    running: Running = None,
    timezone: Timezone = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Import jobs from sacct's output, parsable or JSON."""
    from rota._files.values import one_of
    from rota._import.sacct import read_sacct
    from rota._import.slurm_jobs import SlurmOptions

    fields = {name: name for name in ("account", "user", "group", "partition", "qos")}
    field = parsed("--project-from", project_from, one_of(fields, "field to take projects from"))
    partitions = {name.strip() for names in partition or () for name in names.split(",")}
    _import(
        partial(read_sacct, options=SlurmOptions(field or "account", partitions, not from_submit)), file, out,
        since=since, until=until, min_runtime=min_runtime, resume=resume, gpus=gpus, gpus_per_node=gpus_per_node,
        cpus_per_gpu=cpus_per_gpu, cpu_jobs=cpu_jobs, running=running, timezone=timezone, force=force, as_json=as_json,
    )  # fmt: skip


def swf(
    file: Source,
    out: Out = DEFAULT_OUT,
    since: Since = None,
    until: Until = None,
    min_runtime: MinRuntime = None,
    resume: Resume = None,
    gpus: Gpus = None,
    gpus_per_node: GpusPerNode = None,
    cpus_per_gpu: CpusPerGpu = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Import jobs from a trace in the Standard Workload Format."""
    from rota._import.swf import read_swf

    _import(
        read_swf, file, out, since=since, until=until, min_runtime=min_runtime, resume=resume, gpus=gpus,
        gpus_per_node=gpus_per_node, cpus_per_gpu=cpus_per_gpu or "1", force=force, as_json=as_json,
    )  # fmt: skip


def csv(
    file: Source,
    out: Out = DEFAULT_OUT,
    mapped: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="FIELD=COLUMN", help="Like gpus=cards or duration=took:m. May be repeated."),
    ] = None,
    since: Since = None,
    until: Until = None,
    min_runtime: MinRuntime = None,
    resume: Resume = None,
    gpus: Gpus = None,
    gpus_per_node: GpusPerNode = None,
    cpus_per_gpu: CpusPerGpu = None,
    cpu_jobs: CpuJobs = False,
    running: Running = None,
    timezone: Timezone = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Import jobs from any table that has a row for each."""
    from rota._import.job_table import parse_mapping, read_job_table

    _import(
        partial(read_job_table, columns=parse_mapping(mapped or ())), file, out,
        since=since, until=until, min_runtime=min_runtime, resume=resume, gpus=gpus, gpus_per_node=gpus_per_node,
        cpus_per_gpu=cpus_per_gpu, cpu_jobs=cpu_jobs, running=running, timezone=timezone, force=force, as_json=as_json,
    )  # fmt: skip


def _import(
    read: "Callable[[past_jobs.Source], Iterable[past_jobs.PastJob]]", file: Path, out: Path, *,
    since: str | None, until: str | None, min_runtime: str | None, resume: bool | None, gpus: str | None,
    gpus_per_node: str | None, cpus_per_gpu: str | None, force: bool, as_json: bool,
    cpu_jobs: bool = False, running: str | None = None, timezone: str | None = None,
) -> None:  # fmt: skip
    gc.disable()  # nearly all that an import makes lives to its end, so looking for garbage only costs time
    from rota._files.nodes import MOST_GPUS_IN_NODE
    from rota._files.values import one_of, parse_integer
    from rota._import import past_jobs
    from rota._import.clock import find_zone
    from rota._import.findings import Findings
    from rota._import.folder import open_folder
    from rota._import.history import Terms, import_history
    from rota._import.selection import Selection, parse_bound

    parse_size = partial(parse_integer, least=1)
    selection = Selection(
        since=parsed("--since", since, parse_bound),
        until=parsed("--until", until, parse_bound),
        running=parsed("--running", running, one_of({"keep": "keep", "skip": "skip"}, "choice")) or "auto",
        cpu_jobs=cpu_jobs,
        cpus_per_gpu=parsed("--cpus-per-gpu", cpus_per_gpu, parse_size) or 0,
        gpus_per_node=parsed("--gpus-per-node", gpus_per_node, partial(parse_size, most=MOST_GPUS_IN_NODE)) or 0,
    )
    terms = Terms(parsed("--min-runtime", min_runtime, parse_duration), resume, parsed("--gpus", gpus, parse_size) or 0)
    parsed("--timezone", timezone, find_zone)
    findings = Findings("jobs", str(file))
    with open_folder(out, findings, force) as folder, progress_bar("Importing") as on_progress:
        import_history(folder, past_jobs.Source(file, findings, timezone, on_progress), read, selection, terms)
    print_findings(findings, as_json)
