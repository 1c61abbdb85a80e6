"""What went wrong with a job, as `rota show` lays it out."""

from typing import TYPE_CHECKING

from rota._api.records import Attempt, Job
from rota._cli.terminal import Style, print_line, shortened
from rota._errors import RotaError
from rota._model.jobs import Outcome
from rota._model.units import format_duration

if TYPE_CHECKING:
    from rota._client.client import Client

_LINES = 15
_WIDEST_LINE = 400


def watch_fields(job: Job) -> list[tuple[str, str | None]]:
    timeout = f"after {format_duration(job.stall_timeout)} with no sign of life" if job.stall_timeout else None
    return [("Stalls", timeout), ("Checkpoint", job.checkpoint_file)]


def attempt_fields(job: Job, attempt: Attempt) -> list[tuple[str, str | None]]:
    """Its detail says the same in a sentence, but not to everyone."""
    first = f"rank {attempt.failed_rank} on {attempt.failed_node}" if _blames_a_rank(attempt) else None
    whose = "; add --rank N for each of the others" if job.nodes > 1 else ""
    stacks = f"at the end of `rota logs {job.id} --attempt {attempt.number}`{whose}"
    return [
        ("First to fail", first if job.nodes > 1 else None),
        ("Stacks", stacks if attempt.stalled and not job.redacted else None),
        ("Checkpoint", "seen" if attempt.checkpointed else None),
    ]


def print_last_lines(client: "Client", job: Job) -> None:
    """Those of the first rank to fail, in the latest attempt that failed."""
    attempt = next((each for each in reversed(job.attempts) if _blames_a_rank(each) or each.stalled), None)
    if attempt is None or attempt.stalled or job.redacted:
        return
    rank = attempt.failed_rank or 0
    whose = f"{f'rank {rank} in ' if job.nodes > 1 else ''}attempt {attempt.number}"
    try:
        lines = client.last_lines(job.id, attempt=attempt.number, rank=rank, count=_LINES)
    except RotaError as error:  # not this reader's to see, or on a node that is away
        print_line()
        print_line(f"The last lines of {whose} are not shown. {error}", Style.DIM)
        return
    if lines:
        print_line()
        print_line(f"Last lines of {whose}", Style.BOLD)
    for line in lines:
        print_line(f"  {shortened(line.expandtabs(), _WIDEST_LINE)}")


def _blames_a_rank(attempt: Attempt) -> bool:
    return attempt.outcome is Outcome.FAILED and attempt.failed_rank is not None
