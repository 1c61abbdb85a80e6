"""`rota resubmit`: `rota run`, starting from an earlier job's request."""

import inspect
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Annotated, Any

import typer

from rota._api.arrays import JobArray
from rota._api.notices import split_words
from rota._api.request import JobRequest
from rota._api.resubmission import KeptRequest
from rota._cli.common import JobId, connect
from rota._cli.flag_groups import set_parameters
from rota._cli.jobs import arrays, run
from rota._cli.terminal import note
from rota._errors import InputError, quote, suggest
from rota._model.units import listed, listed_jobs

_FIELD_BY_FLAG = {"secret": "secrets", "label": "labels", "no_resume": "resumable", "free": "min_runtime"}
_NEVER_UNSET = ("command", "roles", "inherited_env", "code", "terminal", "detached_limit")


def resubmit(
    ctx: typer.Context,
    job_id: JobId,
    unset: Annotated[
        list[str] | None,
        typer.Option(metavar="FLAG,...", help="Drop a setting, like time-limit, after, env.NAME or label.KEY."),
    ] = None,
    same_code: Annotated[bool, typer.Option("--same-code", help="Run the earlier job's snapshot again.")] = False,
    **flags: Any,
) -> None:
    """Submit a new job like an earlier one, with any changes that `rota run` has flags for.

    It has the command, folder, settings and dependencies that the earlier one was submitted with. It has this
    shell's variables, and the code as it is now, in a new snapshot if it had one. Values given with --env are
    never kept, so give them again.

    \b
      rota resubmit 12 --gpus 8 --unset time-limit
      rota resubmit 12 -- python train.py --lr 3e-4
    """
    with connect() as client:
        found = arrays.find(client, job_id)
        kept = client.request_of(found.tasks[0].id if isinstance(found, JobArray) else found.id)
    if not isinstance(found, JobArray) and found.array:  # that task alone
        kept = replace(kept, request=replace(kept.request, array=str(found.array.index)))
    ctx.obj = Earlier(found.id, kept, split_words(unset), same_code)
    if not isinstance(found, JobArray) and found.ended_at is None:  # both would write the same checkpoints
        note(f"Job {found.id} has not ended, and a new one does not replace it. `rota cancel {found.id}` stops it.")
    run.run(ctx, **flags)


def _take_flags_of_run() -> None:
    context, job_id, *own, _ = inspect.signature(resubmit).parameters.values()
    _, command, *flags = inspect.signature(run.run).parameters.values()
    words = Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND", hidden=True)]
    parameters = [context, job_id, command.replace(annotation=words), *own, *flags]
    set_parameters(resubmit, parameters)


_take_flags_of_run()


class Earlier:
    """What `rota run` starts from in place of a command or a job file."""

    def __init__(self, job_id: int, kept: KeptRequest, unset: Sequence[str], same_code: bool) -> None:
        if kept.request.terminal:
            raise InputError(f"Job {job_id} is a terminal. Start another with `rota shell`.")
        self._id = job_id
        self._request = replace(kept.request, hold=False, code=kept.request.code if same_code else None)
        self._clean_env = kept.clean_env
        for key in unset:
            self._unset(key)
        if same_code and not self._request.snapshot:
            raise InputError(f"--same-code: there is no snapshot of job {job_id} to run again.")

    def base(self, command: Sequence[str]) -> tuple[JobRequest, bool]:
        """The request before flags, and whether it asks for a clean environment."""
        request = self._request
        if command and request.roles and all(role.command for role in request.roles):
            raise InputError(f"Each role of job {self._id} has its own command. Change those in its job file.")
        if command and request.batch:
            raise InputError(f"Job {self._id} ran a batch script. To change it, or its arguments, use `rota run`.")
        if command and command[0].lower().endswith((".yaml", ".yml")):
            raise InputError(f"{command[0]} is a job file, and a whole job by itself. Use `rota run {command[0]}`.")
        return replace(request, command=command or request.command, env={}), self._clean_env

    def completed(self, request: JobRequest, clean_env: bool) -> JobRequest:
        """Given every variable that the earlier job set. A role's are written ROLE:NAME."""
        of_roles = [f"{role.name}:{name}" for role in self._request.roles for name in role.env]
        if missing := [name for name in (*self._request.env, *of_roles) if name not in request.env]:
            raise InputError(
                f"Job {self._id} set {listed(missing)}, and Rota keeps no variable's value. Give each again, like "
                f"--env {missing[0]}=VALUE, or drop it with --unset env.{missing[0]}."
            )
        roles = [
            replace(role, env={name: request.env[f"{role.name}:{name}"] for name in role.env}) for role in request.roles
        ]
        self._describe(request, clean_env)
        return replace(request, roles=roles, env=_without(request.env, of_roles))

    def _describe(self, request: JobRequest, clean_env: bool) -> None:
        command = shlex.join(request.command) or "its roles"
        variables = "a clean environment" if clean_env else "this shell's variables"
        after = [*request.after, *request.after_any]
        waits = f" It comes after {listed_jobs(after)}." if after else ""
        waits += f" Its dependency is {request.dependency}." if request.dependency else ""
        folder = request.folder or "this folder"
        if request.snapshot:
            folder = f"{'the same' if request.code else 'a new'} snapshot of {folder}"
        note(f"Like job {self._id}: {command}, in {folder}, with {variables}.{waits}")

    def _unset(self, key: str) -> None:
        request, (flag, _, name) = self._request, key.partition(".")
        field = _FIELD_BY_FLAG.get(flag := flag.replace("-", "_"), flag)
        known = [each.name for each in fields(JobRequest) if each.name not in _NEVER_UNSET]
        if field == "clean_env":
            self._clean_env = False
        elif field not in known:
            choices = [each.replace("_", "-") for each in known]
            raise InputError(f"--unset: {quote(key)} is not a job's setting. {suggest(key, choices)}")
        elif field == "env":
            self._request = _without_variable(request, name)
        elif not name:
            self._request = replace(request, **{field: getattr(JobRequest(), field)})
        elif field == "labels":
            self._request = replace(request, labels=_without(request.labels, [name]))
        if name and self._request == request:
            raise InputError(f"--unset: job {self._id} has no {key[:80]}.")


def _without_variable(request: JobRequest, name: str) -> JobRequest:
    """Without any, if no name is given."""

    def left(variables: Mapping[str, str], prefix: str = "") -> dict[str, str]:
        return {each: "" for each in variables if name and prefix + each != name}

    roles = tuple(replace(role, env=left(role.env, f"{role.name}:")) for role in request.roles)
    return replace(request, env=left(request.env), roles=roles)


def _without(values: Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    return {name: value for name, value in values.items() if name not in names}
