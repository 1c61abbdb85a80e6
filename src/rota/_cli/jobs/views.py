"""Jobs laid out for people: as a list, in full, and with the reasons for their state."""

import shlex
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rota._api.arrays import write_indexes
from rota._api.phrases import cause
from rota._api.records import Attempt, Explanation, Job, JobSummary
from rota._cli import wording
from rota._cli.jobs import code_views, failure_views, gang_views, order_views
from rota._cli.terminal import Cell, Style, Styled, print_fields, print_line, print_paragraph, print_table, shortened
from rota._model.jobs import JobState
from rota._model.units import format_duration, listed_jobs

_WIDEST_NAME = 28
_WIDEST_RULES = 32
_WIDEST_INDEXES = 16


def print_list(jobs: Sequence[JobSummary], *, fold: bool = True) -> None:
    """With `fold`, an array's like tasks share a row, unless they run."""
    now, any_rules = time.time(), any(map(wording.rules, jobs))
    rows: list[Sequence[Cell]] = [
        (
            name,
            shortened(job.name, _WIDEST_NAME),
            job.project,
            job.user,
            wording.brief_size(job),
            *[shortened(wording.rules(job), _WIDEST_RULES)] * any_rules,
            wording.styled_state(job.state),
            format_duration(max(0, round(now - job.since))),
            Styled(f"(!) {job.reason.text}", Style.YELLOW) if job.warnings else Styled(job.reason.text, Style.DIM),
        )
        for name, job in (_folded(jobs) if fold else [(job.full_id, job) for job in jobs])
    ]
    headings = [">ID", "NAME", "PROJECT", "USER", ">GPUS", *["PLACEMENT"] * any_rules, "STATE", ">FOR", "WHY"]
    print_table(headings, rows, clip=True)
    if warned := [job.id for job in jobs if job.warnings]:
        print_line(f"(!) `rota show` has a warning for {listed_jobs(warned)}.", Style.YELLOW)
    if emulated := [job.id for job in jobs if job.emulated]:
        some = f"Emulated, on pretend nodes and GPUs: {listed_jobs(emulated)}."
        print_line(wording.EMULATED_NOTICE if len(emulated) == len(jobs) else some, Style.DIM)


def _folded(jobs: Sequence[JobSummary]) -> Iterator[tuple[str, JobSummary]]:
    """The name of each row, and the first of its jobs."""
    rows: dict[object, list[JobSummary]] = defaultdict(list)
    for job in jobs:
        folds = not job.warnings and job.state not in (JobState.RUNNING, JobState.STOPPING)
        rows[(job.array.id, job.state, job.reason.kind) if job.array and folds else job.id].append(job)
    for first, *others in rows.values():
        if first.array and others:
            indexes = write_indexes(sorted(job.array.index for job in (first, *others) if job.array))
            brief = indexes if len(indexes) <= _WIDEST_INDEXES else f"{len(others) + 1:,} tasks"
            yield f"{first.array.id}_[{brief}]", first
        else:
            yield first.full_id, first


def print_job(job: Job) -> None:
    print_line(f"Job {job.id}: {job.name}{' (emulated)' if job.emulated else ''}", Style.BOLD)
    state = wording.styled_state(job.state)
    print_fields(
        [
            ("State", Styled(f"{job.state}. {cause(job)}", state.style)),
            ("Task", f"{job.full_id}, one of {job.array.size:,} in array {job.array.id}" if job.array else None),
            ("Promised", f"a start by {wording.moment(job.promised_start)}" if job.promised_start else None),
            ("Project", f"{job.project}, priority {job.priority}" if job.priority else job.project),
            ("Needs", wording.size(job) if job.role_names else _needs(job)),
            ("Expects", ", ".join(f"{format_duration(each)} at size {size}" for size, each in job.slice_times.items())),
            *gang_views.rule_fields(job),
            ("Contract", wording.contract(job)),
            ("GPUs busy", _utilisation(job)),
            ("Time limit", format_duration(job.time_limit) if job.time_limit else None),
            *failure_views.watch_fields(job),
            *order_views.order_fields(job),
            ("After", _dependencies(job)),
            ("Labels", shlex.join(f"{key}={value}" for key, value in job.labels.items())),
            ("Notify", ", ".join(job.notify)),
            ("Command", None if job.role_names else shlex.join(job.command)),
            ("Folder", job.folder),
            *code_views.fields(job),
            ("Not shown", "its command and folder, as it is another user's" if job.redacted else None),
            ("Submitted", f"{wording.moment(job.submitted_at)} by {job.user}"),
            ("Ended", f"{wording.moment(job.ended_at)}, exit status {job.exit_code}" if job.ended_at else None),
        ]
    )
    for warning in job.warnings:
        print_line()
        print_paragraph(f"Warning: {warning.text}", Style.YELLOW)
    for attempt in job.attempts:
        print_line()
        _print_attempt(job, attempt)


def term_fields(job: Job) -> list[tuple[str, str | None]]:
    """What the tasks of an array have in common."""
    return [
        ("Project", job.project),
        ("Each needs", wording.size(job) if job.role_names else _needs(job)),
        ("Contract", wording.contract(job)),
        ("After", _dependencies(job)),
        ("Command", None if job.role_names else shlex.join(job.command)),
        ("Folder", job.folder),
        ("Submitted", f"{wording.moment(job.submitted_at)} by {job.user}"),
    ]


def print_explanation(explanation: Explanation) -> None:
    headline, *paragraphs = explanation.text
    print_paragraph(headline, Style.BOLD)
    for paragraph in paragraphs:
        print_paragraph(paragraph)


def _print_attempt(job: Job, attempt: Attempt) -> None:
    ran = format_duration((attempt.ended_at or time.time()) - attempt.started_at)
    status = f"{wording.outcome(attempt)} {'after' if attempt.outcome else 'for'}"
    print_line(f"Attempt {attempt.number}: {status} {ran}", Style.BOLD)
    limits = dict.fromkeys(wording.limits(rank.limits) for rank in attempt.ranks if rank.limits)
    tabulated = job.nodes > 1 or attempt.ranks[0].domains
    live_and_funded = attempt.ended_at is None and job.min_runtime
    print_fields(
        [
            ("Started", f"{wording.moment(attempt.started_at)}. {attempt.start_reason.text}"),
            ("On", None if tabulated else wording.placement(attempt)),
            *gang_views.attempt_fields(attempt),
            ("Rendezvous", attempt.rendezvous if attempt.ended_at is None and len(job.roles) == 1 else None),
            ("Limits", " ".join(limits)),
            ("Protected", f"until {wording.moment(attempt.protected_until)}" if live_and_funded else None),
            ("Forfeited", attempt.forfeit.text if attempt.forfeit else None),
            ("Signalled", wording.moment(attempt.signalled_at) if attempt.signalled_at else None),
            ("Why", wording.attempt_end(attempt)),
            *failure_views.attempt_fields(job, attempt),
            ("Charged", f"{wording.hours(attempt.charged_gpu_hours)} GPU-hours"),
        ]
    )
    if tabulated:
        gang_views.print_ranks(job, attempt)


def _utilisation(job: Job) -> str | None:
    if not (job.gpus and job.attempts):
        return None
    if job.utilisation is None:
        return "unknown: not measured"
    idle = f"; {wording.hours(job.idle_gpu_hours)} GPU-hours idle" if job.idle_gpu_hours else ""
    return f"{job.utilisation:.0%} of the time measured{idle}{' (emulated: the job stated so)' * job.emulated}"


def _needs(job: Job) -> str:
    gpus = wording.size(job) + (f", of type {job.gpu_type}" if job.gpu_type else "")
    extras = " and ".join(wording.amounts(job.cpus, job.memory))
    return f"{gpus}; {extras}{' on each node' if job.nodes > 1 else ''}" if extras else gpus


def _dependencies(job: Job) -> str:
    parts = [(job.after, "the success of"), (job.after_any, "the end of")]
    return "; ".join(filter(None, [*(f"{what} {listed_jobs(ids)}" for ids, what in parts if ids), job.dependency]))
