"""Words for a job's state, which the server's explanations and the command line share."""

from rota._api.records import Job
from rota._model.jobs import JobState, Outcome
from rota._model.positions import Loss
from rota._model.units import format_duration

_PHRASE_BY_FINAL_STATE = {
    JobState.COMPLETED: "completed",
    JobState.FAILED: "failed",
    JobState.CANCELLED: "was cancelled",
    JobState.PREEMPTED: "was preempted for good",
}


def state_phrase(state: JobState) -> str:
    return _PHRASE_BY_FINAL_STATE.get(state, f"is {state}")


def loss_sentence(loss: Loss) -> str:
    lost = f"Rank {loss.rank} lost node {loss.node}"
    if loss.restarted_at is None:
        return f"{lost}."
    gap = loss.restarted_at - loss.at
    return f"{lost}, and restarted on {loss.restarted_on} {f'{format_duration(gap)} later' if gap else 'at once'}."


def cause(job: Job) -> str:
    """Why the job is in its state, with the exit status if that is what ended it."""
    last = job.attempts[-1] if job.attempts else None
    if job.state is JobState.FAILED and last and last.detail and last.ended_at == job.ended_at:
        return last.detail if last.outcome is Outcome.FAILED else f"{job.reason.text} {last.detail}"
    return job.reason.text
