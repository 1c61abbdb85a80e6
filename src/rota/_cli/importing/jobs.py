"""The commands that import a history of jobs."""

import gc
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rota._cli.common import AsJson, parsed
from rota._cli.flag_groups import with_flag_groups
from rota._cli.importing.common import DEFAULT_OUT, File, Force, Out, Timezone, print_findings
from rota._cli.progress import progress_bar
from rota._model.units import parse_duration

if TYPE_CHECKING:
    from rota._import.past_jobs import PastJob, Source


def _text(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


@dataclass(frozen=True)
class HistoryFlags:
    since: Annotated[str | None, _text("WHEN", "Only jobs submitted from this date, or this long after the first.")] = (
        None
    )
    until: Annotated[
        str | None, _text("WHEN", "Only jobs submitted before this date, or this long after the first.")
    ] = None
    min_runtime: Annotated[str | None, _text("TIME", "For every job. Default: its time limit, 8h at most, or 1h.")] = (
        None
    )
    resume: Annotated[
        bool | None, typer.Option("--resume/--no-resume", help="Whether preempted jobs resume. Default: yes.")
    ] = None
    gpus: Annotated[str | None, _text("N", "The size of the cluster. Default: the most in use at once.")] = None
    gpus_per_node: Annotated[str | None, _text("N", "GPUs in a node. If none are recorded, jobs take whole nodes.")] = (
        None
    )
    cpus_per_gpu: Annotated[str | None, _text("N", "Count a GPU for every N processors that a job had.")] = None


@dataclass(frozen=True)
class RecordFlags:
    """For records with GPUs, dates and unfinished jobs, none of which a trace in SWF has."""

    cpu_jobs: Annotated[bool, typer.Option("--cpu-jobs", help="Keep the jobs that used no GPU.")] = False
    running: Annotated[str | None, _text("keep|skip", "Jobs that had not ended. Default: keep all but runaways.")] = (
        None
    )
    timezone: Timezone = None


@with_flag_groups
def sacct(
    file: File,
    *,
    out: Out = DEFAULT_OUT,
    partition: Annotated[list[str] | None, _text("NAME", "Only this partition's jobs. May be repeated.")] = None,
    project_from: Annotated[str | None, _text("FIELD", "account (the default), user, group, partition or qos.")] = None,
    from_submit: Annotated[bool, typer.Option("--from-submit", help="Jobs arrive at Submit, not Eligible.")] = False,
    history: HistoryFlags,
    records: RecordFlags,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Import jobs from sacct's output, parsable or JSON."""
    from rota._files.values import one_of
    from rota._import.job_readers.sacct import read_sacct
    from rota._import.job_readers.slurm_jobs import SlurmOptions

    fields = {name: name for name in ("account", "user", "group", "partition", "qos")}
    field = parsed("--project-from", project_from, one_of(fields, "field to take projects from"))
    partitions = {name.strip() for names in partition or () for name in names.split(",")}
    read = partial(read_sacct, options=SlurmOptions(field or "account", partitions, not from_submit))
    _import(read, file, out, history, records, force=force, as_json=as_json)


@with_flag_groups
def swf(
    file: File, *, out: Out = DEFAULT_OUT, history: HistoryFlags, force: Force = False, as_json: AsJson = False
) -> None:
    """Import jobs from a trace in the Standard Workload Format."""
    from rota._import.job_readers.swf import read_swf

    history = replace(history, cpus_per_gpu=history.cpus_per_gpu or "1")
    _import(read_swf, file, out, history, RecordFlags(), force=force, as_json=as_json)


@with_flag_groups
def csv(
    file: File,
    *,
    out: Out = DEFAULT_OUT,
    mapped: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="FIELD=COLUMN", help="Like gpus=cards or duration=took:m. May be repeated."),
    ] = None,
    history: HistoryFlags,
    records: RecordFlags,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Import jobs from any table that has a row for each."""
    from rota._import.job_readers.job_table import parse_mapping, read_job_table

    read = partial(read_job_table, columns=parse_mapping(mapped or ()))
    _import(read, file, out, history, records, force=force, as_json=as_json)


def _import(
    read: "Callable[[Source], Iterable[PastJob]]",
    file: Path,
    out: Path,
    history: HistoryFlags,
    records: RecordFlags,
    *,
    force: bool,
    as_json: bool,
) -> None:
    gc.disable()  # nearly all that an import makes lives to its end, so looking for garbage only costs time
    from rota._files.sections.nodes import MOST_GPUS_IN_NODE
    from rota._files.values import one_of, parse_integer
    from rota._import.clock import find_zone
    from rota._import.findings import Findings
    from rota._import.folder import open_folder
    from rota._import.history import Terms, import_history
    from rota._import.past_jobs import Source
    from rota._import.selection import Selection, parse_bound

    parse_size = partial(parse_integer, least=1)
    per_node = parsed("--gpus-per-node", history.gpus_per_node, partial(parse_size, most=MOST_GPUS_IN_NODE))
    selection = Selection(
        since=parsed("--since", history.since, parse_bound),
        until=parsed("--until", history.until, parse_bound),
        running=parsed("--running", records.running, one_of({"keep": "keep", "skip": "skip"}, "choice")) or "auto",
        cpu_jobs=records.cpu_jobs,
        cpus_per_gpu=parsed("--cpus-per-gpu", history.cpus_per_gpu, parse_size) or 0,
        gpus_per_node=per_node or 0,
    )
    terms = Terms(
        min_runtime=parsed("--min-runtime", history.min_runtime, parse_duration),
        resumable=history.resume,
        cluster_gpus=parsed("--gpus", history.gpus, parse_size) or 0,
    )
    parsed("--timezone", records.timezone, find_zone)
    findings = Findings("jobs", str(file))
    with open_folder(out, findings, force) as folder, progress_bar("Importing") as on_progress:
        import_history(folder, Source(file, findings, records.timezone, on_progress), read, selection, terms)
    print_findings(findings, as_json)
