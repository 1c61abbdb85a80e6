"""The jobs that a command means, from their ids and from the flags that `squeue`, `sacct` and `scancel` share."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from rota._api.arrays import parse_array, parse_job_name
from rota._api.records import JobSummary
from rota._api.selection import JobFilter
from rota._client.client import Client
from rota._client.users import UsersClient
from rota._errors import InputError, NotFoundError, quote
from rota._model.jobs import JobState
from rota._slurm.commands.flags import Flag, Given
from rota._slurm.commands.rows import EVERY_STATE, LIVE_STATES, Cluster, Row

FILTERS = (
    Flag("user", "u", "NAMES", "Only these users' jobs."),
    Flag("me", "", "", "Only your own jobs."),
    Flag("account", "A", "NAMES", "Only jobs in these projects or budgets."),
)
_LISTED_ID = re.compile(r"(?:[^,\[\s]|\[[^\]]*\]?)+")
_TASKS = re.compile(r"([0-9]+)_\[(.*)\]")


@dataclass(frozen=True, slots=True)
class Named:
    """A job, a whole array, or some of an array's tasks."""

    written: str
    id: int
    indexes: frozenset[int] | None


def parse_names(texts: Iterable[str]) -> list[Named]:
    """From texts like 12,15_3,20_[1-4,7]."""
    names = []
    for text in texts:
        if not (listed := _LISTED_ID.findall(text)):
            raise InputError("A job's id is empty.")
        for written in listed:
            if "." in written:
                raise InputError(f"{quote(written)} names a step, and Rota keeps no record of steps. Name the job.")
            if tasks := _TASKS.fullmatch(written):
                names.append(Named(written, parse_job_name(tasks[1]).id, frozenset(parse_array(tasks[2]).indexes)))
            else:
                name = parse_job_name(written)
                names.append(Named(written, name.id, None if name.index is None else frozenset([name.index])))
    return names


def look_up(client: Client, names: Sequence[Named]) -> tuple[list[JobSummary], list[Named]]:
    """The jobs by id, and the names that match none."""
    found: dict[int, JobSummary] = {}
    unknown = []
    tasks_by_array: dict[int, list[JobSummary]] = {}
    for name in names:
        jobs: list[JobSummary] = []
        if name.indexes is None:
            with suppress(NotFoundError):
                jobs = [client.job(name.id)]
        if not jobs:
            if name.id not in tasks_by_array:
                tasks_by_array[name.id] = list(client.jobs(where=JobFilter(array=[name.id])))
            tasks = tasks_by_array[name.id]
            jobs = [job for job in tasks if job.array and (name.indexes is None or job.array.index in name.indexes)]
        found |= {job.id: job for job in jobs}
        unknown += [] if jobs else [name]
    return [found[job] for job in sorted(found)], unknown


def look_up_all(client: Client, names: Sequence[Named]) -> list[JobSummary]:
    """Raises NotFoundError if any of the names matches no job."""
    jobs, unknown = look_up(client, names)
    if unknown:
        raise invalid(unknown)
    return jobs


def invalid(names: Sequence[Named]) -> NotFoundError:
    return NotFoundError(f"Invalid job id specified: {', '.join(name.written[:40] for name in names)}")


def chosen(
    client: UsersClient, given: Given, states: frozenset[str], named: Sequence[JobSummary] | None, *, mine: bool = False
) -> Iterator[Row]:
    """Those that meet the flags, of the jobs `named` or else of all, in the order of their ids."""
    users, names, accounts = given.items("user"), given.items("name"), given.items("account")
    mine = mine or "me" in given
    if named is None:
        live = [state for state in JobState if not state.final] if states <= LIVE_STATES else []
        named = list(client.jobs(*live, where=JobFilter(user=users, mine=mine)))[::-1]
    elif users or mine:
        users += [client.whoami().user.name] if mine else []
        named = [job for job in named if job.user in users]
    cluster = Cluster(client)
    for job in named:
        in_account = not accounts or any(f"/{account}/" in f"/{job.project}/" for account in accounts)
        if in_account and (not names or job.name in names):
            row = Row(cluster, job)
            if states == EVERY_STATE or row.state in states:  # a failed job's state costs a request
                yield row
