"""Staying with a job: its output on standard output, and what happens to it on standard error."""

import errno
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

import typer

from rota._api.arrays import JobName
from rota._api.records import Attempt, Job
from rota._cli import wording
from rota._cli.signals import Left, leaving_on_signals
from rota._cli.terminal import discard_output, note
from rota._model.jobs import JobState
from rota._model.reasons import IdleGpus

if TYPE_CHECKING:
    from rota._client.client import Client

_SIGNAL_BY_ERRNO: dict[int | None, int] = {errno.EPIPE: signal.SIGPIPE, errno.EIO: signal.SIGHUP}


@contextmanager
def attached(job_id: int | JobName) -> Iterator[None]:
    """Within this, Ctrl-C, a hang-up or a closed pipe ends the command and leaves the job alone."""
    try:
        with leaving_on_signals():
            yield
    except Left as left:
        _leave(job_id, left.status)
    except OSError as error:
        if error.errno not in _SIGNAL_BY_ERRNO:
            raise
        _leave(job_id, 128 + _SIGNAL_BY_ERRNO[error.errno])


def _leave(job_id: int | JobName, status: int) -> NoReturn:
    discard_output(sys.stdout)
    try:
        note(
            f"Detached; job {job_id} was not cancelled. Reattach with `rota logs -f {job_id}`, "
            f"or stop it with `rota cancel {job_id}`."
        )
    except OSError:  # the terminal is gone
        discard_output(sys.stderr)
    raise typer.Exit(status)


def copy_output(chunks: Iterable[bytes]) -> None:
    for chunk in chunks:
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()


def follow(client: "Client", job_id: int, rank: int = 0) -> Job:
    """Show one rank's output in every attempt, until the job has ended for good."""
    shown = closed = 0
    last_wait = None
    warned: set[str] = set()
    for job in client.watch(job_id):
        for attempt in job.attempts[closed:]:
            if attempt.number > shown:
                if last_wait or attempt.number > 1 or job.nodes > 1:
                    note_start(job, attempt, rank)
                if attempt is job.attempts[-1]:
                    _note_warnings(job, warned)
                copy_output(client.logs(job_id, attempt=attempt.number, rank=rank, follow=True))
                shown, last_wait = attempt.number, None
            if attempt.ended_at is None:
                break
            closed = attempt.number
            if closed < len(job.attempts) or job.ended_at is None:
                note(f"Attempt {closed} ended. {wording.attempt_end(attempt)}")
        _note_warnings(job, warned)
        if job.state in (JobState.HELD, JobState.QUEUED) and job.reason.kind != last_wait:
            more = "" if last_wait or job.promised_start else f" `rota why {job_id}` says when it should start."
            note(f"Job {job_id} is {job.state}. {job.reason.text}{more}")
            last_wait = job.reason.kind
    note_verdict(job, rank)
    return job


def _note_warnings(job: Job, warned: set[str]) -> None:
    for warning in job.warnings:
        key = warning.kind if warning.kind == IdleGpus.kind else warning.text  # its figures grow with every sample
        if key not in warned:
            warned.add(key)
            note(f"Warning: {warning.text}")


def note_start(job: Job, attempt: Attempt, rank: int) -> None:
    role = f" ({attempt.ranks[rank].role})" if job.role_names else ""
    whose = [f"This is the output of rank {rank}{role}."] if job.nodes > 1 else []
    note(" ".join([f"Attempt {attempt.number} started on {wording.placement(attempt)}.", *attempt.unmet, *whose]))


def note_verdict(job: Job, rank_shown: int | None = None) -> None:
    failed = job.attempts[-1].failed_rank if job.attempts and job.state is JobState.FAILED else None
    look = f" See `rota logs {job.id}{f' --rank {failed}' if failed else ''}`."
    note(wording.verdict(job) + (look if failed not in (None, rank_shown) else ""))
