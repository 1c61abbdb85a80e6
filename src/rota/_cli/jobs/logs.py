"""`rota logs`."""

from typing import TYPE_CHECKING, Annotated

import typer

from rota._api.arrays import JobArray
from rota._api.records import Job, rank_choice
from rota._cli.common import JobId, connect
from rota._cli.jobs import arrays
from rota._cli.jobs.follow import attached, copy_output, follow, note_start
from rota._cli.options import number
from rota._cli.terminal import note
from rota._errors import InputError

if TYPE_CHECKING:
    from rota._client.client import Client


def logs(
    name: JobId,
    following: Annotated[bool, typer.Option("--follow", "-f", help="Keep going until the job ends.")] = False,
    attempt: Annotated[int | None, number("Only this attempt, from 1. Default: each in turn.")] = None,
    rank: Annotated[int, number("Which of the job's nodes, from 0.")] = 0,
    role: Annotated[str | None, typer.Option(metavar="NAME", help="Count --rank within this role.")] = None,
) -> None:
    """Print a job's output, or that of each task of an array in turn."""
    with connect() as client:
        found = arrays.find(client, name)
        job = client.job(found.tasks[0].id) if isinstance(found, JobArray) else found
        if role is not None:
            rank = job.rank_of(role, rank)
        elif not 0 <= rank < job.nodes:
            raise InputError(f"--rank: job {name} has no rank {rank}. {rank_choice(job.nodes)}")
        if attempt is not None and isinstance(found, JobArray):
            raise InputError(f"--attempt: {name} is an array. Name a task, like {job.full_id}.")
        if attempt is not None and not 1 <= attempt <= len(job.attempts):
            choice = f"Its latest is {len(job.attempts)}." if job.attempts else "It has not started."
            raise InputError(f"--attempt: job {name} has no attempt {attempt}. {choice}")
        if following:
            with attached(found.id):
                if isinstance(found, JobArray):
                    arrays.follow_tasks(client, found, rank)
                elif attempt is None:
                    follow(client, job.id, rank)
                else:
                    copy_output(client.logs(job.id, attempt=attempt, rank=rank, follow=True))
        elif isinstance(found, JobArray):
            _print_logs_of_array(client, found, rank)
        else:
            _print_logs(client, job, attempt, rank)


def _print_logs(client: "Client", job: Job, attempt: int | None, rank: int) -> None:
    if not job.attempts:
        note(f"Job {job.id} has no output, as it has not started. {job.reason.text}")
    for each in job.attempts if attempt is None else [job.attempts[attempt - 1]]:
        if attempt is None and len(job.attempts) > 1:
            note_start(job, each, rank)
        copy_output(client.logs(job.id, attempt=each.number, rank=rank))


def _print_logs_of_array(client: "Client", array: JobArray, rank: int) -> None:
    started = [task for task in array.tasks if task.attempt_count]
    for task in started:
        arrays.note_task(array, task)
        _print_logs(client, client.job(task.id), None, rank)
    if unstarted := len(array.tasks) - len(started):
        note(f"Not started, and so with no output: {unstarted:,} of the tasks of array {array.id}.")
