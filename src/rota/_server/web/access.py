"""Who may use a route. Each route names its audience by taking one of these, and one that does not is closed."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Annotated, Any

from fastapi import Depends, Path
from fastapi.dependencies.models import Dependant
from starlette.requests import HTTPConnection

from rota._api import LARGEST_ID, records
from rota._api.users import AuditEntry
from rota._errors import AuthError
from rota._model.jobs import JobSpec
from rota._server.control.loop import ControlLoop
from rota._server.users.people import Bearer, ForbiddenError, People
from rota._server.web.audit import changes_nothing, commits_own_entry
from rota._server.web.gate import Visit, visit_of

JobId = Annotated[int, Path(ge=1, le=LARGEST_ID)]


async def _public() -> None:
    """The gate has its own list of what needs no token, so this alone opens nothing."""


async def _anyone(connection: HTTPConnection) -> Bearer:
    if (visit := visit_of(connection.scope)) is None:
        raise AuthError("This route needs a token.")
    return visit.bearer()


async def _operator(connection: HTTPConnection) -> Bearer:
    caller = await _anyone(connection)
    if not caller.user.operator:
        raise ForbiddenError(f"Only an operator may do that, and {caller.name} is not one. See `rota user list`.")
    return caller


async def _job_owner(connection: HTTPConnection, job_id: JobId) -> Bearer:
    caller, job = await _anyone(connection), await _job(connection, job_id)
    if job.user != caller.name:
        raise ForbiddenError(f"Job {job_id} belongs to {job.user}, and nobody else may do that.")
    return caller


async def _log_reader(connection: HTTPConnection, job_id: JobId) -> Bearer:
    caller = await _anyone(connection)
    if not caller.user.operator and (job := await _job(connection, job_id)).user != caller.name:
        raise ForbiddenError(f"Job {job_id} belongs to {job.user}. Only they and operators may read its output.")
    return caller


async def _job_keeper(connection: HTTPConnection, job_id: JobId) -> Bearer:
    caller = await _anyone(connection)
    if not caller.user.operator and not caller.keeps((job := await _job(connection, job_id)).user, job.project):
        raise ForbiddenError(
            f"Job {job_id} belongs to {job.user}. Only they, a manager of {job.project} or an operator may do that."
        )
    return caller


async def _people(connection: HTTPConnection) -> People:
    people: People = connection.app.state.people
    return people


Public = Annotated[None, Depends(_public)]
Who = Annotated[Bearer, Depends(_anyone)]  # anyone with a token
Operator = Annotated[Bearer, Depends(_operator)]
JobOwner = Annotated[Bearer, Depends(_job_owner)]  # of the path's `job_id`, and nobody else
LogReader = Annotated[Bearer, Depends(_log_reader)]  # its owner, or an operator
JobKeeper = Annotated[Bearer, Depends(_job_keeper)]  # its owner, a manager of its project, or an operator
_AUDIENCES = frozenset({_public, _anyone, _operator, _job_owner, _log_reader, _job_keeper})

Everyone = Annotated[People, Depends(_people)]  # the users; this is not an audience


async def admit(connection: HTTPConnection) -> None:
    """Runs before every route and its audience: closes one that names none, and begins the entry for a change."""
    route = connection.scope["route"]
    declared = set(_calls(route.dependant))
    if not declared & _AUDIENCES:
        raise ForbiddenError("This route does not say who may use it, so nobody may.")
    visit = visit_of(connection.scope)
    if visit and connection.scope.get("method") != "GET" and changes_nothing not in declared:
        await visit.change.begin(_entry(connection, visit, route.name), left_to_route=commits_own_entry in declared)


def as_seen_by(caller: Bearer, job: records.Job) -> records.Job:
    """Arguments and paths can hold secrets, and so can what is said of a launch that failed."""
    if caller.keeps(job.user, job.project):
        return job
    job = replace(job, code=None, secrets=())
    roles = tuple(replace(role, command=()) for role in job.roles)
    attempts = tuple(replace(attempt, detail=None) for attempt in job.attempts)
    job = replace(job, warnings=())  # they may name its files
    return replace(job, command=(), folder="", checkpoint_file=None, roles=roles, attempts=attempts, redacted=True)


async def _job(connection: HTTPConnection, job_id: int) -> JobSpec:
    control: ControlLoop = connection.app.state.control
    return await control.call(lambda controller: controller.job(job_id).spec)


def _calls(dependant: Dependant) -> Iterator[Callable[..., Any] | None]:
    for each in dependant.dependencies:
        yield each.call
        yield from _calls(each)


def _entry(connection: HTTPConnection, visit: Visit, action: str) -> AuditEntry:
    caller, address = visit.bearer(), connection.client.host if connection.client else ""
    target = " ".join(f"{name.removesuffix('_id')} {value}" for name, value in connection.path_params.items())
    return AuditEntry(0, time.time(), caller.name, caller.token.id if caller.token else None, address, action, target)
