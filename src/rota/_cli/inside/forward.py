"""`rota forward`: a port inside a job, reached from this machine."""

from typing import Annotated

import typer

from rota._api.records import rank_choice
from rota._cli import wording
from rota._cli.common import JobId, connect, id_of, whole_number
from rota._cli.options import number
from rota._cli.terminal import note
from rota._errors import AuthError, InputError

_LAST_PORT = 65535


def forward(
    job_id: JobId,
    port: Annotated[int, typer.Argument(metavar="PORT", parser=whole_number, hidden=True)],
    local_port: Annotated[int | None, number("The port to listen on. Default: a free one.")] = None,
    rank: Annotated[int | None, number("Which of the job's nodes, from 0. Default: 0.")] = None,
) -> None:
    """Reach a port inside one of your jobs, such as Jupyter's.

    It prints an address on this machine that only your account can use, follows the job across attempts and
    nodes, and ends when the job does. Ctrl-C ends it sooner, and leaves the job alone.
    """
    for each in (port, local_port):
        if each is not None and not 1 <= each <= _LAST_PORT:
            raise InputError(f"{each} is not a port. Choose from 1 to {_LAST_PORT}.")
    with connect() as client:
        job = client.job(id_of(client, job_id))
    if job.redacted:
        raise AuthError(f"Job {job_id} is {job.user}'s, and only its owner may reach into it.")
    if job.ended_at is not None:
        raise InputError(f"Job {job_id} has ended: it is {job.state}.")
    if not 0 <= (rank or 0) < job.nodes:
        raise InputError(f"--rank: job {job_id} has no rank {rank}. {rank_choice(job.nodes)}")
    from rota._client.forwarding import Forward, listen

    # Not the job's own port by default: where the job runs on this machine, it needs that itself.
    with listen(local_port or 0) as listener:
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        note(f"That address leads to port {port} of job {job_id}. Ctrl-C closes it.")
        note(wording.verdict(Forward(listener, job, rank or 0, port, note).run()))
