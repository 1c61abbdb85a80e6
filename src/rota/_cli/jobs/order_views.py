"""What `show` says of a job's retries, hold, excluded nodes and granted protection."""

from rota._api.records import Job
from rota._cli import wording
from rota._model.jobs import JobState
from rota._model.units import format_duration, listed


def order_fields(job: Job) -> list[tuple[str, str | None]]:
    to_be_held = job.held_by and job.state is not JobState.HELD
    return [
        ("Retries", _retries(job) if job.retries else None),
        ("Excludes", _ranges(job.exclude) if job.exclude else None),
        ("Avoids", f"{listed(job.avoided)}, where it keeps failing" if job.avoided else None),
        ("Hold", f"by {job.held_by}, once it has stopped" if to_be_held else None),
        ("Granted", _grant(job) if job.granted_by else None),
    ]


def _retries(job: Job) -> str:
    due = f"; retry {job.retries_used} is due at {wording.moment(job.retry_at)}" if job.retry_at else ""
    return f"{job.retries_used} of {job.retries} used{due}"


def _grant(job: Job) -> str:
    left = f", for another {format_duration(job.granted_left)} of running" if job.granted_left else ""
    return f"longer protection by {job.granted_by}{left}"


def _ranges(names: tuple[str, ...]) -> str:
    from rota._files.host_ranges import compress_hosts

    return ",".join(compress_hosts(sorted(names, key=lambda name: (len(name), name))))
