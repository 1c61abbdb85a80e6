"""Choosing which of a history's jobs to replay."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter

from rota._errors import InputError, quote
from rota._import.clock import find_zone, unix_time
from rota._import.findings import Findings
from rota._import.past_jobs import STILL_RUNNING, PastJob, Source
from rota._model.units import DAY, NEVER, parse_duration

Bound = datetime | float  # a date, or the time since the first job

_RUNAWAY_AFTER = 7 * DAY  # past its limit; no site's overtime is that long


@dataclass(frozen=True, slots=True)
class Selection:
    since: Bound | None = None
    until: Bound | None = None
    running: str = "auto"  # or keep, or skip
    cpu_jobs: bool = False
    cpus_per_gpu: int = 0
    gpus_per_node: int = 0


def parse_bound(text: str) -> Bound:
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        try:
            return parse_duration(text)
        except InputError:
            raise InputError(
                f"{quote(text)} is neither a date like 2026-03-01 nor a time after the first job like 7d."
            ) from None


def select(jobs: Iterable[PastJob], source: Source, selection: Selection) -> list[PastJob]:
    """In the order of submission, each with its own name."""
    kept = _one_for_each_run(
        _with_gpus(_that_ran(jobs, source.findings, selection), source, selection), source.findings
    )
    kept.sort(key=attrgetter("submit"))
    kept = _in_period(kept, source, selection)
    if running := sum(job.state in STILL_RUNNING for job in kept):
        source.findings.assume(
            f"A job that was still running needs only the time that it had had ({running:,} were).", "--running"
        )
    return kept


def _that_ran(jobs: Iterable[PastJob], findings: Findings, selection: Selection) -> Iterator[PastJob]:
    early = 0
    for job in jobs:
        is_running = job.state in STILL_RUNNING
        if job.submit is None:
            findings.skip("no time of submission", job.line, job.name)
        elif is_running and selection.running == "skip":
            findings.skip("still running", job.line, job.name, "--running")
        elif job.duration is None:
            findings.skip("no duration, or no end", job.line, job.name)
        elif job.duration <= 0:
            findings.skip("ended before they started" if job.duration else "ran for no time", job.line, job.name)
        elif is_running and selection.running == "auto" and job.duration > (job.limit or NEVER) + _RUNAWAY_AFTER:
            reason = "recorded as running over a week past their time limit, so their end was lost"
            findings.skip(reason, job.line, job.name, "--running keep")
        else:
            if job.start is not None and job.start < job.submit:
                job.submit = job.start
                early += 1
            yield job
    if early:
        findings.assume(f"A job that started before it was submitted arrives at its start ({early:,} did).")


def _with_gpus(jobs: Iterable[PastJob], source: Source, selection: Selection) -> Iterator[PastJob]:
    findings = source.findings

    def without_gpus(unsure: list[PastJob]) -> Iterator[PastJob]:
        for job in unsure:
            if job.gpus or selection.cpu_jobs:
                yield job
            else:
                findings.skip("used no GPU", job.line, job.name, "--cpu-jobs")
        unsure.clear()

    unsure: list[PastJob] = []  # until it is clear whether the history records GPUs at all
    has_gpus, per_gpu = False, selection.cpus_per_gpu
    for job in jobs:
        if per_gpu:
            job.gpus = -(-job.cpus // per_gpu)
        has_gpus = has_gpus or bool(job.gpus or per_gpu)
        if job.gpus and not unsure:
            yield job
        else:
            unsure.append(job)
            if has_gpus:
                yield from without_gpus(unsure)
    if per_gpu:
        each = f"every {per_gpu} processors" if per_gpu > 1 else "each processor"
        findings.assume(f"A job needs a GPU for {each} that it had.", "--cpus-per-gpu")
    elif unsure and selection.gpus_per_node:
        findings.assume(f"No GPUs are recorded, so a job has {selection.gpus_per_node} on each of its nodes.")
        for job in unsure:
            job.gpus = max(job.nodes, 1) * selection.gpus_per_node
    elif any(job.likely_gpus for job in unsure):
        findings.assume(
            "No GPUs are recorded, so they come from each job's command line. Those asked for in a script are missed.",
            "--gpus-per-node or --cpus-per-gpu",
        )
        for job in unsure:
            job.gpus = job.likely_gpus
    elif unsure and not selection.cpu_jobs:
        findings.notes.append(
            "No job has a GPU. If the cluster did not record them, add --gpus-per-node N or --cpus-per-gpu N."
        )
    yield from without_gpus(unsure)


def _one_for_each_run(jobs: Iterable[PastJob], findings: Findings) -> list[PastJob]:
    """A requeued job has a record for each run. Exports of periods that touch repeat a record, first unfinished."""
    by_name: dict[str, PastJob] = {}
    name_by_run: dict[tuple[str, float | None], str] = {}  # but for a job's first
    runs_by_name: dict[str, int] = {}
    for job in jobs:
        if (first := by_name.setdefault(job.name, job)) is job:
            continue
        run = (job.name, _began(job))
        if name := first.name if _began(first) == _began(job) else name_by_run.get(run):
            findings.skip("repeats of another record", job.line, job.name)
            if (job.duration or 0) > (by_name[name].duration or 0):
                job.name, by_name[name] = name, job
            continue
        while job.name in by_name:
            runs_by_name[first.name] = runs_by_name.get(first.name, 1) + 1
            job.name = f"{first.name[:240]}#{runs_by_name[first.name]}"
        by_name[job.name], name_by_run[run] = job, job.name
    if name_by_run:
        findings.assume(
            f"Each further run under one id, as after a requeue, is a job of its own, named like "
            f"{next(iter(name_by_run.values()))} ({len(name_by_run):,} are)."
        )
    return list(by_name.values())


def _began(job: PastJob) -> float | None:
    return job.submit if job.start is None else job.start


def _in_period(jobs: list[PastJob], source: Source, selection: Selection) -> list[PastJob]:
    if not jobs or (selection.since is None and selection.until is None):
        return jobs

    def moment(flag: str, bound: Bound | None, otherwise: float) -> float:
        if not isinstance(bound, datetime):
            return otherwise if bound is None else (jobs[0].submit or 0) + bound
        if source.origin is None:
            raise InputError(f"{flag}: {source.path} has no dates. Give a time after the first job, like 7d.")
        return unix_time(bound, find_zone(source.timezone or "UTC")) - source.origin

    since, until = moment("--since", selection.since, -NEVER), moment("--until", selection.until, NEVER)
    kept = []
    for job in jobs:
        if since <= (job.submit or 0) < until:
            kept.append(job)
        else:
            source.findings.skip("submitted outside the period", job.line, job.name, "--since, --until")
    return kept
