"""`rota cancel`."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from rota._api.arrays import JobArray, JobName
from rota._api.phrases import state_phrase
from rota._api.selection import JobFilter
from rota._cli import wording
from rota._cli.common import AsJson, connect, is_agreed, job_name
from rota._cli.jobs import arrays, filters, views
from rota._cli.terminal import note, print_json
from rota._errors import InputError, RotaError
from rota._model.jobs import JobState
from rota._model.units import counted, format_duration

if TYPE_CHECKING:
    from rota._client.client import Client


def cancel(
    job_ids: Annotated[list[JobName] | None, typer.Argument(metavar="ID", parser=job_name, hidden=True)] = None,
    user: filters.Users = None,
    mine: filters.Mine = False,
    everyone: Annotated[bool, typer.Option("--everyone", help="Anybody's jobs, and not only yours.")] = False,
    project: filters.Projects = None,
    state: filters.States = None,
    name: filters.Names = None,
    label: filters.Labels = None,
    node: filters.Nodes = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what the filter would cancel.")] = False,
    as_json: AsJson = False,
) -> None:
    """Cancel jobs or arrays, by id or by a filter. One that runs gets its stop signal and its grace period.

    A filter lists what it would cancel, and asks. It takes only your own jobs, unless given --user or --everyone.
    """
    wanted = filters.filter_of(user, mine, project, state, name, label, node)
    filtered = everyone or wanted != JobFilter()
    if job_ids and (filtered or dry_run):
        raise InputError("Give ids or a filter, not both." if filtered else "--dry-run goes with a filter, not ids.")
    if not (job_ids or filtered):
        raise InputError("Say which jobs: by ID, or by a filter such as --mine or --label sweep=lr.")
    if everyone and (mine or user):
        raise InputError("--everyone cannot go with --mine or --user.")
    if filtered and not (yes or dry_run) and (as_json or not (sys.stdin.isatty() and sys.stdout.isatty())):
        raise InputError("There is nobody to ask. Add --yes to cancel the jobs, or --dry-run to list them.")
    with connect() as client:
        if job_ids:
            _cancel_named(client, job_ids, as_json)
        else:
            _cancel_matching(client, replace(wanted, mine=mine or not (everyone or user)), yes, dry_run, as_json)


def _cancel_named(client: "Client", names: list[JobName], as_json: bool) -> None:
    found = [arrays.find(client, name) for name in dict.fromkeys(names)]  # first, so a wrong id changes nothing
    jobs = [each for each in found if not isinstance(each, JobArray)]
    for array in sorted((each for each in found if isinstance(each, JobArray)), key=lambda array: -array.id):
        done = arrays.tally(client.cancel_array(array.id))
        note(done if array.unfinished else f"Nothing to do. {done}")
    # Waiting jobs go first, lest they start on the GPUs that the others give up, or as those end.
    for job in sorted(jobs, key=lambda job: (job.state in (JobState.RUNNING, JobState.STOPPING), -job.id)):
        if job.ended_at is not None:
            note(f"Nothing to do: job {job.id} {state_phrase(job.state)}.")
        elif (job := client.cancel(job.id)).ended_at is None:
            grace = format_duration(job.grace)
            note(f"Job {job.id} is stopping. It was sent {job.signal}, and has {grace} at most to exit.")
        else:
            note(wording.verdict(job))
    if as_json:
        print_json([arrays.find(client, JobName(each.id)) for each in found])


def _cancel_matching(client: "Client", wanted: JobFilter, yes: bool, dry_run: bool, as_json: bool) -> None:
    # By id, as a job that moves in the queue between two pages could be missed.
    live = [state for state in map(JobState, wanted.state or JobState) if not state.final]
    jobs = list(client.jobs(*live, where=replace(wanted, state=())))[::-1] if live else []
    if jobs and not as_json:
        views.print_list(jobs)
        sys.stdout.flush()
    if not jobs:
        whose = " of yours" if wanted.mine and not wanted.user else ""
        note(f"Nothing to do: no running or waiting job{whose} matches.")
    elif dry_run:
        note(f"That would cancel {counted(len(jobs), 'job')}. Nothing was changed.")
    elif yes or is_agreed(f"Cancel {counted(len(jobs), 'job')}?"):
        jobs = client.cancel_all([job.id for job in jobs])  # those shown, whatever has come to match since
        stopping = sum(job.state is JobState.STOPPING for job in jobs)
        cancelled = stopping + sum(job.state is JobState.CANCELLED for job in jobs)
        sentences = [
            f"Cancelled {counted(cancelled, 'job')}.",
            *[f"Still stopping, within the grace period: {stopping:,}."] * bool(stopping),
            *[f"Ended meanwhile: {len(jobs) - cancelled:,}."] * (len(jobs) > cancelled),
        ]
        note(" ".join(sentences))
    else:
        raise RotaError("Nothing was cancelled.")
    if as_json:
        print_json(jobs)
