"""`scontrol`. What jobs call needs no server, so the client is loaded only for the rest."""

import os
from pathlib import Path

from rota._errors import InputError, quote
from rota._slurm.commands.flags import Flag, read_flags

_USAGE = "scontrol show hostnames [LIST] | show hostlist LIST | show job IDS | requeue|requeuehold|hold|release IDS"
_FLAGS = (Flag("details", "d", "", "Rota has no more to show, so this changes nothing."),)
_ORDERS = ("requeue", "requeuehold", "hold", "release")


def main(words: list[str]) -> int:
    verb, *rest = read_flags(_USAGE, _FLAGS, words).words or [""]
    verb = verb.lower()
    if verb == "show" and rest and rest[0].lower() in ("hostname", "hostnames", "hostlist"):
        _show_hosts(rest[0].lower(), rest[1:])
    elif verb == "show" and rest and rest[0].lower().partition("=")[0] in ("job", "jobs", "jobid"):
        from rota._slurm.commands.show_job import show_jobs

        show_jobs([*rest[0].split("=", 1)[1:], *rest[1:]])
    elif verb not in _ORDERS:
        asked = " ".join([verb, *rest[: verb == "show"]])
        raise InputError(f"Rota's stand-in does not do {quote(asked)}. Usage: {_USAGE}")
    elif not rest:
        raise InputError(f"{verb} needs a job's id.")
    elif verb == "requeue" and len(rest) == 1 and rest[0] in _own_names():
        _requeue_own()
    else:
        _order(verb, rest)
    return 0


def _show_hosts(kind: str, lists: list[str]) -> None:
    from rota._files.host_ranges import compress_hosts, expand_hosts

    text = ",".join(" ".join(lists).split()) or os.environ.get("SLURM_JOB_NODELIST")
    if not text:
        raise InputError("The host list is empty, and SLURM_JOB_NODELIST is not set.")
    names = expand_hosts(text)
    print(",".join(compress_hosts(names)) if kind == "hostlist" else "\n".join(names))


def _own_names() -> list[str]:
    """Of the job in which this runs."""
    variables = os.environ
    if not ("ROTA_JOB_ID" in variables and "ROTA_RUN_DIR" in variables):
        return []
    in_array = "ROTA_ARRAY_ID" in variables and "ROTA_ARRAY_INDEX" in variables
    task = [f"{variables['ROTA_ARRAY_ID']}_{variables['ROTA_ARRAY_INDEX']}"] if in_array else []
    return [variables["ROTA_JOB_ID"], *task]


def _requeue_own() -> None:
    import signal

    from rota._supervisor import requeue
    from rota._supervisor.workplace import Workplace

    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the answer may come before this has exited
    try:
        requeue.ask(Workplace(Path(os.environ["ROTA_RUN_DIR"]).parent))
    except FileNotFoundError:
        raise InputError("This job is not resumable, so it cannot be requeued.") from None


def _order(verb: str, ids: list[str]) -> None:
    from rota._client.client import Client
    from rota._model.jobs import JobState
    from rota._slurm.commands.choosing import look_up_all, parse_names

    names = parse_names(ids)
    with Client() as client:
        jobs = look_up_all(client, names)
        # Of several, such as an array's tasks, the order is for those that can take it.
        states = (JobState.HELD, JobState.QUEUED) if verb in ("hold", "release") else (JobState.RUNNING,)
        for job in [job for job in jobs if job.state in states] or jobs[:1]:
            if verb == "hold":
                client.hold(job.id)
            elif verb == "release":
                client.release(job.id)
            else:
                client.requeue(job.id, hold=verb == "requeuehold")
