"""An explanation in plain sentences. Times are relative, as the reader's time zone is not known here."""

from collections.abc import Iterator, Sequence

from rota._api.phrases import cause, loss_sentence, state_phrase
from rota._api.records import Attempt, Estimate, Explanation, Job, Level, Rival
from rota._model.jobs import JobSpec, JobState
from rota._model.reasons import Preempted, Reason, Requeued
from rota._model.units import DAY, HOUR, MINUTE, counted, format_duration, format_standing, listed

_MOST_INTERRUPTIONS = 3
_AT_ONCE = 1.0  # seconds
_MUCH_SOONER = 0.75  # of the promised wait
_STEP_BELOW = ((2 * MINUTE, 1.0), (30 * MINUTE, MINUTE), (3 * HOUR, 10 * MINUTE), (DAY, 30 * MINUTE))


def sentences(facts: Explanation, spec: JobSpec, job: Job | None, pause: Reason | None = None) -> Iterator[str]:
    """A paragraph at a time: what is, when that will change, what would hasten it, and then the background."""
    yield _headline(facts, spec)
    if job is None and facts.state is JobState.RUNNING:
        return
    yield cause(job) if job and job.state is JobState.FAILED else facts.reason.text
    if job and job.state is JobState.STOPPING:
        yield _grace(facts, job)
    if job and job.state is JobState.RUNNING:
        yield from _nodes_of(job.attempts[-1], facts.at)
    if facts.voided:
        cause_is_said = facts.voided.text == facts.reason.text
        yield "An earlier promise of a start was withdrawn." + ("" if cause_is_said else f" {facts.voided.text}")
    if facts.state is JobState.HELD and pause:
        yield pause.describe()
    if facts.state in (JobState.HELD, JobState.QUEUED) and not (spec.hold or pause):
        yield from _outlook(facts)
    if job:
        yield from _terms(job)
        yield from (f"Warning: {warning.text}" for warning in job.warnings)
    yield from _interruptions(facts)
    if spec.funded and facts.levels and facts.state in (JobState.QUEUED, JobState.RUNNING):
        yield _standing(facts.levels, spec.project)


def _headline(facts: Explanation, spec: JobSpec) -> str:
    place = f", number {facts.position:,} of {facts.waiting:,} waiting" if facts.position else ""
    if facts.id is not None:
        return f"Job {facts.id}{' (emulated)' * facts.emulated} {state_phrase(facts.state)}{place}."
    gpus = counted(spec.shape.gpus, f"{'emulated ' * facts.emulated}GPU") if spec.shape.gpus else "no GPU"
    gpus = spec.shape.slicing.describe() if spec.shape.slicing else gpus
    terms = f"protected for {format_duration(spec.min_runtime)}" if spec.funded else "free"
    fate = "start at once" if facts.state is JobState.RUNNING else f"be {facts.state}{place}"
    return f"Nothing was submitted. This job ({gpus}, project {spec.project}, {terms}) would {fate}."


def _grace(facts: Explanation, job: Job) -> str:
    left = (job.attempts[-1].signalled_at or facts.at) + job.grace - facts.at
    sent = f"It was sent {job.signal}, and has {format_duration(max(0, left))} left to exit."
    if facts.reason.kind not in (Preempted.kind, Requeued.kind):
        return sent
    if job.held_by and job.resumable:
        return f"{sent} It will then be held."
    return f"{sent} {'It will then be queued again' if job.resumable else 'It is not resumable, so that is its end'}."


def _terms(job: Job) -> Iterator[str]:
    if job.retries_used:
        yield f"It has used {job.retries_used} of its {job.retries} {'retry' if job.retries == 1 else 'retries'}."
    if job.avoided:
        yield f"It keeps failing on {listed(job.avoided)}, so it is kept off while other nodes in service can hold it."
    if job.exclude and job.state is JobState.QUEUED:
        yield f"It excludes {listed(job.exclude)}, so room there is not counted."
    for attempt in job.attempts[-_MOST_INTERRUPTIONS:]:
        if attempt.forfeit and attempt.forfeit != job.reason:
            yield f"Attempt {attempt.number}: {attempt.forfeit.text}"
    if job.granted_left:
        yield f"{job.granted_by} granted it protection for another {format_duration(job.granted_left)} of running."


def _nodes_of(attempt: Attempt, now: float) -> Iterator[str]:
    yield from attempt.unmet
    for loss in attempt.losses[::-1][:_MOST_INTERRUPTIONS]:
        if loss.restarted_at is not None:  # the job's reason speaks of the others
            yield f"{format_duration(now - loss.at)} ago: {loss_sentence(loss)}"


def _outlook(facts: Explanation) -> Iterator[str]:
    estimate, promised = facts.estimate, facts.promised_start
    if estimate is None or (estimate.start is None and estimate.looked_until - facts.at < _AT_ONCE):
        if promised is None:
            yield "There is no estimate of its start: the queue is too long, or the server too busy, to look ahead."
        return
    said = list(_start(estimate, facts.at, promised))
    if estimate.sooner:
        lead = "It should start sooner" + (" if cancelled and submitted again" if facts.id else "")
        options = (f"  {each.flags} ({each.meaning}): {_after(each.start - facts.at)}" for each in estimate.sooner)
        said.append("\n".join([f"{lead} with:", *options]))
    elif facts.state is JobState.QUEUED and promised is None:
        said.append("No change to its size, rules or minimum runtime was found that would start it much sooner.")
    yield from said
    if said:
        yield _assumptions(estimate)


def _start(estimate: Estimate, now: float, promised: float | None) -> Iterator[str]:
    """A promise is already in the job's reason."""
    if promised is not None:
        if estimate.start is not None and estimate.start - now < (promised - now) * _MUCH_SOONER:
            yield f"It may well start before then: {_after(estimate.start - now)}, by estimate."
    elif estimate.start is None:
        yield f"Estimated start, not a promise: not within {_roughly(estimate.looked_until - now)}."
    else:
        yield f"Estimated start, not a promise: {_after(estimate.start - now, soonest='any moment now')}."


def _assumptions(estimate: Estimate) -> str:
    if estimate.from_history:
        return "Estimates assume that no new jobs come, and that each job runs as long as like ones have."
    return (
        "Estimates assume that no new jobs come. Few jobs have ended here, so each is taken to run to its time limit, "
        "or else for its minimum runtime or twice as long as it has so far."
    )


def _interruptions(facts: Explanation) -> Iterator[str]:
    past = [each for each in facts.interruptions if not (facts.state.final and each.reason == facts.reason)]
    for each in past[::-1][:_MOST_INTERRUPTIONS]:
        yield f"Attempt {each.attempt}, {format_duration(facts.at - each.at)} ago: {each.reason.text}"
    if (earlier := len(past) - _MOST_INTERRUPTIONS) > 0:
        yield f"`rota show {facts.id}` has {counted(earlier, 'more interruption')}."


def _standing(levels: Sequence[Level], project: str) -> str:
    comparisons = " ".join(_comparison(level, project) for level in levels)
    return f"{comparisons} Standing is GPU time used over allocated, and the lower goes first: `rota budget --explain`."


def _comparison(level: Level, project: str) -> str:
    own, (parent, _, name) = format_standing(level.standing), level.path.rpartition("/")
    level_with = [rival for rival in level.rivals if format_standing(rival.standing) == own]
    others = [rival for rival in level.rivals if rival not in level_with]
    relations = {
        "behind": [rival for rival in others if rival.standing < level.standing],
        "level with": level_with,
        "ahead of": [rival for rival in others if rival.standing > level.standing],
    }
    where = "; ".join(
        f"{relation} {listed([*map(_rival, rivals)])}" for relation, rivals in relations.items() if rivals
    )
    subject = f"{'project' if level.path == project else 'budget'}, {name},"
    return f"{f'Within {parent}, its' if parent else 'Its'} {subject} stands at {own}: {where}."


def _rival(rival: Rival) -> str:
    return f"{rival.path.rpartition('/')[2]} ({format_standing(rival.standing)}{', also waiting' * rival.waiting})"


def _after(wait: float, soonest: str = "at once") -> str:
    return soonest if wait < _AT_ONCE else f"in about {_roughly(wait)}"


def _roughly(seconds: float) -> str:
    """No more exactly than an estimate deserves."""
    step = next((step for limit, step in _STEP_BELOW if seconds < limit), HOUR)
    return format_duration(round(seconds / step) * step)
