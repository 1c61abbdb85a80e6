"""`rota shell` and `rota attach`: a job that is a terminal."""

import errno
import os
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from rota._api.records import Job
from rota._api.request import JobRequest, check_request
from rota._cli import wording
from rota._cli.common import JobId, connect, id_of, parsed
from rota._cli.jobs.run import parse_variable, protection_asked
from rota._cli.options import number, option
from rota._cli.server.personal import ensure_personal_server
from rota._cli.signals import Left, leaving_on_signals
from rota._cli.terminal import discard_output, note
from rota._errors import AuthError, InputError
from rota._model.jobs import JobState
from rota._model.units import format_duration, parse_duration, parse_memory

if TYPE_CHECKING:
    from rota._client.client import Client


def shell(
    command: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND", hidden=True)] = None,
    project: Annotated[str | None, option("PATH", "The project that pays. Default: ROTA_PROJECT.")] = None,
    gpus: Annotated[int | None, number("GPUs, all on one node. Default: 1, if there are any.")] = None,
    gpu_type: Annotated[str | None, option("TYPE", "Only this type of GPU, such as H100.")] = None,
    slices: Annotated[int | None, number("Part of one GPU: a MIG instance of this many slices.")] = None,
    gpu_memory: Annotated[str | None, option("SIZE", "The smallest MIG instance with this much, like 20G.")] = None,
    cpus: Annotated[int | None, number("CPUs, set aside and enforced.")] = None,
    memory: Annotated[str | None, option("SIZE", "Memory, such as 64G; likewise.")] = None,
    min_runtime: Annotated[
        str | None, option("TIME", "How long it is safe from preemption. Default: the most that is express.")
    ] = None,
    free: Annotated[bool, typer.Option("--free", help="Never charged, never safe, and not express.")] = False,
    time_limit: Annotated[str | None, option("TIME", "Stop it after this long.")] = None,
    detached_limit: Annotated[str | None, option("TIME", "End it once detached this long. Default: 30m.")] = None,
    grace: Annotated[str | None, option("TIME", "The warning before it is stopped. Default: 1m.")] = None,
    env: Annotated[list[str] | None, option("NAME[=VALUE]", "Set a variable.", "--env", "-e")] = None,
    clean_env: Annotated[bool, typer.Option("--clean-env", help="Do not inherit this shell's variables.")] = False,
    secret: Annotated[list[str] | None, option("NAME", "Give it a secret of yours, as a variable.")] = None,
    image: Annotated[str | None, option("IMAGE", "Run it in this container image.")] = None,
    exclude: Annotated[list[str] | None, option("NODE,...", "Keep it off these nodes.")] = None,
    name: Annotated[str | None, option("TEXT", "What lists call it.")] = None,
) -> None:
    """Get a terminal with GPUs, through the express lane.

    It runs your $SHELL, or the command, in this folder, and exits as that does. Ctrl-] then d detaches. That, or
    a dropped connection, leaves it running for `rota attach`.

    \b
      rota shell --gpus 1
      rota shell --gpus 2 --min-runtime 2h -- ipython
    """
    request = JobRequest(
        command or ["bash" if image else os.environ.get("SHELL") or "/bin/sh"],
        name=name if command or name is not None else "shell",
        project=project,
        gpus=gpus,
        gpu_type=gpu_type,
        slices=slices,
        gpu_memory=parsed("--gpu-memory", gpu_memory, parse_memory),
        cpus=cpus,
        memory=parsed("--memory", memory, parse_memory),
        min_runtime=protection_asked(min_runtime, free),
        time_limit=parsed("--time-limit", time_limit, parse_duration),
        grace=parsed("--grace", grace, parse_duration),
        env=dict(map(parse_variable, env or ())),
        secrets=secret or (),
        image=image,
        exclude=exclude or (),
        terminal=True,
        detached_limit=parsed("--detached-limit", detached_limit, parse_duration),
    )
    check_request(request)
    require_terminal("rota shell", "rota run -- COMMAND")
    ensure_personal_server()
    with connect() as client:
        _stay_with(client, client.submit(request, clean_env=clean_env), is_new=True)


def attach(job_id: JobId) -> None:
    """Return to a shell of yours, with its recent screen. Ctrl-] then d detaches."""
    require_terminal("rota attach", f"rota logs {job_id}")
    with connect() as client:
        job = client.job(id_of(client, job_id))
        if job.redacted:
            raise AuthError(f"Job {job_id} is {job.user}'s, and only its owner may attach to it.")
        if not job.terminal:
            raise InputError(
                f"Job {job_id} is not a shell. For its output, use `rota logs -f {job_id}`; "
                f"for a terminal inside it, `rota exec -t {job_id} -- bash`."
            )
        if job.ended_at is not None:
            raise InputError(f"{wording.verdict(job)} `rota logs {job_id}` has what its terminal showed.")
        _stay_with(client, job, is_new=False)


def require_terminal(command: str, otherwise: str) -> None:
    if not os.isatty(0):
        raise InputError(f"`{command}` needs a terminal, and its input is not one. Use `{otherwise}`, or `ssh -t`.")


def _stay_with(client: "Client", job: Job, *, is_new: bool) -> NoReturn:
    from rota._cli.inside.console import Console

    has_started = False
    try:
        with leaving_on_signals():
            if is_new:
                note(f"Job {job.id}: {wording.size(job)}, project {job.project}. {_terms(job)}")
            job, status = _wait_for_start(client, job, is_new), None
            if job.ended_at is None:
                note(f"Job {job.id} is on {wording.placement(job.attempts[-1])}. Ctrl-] then d detaches.")
                has_started, console = True, Console(job)
                status, job = console.run(), console.tracker.job
    except Left as left:
        _leave(client, job.id, left.status, cancel=is_new and not has_started)
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        _leave(client, job.id, 128 + signal.SIGHUP, cancel=is_new and not has_started)
    note(wording.verdict(job) if status is None else f"Job {job.id} has ended.")
    raise typer.Exit((job.exit_code or 0) if status is None else status)


def _terms(job: Job) -> str:
    if job.min_runtime:
        return f"Protected for {format_duration(job.min_runtime)}; then it may be preempted, and is not resumed."
    return "Free, so it is never charged and may be preempted at any time."


def _wait_for_start(client: "Client", job: Job, is_new: bool) -> Job:
    said = None
    for now in client.watch(job.id):
        if now.state not in (JobState.HELD, JobState.QUEUED):
            return now
        if now.reason.kind != said:
            more = f" `rota why {job.id}` says more.{' Ctrl-C cancels it.' * is_new}" if said is None else ""
            note(f"Job {job.id} is {now.state}. {now.reason.text}{more}")
            said = now.reason.kind
    return job


def _leave(client: "Client", job_id: int, status: int, *, cancel: bool) -> NoReturn:
    if cancel:  # nobody would be there when it started
        client.cancel(job_id)
    try:
        note(
            f"Job {job_id} was cancelled."
            if cancel
            else f"Detached; job {job_id} keeps its GPUs until its --detached-limit. "
            f"Return with `rota attach {job_id}`, or end it with `rota cancel {job_id}`."
        )
    except OSError:  # the terminal is gone
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                discard_output(stream)
    raise typer.Exit(status)
