"""Notices that wait to be sent. Each is posted in the transaction that commits what it tells of."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import sqlalchemy as sa

from rota._api.notices import Backlog
from rota._api.phrases import state_phrase
from rota._executors.base import Ended
from rota._model.jobs import ArrayTask, JobState, Outcome
from rota._model.notices import CHANNELS
from rota._model.reasons import Cancelled, DependencyFailed, DependencyImpossible
from rota._model.units import listed
from rota._plain import from_plain
from rota._scheduler.decisions import AttemptClosed, JobMoved
from rota._store import lost_work
from rota._store.arrays import all_ended, among
from rota._store.batches import in_batches
from rota._store.rows import Step, StoredAttempt
from rota._store.schema import attempts, jobs, notices

# Whole, as PostgreSQL cannot look inside JSON that holds a lone surrogate, which a command may.
_PROGRAMS = sa.select(jobs.c.id, jobs.c.program, jobs.c.spec).where(jobs.c.id.in_(sa.bindparam("ids")))


@dataclass(frozen=True, slots=True)
class Notice:
    """It leaves the cluster, so it holds no secret, command or line of a log."""

    user: str
    kind: str  # a word or two, by which a message of many counts them
    subject: str  # in Rota's own words alone, as it may become a header
    text: str  # one line, which may quote names
    via: str = ""  # a channel; empty for the user's usual one


@dataclass(frozen=True, slots=True)
class Bundle:
    """What one message tells of."""

    user: str
    vias: tuple[str, ...]
    last_id: int
    count_by_kind: dict[str, int]
    shown: tuple[Notice, ...]


def post(connection: sa.Connection, at: float, notice: Notice) -> None:
    row = {name: getattr(notice, name) for name in ("user", "kind", "subject", "text", "via")}
    connection.execute(notices.insert(), {**row, "at": at, "tries": 0})


def post_about_job(
    connection: sa.Connection,
    at: float,
    job_id: int,
    kind: str,
    what: str,
    detail: str = "",
    occasions: Collection[str] | None = None,
    array_id: int | None = None,
) -> None:
    """Tell the owner that 'Job 12 `what`', or its array. Given `occasions`, only if they asked for one."""
    query = sa.select(jobs.c.name, jobs.c.project, jobs.c.owner, jobs.c.program).where(jobs.c.id == job_id)
    job = connection.execute(query).one()
    asked = set(job.program.get("notify", ()))
    if occasions is None or not asked.isdisjoint(occasions):
        subject = f"Array {array_id}" if array_id else f"Job {job_id}"
        text = f"{subject} ({job.name}) of {job.project} {what}. {detail}".rstrip()
        for via in [channel for channel in CHANNELS if channel in asked] or [""]:
            post(connection, at, Notice(job.owner, kind, f"{subject} {what}", text, via))


def post_news(connection: sa.Connection, step: Step) -> None:
    """Of the jobs that stalled, lost their work again or ended in a step, which must have been recorded."""
    endings = {(ended.job, ended.attempt): ended for ended in reversed(step.endings)}
    closed = {each.job: each for each in step.decisions if isinstance(each, AttemptClosed)}
    last = {job: endings.get((job, each.attempt)) for job, each in closed.items()}
    for job, ended in last.items():
        if ended and ended.stalled:
            detail = f"Attempt {ended.attempt} showed no sign of life, and was ended."
            post_about_job(connection, step.at, job, "stalled", "stalled", detail, ["stall"])
    ends = [moved for moved in step.decisions if isinstance(moved, JobMoved) and moved.state.final]
    asking = _asking_for_notices(connection, [moved.job for moved in ends])
    for moved in ends:
        if moved.job in asking and not asking[moved.job]:
            outcome = closed[moved.job].outcome if moved.job in closed else None
            _post_end(connection, step.at, moved, " ".join(_causes(moved, outcome, last.get(moved.job))))
    for task in {task.id: task for task in asking.values() if task}.values():
        if all_ended(connection, task.task_ids):
            _post_end_of_array(connection, step.at, task)
    for job, each in closed.items():
        if each.outcome is Outcome.PREEMPTED and step.notices.channels:
            _post_lost_work(connection, step, job)


def _asking_for_notices(connection: sa.Connection, ids: list[int]) -> dict[int, ArrayTask | None]:
    """With the place of each in an array. A cancelled one ends thousands of jobs in one step."""
    rows = (row for batch in in_batches(ids) for row in connection.execute(_PROGRAMS, {"ids": batch}))
    asking = ((job, spec.get("array")) for job, program, spec in rows if program.get("notify"))
    return {job: task and from_plain(ArrayTask, task) for job, task in asking}


def _post_end(connection: sa.Connection, at: float, moved: JobMoved, detail: str) -> None:
    as_meant = moved.state is JobState.COMPLETED or isinstance(moved.reason, Cancelled)
    occasions = ["end"] if as_meant else ["end", "fail"]
    post_about_job(connection, at, moved.job, moved.state.value, state_phrase(moved.state), detail, occasions)


def _post_end_of_array(connection: sa.Connection, at: float, task: ArrayTask) -> None:
    """One notice stands for all its tasks."""
    rows = connection.execute(sa.select(jobs.c.state, jobs.c.reason).where(among(task.task_ids))).all()
    as_meant = all(
        state == JobState.COMPLETED or (reason or {}).get("kind") == Cancelled.kind for state, reason in rows
    )
    counts = Counter(state for state, _ in rows)
    detail = f"Its tasks: {listed([f'{counts[state]:,} {state}' for state in JobState if counts[state]])}."
    occasions = ["end"] if as_meant else ["end", "fail"]
    post_about_job(connection, at, task.task_ids[0], "arrays ended", "has ended", detail, occasions, task.id)


def _post_lost_work(connection: sa.Connection, step: Step, job_id: int) -> None:
    """Only at the preemption that earns the warning."""
    query = sa.select(attempts).where(attempts.c.job_id == job_id).order_by(attempts.c.number)
    own = list(map(StoredAttempt.from_row, connection.execute(query)))
    warning = lost_work.no_checkpoint_warning(job_id, own, step.nodes)
    if warning and warning.facts["preemptions"] == lost_work.PREEMPTIONS:
        what = "shows no sign of a checkpoint"
        post_about_job(connection, step.at, job_id, "without a checkpoint", what, warning.text)


def _causes(moved: JobMoved, outcome: Outcome | None, ended: Ended | None) -> Iterator[str]:
    """From facts alone, as an ending's own words may quote the command or its output."""
    if isinstance(moved.reason, Cancelled | DependencyFailed | DependencyImpossible):
        yield moved.reason.describe()
    elif outcome is Outcome.TIMED_OUT:
        yield "It reached its time limit."
    elif outcome is Outcome.NODE_FAILED:
        yield "It lost a node."
    elif outcome is Outcome.LAUNCH_FAILED:
        yield "It could not be launched."
    elif outcome is Outcome.FAILED and ended:
        if ended.out_of_memory:
            yield "It ran out of memory."
        if ended.exit_code:
            yield f"Its exit status was {ended.exit_code}."


def backlogs(connection: sa.Connection) -> list[Backlog]:
    """The longest waiting first."""
    most, column = sa.func.max, notices.c
    facts = (sa.func.count(), sa.func.min(column.at), most(column.tries), most(column.retry_at), most(column.error))
    query = sa.select(column.user, column.via, *facts).group_by(column.user, column.via)
    return sorted((Backlog(*row) for row in connection.execute(query)), key=lambda backlog: backlog.since)


def bundle(connection: sa.Connection, user: str, vias: Collection[str], most_shown: int) -> Bundle:
    """All that waits for a user on these ways. The rarest kinds are shown first, lest a flood hide a warning."""
    theirs = (notices.c.user == user) & notices.c.via.in_(vias)
    counting = sa.select(notices.c.kind, sa.func.count(), sa.func.max(notices.c.id)).where(theirs)
    kinds = sorted(connection.execute(counting.group_by(notices.c.kind)), key=lambda row: (row[1], row[2]))
    shown: list[Notice] = []
    for place, (kind, _, _) in enumerate(kinds):
        share = (most_shown - len(shown)) // (len(kinds) - place)
        query = sa.select(notices).where(theirs, notices.c.kind == kind).order_by(notices.c.id).limit(share)
        shown += (Notice(user, kind, row.subject, row.text, row.via) for row in connection.execute(query))
    return Bundle(user, tuple(vias), max(row[2] for row in kinds), {row[0]: row[1] for row in kinds}, tuple(shown))


def remove(connection: sa.Connection, sent: Bundle) -> None:
    connection.execute(notices.delete().where(_within(sent)))


def put_off(connection: sa.Connection, unsent: Bundle, tries: int, retry_at: float, error: str) -> None:
    connection.execute(notices.update().where(_within(unsent)).values(tries=tries, retry_at=retry_at, error=error))


def expire(connection: sa.Connection, before: float) -> int:
    return connection.execute(notices.delete().where(notices.c.at < before)).rowcount


def _within(bundle: Bundle) -> sa.ColumnElement[bool]:
    return (notices.c.user == bundle.user) & notices.c.via.in_(bundle.vias) & (notices.c.id <= bundle.last_id)
