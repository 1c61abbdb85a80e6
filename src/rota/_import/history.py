"""Importing a history of jobs into a scenario's folder."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from rota._errors import InputError
from rota._files.sections.budgets import DEFAULT_PROJECT
from rota._files.spreadsheet import guard_cell
from rota._files.values import parse_name
from rota._import import recorded
from rota._import.agreement import LEFT_OUT, make_jobs_agree
from rota._import.clock import Clock
from rota._import.findings import Findings
from rota._import.folder import JOBS, Folder
from rota._import.guesses import gpu_hours_by_project, put_budgets_by_use, put_nodes_by_use
from rota._import.job_rows import COLUMNS, write_rows, write_seconds
from rota._import.past_jobs import PastJob, Source
from rota._import.placing_faults import place_faults
from rota._import.placing_nodes import guess_nodes_from_topology
from rota._import.selection import Selection, select
from rota._model.settings import PolicySettings
from rota._model.units import format_duration

_UNKNOWN_USER = "unknown"
_READING = 0.75  # of the time that an import takes
_JOBS_BETWEEN_REPORTS = 4096


@dataclass(frozen=True, slots=True)
class Terms:
    """What a history does not say."""

    min_runtime: float | None = None  # None: the job's own, or else its time limit
    resumable: bool | None = None
    cluster_gpus: int = 0


def import_history(
    folder: Folder, source: Source, read: Callable[[Source], Iterable[PastJob]], selection: Selection, terms: Terms
) -> None:
    for name in (JOBS, recorded.RECORDED, LEFT_OUT):
        folder.check_file(name)
    if terms.cluster_gpus and ("topology" in folder.manifest.facts or not folder.may_guess("nodes")):
        raise InputError(f"--gpus: {folder.path} already has nodes of its own. Leave it out, or use another --out.")
    if source.timezone is None and folder.manifest.clock and folder.manifest.clock.timezone != "UTC":
        source.timezone = folder.manifest.clock.timezone
    if report := source.on_progress:
        source.on_progress = lambda done: report(done * _READING)
    jobs = select(read(source), source, selection)
    if not jobs:
        raise InputError(_why_none(source))
    first = jobs[0].submit or 0.0
    # A trace without dates keeps its own clock, which its log of faults would share.
    shift = 0.0 if source.origin is None else first
    clock = Clock(None if source.origin is None else source.origin + shift, source.timezone or "UTC")
    folder.manifest.clock = clock
    _fill_in_names(jobs, folder.findings)
    folder.manifest.facts["jobs"] = {"source": str(source.path), "gpu_hours": gpu_hours_by_project(jobs)}
    _describe(folder, jobs, f"{clock.write(first - shift)} to {clock.write((jobs[-1].submit or 0) - shift)}")
    _guess_cluster(folder, jobs, source, selection, terms)
    _write_jobs(folder, jobs, shift, terms, report)
    del jobs
    guess_nodes_from_topology(folder)
    place_faults(folder)
    make_jobs_agree(folder)


def _why_none(source: Source) -> str:
    skipped = [
        f"{entry.count:,} skipped: {entry.reason}" + (f" (see {entry.flag})." if entry.flag else ".")
        for entry in source.findings.skipped
    ]
    return "\n".join([f"{source.path} has no job to replay.", *skipped, *source.findings.notes])


def _fill_in_names(jobs: Sequence[PastJob], findings: Findings) -> None:
    @cache
    def tidy(project: str) -> str:
        return "/".join(parse_name(part) for part in project.split("/") if part.strip()) or DEFAULT_PROJECT

    if count := sum(not job.project for job in jobs):
        findings.assume(f"Jobs with no project ({count:,}) are in one called '{DEFAULT_PROJECT}'.")
    if count := sum(not job.user for job in jobs):
        findings.assume(f"Jobs with no user ({count:,}) belong to one called '{_UNKNOWN_USER}'.")
    for job in jobs:
        job.project, job.user = tidy(job.project), job.user or _UNKNOWN_USER


def _describe(folder: Folder, jobs: Sequence[PastJob], period: str) -> None:
    hours = folder.manifest.facts["jobs"]["gpu_hours"]
    findings = folder.findings
    findings.read = {
        "jobs": len(jobs),
        "projects": len(hours),
        "users": len({job.user for job in jobs}),
        "GPU-hours": round(sum(hours.values())),
        "recorded starts": sum(job.start is not None for job in jobs),
    }
    findings.notes.append(f"The jobs arrive from {period}.")
    findings.assume("A job needs the time that it ran, however it ended, on GPUs of any type. Memory is not counted.")


def _guess_cluster(folder: Folder, jobs: Sequence[PastJob], source: Source, selection: Selection, terms: Terms) -> None:
    if terms.cluster_gpus:
        put_nodes_by_use(folder, jobs, terms.cluster_gpus, selection.gpus_per_node, "the size given")
    elif folder.may_guess("nodes"):
        stated = -(-source.processors // (selection.cpus_per_gpu or 1))
        put_nodes_by_use(folder, jobs, stated, selection.gpus_per_node, "the size that the trace states")
    if folder.may_guess("budgets"):
        put_budgets_by_use(folder, guessed=True)


def _write_jobs(
    folder: Folder, jobs: Sequence[PastJob], shift: float, terms: Terms, report: Callable[[float], None] | None
) -> None:
    policy = folder.cluster().policy
    _explain_terms(folder.findings, jobs, terms, policy)
    guarded = cache(guard_cell)
    has_cpus = any(not job.gpus for job in jobs)

    def rows() -> Iterator[tuple[object, ...]]:
        for index, job in enumerate(jobs):
            if report and not index % _JOBS_BETWEEN_REPORTS:
                report(_READING + (1 - _READING) * index / len(jobs))
            resumable = job.resumable is not False if terms.resumable is None else terms.resumable
            # Slurm lets a job have a node without a GPU, and Rota does not.
            nodes = min(job.nodes, job.gpus or job.nodes)
            row = (
                guard_cell(job.name), write_seconds((job.submit or 0) - shift), guarded(job.project), guarded(job.user),
                job.gpus, write_seconds(job.duration), write_seconds(_min_runtime(job, terms, policy)),
                "true" if resumable else "false", nodes or "",
            )  # fmt: skip
            yield (*row, "" if job.gpus else -(-job.cpus // (nodes or 1)) or "") if has_cpus else row

    def outcomes() -> Iterator[tuple[object, ...]]:
        for job in jobs:
            start = None if job.start is None else job.start - shift
            end = None if start is None else start + (job.duration or 0)
            yield guard_cell(job.name), write_seconds(start), write_seconds(end), guarded(job.state)

    with folder.put_file(JOBS) as file:
        write_rows(file, COLUMNS if has_cpus else COLUMNS[:-1], rows())
    with folder.put_file(recorded.RECORDED) as file:
        write_rows(file, recorded.HEADER, outcomes())
    folder.remove_file(LEFT_OUT)


def _min_runtime(job: PastJob, terms: Terms, policy: PolicySettings) -> float:
    if terms.min_runtime is not None:
        return terms.min_runtime
    if job.min_runtime is not None:
        return job.min_runtime
    return min(job.limit, policy.max_min_runtime) if job.limit else policy.default_min_runtime


def _explain_terms(findings: Findings, jobs: Sequence[PastJob], terms: Terms, policy: PolicySettings) -> None:
    most, usual = format_duration(policy.max_min_runtime), format_duration(policy.default_min_runtime)
    unstated = [bool(job.limit) for job in jobs if job.min_runtime is None]
    if terms.min_runtime is not None:
        if terms.min_runtime > policy.max_min_runtime:
            raise InputError(f"--min-runtime: the most is {most}, which is policy.max_min_runtime in cluster.yaml.")
        findings.assume(f"A job's minimum runtime is {format_duration(terms.min_runtime)}.", "--min-runtime")
    elif any(unstated):
        rest = "" if all(unstated) else f", or {usual} if it had none"
        findings.assume(f"A job's minimum runtime is its time limit, {most} at most{rest}.", "--min-runtime")
    elif unstated:
        findings.assume(f"A job's minimum runtime is {usual}.", "--min-runtime")
    if terms.resumable is False:
        findings.assume("No job resumes after a preemption.", "--resume")
    elif terms.resumable or any(job.resumable is None for job in jobs):
        findings.assume("A job that is preempted resumes from a checkpoint.", "--no-resume")
