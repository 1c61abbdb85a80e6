"""Notices of idle GPUs and of nodes that need a person, and whom they go to."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import sqlalchemy as sa

from rota._model.notices import CHAT, NoticeSettings
from rota._model.reasons import Reason
from rota._model.units import listed
from rota._scheduler.decisions import ProtectionEnded
from rota._store.outbox import Notice, post
from rota._store.rows import Step
from rota._store.schema import grants, idle_notices, jobs, users


def post_idle_once(connection: sa.Connection, settings: NoticeSettings, at: float, idle: Mapping[int, Reason]) -> None:
    """By job. Once in a job's life, however many its attempts and spells."""
    told = set(connection.scalars(sa.select(idle_notices.c.job_id).where(idle_notices.c.job_id.in_(idle))))
    if untold := [job_id for job_id in idle if job_id not in told]:
        connection.execute(idle_notices.insert(), [{"job_id": job_id} for job_id in untold])
    for job_id in untold:
        _post_to_keepers(connection, settings, at, job_id, "with idle GPUs", "holds idle GPUs", idle[job_id])


def post_forfeits(connection: sa.Connection, step: Step) -> None:
    for ended in step.decisions:
        if isinstance(ended, ProtectionEnded):
            kind, what = "no longer protected", "has lost its protection"
            _post_to_keepers(connection, step.notices, step.at, ended.job, kind, what, ended.reason)


def post_call_for_help(
    connection: sa.Connection, settings: NoticeSettings, at: float, node: str, checks: Sequence[str], owner: str
) -> None:
    """To the operators. It names the checks, and leaves out what they printed, which may hold anything."""
    present = sa.select(users.c.name).where(users.c.operator, users.c.removed_at.is_(None)).order_by(users.c.name)
    failing = f" The findings: {listed(list(dict.fromkeys(checks)))}." if checks else ""
    text = f"Node {node} needs a person, and takes no jobs.{failing} `rota node` says why."
    for user in reachable(settings, [owner, *connection.scalars(present)]):
        post(connection, at, Notice(user, "needing a person", "A node needs a person", text))


def _post_to_keepers(
    connection: sa.Connection, settings: NoticeSettings, at: float, job_id: int, kind: str, what: str, why: Reason
) -> None:
    if not settings.channels:
        return
    job = connection.execute(sa.select(jobs.c.name, jobs.c.project, jobs.c.owner).where(jobs.c.id == job_id)).one()
    text = f"Job {job_id} ({job.name}) of {job.owner} in {job.project} {what}. {why.describe()}"
    for user in reachable(settings, [job.owner, *_nearest_managers(connection, job.project)]):
        post(connection, at, Notice(user, kind, f"Job {job_id} {what}", text))


def _nearest_managers(connection: sa.Connection, project: str) -> Collection[str]:
    """Those of the project, or else of the lowest budget above it that has any."""
    parts = project.split("/")
    lineage = ["/".join(parts[: depth + 1]) for depth in range(len(parts))]
    query = sa.select(grants.c.budget, grants.c.user).where(grants.c.role == "manager", grants.c.budget.in_(lineage))
    found = connection.execute(query.order_by(grants.c.user)).all()
    nearest = max((row.budget for row in found), key=len, default=None)
    return [row.user for row in found if row.budget == nearest]


def reachable(settings: NoticeSettings, people: Iterable[str]) -> list[str]:
    """All chat notices go to one room, so only the first who would be told there is."""
    channels = {user: settings.channel_for(user) for user in people}
    in_chat = [user for user, channel in channels.items() if channel == CHAT]
    return [user for user, channel in channels.items() if channel and user not in in_chat[1:]]
