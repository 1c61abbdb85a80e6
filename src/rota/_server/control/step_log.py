"""The lines that the server's log has about jobs. None quotes a command, a variable or a job's output."""

import logging
from collections.abc import Callable

from rota._model.jobs import Member
from rota._scheduler.decisions import AttemptClosed, Decision, MembersChanged, ProtectionEnded, Start, Stop
from rota._store.rows import StoredJob

logger = logging.getLogger(__name__)

ABOUT_ATTEMPTS = (Start, MembersChanged, ProtectionEnded, Stop, AttemptClosed)  # the decisions that get a line


def log_decision(decision: Decision, find: Callable[[int], StoredJob]) -> None:
    if not (isinstance(decision, ABOUT_ATTEMPTS) and logger.isEnabledFor(logging.INFO)):
        return
    members: tuple[Member, ...] = ()
    match decision:
        case Start(job, attempt, members):
            text = f"Starting job {job}, attempt {attempt}."
        case MembersChanged(job, attempt, members, reason=reason):
            text = f"Job {job}, attempt {attempt}, runs on. {reason.describe()}"
        case ProtectionEnded(job, attempt, reason):
            text = f"Job {job}, attempt {attempt}, runs on. {reason.describe()}"
        case Stop(job, attempt, reason):
            text = f"Stopping job {job}, attempt {attempt}. {reason.describe()}"
        case AttemptClosed(job, attempt, outcome):
            text = f"Job {job}, attempt {attempt}, has ended: {outcome.replace('_', ' ')}."
    spec, nodes = find(job).spec, [member.node for member in members if not member.lost]
    fields = {"job": job, "attempt": attempt, "user": spec.user, "project": spec.project, "nodes": nodes or None}
    logger.info("%s", text, extra=fields)
