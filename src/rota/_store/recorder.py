"""Writes one step: into the journal, and then decision by decision into the tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, assert_never

import sqlalchemy as sa

from rota._model.jobs import JobState
from rota._model.positions import Loss
from rota._plain import to_plain
from rota._scheduler.cues import Cue
from rota._scheduler.decisions import (
    Allocated,
    AttemptClosed,
    Decision,
    JobAmended,
    JobMoved,
    MembersChanged,
    NodeMoved,
    PauseSet,
    Promised,
    PromiseVoided,
    ProtectionEnded,
    ProtectionExtended,
    Start,
    Stop,
)
from rota._scheduler.events import Event, Submitted
from rota._store.arrays import drop_environments
from rota._store.rows import NewJob, Step, StoredAttempt, audit_row
from rota._store.schema import (
    allocations,
    attempts,
    audit,
    counters,
    environments,
    jobs,
    labels,
    node_changes,
    nodes,
    pauses,
    requests,
    steps,
)

# Building a statement takes longer than running it, so those that every job needs are built once.
_ADD_STEP, _ADD_JOB, _ADD_ATTEMPT = steps.insert(), jobs.insert(), attempts.insert()
_ADD_ENVIRONMENT, _ADD_REQUEST, _ADD_ENTRY = environments.insert(), requests.insert(), audit.insert()
_COUNT_JOBS = counters.update().where(counters.c.name == "job")
_UPDATE_JOB = jobs.update().where(jobs.c.id == sa.bindparam("job")).values(revision=jobs.c.revision + 1)
_UPDATE_ATTEMPT = attempts.update().where(
    attempts.c.job_id == sa.bindparam("job"), attempts.c.number == sa.bindparam("attempt")
)
_SIGNAL_ATTEMPT = _UPDATE_ATTEMPT.values(stopped_at=sa.func.coalesce(attempts.c.stopped_at, sa.bindparam("now")))
_STOP_JOB = _UPDATE_JOB.values(
    state=JobState.STOPPING, since=sa.case((jobs.c.state == JobState.STOPPING, jobs.c.since), else_=sa.bindparam("now"))
)


class Recorder:
    def __init__(self, connection: sa.Connection, step: Step) -> None:
        self._connection = connection
        self._execute = connection.execute
        self._step = step
        self._now = step.at
        # The scheduler heeds the first report of an end, so that one must win here too.
        self._ending_by_attempt = {(ended.job, ended.attempt): ended for ended in reversed(step.endings)}
        self._end_by_job: dict[int, float] = {}
        self._ended: list[int] = []
        self._closed: list[dict[str, Any]] = []  # written last and together, as nothing before reads them

    def record(self) -> None:
        events = [_tagged(entry) for entry in (*self._step.cues, *self._step.events)]
        decisions = [_tagged(decision) for decision in self._step.decisions]
        self._execute(_ADD_STEP, {"at": self._now, "events": events, "decisions": decisions})
        if self._step.new_jobs:
            submitted = (event["job"] for event in events if event["type"] == Submitted.__name__)
            self._add_jobs(self._step.new_jobs, {spec["id"]: spec for spec in submitted})
        # An array moves or amends thousands of jobs at once, so those that follow each other share a statement.
        amended = [
            {"job": each["job"], "spec": each["spec"]} for each in decisions if each["type"] == JobAmended.__name__
        ]
        if amended:  # no other decision reads or writes a spec
            self._execute(_UPDATE_JOB, amended)
        for kind, run in groupby((each for each in self._step.decisions if not isinstance(each, JobAmended)), type):
            if kind is JobMoved:
                self._move([each for each in run if isinstance(each, JobMoved)])
            elif kind is Start:
                self._start([each for each in run if isinstance(each, Start)])
            else:
                for decision in run:
                    self._apply(decision)
        if self._closed:
            self._execute(_UPDATE_ATTEMPT, self._closed)
        if self._ended:
            drop_environments(self._connection, self._ended)

    def _add_jobs(self, new: Sequence[NewJob], plain_specs: Mapping[int, Any]) -> None:
        self._execute(_COUNT_JOBS, {"value": new[-1].spec.id})
        distinct = {id(job.program): job.program for job in new}  # an array's tasks share one
        programs = {key: to_plain(program) for key, program in distinct.items()}
        self._execute(_ADD_JOB, [self._row_of(job, plain_specs[job.spec.id], programs[id(job.program)]) for job in new])
        pairs = [(job.spec.id, *pair) for job in new for pair in job.program.labels.items()]
        if pairs:
            self._execute(labels.insert(), [{"job_id": job, "key": key, "value": value} for job, key, value in pairs])
        firsts = {job.spec.id: job for job in new if job.spec.id == job.spec.first_id}.items()
        self._execute(
            _ADD_ENVIRONMENT, [{"job_id": id_, "variables": to_plain(job.environment)} for id_, job in firsts]
        )
        if kept := [{"job_id": id_, "request": to_plain(job.request)} for id_, job in firsts if job.request]:
            self._execute(_ADD_REQUEST, kept)
        if entries := [audit_row(job.audit_entry) for _, job in firsts if job.audit_entry]:
            self._execute(_ADD_ENTRY, entries)

    def _row_of(self, job: NewJob, spec: Any, program: Any) -> dict[str, Any]:
        return {
            "id": job.spec.id,
            "name": job.name,
            "project": job.spec.project,
            "owner": job.spec.user,
            "request_key": job.request_key,
            "request_digest": job.request_digest,
            "spec": spec,
            "program": program,
            "emulated": job.emulated,
            "submitted_at": self._now,
            "state": JobState.QUEUED,
            "since": self._now,
            "queued_at": self._now,
            "attempt_count": 0,
            "revision": 0,
        }

    def _apply(self, decision: Decision) -> None:
        match decision:
            case Start():
                self._start([decision])
            case MembersChanged():
                self._change_members(decision)
            case Stop():
                self._stop(decision)
            case AttemptClosed():
                self._close(decision)
            case JobMoved():
                self._move([decision])
            case Promised(promise):
                self._update_job(promise.job, promise=to_plain(promise))
            case PromiseVoided(job, reason):
                self._update_job(job, promise=None, voided=to_plain(reason))
            case NodeMoved(node, state, reason):
                self._execute(nodes.delete().where(nodes.c.name == node))
                self._execute(nodes.insert(), {"name": node, "state": state, "reason": to_plain(reason)})
                self._execute(node_changes.insert(), {"at": self._now, "node": node, "state": state})
            case Allocated(allocation):
                self._execute(allocations.insert(), to_plain(allocation))
            case JobAmended():
                pass  # written first, and together
            case ProtectionExtended(job, attempt, until):
                self._update_attempt(job, attempt, protected_until=until, express=False, forfeit=None)
                self._update_job(job)
            case ProtectionEnded(job, attempt, reason):
                self._update_attempt(job, attempt, protected_until=self._now, forfeit=to_plain(reason))
                self._update_job(job)
            case PauseSet(pause):
                self._execute(pauses.insert(), {"at": self._now, "reason": to_plain(pause)})
            case _:
                assert_never(decision)

    def _start(self, starts: Sequence[Start]) -> None:
        rows: list[dict[str, Any]] = [
            {
                "job_id": start.job,
                "number": start.attempt,
                "members": to_plain(start.members),
                "spares": list(start.spares),
                "losses": [],
                "units": start.units,
                "express": start.express,
                "started_at": self._now,
                "start_reason": to_plain(start.reason),
                "protected_until": start.protected_until,
            }
            for start in starts
        ]
        self._execute(_ADD_ATTEMPT, rows)
        running = {"state": JobState.RUNNING, "since": self._now, "promise": None, "voided": None}
        own = ({"job": row["job_id"], "reason": row["start_reason"], "attempt_count": row["number"]} for row in rows)
        self._execute(_UPDATE_JOB, [each | running for each in own])

    def _change_members(self, change: MembersChanged) -> None:
        query = sa.select(attempts).where(attempts.c.job_id == change.job, attempts.c.number == change.attempt)
        before, members = StoredAttempt.from_row(self._execute(query).one()), change.members
        losses = [
            replace(loss, restarted_at=self._now, restarted_on=members[loss.rank].node)
            if loss.rank in change.launch and loss.restarted_at is None
            else loss
            for loss in before.losses
        ]
        losses += [
            Loss(rank, member.node, self._now)
            for rank, member in enumerate(before.members)
            if members[rank].lost and not member.lost
        ]
        self._update_attempt(
            change.job, change.attempt, members=to_plain(members), spares=list(change.spares), losses=to_plain(losses)
        )
        self._update_job(change.job)

    def _stop(self, stop: Stop) -> None:
        reason, this = to_plain(stop.reason), {"job": stop.job, "now": self._now}
        self._execute(_SIGNAL_ATTEMPT, {**this, "attempt": stop.attempt, "stop_reason": reason})
        self._execute(_STOP_JOB, {**this, "reason": reason})

    def _close(self, closed: AttemptClosed) -> None:
        self._end_by_job[closed.job] = closed.end
        ending = to_plain(self._ending_by_attempt.get((closed.job, closed.attempt)))
        facts = {"ended_at": closed.end, "outcome": closed.outcome, "charge": closed.charge, "ending": ending}
        self._closed.append({"job": closed.job, "attempt": closed.attempt, **facts})

    def _move(self, moves: Iterable[JobMoved]) -> None:
        for final, run in groupby(moves, lambda moved: moved.state.final):
            rows = [{"job": moved.job, "state": moved.state, "reason": to_plain(moved.reason)} for moved in run]
            for row in rows:
                if final:
                    ended_at = self._end_by_job.get(row["job"], self._now)  # earlier, if the server was away
                    row.update(since=ended_at, promise=None)
                    self._ended.append(row["job"])
                else:
                    row.update(since=self._now, queued_at=self._now)
            self._execute(_UPDATE_JOB, rows)

    def _update_job(self, job_id: int, **values: Any) -> None:
        self._execute(_UPDATE_JOB, {"job": job_id, **values})

    def _update_attempt(self, job_id: int, number: int, **values: Any) -> None:
        self._execute(_UPDATE_ATTEMPT, {"job": job_id, "attempt": number, **values})


def _tagged(entry: Cue | Event | Decision) -> dict[str, Any]:
    return {"type": type(entry).__name__, **to_plain(entry)}
