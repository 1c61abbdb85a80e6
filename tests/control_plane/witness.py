"""Holds the control plane to its promises.

It knows what people asked for and were told, what each commit held, and what every process truly did. It shares no
logic with the server.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from rota._api.request import JobRequest
from rota._model import reasons
from rota._model.jobs import JobState, Outcome
from rota._model.units import UNITS_PER_GPU
from rota._scheduler import decisions as decided
from rota._scheduler.events import Submitted
from rota._store.rows import Step
from rota._supervisor.records import StopCause
from tests.control_plane.agenda import EPOCH
from tests.control_plane.supervisors import Supervisor

NEVER_LOST = "1: an acknowledged job is never lost"
ONE_JOB = "1: a repeated request makes one job"
KEEPS_RUNNING = "2: jobs keep running"
RECORDED_RIGHTLY = "2: an end is recorded rightly"
NO_GPU_TWICE = "3: no GPU is held twice"
WHOLE_GANG = "3: a gang starts whole or not at all"
ONE_ATTEMPT = "3: no job has two working attempts"
PROTECTED = "4: a protected run is not stopped"
CHARGED_ONCE = "5: each funded GPU-second is charged once"
EXPLAINED = "6: waits and preemptions have their reasons"
COMMIT_FIRST = "nothing is done before it is committed"
OBEYED = "orders and dependencies are obeyed"
FINISHES = "once faults stop, every job finishes"

_DONE = ("succeeded", "declared finished")


class BrokenPromiseError(AssertionError):
    def __init__(self, promise: str, how: str, *jobs: int) -> None:
        super().__init__(f"{promise}. {how}")
        self.promise, self.jobs = promise, jobs


@dataclass(eq=False)
class Attempt:
    start: decided.Start
    at: float  # by the server's clock
    since: float  # in true time
    members: tuple
    nodes: set[str]  # that it has ever had
    supervisors: list[Supervisor] = field(default_factory=list)
    stopped_for: reasons.Reason | None = None
    closed: decided.AttemptClosed | None = None

    def ranks(self, test) -> set[int]:
        return {each.rank for each in self.supervisors if test(each)}

    def all_ranks(self, test) -> bool:
        return len(self.ranks(test)) == len(self.members)

    def is_working(self) -> bool:
        """A member whose gang is broken cannot work alone."""
        running = self.ranks(lambda each: each.is_running)
        return bool(running) and self.all_ranks(lambda each: each.is_running or each.fate == "succeeded")

    def milliseconds(self, now: float) -> int:
        return round(1000 * (self.closed.end if self.closed else now)) - round(1000 * self.at)


@dataclass(eq=False)
class Job:
    id: int
    request: JobRequest
    siblings: range  # the tasks of its array, or itself
    attempts: list[Attempt] = field(default_factory=list)
    state: JobState | None = None  # once it has ended for good
    ended_at: float = math.inf
    cancel_asked: bool = False
    requeue_asked: bool = False
    cancelled: bool = False  # and the client was told so
    held: bool = False  # likewise
    on_hold: bool = False  # by the record

    @property
    def live(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and not self.attempts[-1].closed else None

    def charge(self, attempt: Attempt, now: float = 0.0) -> int:
        return self.request.gpus * UNITS_PER_GPU * attempt.milliseconds(now) if self.request.min_runtime else 0


def require(holds: object, promise: str, how: object, *jobs: int) -> None:
    if not holds:
        raise BrokenPromiseError(promise, str(how), *jobs)


class Witness:
    def __init__(self, world) -> None:
        self._world, self._story, self._agenda = world, world.story, world.agenda
        self.requests: dict[str, JobRequest] = {}  # by name
        self.jobs: dict[int, Job] = {}
        self.unfinished: dict[int, Job] = {}
        self.node_states: dict[str, str] = {}
        self.ordered: set[tuple[str, str]] = set()  # a node, and what an operator has ever asked for it
        self.doubt = 0.0  # seconds by which clocks have jumped
        self.pruned_until = 0.0  # jobs that ended before then may be gone
        self._first_by_name: dict[str, int] = {}
        self._trouble_until: dict[str, float] = defaultdict(lambda: -math.inf)  # by node
        self._heard_at: dict[str, float] = {}
        self._watches: dict[str, list[float]] = defaultdict(list)  # when each that was answered had been sent

    # Clients

    def acknowledged(self, name: str, job: int) -> None:
        require(self._first_by_name.get(name) == job, NEVER_LOST, f"{name} was acknowledged as job {job}.", job)

    def cancelled(self, job_id: int) -> None:
        job = self.jobs[job_id]
        job.cancelled = True
        is_stopping = job.live and isinstance(job.live.stopped_for, reasons.Cancelled)
        require(job.state or is_stopping, OBEYED, "A cancel was acknowledged, and not committed.", job_id)

    def inspect(self, controller, scheduler) -> None:
        """What the server would tell whoever asked."""
        now = controller.now()
        for job in self.unfinished.values():
            require(scheduler.state_of(job.id), NEVER_LOST, f"The scheduler has no job {job.id}.", job.id)
            why = controller.explain(scheduler, job.id, now)
            waits = type(why).__module__ == "rota._model.waits"
            require(why.describe() and (job.live or waits), EXPLAINED, why, job.id)
            self._story.states[f"{'runs' if job.live else 'waits'}: {why.kind}"] += 1
        for budget in scheduler.budgets(now):
            jobs = [job for job in self.jobs.values() if f"{job.request.project}/".startswith(f"{budget.path}/")]
            owed = sum(job.charge(attempt, now) for job in jobs for attempt in job.attempts) / UNITS_PER_GPU / 1000
            how = f"{budget.path} held {owed} GPU-seconds, and was charged {budget.used * 3600}."
            require(abs(budget.used * 3600 - owed) < 1e-6, CHARGED_ONCE, how)

    def audit(self, store) -> None:
        """The tables, once all is over."""
        stored = store.jobs_by_id(list(self.jobs))
        for job in self.jobs.values():
            if job.id not in stored and job.ended_at < self.pruned_until:
                self._story.states["job pruned"] += 1
                continue
            require(job.id in stored, NEVER_LOST, f"The store has no job {job.id}.", job.id)
            require(stored[job.id].state is job.state, RECORDED_RIGHTLY, stored[job.id], job.id)
            charges = [attempt.charge for attempt in store.attempts(job.id)]
            require(charges == [job.charge(each) for each in job.attempts], CHARGED_ONCE, charges, job.id)

    # Nodes

    def server_began(self) -> None:
        for node in self._world.nodes:
            self.heard(node, None)

    def heard(self, node: str, watch_sent_at: float | None) -> None:
        self._mind_silence(node)
        self._heard_at[node] = self._agenda.now
        if watch_sent_at is not None:
            self._watches[node].append(watch_sent_at)

    def troubled(self, node: str, until: float = 0.0) -> None:
        """Something befell the node that may cost the jobs on it their attempts."""
        self._trouble_until[node] = max(self._trouble_until[node], self._agenda.now, until)

    def lease_ran_out(self, node: str) -> None:
        self._story.states["lease ran out under a job"] += 1
        self._story.tell(f"the lease of {node} runs out")
        since = self._agenda.now - min(self._world.leases) + 1.5  # its clock may be 1% fast, and it looks late
        lately = [at for at in self._watches[node] if at > since]
        require(len(lately) < 5, KEEPS_RUNNING, f"The lease of {node} ran out, though it answered.")
        self.troubled(node)

    def repair_began(self, node: str) -> None:
        self._story.states["node repaired"] += 1
        for each in self._supervisors(node):
            require(not each.is_running, PROTECTED, f"A repair began under {each}.", each.job)

    def _mind_silence(self, node: str) -> None:
        if self._agenda.now - self._heard_at.get(node, math.inf) >= self._world.silence:
            self.troubled(node)

    def _had_trouble(self, attempt: Attempt) -> bool:
        for node in attempt.nodes:
            self._mind_silence(node)
        return any(self._trouble_until[node] >= attempt.since for node in attempt.nodes)

    def _supervisors(self, node: str) -> list[Supervisor]:
        return [each for machine in self._world.machines for each in machine.supervisors if each.node == node]

    # Processes

    def prepared(self, new: Supervisor) -> None:
        self._story.tell(f"{new} is prepared", new.job)
        job = self.jobs.get(new.job)
        require(job and new.attempt <= len(job.attempts), COMMIT_FIRST, f"{new} was never committed.", new.job)
        self._attempt_of(new).supervisors.append(new)

    def began(self, new: Supervisor) -> None:
        self._story.tell(f"{new} runs", new.job)
        job, attempt = self.jobs[new.job], self._attempt_of(new)
        require(attempt.all_ranks(bool), WHOLE_GANG, f"{new} runs before all were prepared.", job.id)
        runs = [each for each in attempt.supervisors if (each.rank, each.restarts) == (new.rank, new.restarts)]
        require(sum(each.began is not None for each in runs) == 1, ONE_ATTEMPT, f"{new} runs again.", job.id)
        for other in self._supervisors(new.node):
            clash = other is not new and other.is_running and set(other.gpus) & set(new.gpus)
            require(not clash, NO_GPU_TWICE, f"{new} runs beside {other}.", job.id, other.job)
        working = [each.start.attempt for each in job.attempts if each.is_working()]
        require(len(working) < 2, ONE_ATTEMPT, f"Attempts {working} work at once.", job.id)
        if attempt.closed:
            self._story.states["rank ran after its attempt was given up"] += 1
            require(attempt.closed.outcome is not Outcome.LAUNCH_FAILED, WHOLE_GANG, f"{new} runs after all.", job.id)

    def signalled(self, supervisor: Supervisor) -> None:
        self._story.tell(f"{supervisor} is told to stop: {supervisor.cause}", supervisor.job)
        attempt = self._attempt_of(supervisor)
        if supervisor.cause is StopCause.ORDERED:
            require(attempt.stopped_for, COMMIT_FIRST, f"No stop of {supervisor} was committed.", supervisor.job)
            return
        broken = attempt.ranks(lambda each: each.ended is not None and each.fate != "succeeded")
        excused = self._had_trouble(attempt) or (broken and supervisor.cause is StopCause.PEER_FAILED)
        require(excused, KEEPS_RUNNING, f"{supervisor} was stopped on healthy nodes.", supervisor.job)
        self._story.states["stray killed"] += bool(attempt.closed)

    def ended(self, supervisor: Supervisor) -> None:
        self._story.tell(f"{supervisor} ends: {supervisor.fate or 'it never ran'}", supervisor.job)

    def _attempt_of(self, supervisor: Supervisor) -> Attempt:
        return self.jobs[supervisor.job].attempts[supervisor.attempt - 1]

    # Commits

    def committed(self, step: Step) -> None:
        for event in step.events:
            if not isinstance(event, Submitted):
                self._story.tell(event, getattr(event, "job", None))
        for new in step.new_jobs:
            spec = new.spec
            first = self._first_by_name.setdefault(new.name, spec.first_id)
            require(first == spec.first_id, ONE_JOB, f"{new.name} is jobs {first} and {spec.id}.", first, spec.id)
            siblings = spec.array.task_ids if spec.array else range(spec.id, spec.id + 1)
            self.jobs[spec.id] = self.unfinished[spec.id] = Job(spec.id, self.requests[new.name], siblings)
            self._story.tell((f"{new.name} is job {spec.id}", self.requests[new.name]), spec.id)
        for decision in step.decisions:
            job = self.jobs.get(getattr(getattr(decision, "promise", decision), "job", None))
            if not isinstance(decision, decided.Allocated):
                self._story.tell(decision, job and job.id)
            self._take(decision, job, step.at)

    def _take(self, decision, job: Job | None, at: float) -> None:
        states = self._story.states
        match decision:
            case decided.Start():
                self._start(job, decision, at)
            case decided.Stop(reason=reason):
                states[f"stop: {reason.kind} {getattr(reason, 'ground', '')}".strip()] += 1
                self._stop(job, reason, at)
            case decided.AttemptClosed(outcome=outcome):
                states[f"attempt {outcome}"] += 1
                self._close(job, decision)
            case decided.JobMoved(state=state) if state.final:
                states[f"job {state}"] += 1
                self._finish(job, decision, at)
            case decided.MembersChanged(members=members, launch=launch):
                states["member replaced" if launch else "member lost"] += 1
                require(self._had_trouble(job.live), KEEPS_RUNNING, "It lost a member on a healthy node.", job.id)
                self._seat(job, job.live, members)
            case decided.JobAmended(spec=spec):
                job.on_hold = bool(spec.hold)
            case decided.NodeMoved(node, state):
                states[f"node {state}"] += 1
                require(state != "down" or (node, state) in self.ordered, OBEYED, decision)
                if "down" in (state, self.node_states.get(node)):
                    self.troubled(node)
                self.node_states[node] = state
            case decided.Promised():
                states["promise"] += 1

    def _start(self, job: Job, start: decided.Start, at: float) -> None:
        request = job.request
        in_turn = not (job.state or job.live) and start.attempt == len(job.attempts) + 1
        require(in_turn, ONE_ATTEMPT, f"Attempt {start.attempt} starts out of turn.", job.id)
        require(not (job.cancelled or job.held), OBEYED, "It starts, though cancelled or held.", job.id)
        size = len(start.members), sum(len(member.gpus) for member in start.members)
        require(size == (request.nodes, request.gpus), WHOLE_GANG, start, job.id)
        for awaited in (*request.after, *request.after_any):
            for other in [awaited] if awaited in self.jobs else self.jobs[awaited + 1].siblings:
                state = self.jobs[other].state
                is_met = state is JobState.COMPLETED or (state and awaited in request.after_any)
                require(is_met, OBEYED, f"It starts before job {other} allows.", job.id, other)
        limit = int((request.array or "").partition("%")[2] or len(job.siblings))
        require(sum(bool(self.jobs[each].live) for each in job.siblings) < limit, OBEYED, "Too many tasks run.", job.id)
        attempt = Attempt(start, at, self._agenda.now, (), set())
        self._seat(job, attempt, start.members)
        job.attempts.append(attempt)

    def _seat(self, job: Job, attempt: Attempt, members: tuple) -> None:
        gpus = {(member.node, gpu) for member in members for gpu in member.gpus}
        for other in self.unfinished.values():
            if other.live and other is not job:
                clash = [gpu for member in other.live.members for gpu in member.gpus if (member.node, gpu) in gpus]
                require(not clash, NO_GPU_TWICE, f"It is given GPUs of job {other.id}.", job.id, other.id)
        attempt.members = members
        attempt.nodes.update(member.node for member in members if member.node)

    def _stop(self, job: Job, reason: reasons.Reason, at: float) -> None:
        attempt, request = job.live, job.request
        attempt.stopped_for = reason
        match reason:
            case reasons.Cancelled():
                may_stop = job.cancel_asked
            case reasons.Requeued():
                may_stop = job.requeue_asked
            case reasons.TimeLimit():
                may_stop = self._is_out_of_time(job, at)
            case reasons.NoReplacement():
                may_stop = self._had_trouble(attempt)
            case _:
                may_stop = at >= attempt.at + request.min_runtime
        require(may_stop, PROTECTED, reason.describe(), job.id)
        if isinstance(reason, reasons.Preempted):
            claimant = self.unfinished.get(reason.for_job)
            is_true = claimant and claimant.request.min_runtime and _bears_out(reason, request, claimant.request)
            require(is_true, EXPLAINED, reason.describe(), job.id, reason.for_job)

    def _is_out_of_time(self, job: Job, now: float) -> bool:
        return sum(each.milliseconds(now) + 1 for each in job.attempts) / 1000 >= (job.request.time_limit or math.inf)

    def _close(self, job: Job, closed: decided.AttemptClosed) -> None:
        attempt = job.live
        attempt.closed = closed
        trouble, stop = self._had_trouble(attempt), attempt.stopped_for
        fates = {each.fate for each in attempt.supervisors}
        is_true = {
            Outcome.COMPLETED: "declared finished" in fates or attempt.all_ranks(lambda each: each.fate in _DONE),
            Outcome.FAILED: "failed" in fates,
            Outcome.NODE_FAILED: trouble,
            Outcome.LAUNCH_FAILED: not attempt.ranks(lambda each: each.began is not None),
            Outcome.CANCELLED: job.cancel_asked,
            Outcome.TIMED_OUT: isinstance(stop, reasons.TimeLimit),
            Outcome.PREEMPTED: stop,
        }[closed.outcome]
        require(is_true, RECORDED_RIGHTLY, f"It is recorded as {closed.outcome}.", job.id)
        require(closed.charge == job.charge(attempt) >= 0, CHARGED_ONCE, closed, job.id)
        if len(job.attempts) > 1:
            require(job.attempts[-2].closed.end <= attempt.at, CHARGED_ONCE, "Two attempts overlap.", job.id)
        if trouble:
            return
        require(not attempt.ranks(lambda each: each.is_running), RECORDED_RIGHTLY, "It still runs.", job.id)
        if attempt.all_ranks(lambda each: each.fate == "succeeded"):
            require(closed.outcome is Outcome.COMPLETED, RECORDED_RIGHTLY, "It had succeeded.", job.id)
        if attempt.all_ranks(lambda each: each.fate):
            # A node's time is turned into the server's by way of an answer, which may have been slow.
            slack = self.doubt + (20 if "answer delayed" in self._story.faults else 0.05)
            late = closed.end - EPOCH - max(each.ended for each in attempt.supervisors)
            require(abs(late) <= slack, CHARGED_ONCE, f"Its end is recorded {late:.3f} s late.", job.id)
            self._story.states["end learned over 5 s late"] += self._agenda.now > closed.end - EPOCH + 5

    def _finish(self, job: Job, moved: decided.JobMoved, at: float) -> None:
        request, outcomes = job.request, [each.closed and each.closed.outcome for each in job.attempts]
        last = outcomes[-1] if outcomes else None
        is_due = {
            JobState.COMPLETED: last is Outcome.COMPLETED,
            JobState.CANCELLED: job.cancel_asked or (request.after and not outcomes),
            JobState.PREEMPTED: last is Outcome.PREEMPTED and not request.resumable,
            JobState.FAILED: outcomes.count(Outcome.FAILED) == request.retries + 1
            or (last is Outcome.NODE_FAILED and not request.resumable)
            or (last is Outcome.FAILED and job.cancel_asked)
            or last is Outcome.TIMED_OUT
            or self._is_out_of_time(job, 0),
        }[moved.state]
        require(is_due and all(outcomes) and not job.state, NEVER_LOST, f"It is {moved.state} for no cause.", job.id)
        job.state, job.ended_at = moved.state, job.attempts[-1].closed.end if job.attempts else at
        del self.unfinished[job.id]


def _bears_out(reason: reasons.Preempted, victim: JobRequest, claimant: JobRequest) -> bool:
    numbers, kin = (reason.own_number, reason.other_number), victim.project == claimant.project
    return reason.for_project == claimant.project and {
        reasons.Ground.FREE: not victim.min_runtime,
        reasons.Ground.STANDING: not kin and numbers[0] > numbers[1],
        reasons.Ground.USER_SHARE: kin and numbers[0] > numbers[1],
        reasons.Ground.PRIORITY: kin and numbers == (victim.priority, claimant.priority) and numbers[0] < numbers[1],
    }.get(reason.ground, True)
