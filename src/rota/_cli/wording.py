"""How jobs, attempts and servers are put into words."""

import time

from rota._api.arrays import write_indexes
from rota._api.phrases import cause, state_phrase
from rota._api.records import Attempt, Job, JobSummary, Limits, Rank, ServerInfo
from rota._cli.terminal import Style, Styled
from rota._model.jobs import JobState, Outcome
from rota._model.slices import Slicing
from rota._model.units import DAY, HOUR, MINUTE, counted, format_duration, format_memory, listed

EMULATED_NOTICE = "Emulated: the nodes and GPUs are pretend ones; the processes are real."

_STYLE_BY_STATE = {
    JobState.HELD: Style.YELLOW,
    JobState.QUEUED: Style.YELLOW,
    JobState.RUNNING: Style.GREEN,
    JobState.STOPPING: Style.YELLOW,
    JobState.FAILED: Style.RED,
    JobState.PREEMPTED: Style.RED,
    JobState.CANCELLED: Style.DIM,
}


def styled_state(state: JobState) -> Styled:
    return Styled(state, _STYLE_BY_STATE.get(state, Style.PLAIN))


def size(job: JobSummary) -> str:
    """'16 emulated GPUs on 2 nodes', or 'no GPU'."""
    kind = "emulated " if job.emulated else ""
    if asked := slicing(job):
        return f"{asked} on {'an emulated' if job.emulated else 'a'} MIG GPU"
    if job.gpus:
        return counted(job.gpus, f"{kind}GPU") + (f" on {job.nodes:,} nodes" if job.nodes > 1 else "")
    return "no GPU" + (f" on {counted(job.nodes, f'{kind}node')}" if job.emulated or job.nodes > 1 else "")


def slicing(job: JobSummary) -> str:
    """'2 slices', or nothing for a job of whole GPUs."""
    return Slicing(job.slices or 0, job.gpu_memory or 0, tuple(sorted(job.slice_times.items()))).describe()


def brief_size(job: JobSummary) -> str:
    """For a column of GPUs: '8', '2 slices', '1-7 slices' or '20G'."""
    sizes = [known] if (known := job.held_slices or job.slices) else sorted(job.slice_times)
    if len(sizes) > 1:
        return f"{sizes[0]}-{sizes[-1]} slices"
    return counted(sizes[0], "slice") if sizes else format_memory(job.gpu_memory) if job.gpu_memory else str(job.gpus)


def rank_gpus(rank: Rank) -> str:
    """'0-3', or '1, 2 slices from slice 4'."""
    spot = rank.instance
    return write_indexes(rank.gpus) + (f", {counted(spot.size, 'slice')} from slice {spot.slice}" if spot else "")


def rules(job: JobSummary) -> str:
    """'2 roles, all in one rack'."""
    roles = counted(len(job.role_names), "role") if job.role_names else ""
    return ", ".join(filter(None, [roles, job.placement]))


def contract(job: Job) -> str:
    """The job's terms, in one line."""
    if job.min_runtime:
        terms = f"Funded and protected for {format_duration(job.min_runtime)}; then it may be preempted"
    else:
        terms = "Free, so it is never charged and may be preempted at any time"
    allowed = job.grace if job.sigterm_after is None else job.sigterm_after
    warning = f"checkpoint within {format_duration(allowed)} of {job.signal}"
    return f"{terms}: {warning}, {'and it will be resumed' if job.resumable else 'as it will not be resumed'}."


def placement(attempt: Attempt) -> str:
    """'n1 (GPUs 0-3) and n2 (GPUs 4,6)'."""
    return listed(
        [
            f"{rank.node} (GPU{'s' * (len(rank.gpus) > 1)} {rank_gpus(rank)})" if rank.gpus else rank.node
            for rank in attempt.ranks
            if rank.node
        ]
    )


def outcome(attempt: Attempt) -> str:
    """An attempt that made way at its own or its owner's wish is stored as preempted, though nobody preempted it."""
    stop = attempt.stop_reason
    if attempt.outcome is Outcome.PREEMPTED and (stop is None or stop.kind in ("requeued", "time_limit")):
        return "requeued"
    return (attempt.outcome or "running").replace("_", " ")


def attempt_end(attempt: Attempt) -> str:
    """What ended an attempt: the order to stop, if it was heeded, and how its processes exited."""
    stop = attempt.stop_reason if attempt.outcome is not Outcome.COMPLETED else None
    return " ".join(filter(None, [stop.text if stop else None, attempt.detail]))


def verdict(job: Job) -> str:
    """One line on a job that has ended."""
    ran = sum((attempt.ended_at or attempt.started_at) - attempt.started_at for attempt in job.attempts)
    over = f" over {len(job.attempts)} attempts" if len(job.attempts) > 1 else ""
    took = f" after running for {format_duration(ran)}{over}" if job.attempts else ""
    if job.state is JobState.COMPLETED:
        return f"Job {job.id} completed{took}."
    return f"Job {job.id} {state_phrase(job.state)}{took}. {cause(job)}"


def limits(enforced: Limits) -> str:
    parts = amounts(enforced.cpus, enforced.memory)
    held_to = f"Held to {' and '.join(parts)}." if parts else ""
    lacking = f"Not {'all ' if parts else ''}enforced: {enforced.why_not.rstrip('.')}." if enforced.why_not else ""
    return " ".join(filter(None, [held_to, lacking])) or "None asked for."


def amounts(cpus: int | None, memory: int | None) -> list[str]:
    return [*([counted(cpus, "CPU")] if cpus else []), *([f"{format_memory(memory)} of memory"] if memory else [])]


def cluster(server: ServerInfo) -> str:
    """'this machine, with 8 GPUs'."""
    gpus = counted(server.gpus, "GPU") if server.gpus else "no GPU"
    if server.many_machines:
        size = f"{counted(server.nodes, 'node')}, {gpus}{', emulated in whole or part' * server.emulated}"
        source = f", from {server.config}" if server.config else ""
        return f"the cluster {server.cluster} ({size if server.nodes else 'no node yet'}){source}"
    if server.config is None:
        return f"this machine, with {gpus}"
    kind = "the emulated cluster" if server.emulated else "the cluster"
    return f"{kind} {server.cluster} ({counted(server.nodes, 'node')}, {gpus}), from {server.config}"


def moment(at: float) -> str:
    """'2026-03-01 14:02:11 (5m ago)', in local time."""
    ago = time.time() - at
    relative = f"{format_duration(ago)} ago" if ago >= 0 else f"in {format_duration(_rounded(-ago))}"
    return f"{local_time(at)} ({relative})"


def local_time(at: float, *, seconds: bool = True) -> str:
    return time.strftime("%Y-%m-%d %H:%M" + ":%S" * seconds, time.localtime(at))


def _rounded(seconds: float) -> float:
    """To the last unit shown, or what was planned for 2d a second ago would be in 1d23h."""
    unit = HOUR if seconds >= DAY else MINUTE if seconds >= 10 * MINUTE else 0
    return round(seconds / unit) * unit if unit else seconds


def hours(gpu_hours: float) -> str:
    """Three significant digits or so, as a first trial uses seconds and a large team years."""
    decimals = 0 if gpu_hours >= 100 or gpu_hours <= 0 else 1 if gpu_hours >= 10 else 2 if gpu_hours >= 0.1 else 4
    return f"{gpu_hours:,.{decimals}f}"
