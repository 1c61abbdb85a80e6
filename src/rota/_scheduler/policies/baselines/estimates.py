"""How long jobs will run, going by what their owners declared. The scheduler is never told the truth."""

from rota._scheduler.state import Job


def declared_length(job: Job) -> float:
    """What is left of its time limit, which is certain, or else its minimum runtime, which it may outlast."""
    return job.min_runtime if job.spec.time_limit is None else job.spec.time_limit - job.ran


def expected_end(job: Job, now: float) -> float:
    """For a job that runs or is about to. One that has outlasted its word is taken to be halfway through."""
    start = job.run.start if job.run else now
    end = start + declared_length(job)
    return end if end > now else now + (now - start)
