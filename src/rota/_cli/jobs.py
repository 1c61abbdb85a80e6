"""The commands that look at one job, or wait for it."""

from typing import Annotated

import typer

from rota._api.records import rank_choice
from rota._cli import failure_views, job_views
from rota._cli.common import AsJson, JobId, connect, whole_number
from rota._cli.follow import attached, copy_output, follow, note_start, note_verdict
from rota._cli.terminal import note, print_json
from rota._errors import InputError


def show(job_id: JobId, as_json: AsJson = False) -> None:
    """Show a job, its terms and each of its attempts."""
    with connect() as client:
        job = client.job(job_id)
        if as_json:
            print_json(job)
        else:
            job_views.print_job(job)
            failure_views.print_last_lines(client, job)


def logs(
    job_id: JobId,
    following: Annotated[bool, typer.Option("--follow", "-f", help="Keep going until the job ends.")] = False,
    attempt: Annotated[
        int | None,
        typer.Option(metavar="N", parser=whole_number, help="Only this attempt, from 1. Default: each in turn."),
    ] = None,
    rank: Annotated[int, typer.Option(metavar="N", parser=whole_number, help="Which of the job's nodes, from 0.")] = 0,
    role: Annotated[str | None, typer.Option(metavar="NAME", help="Count --rank within this role.")] = None,
) -> None:
    """Print a job's output."""
    with connect() as client:
        job = client.job(job_id)
        if role is not None:
            rank = job.rank_of(role, rank)
        elif not 0 <= rank < job.nodes:
            raise InputError(f"--rank: job {job_id} has no rank {rank}. {rank_choice(job.nodes)}")
        if attempt is not None and not 1 <= attempt <= len(job.attempts):
            choice = f"Its latest is {len(job.attempts)}." if job.attempts else "It has not started."
            raise InputError(f"--attempt: job {job_id} has no attempt {attempt}. {choice}")
        if following:
            with attached(job_id):
                if attempt is None:
                    follow(client, job_id, rank)
                else:
                    copy_output(client.logs(job_id, attempt=attempt, rank=rank, follow=True))
            return
        if not job.attempts:
            note(f"Job {job_id} has no output, as it has not started. {job.reason.text}")
        for each in job.attempts if attempt is None else [job.attempts[attempt - 1]]:
            if attempt is None and len(job.attempts) > 1:
                note_start(job, each, rank)
            copy_output(client.logs(job_id, attempt=each.number, rank=rank))


def wait(job_id: JobId, as_json: AsJson = False) -> None:
    """Wait for a job to end, and exit as it did."""
    with connect() as client, attached(job_id):
        job = client.wait(job_id)
    note_verdict(job)
    if as_json:
        print_json(job)
    raise typer.Exit(job.exit_code or 0)


def why(job_id: JobId, as_json: AsJson = False) -> None:
    """Say why a job waits or was stopped, when it will start, and what would start it sooner."""
    with connect() as client:
        explanation = client.why(job_id)
    if as_json:
        print_json(explanation)
    else:
        job_views.print_explanation(explanation)
