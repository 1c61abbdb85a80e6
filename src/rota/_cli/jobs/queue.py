"""`rota queue`."""

from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from rota._api.records import JobSummary
from rota._api.selection import JobFilter
from rota._cli.common import AsJson, connect, whole_number
from rota._cli.jobs import filters, views
from rota._cli.options import number
from rota._cli.terminal import note, print_json
from rota._errors import InputError
from rota._model.jobs import JobState

if TYPE_CHECKING:
    from rota._client.client import Client

_DEFAULT_LIMIT = 500


def queue(
    every: Annotated[bool, typer.Option("--all", "-a", help="Also list the jobs that have ended.")] = False,
    user: filters.Users = None,
    mine: filters.Mine = False,
    project: filters.Projects = None,
    state: filters.States = None,
    name: filters.Names = None,
    label: filters.Labels = None,
    node: filters.Nodes = None,
    array: Annotated[
        int | None,
        typer.Option(metavar="ID", parser=whole_number, help="Only this array's tasks, each on a row of its own."),
    ] = None,
    limit: Annotated[int | None, number("The most ended jobs to list; 0 for all. Default: 500.")] = None,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Keep the list up to date, until Ctrl-C.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the running jobs, then the waiting ones in order, then any that have ended, newest first."""
    wanted = filters.filter_of(user, mine, project, state, name, label, node)
    wanted = replace(wanted, array=() if array is None else (array,))
    if limit is not None and limit < 0:
        raise InputError("--limit must be 0 or more.")
    # Naming a final state, or a limit, is asking for ended jobs.
    states = map(JobState, wanted.state or (JobState if every or limit is not None else ()))
    final = tuple(state for state in states if state.final)
    ended = replace(wanted, state=final) if final else None
    if watch and as_json:
        raise InputError("--watch draws on a terminal, so it cannot go with --json.")
    with connect() as client:
        if watch:
            from rota._cli.jobs.live_queue import watch_queue

            watch_queue(client, wanted, ended)
        else:
            _list(client, wanted, ended, _DEFAULT_LIMIT if limit is None else min(limit, 2**31), as_json)


def _list(client: "Client", wanted: JobFilter, ended: JobFilter | None, limit: int, as_json: bool) -> None:
    jobs = client.queue(wanted)
    past: list[JobSummary] = list(islice(client.jobs(where=ended), limit + 1 if limit else None)) if ended else []
    jobs = list({job.id: job for job in (*jobs, *past[: limit or None])}.values())
    server = client.server()
    if as_json:
        print_json(jobs)
    elif jobs:
        views.print_list(jobs, fold=not wanted.array)
    else:
        where = " on the emulated cluster" if server.emulated else ""
        what = "has been submitted" if ended else "is running or waiting"
        if wanted != JobFilter():
            what = "matches" if ended else f"that matches {what}"
        note(f"No job {what}{where}.{'' if ended else ' `rota queue --all` lists those that have ended.'}")
    if server.paused:
        note(server.paused.text)
    if 0 < limit < len(past):
        note(f"Of the jobs that have ended, only the newest {limit:,} are listed. `--limit 0` lists them all.")
