"""Plays the world to the scheduler: jobs arrive, do their work and stop; nodes fail and return."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from heapq import heappop, heappush
from itertools import count

from rota._model.cluster import NodeState
from rota._model.jobs import JobSpec, JobState, Member
from rota._model.reasons import Reason
from rota._model.scenario import Fault, SimulationSettings
from rota._model.units import DAY, NEVER
from rota._scheduler.decisions import AttemptClosed, Decision, JobMoved, MembersChanged, Start, Stop
from rota._scheduler.events import AttemptEnded, Event, Exit, MembersLost, NodeChanged, NodeClosing, Submitted
from rota._scheduler.scheduler import Scheduler
from rota._simulator.instances import NO_INSTANCE, Instance, Instances
from rota._simulator.nodes import SimulatedNodes
from rota._simulator.slowdown import Traffic

_HOPELESS_AFTER = 20  # attempts in a row that kept nothing
_MEMBER_LOST = "member_lost"  # the outcome of one node's part in an attempt that ran on


@dataclass(slots=True, eq=False)
class Work:
    """A job, with what the scheduler must never see."""

    name: str
    spec: JobSpec
    submit: float
    duration: float  # seconds; for a job with a time at each size, at the smallest of those
    traffic: Traffic | None = None  # if its speed depends on where it is placed
    saves_on_signal: bool = True
    saves_periodically: bool = True
    done: float = 0.0
    fruitless: int = 0  # attempts in a row that kept nothing
    eligible: float | None = None
    ended: float | None = None  # for good
    attempt: "Attempt | None" = None  # the latest


@dataclass(slots=True, eq=False)
class Attempt:
    work: Work
    number: int
    members: tuple[Member, ...]
    start: float
    protected_until: float
    works_from: float  # after the cost of restarting; NEVER while a member is missing
    end: float  # as planned, until it has an outcome
    signalled: float | None = None
    stop_reason: Reason | None = None
    outcome: str | None = None  # None while it runs
    kept: float = 0.0  # seconds of progress that outlast it
    banked: float = 0.0  # seconds of progress from before it last lost a member
    stays: "list[Stay] | None" = None  # once it has lost a member
    instance: Instance = NO_INSTANCE
    slowdowns: tuple[tuple[float, float], ...] = ()  # by its placement, each from some seconds of progress onward

    @property
    def gpus(self) -> float:
        """That it started with."""
        return self.work.spec.shape.gpus if self.instance is NO_INSTANCE else self.instance.part

    @property
    def finishes(self) -> float:
        """When its work will be done, if it is not stopped. Its instance is held until that is destroyed."""
        return self.end - self.instance.destroy_s

    def progress(self, now: float) -> float:
        until = min(now, self.finishes) if self.signalled is None else self.signalled
        return self.banked + max(0.0, until - self.works_from)

    def work_in(self, progress: float) -> float:
        """What its first seconds of progress come to, in the seconds of the job's duration."""
        work = 0.0
        for since, slowdown in reversed(self.slowdowns):
            if progress > since:
                work, progress = work + (progress - since) / slowdown, since
        return (work + progress) * self.instance.pace

    def parts(self) -> list["Attempt"]:
        """Itself, unless its members changed. Then one for each node that each rank had, with that node's times."""
        if self.stays is None:
            return [self]
        parts = []
        for stay in sorted(self.stays, key=lambda stay: stay.rank):
            part = replace(self, members=(stay.member,), start=stay.start, stays=None)
            if stay.lost_at is not None:
                part.end, part.outcome, part.signalled = stay.lost_at, _MEMBER_LOST, None
            parts.append(part)
        return parts


@dataclass(slots=True)
class Stay:
    """One rank's time on one node."""

    rank: int
    member: Member
    start: float
    lost_at: float | None = None


class Simulation:
    def __init__(
        self,
        scheduler: Scheduler,
        settings: SimulationSettings,
        work: Sequence[Work],
        faults: Iterable[Fault] = (),
    ) -> None:
        """`work` is in the order of submission."""
        self.scheduler = scheduler
        self.settings = settings
        self.now = scheduler.now
        self.attempts: list[Attempt] = []
        self.work_by_id: dict[int, Work] = {}
        self.stalled = False  # it ended because the jobs that were left could never finish
        self._arrivals = list(reversed(work))
        self.nodes = SimulatedNodes(scheduler.cluster, settings, faults)
        self.instances = Instances(scheduler.cluster)
        self._endings: list[tuple[float, int, Attempt]] = []
        self._order = count()
        self._running: dict[Attempt, None] = {}
        self._last_event_at = self.now
        self._progressed_at = self.now  # when a job last came, ended or kept some work, or a node changed
        # By then every standing has been forgotten and every promise has come due.
        policy = scheduler.cluster.policy
        self._patience = policy.lookback + policy.max_min_runtime + policy.long_wait + DAY

    @property
    def unfinished(self) -> int:
        """How many jobs are still to come, wait or run."""
        return len(self.work_by_id) + len(self._arrivals)

    def run(self, until: float = NEVER, watch: Callable[[float], bool | None] | None = None) -> None:
        """Go on to `until`, or until nothing more can happen. `watch` sees each step, and may end it with True."""
        nodes = self.nodes
        now = self._last_event_at = self.now
        while now < until:
            self.now = now
            if events := self._happenings():
                self._last_event_at = now
            self._carry_out(self.scheduler.step(now, events))
            if nodes.health.draining:
                nodes.note_empty(now, self.scheduler.departures)
            if watch and watch(now):
                return
            now = self._next_moment(until)
        if until < NEVER:
            nodes.run_alone(until)
            self.now = until

    def _happenings(self) -> list[Event]:
        """What the world has done by now."""
        now, endings, arrivals = self.now, self._endings, self._arrivals
        events: list[Event] = []
        # Endings come first: a job that finishes just as it could be signalled has completed.
        while endings and endings[0][0] <= now:
            end, _, attempt = heappop(endings)
            if attempt.end == end and attempt in self._running:
                events.append(self._end(attempt, _exit_of(attempt)))
        if self.nodes.wake_at <= now:
            events += [event for change in self.nodes.advance(now) for event in self._change_node(change)]
            self._progressed_at = now
        while arrivals and arrivals[-1].submit <= now:
            work = arrivals.pop()
            self.work_by_id[work.spec.id] = work
            events.append(Submitted(work.spec))
            self._progressed_at = now
        return events

    def _next_moment(self, until: float) -> float:
        """NEVER if nothing more can happen."""
        endings, arrivals, nodes = self._endings, self._arrivals, self.nodes
        while endings and (endings[0][2].end != endings[0][0] or endings[0][2] not in self._running):
            heappop(endings)
        if not (self.work_by_id or arrivals):
            return NEVER
        wake_at = self.scheduler.wake_at
        if until == NEVER and self._is_stuck(wake_at):
            if not arrivals and nodes.wake_at == NEVER:
                self.stalled, self.now = True, self.now if endings else self._last_event_at
                return NEVER
            if not endings:
                wake_at = NEVER  # only the next job or node can change anything, and it may be years away
        return min(
            wake_at, endings[0][0] if endings else NEVER, arrivals[-1].submit if arrivals else NEVER, nodes.wake_at
        )

    def _is_stuck(self, wake_at: float) -> bool:
        """Whether more time alone would finish nothing: no job can start, or each loses all that it does."""
        if not self._running:
            return wake_at > self._progressed_at + self._patience
        return self.now > self._progressed_at + self._patience and all(
            attempt.work.fruitless >= _HOPELESS_AFTER for attempt in self._running
        )

    def _carry_out(self, decisions: list[Decision]) -> None:
        for decision in decisions:
            if type(decision) is JobMoved:
                work = self.work_by_id[decision.job]
                if decision.state.final:
                    work.ended = self._progressed_at = self.now
                    del self.work_by_id[decision.job]
                elif work.eligible is None and decision.state is JobState.QUEUED:
                    work.eligible = self.now
            elif type(decision) is Start:
                work = self.work_by_id[decision.job]
                self.begin(work, decision.attempt, decision.members, self.now, decision.protected_until)
            elif type(decision) is Stop:
                self.signal(self.work_by_id[decision.job], self.now, decision.reason)
            elif type(decision) is AttemptClosed and (attempt := self.work_by_id[decision.job].attempt):
                attempt.outcome = decision.outcome
            elif type(decision) is MembersChanged and (attempt := self.work_by_id[decision.job].attempt):
                for rank in decision.launch:
                    self._restart_member(attempt, rank, decision.members[rank])

    def begin(self, work: Work, number: int, members: tuple[Member, ...], start: float, protected_until: float) -> None:
        works_from = start + self.settings.restart_cost if number > 1 else start
        end = works_from + work.duration - work.done
        slowdowns: tuple[tuple[float, float], ...] = ()
        if (instance := self.instances.of(work.spec.shape, members)) is not NO_INSTANCE:
            works_from += instance.create_s
            end = works_from + (work.duration - work.done) / instance.pace + instance.destroy_s
        elif work.traffic:
            slowdown = work.traffic.slowdown(members)
            end, slowdowns = works_from + (work.duration - work.done) * slowdown, ((0.0, slowdown),)
        end = max(self.now, end)
        work.attempt = attempt = Attempt(
            work, number, members, start, protected_until, works_from, end, instance=instance, slowdowns=slowdowns
        )
        self.attempts.append(attempt)
        self._running[attempt] = None
        if work.spec.restart_member and _is_short(attempt):
            self._pause(attempt)
        else:
            heappush(self._endings, (end, next(self._order), attempt))

    def signal(self, work: Work, at: float, reason: Reason | None = None) -> None:
        """An attempt whose work is done by now is left to complete."""
        if (attempt := work.attempt) and attempt.signalled is None and attempt.finishes > at:
            attempt.stop_reason = reason
            attempt.signalled, attempt.end = at, max(self.now, at + self.settings.stop_time)
            heappush(self._endings, (attempt.end, next(self._order), attempt))

    def _end(self, attempt: Attempt, exit: Exit, node: str | None = None) -> AttemptEnded:
        del self._running[attempt]
        work, progress, attempt.end = attempt.work, attempt.progress(self.now), self.now
        if exit is Exit.LOST or (attempt.signalled is not None and not work.saves_on_signal):
            progress = progress - progress % self.settings.checkpoint_every if work.saves_periodically else 0.0
        attempt.kept = progress
        work.done += attempt.work_in(progress)
        if progress:
            work.fruitless, self._progressed_at = 0, self.now
        else:
            work.fruitless += 1
        return AttemptEnded(work.spec.id, attempt.number, exit, self.now, node)

    def _change_node(self, change: NodeChanged | NodeClosing) -> list[Event]:
        if isinstance(change, NodeClosing) or change.state is not NodeState.DOWN:
            return [change]
        lost = [attempt for attempt in self._running if any(member.node == change.node for member in attempt.members)]
        return [change, *(self._lose_node(attempt, change.node) for attempt in lost)]

    def _lose_node(self, attempt: Attempt, node: str) -> Event:
        survives = any(member.node != node and not member.lost for member in attempt.members)
        if not (attempt.work.spec.restart_member and survives and attempt.signalled is None):
            return self._end(attempt, Exit.LOST, node)
        for stay in self._pause(attempt):
            if stay.member.node == node and stay.lost_at is None:
                stay.lost_at = self.now
        attempt.members = tuple(Member("", (), each.role) if each.node == node else each for each in attempt.members)
        return MembersLost(attempt.work.spec.id, attempt.number, node)

    def _pause(self, attempt: Attempt) -> list[Stay]:
        """The members that are left hold the job's state, so it keeps its progress, and makes no more."""
        attempt.banked, attempt.works_from, attempt.end = attempt.progress(self.now), NEVER, NEVER
        if attempt.stays is None:
            members = enumerate(attempt.members)
            attempt.stays = [Stay(rank, member, attempt.start) for rank, member in members if not member.lost]
        return attempt.stays

    def _restart_member(self, attempt: Attempt, rank: int, member: Member) -> None:
        self._pause(attempt).append(Stay(rank, member, self.now))
        attempt.members = (*attempt.members[:rank], member, *attempt.members[rank + 1 :])
        if not _is_short(attempt):
            work, attempt.works_from = attempt.work, self.now + self.settings.restart_cost
            left = max(0.0, work.duration - work.done - attempt.work_in(attempt.banked))
            if work.traffic:
                slowdown = work.traffic.slowdown(attempt.members)
                attempt.slowdowns += ((attempt.banked, slowdown),)
                left *= slowdown
            attempt.end = attempt.works_from + left
            heappush(self._endings, (attempt.end, next(self._order), attempt))


def _is_short(attempt: Attempt) -> bool:
    return any(member.lost for member in attempt.members)


def _exit_of(attempt: Attempt) -> Exit:
    """A gang that is short of a member cannot checkpoint when told to stop."""
    if attempt.signalled is None:
        return Exit.FINISHED
    return Exit.LOST if attempt.works_from == NEVER else Exit.SUCCESS
