"""The commands that hold, release, requeue, edit and protect jobs, and pause all starts."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from rota._api.arrays import JobArray, JobName
from rota._api.phrases import state_phrase
from rota._api.records import Job
from rota._cli import wording
from rota._cli.common import AsJson, JobId, connect, id_of, job_name, parsed
from rota._cli.jobs import arrays
from rota._cli.options import number, option
from rota._cli.terminal import note, print_json
from rota._errors import InputError
from rota._model.jobs import JobState
from rota._model.units import format_duration, parse_duration

if TYPE_CHECKING:
    from rota._client.client import Client

JobIds = Annotated[list[JobName], typer.Argument(metavar="ID", parser=job_name, hidden=True)]
Why = Annotated[
    str, typer.Option("--reason", "-m", metavar="TEXT", help="Why. Every user can read it.", show_default=False)
]


def hold(job_ids: JobIds, reason: Why = "", as_json: AsJson = False) -> None:
    """Keep waiting jobs from starting until `rota release`. Their waits then begin again."""
    _for_each(
        job_ids,
        lambda client, job_id: client.hold(job_id, reason),
        as_json,
        lambda client, array: client.hold_array(array, reason),
    )


def release(job_ids: JobIds, as_json: AsJson = False) -> None:
    """Let held jobs start. Only an operator may release an operator's hold."""
    _for_each(
        job_ids,
        lambda client, job_id: client.release(job_id),
        as_json,
        lambda client, array: client.release_array(array),
    )


def requeue(
    job_ids: JobIds,
    then_hold: Annotated[bool, typer.Option("--hold", help="Once stopped, wait for `rota release`.")] = False,
    as_json: AsJson = False,
) -> None:
    """Have running jobs checkpoint and go back to the queue now, even while protected. It uses no retry."""
    _for_each(job_ids, lambda client, job_id: client.requeue(job_id, hold=then_hold), as_json)


def edit(
    job_id: JobId,
    time_limit: Annotated[str | None, option("TIME", "Stop it after running this long in all.")] = None,
    no_time_limit: Annotated[bool, typer.Option("--no-time-limit", help="Take its time limit away.")] = False,
    min_runtime: Annotated[str | None, option("TIME", "How long each attempt is safe; 0s makes it free.")] = None,
    priority: Annotated[int | None, number("Higher goes first, within the project only.")] = None,
    retries: Annotated[int | None, number("Retries in all, those used included.")] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="NODE,...", help="The nodes to keep off, in place of any earlier.")
    ] = None,
    no_exclude: Annotated[bool, typer.Option("--no-exclude", help="Exclude no node.")] = False,
    gpus: Annotated[int | None, number("GPUs in all. Only before its first start.")] = None,
    nodes: Annotated[int | None, number("Nodes, likewise. Default: the fewest that hold --gpus.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change the limits of a job that waits. With a new size or minimum runtime, its wait begins again."""
    if exclude and no_exclude:
        raise InputError("--exclude cannot go with --no-exclude.")
    with connect() as client:
        job = client.edit(
            id_of(client, job_id),
            time_limit=parsed("--time-limit", time_limit, parse_duration),
            no_time_limit=no_time_limit,
            min_runtime=parsed("--min-runtime", min_runtime, parse_duration),
            priority=priority,
            retries=retries,
            exclude=[] if no_exclude else exclude or None,
            gpus=gpus,
            nodes=nodes,
        )
    note(f"Job {job.id}: {wording.size(job)}, project {job.project}. {wording.contract(job)}")
    note(_state(job))
    if as_json:
        print_json(job)


def protect(
    job_id: JobId,
    duration: Annotated[str, typer.Option("--for", metavar="TIME", help="How much more running is protected.")],
    as_json: AsJson = False,
) -> None:
    """Grant one job longer protection than the cap allows. Its project pays. For operators."""
    seconds = parsed("--for", duration, parse_duration) or 0.0
    with connect() as client:
        job = client.protect(id_of(client, job_id), seconds)
    note(f"Job {job.id} is protected for its next {format_duration(seconds)} of running. Project {job.project} pays.")
    if as_json:
        print_json(job)


def pause(reason: Why = "", as_json: AsJson = False) -> None:
    """Start no job until `rota unpause`. Running jobs carry on. For operators."""
    with connect() as client:
        server = client.pause(reason)
    note("No job will start until `rota unpause`. Running jobs carry on, and any promised starts are withdrawn.")
    if as_json:
        print_json(server)


def unpause(as_json: AsJson = False) -> None:
    """Let jobs start again after `rota pause`. For operators."""
    with connect() as client:
        was_paused, server = client.server().paused, client.unpause()
    note("Jobs may start again." if was_paused else "Nothing to do: starts were not paused.")
    if as_json:
        print_json(server)


def _for_each(
    names: list[JobName],
    order: Callable[["Client", int], Job],
    as_json: bool,
    order_array: Callable[["Client", int], JobArray] | None = None,
) -> None:
    """Stops at the first refusal, having said what was done before it."""
    jobs: list[Job | JobArray] = []
    with connect() as client:
        found = [arrays.find(client, name) for name in dict.fromkeys(names)]  # first, so a wrong id changes nothing
        for known in found:
            if isinstance(known, JobArray) and order_array:
                jobs.append(array := order_array(client, known.id))
                note(arrays.tally(array))
            else:
                jobs.append(job := order(client, known.id))
                note(_state(job))
    if as_json:
        print_json(jobs)


def _state(job: Job) -> str:
    if job.state is not JobState.STOPPING:
        return f"Job {job.id} {state_phrase(job.state)}. {job.reason.text}"
    then = f" It will then be {'held' if job.held_by else 'queued again'}." if job.resumable else ""
    return f"Job {job.id} is stopping. It was sent {job.signal}, with {format_duration(job.grace)} to exit.{then}"
