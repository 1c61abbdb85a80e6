"""`scancel`."""

import signal
from collections.abc import Sequence

from rota._api.records import JobSummary
from rota._client.client import Client
from rota._client.users import UsersClient
from rota._errors import InputError, RotaError, quote
from rota._model.jobs import JobState
from rota._slurm.commands.choosing import FILTERS, chosen, invalid, look_up, parse_names
from rota._slurm.commands.flags import Flag, read_flags
from rota._slurm.commands.rows import LIVE_STATES, parse_states

_FLAGS = (
    *FILTERS,
    Flag("name", "n", "NAMES", "Only jobs with these names."),
    Flag("jobname", "", "NAMES", "The same."),
    Flag("state", "t", "STATES", "Only jobs in these states, such as PENDING."),
    Flag("signal", "s", "SIGNAL", "Send this to a batch job's tasks, and do not cancel it."),
    Flag("batch", "b", "", "Send the signal to the script, and not to its tasks."),
    Flag("full", "f", "", "Send the signal to both."),
    Flag("quiet", "Q", "", "Pass over ids that name no job."),
)
_CHOOSING = ("user", "me", "account", "name", "state")
_SENDABLE = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2")
_AT_ONCE = 1000
_SEND = 'kill -s "$0" "$(cat "$ROTA_RUN_DIR/slurm/$1.pid")"'


def main(words: list[str]) -> int:
    given = read_flags("scancel [OPTIONS] [IDS]", _FLAGS, words)
    if "jobname" in given:
        given.values.setdefault("name", []).extend(given.values["jobname"])
    names, sent = parse_names(given.words), _signal_name(given.last("signal"))
    if not (names or any(flag in given for flag in _CHOOSING)):
        raise InputError("No job identification provided")
    states = (parse_states(given.items("state")) or LIVE_STATES) & LIVE_STATES
    with UsersClient() as client:
        named, unknown = look_up(client, names)
        # Even an operator must name others' jobs, by id or by user.
        mine = not (names or "user" in given)
        jobs = [row.job for row in chosen(client, given, states, named if names else None, mine=mine)]
        if sent == "KILL":
            _cancel(client, jobs)
        else:
            targets = ["agent", "shell"] if "full" in given else ["shell"] if "batch" in given else ["agent"]
            _send(client, jobs, sent, targets)
    if unknown and "quiet" not in given:
        raise invalid(unknown)
    return 0


def _signal_name(written: str | None) -> str:
    name = "KILL" if written is None else written.upper().removeprefix("SIG")
    name = {str(each.value): each.name.removeprefix("SIG") for each in signal.Signals}.get(name, name)
    if name not in (*_SENDABLE, "KILL"):
        raise InputError(f"Rota's stand-in cannot send {quote(name)}. It sends {', '.join(_SENDABLE)}.")
    return name


def _cancel(client: Client, jobs: Sequence[JobSummary]) -> None:
    """Those that wait go first, so that none starts as another leaves."""
    ids = [job.id for job in sorted(jobs, key=lambda job: job.state in (JobState.RUNNING, JobState.STOPPING))]
    for first in range(0, len(ids), _AT_ONCE):
        client.cancel_all(ids[first : first + _AT_ONCE])


def _send(client: Client, jobs: Sequence[JobSummary], name: str, targets: Sequence[str]) -> None:
    running = [job for job in jobs if job.state is JobState.RUNNING]
    if jobs and not running:
        raise InputError(f"Job {jobs[0].full_id} is {jobs[0].state}, and only a running job can be sent a signal.")
    for job in running:
        for target in targets:
            for rank in range(job.nodes if target == "agent" else 1):
                if client.exec(job.id, ["/bin/sh", "-c", _SEND, name, target], rank=rank):
                    raise RotaError(f"Job {job.full_id} is not running a batch script, so it was sent no signal.")
