"""The server's logic: events go to the scheduler, its decisions are committed, and only then acted on.

There are no threads, sockets or sleeps here, so that it can run over a virtual clock and a faulty executor.
"""

import logging
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from rota._api.request import JobRequest
from rota._care.base import Caretaker
from rota._errors import InputError
from rota._executors.base import Ended, Executor, Launch, RanksLost, Report
from rota._health.machine import Health
from rota._health.messages import HealthEvent
from rota._health.records import Away, Window
from rota._model.cluster import NodeState
from rota._model.jobs import JobState
from rota._model.positions import Atlas
from rota._model.reasons import Reason
from rota._model.waits import OnSilentNodes
from rota._scheduler.decisions import Allocated, Decision, MembersChanged, NodeMoved, PauseSet, Promised, Start, Stop
from rota._scheduler.events import AttemptEnded, CancelRequested, Event, Exit, MembersLost, Order, Submitted
from rota._scheduler.scheduler import Scheduler
from rota._scheduler.snapshot import Snapshot
from rota._server.budgets.history import file_change
from rota._server.config.setup import Setup
from rota._server.control.batch_launches import is_cancelled_script
from rota._server.control.cues import Cues
from rota._server.control.launches import launch_of
from rota._server.control.results import result_or_error
from rota._server.control.step_log import ABOUT_ATTEMPTS, log_decision
from rota._server.jobs.intake import Caller, Intake
from rota._server.jobs.lookups import no_such_job
from rota._server.jobs.submissions import NewJobs, Submission
from rota._server.monitoring.tallies import Tallies
from rota._server.nodes.cards import NodeCards
from rota._server.nodes.care import NodeCare
from rota._server.nodes.roster import Roster
from rota._store.errors import StoreError
from rota._store.rows import NewJob, Step, StoredJob
from rota._store.store import Store, Writer

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Present:
    """What slow work needs of the controller, in a form that any thread may read."""

    setup: Setup
    store: Store
    now: float
    windows: Sequence[Window]  # of maintenance, after which their nodes will return


class Controller:
    """Call it from one thread. Only `report_end` and its parts' `report` methods may be called from others."""

    def __init__(
        self, setup: Setup, store: Store, executor: Executor, caretaker: Caretaker, clock: Callable[[], float]
    ) -> None:
        self.setup = setup
        self.store = store
        self.executor = executor
        self.care = NodeCare(setup.cluster, caretaker)
        self.roster = Roster()
        self.cards = NodeCards()
        self.tallies = Tallies()
        self.idle: Mapping[tuple[int, int], Reason] = {}  # by job and attempt; each round of samples replaces it
        self.atlas = Atlas(setup.cluster)
        self._clock = clock
        self._stepped_at = store.last_step_at() or 0.0
        self._scheduler: Scheduler | None = None  # None while it may disagree with the store
        self._as_committed: Scheduler | None = None  # never stepped; it answers questions while commits fail
        self._cues = Cues()
        self._endings: deque[Report] = deque()  # reported, and not yet committed
        self._changed: set[int] = set()
        self._proposed: Setup | None = None

    def now(self) -> float:
        """The clock's time, held still while the clock is behind what has been recorded."""
        return max(self._clock(), self._stepped_at)

    @property
    def wake_at(self) -> float:
        """When to call `advance` next."""
        if self._scheduler is None:
            return self._stepped_at + _RETRY_SECONDS
        if self._endings or self._has_node_news:
            return self._stepped_at
        return min(self._scheduler.wake_at, self.care.wake_at, max(self.roster.wake_at, self._stepped_at))

    def recover(self) -> None:
        """Take over from an earlier server. The executor and the caretaker must have been started."""
        stored = self.store.last_setup()
        earlier = Setup.from_dict(stored) if stored else None
        if earlier and self.setup.settings.fingerprint in earlier.superseded:
            logger.warning("%s was replaced by `rota config apply`, whose settings are kept.", self.setup.config)
        if earlier and earlier.many_machines and self.setup.many_machines:
            self.executor.configure(earlier.as_leased(self.now()))  # its nodes hold leases of that length
        setup = self.setup.following(earlier).minding_leases_of(earlier, self.now()) if earlier else self.setup
        self._use(setup, earlier)
        self.care.restore(self.store)
        self.roster.begin(self.setup, self.care.health, self.now())
        running = self.store.jobs_by_id(self.store.running_ids())
        self.executor.recover([(job_id, job.attempt_count) for job_id, job in running.items()])
        if stored != self.setup.to_dict():
            if earlier:
                self._leave(earlier)
            news = file_change(self.store, earlier, self.setup, self.now(), "rota up") if earlier else None
            self.store.record_setup(self.now(), self.setup.to_dict(), news)
        self._rebuild()

    def change_setup(self, setup: Setup, also: Writer | None = None) -> None:
        """Commit a setup that strands no running job, with whatever `also` writes, and carry on under it."""
        setup = setup.minding_leases_of(self.setup, self.now())
        scheduler, self._scheduler = self._scheduler, None
        self._proposed = setup  # if the commit's fate is unknown, the next rebuild looks it up
        self.store.record_setup(self.now(), setup.to_dict(), also)
        # A rebuild reads every job that waits.
        if scheduler and setup.only_reshares(self.setup) and scheduler.can_reshare(setup.cluster):
            self.setup, self._proposed = setup, None
            self._cues.reshare(scheduler, setup.cluster, self.store.last_setup_id(), self.now())
            self._step(scheduler)
        else:
            self._rebuild(repeat_acts=scheduler is None)

    def report_end(self, ended: Report) -> None:
        self._endings.append(ended)

    def advance(self) -> None:
        """Deal with the endings reported so far, and with the passing of time."""
        if self._scheduler is None:
            self._rebuild()
        elif not self._take_in_nodes(self._scheduler):
            self._step(self._scheduler)

    def scheduler(self, *, endings_can_wait: bool = False) -> Scheduler:
        """The scheduler, in agreement with the store and told of all that has been reported so far."""
        if self._scheduler is None:
            return self._rebuild()
        if self._has_node_news or self.roster.wake_at <= self.now() or (self._endings and not endings_can_wait):
            self.advance()
        return self._scheduler

    def scheduler_to_read(self, *, endings_can_wait: bool = False) -> Scheduler:
        """For questions alone. While the store takes no commit, as on a full disk, it is as of the last one."""
        if self._as_committed is None:
            try:
                return self.scheduler(endings_can_wait=endings_can_wait)
            except StoreError:
                now = self.now()
                snapshot = self.store.snapshot(since=now - self.setup.cluster.policy.lookback)
                self._as_committed = Scheduler(self.setup.cluster, now, self._with_node_news(snapshot))
        return self._as_committed

    def health(self) -> Health:
        self.scheduler()
        return self.care.health

    def present(self) -> Present:
        return Present(self.setup, self.store, self.now(), self.care.health.foreseen())

    def snapshot(self) -> tuple[Present, Snapshot]:
        snapshot = self.scheduler_to_read().snapshot()
        return self.present(), snapshot

    def submit(self, request: JobRequest, caller: Caller, key: str | None = None) -> int:
        """Commit a job or an array, and return its first id. A request repeated with the same key gets the same."""
        (result,) = self.submit_all([Submission(request, caller, key)])
        if isinstance(result, Exception):
            raise result
        return result

    def submit_all(self, submissions: Sequence[Submission]) -> list[int | Exception]:
        """In one step, if each `can_share_a_step`. One that is refused gets its error, and holds up no other."""
        # The jobs that they wait for must be seen as they are now. Other endings go into the same step.
        scheduler = self.scheduler(endings_can_wait=not any(each.waits_for_others for each in submissions))
        with self.store.at_one_moment():
            new = NewJobs(Intake(self.setup, scheduler, self.store, self.now()), submissions)
            results = [result_or_error(new.add, submission) for submission in submissions]
        if new.jobs:
            self._step(scheduler, [Submitted(job.spec) for job in new.jobs], new.jobs)
        return results

    def cancel(self, job_id: int, caller: Caller) -> None:
        """A job that has already ended is left as it is."""
        scheduler = self.scheduler()
        if not self.job(job_id).state.final:
            self._step(scheduler, [CancelRequested(job_id, caller.name)])

    def cancel_all(self, job_ids: Collection[int], caller: Caller) -> None:
        """In one step, so that none starts on what another gives up. Later ones first, as they may wait for others."""
        scheduler = self.scheduler()
        live = {job_id for job_id in job_ids if scheduler.state_of(job_id)}
        self._step(scheduler, [CancelRequested(job_id, caller.name) for job_id in sorted(live, reverse=True)])

    def order(self, orders: Sequence[HealthEvent]) -> None:
        """Commit an operator's orders about nodes."""
        self._step(self.scheduler(), orders=orders)

    def order_jobs(self, *orders: Order) -> None:
        """Commit orders about jobs, which `JobOrders` has checked."""
        self._step(self.scheduler(), orders)

    def explain(self, scheduler: Scheduler, job_id: int, now: float) -> Reason:
        reason = scheduler.explain(job_id, now)
        nodes = scheduler.nodes_of(job_id) if self.setup.many_machines else ()
        silent = {node: away.since for node in nodes if (away := self.roster.unheard(node, self.care.health))}
        return OnSilentNodes(tuple(silent), max(0.0, now - min(silent.values())), reason) if silent else reason

    def unseparated_nodes(self) -> list[str]:
        """The joined nodes that cannot run a job as any Unix account."""
        return sorted(name for name, seen in self.setup.joined.items() if not seen.separates_accounts)

    def job(self, job_id: int) -> StoredJob:
        if (job := self.store.job(job_id)) is None:
            raise no_such_job(self.store, job_id)
        return job

    def take_changed_jobs(self) -> Collection[int]:
        """The jobs that may have changed since this was last called."""
        changed, self._changed = self._changed, set()
        return changed

    @property
    def _has_node_news(self) -> bool:
        return self.care.has_news or self.cards.has_news

    def _use(self, setup: Setup, earlier: Setup | None) -> None:
        self.setup, self.atlas, self._as_committed = setup, Atlas(setup.cluster), None
        self.care.configure(setup, self.now())
        if earlier:
            self.care.drop_checks_of(earlier.cluster)
        self.executor.configure(setup.cluster)

    def _take_in_nodes(self, scheduler: Scheduler) -> bool:
        """Whether nodes have joined or changed, and so a step was taken. Jobs hold up what would strand them."""
        self.roster.listen(self.setup, self.now(), scheduler.is_promised)
        if not (reports := self.roster.due(self.now())):
            return False
        held_up = self.setup.with_joined({**self.setup.joined, **reports}).stranded(self.setup, scheduler.snapshot())
        taken = {node: seen for node, seen in reports.items() if node not in held_up}
        setup = self.setup.with_joined({**self.setup.joined, **taken})
        if changed := setup != self.setup:
            self.change_setup(setup)
        self.roster.taken(reports, held_up, self.now())
        if changed:
            self._step(self._scheduler or self._rebuild())
        return changed

    def _leave(self, earlier: Setup) -> None:
        """Refuse a change of setup that would strand a job. What has ended meanwhile is no obstacle."""
        snapshot = self.store.snapshot(since=self.now())
        if self._endings and self.setup.obstacle(earlier, snapshot):
            # Only the earlier cluster can close these attempts. With its nodes down, it starts no others.
            all_down = {node.name: NodeState.DOWN for node in earlier.cluster.nodes}
            self._stepped_at = now = self.now()
            snapshot = replace(self.store.snapshot(now - earlier.cluster.policy.lookback), node_states=all_down)
            self._step(self._cues.build(earlier.cluster, self.store.last_setup_id(), now, snapshot))
            self._scheduler = None
            snapshot = self.store.snapshot(since=now)
        if obstacle := self.setup.obstacle(earlier, snapshot):
            raise InputError(obstacle)

    def _rebuild(self, *, repeat_acts: bool = True) -> Scheduler:
        """Start from what the store holds, and repeat any act that a failure may have cut off."""
        self._stepped_at = now = self.now()
        if self._proposed and self.store.last_setup() == self._proposed.to_dict():
            self._use(self._proposed, self.setup)
        self._proposed = None
        self.roster.unsettle()
        snapshot = self.store.snapshot(since=now - self.setup.cluster.policy.lookback)
        self.care.restore(self.store)
        snapshot = self._with_node_news(snapshot)
        scheduler = self._cues.build(self.setup.cluster, self.store.last_setup_id(), now, snapshot)
        self._changed.update(record.spec.id for record in snapshot.jobs)
        self._step(scheduler)
        if repeat_acts:
            self._scheduler = None
            self._repeat_acts(scheduler, snapshot)
            self._scheduler = scheduler
        return scheduler

    def _with_node_news(self, snapshot: Snapshot) -> Snapshot:
        closings, blocked = self.care.health.closings(), self.cards.all_blocked(self.setup.cluster)
        return replace(snapshot, closings=closings, blocked=blocked)

    def _repeat_acts(self, scheduler: Scheduler, snapshot: Snapshot) -> None:
        for node, state in snapshot.node_states.items():
            if state is NodeState.DOWN and self.care.health.state(node) is NodeState.DOWN:
                self._clear_failed_node(scheduler, node)
            if (absence := self.care.health.record(node).absence) and absence.kind is Away.OFF:
                self.executor.declare_off(node)
        left_live = [record.spec.id for record in snapshot.jobs if record.run]
        for job in self.store.jobs_by_id(left_live).values():
            if job.state is JobState.RUNNING:
                self._launch(job)
            elif job.state is JobState.STOPPING:
                self._stop(job, job.attempt_count)

    def _step(
        self,
        scheduler: Scheduler,
        events: Sequence[Event] = (),
        new_jobs: Sequence[NewJob] = (),
        orders: Sequence[HealthEvent] = (),
    ) -> None:
        # The scheduler runs ahead of the store until the commit. Whatever fails, it must not be used again.
        self._scheduler = None
        began, endings = self.tallies.begin_step(), list(self._endings.copy())
        self._stepped_at = now = self.now()
        moves = self.care.decide(now, [*self.roster.attendance(self.setup, self.care.health, now), *orders])
        # Endings come last, so that a job which waits for one of them is known by the time it is told.
        ends = (_event_of(report) for report in endings if not self._is_stale(report))
        events = [*moves.events, *self.cards.changes(), *events, *ends]
        decisions = self._cues.step(scheduler, now, events, awaited=tuple(sorted(self.roster.awaited)))
        self._changed.update(job_id for decision in decisions if (job_id := _job_of(decision)))
        if events or decisions or moves.worth_recording:
            ended = [report for report in endings if isinstance(report, Ended)]
            nodes, notices, cues = self.setup.cluster.nodes, self.setup.cluster.notices, self._cues.take()
            self.store.record(Step(now, events, decisions, new_jobs, ended, moves, nodes, notices, cues))
        self._as_committed = None
        for _ in endings:
            self._endings.popleft()
        self._act(scheduler, decisions)
        self.care.act(moves, decisions, scheduler)
        self.roster.retry(lambda node: not scheduler.departures(node))
        self.tallies.count_step(began, decisions)
        self._scheduler = scheduler

    def _act(self, scheduler: Scheduler, decisions: Sequence[Decision]) -> None:
        jobs, launches = self._look_up(decisions)
        for decision in decisions:
            log_decision(decision, jobs.__getitem__)
            match decision:
                case Start(job):
                    self.tallies.count_start(jobs[job])
                    self.executor.launch(launches[job])
                case MembersChanged(job, attempt):
                    if jobs[job].state is JobState.RUNNING and jobs[job].attempt_count == attempt:
                        self._launch(jobs[job])
                case Stop(job, attempt):
                    self._stop(jobs[job], attempt)
                case NodeMoved(node, NodeState.DOWN):
                    self._clear_failed_node(scheduler, node)

    def _look_up(self, decisions: Sequence[Decision]) -> tuple[dict[int, StoredJob], dict[int, Launch]]:
        """The jobs whose attempts were decided on, and the launches of those that start."""
        if not (ids := {decision.job for decision in decisions if isinstance(decision, ABOUT_ATTEMPTS)}):
            return {}, {}
        with self.store.at_one_moment():
            jobs = self.store.jobs_by_id(list(ids))
            starting = (jobs[decision.job] for decision in decisions if isinstance(decision, Start))
            return jobs, {job.spec.id: launch_of(job, self.store, self.setup.cluster, self.atlas) for job in starting}

    def _clear_failed_node(self, scheduler: Scheduler, node: str) -> None:
        """The executor then reports each attempt as LOST, or only its ranks there if it restarts members."""
        for job_id, job in self.store.jobs_by_id(list(scheduler.departures(node))).items():
            self.executor.fail_node(job_id, job.attempt_count, node)

    def _launch(self, job: StoredJob) -> None:
        self.executor.launch(launch_of(job, self.store, self.setup.cluster, self.atlas))

    def _stop(self, job: StoredJob, attempt: int) -> None:
        self.executor.stop(job.spec.id, attempt, terminate=is_cancelled_script(job))

    def _is_stale(self, report: Report) -> bool:
        """A loss that has been made good since, perhaps on the very same node."""
        if isinstance(report, Ended):
            return False
        return self.store.attempts(report.job)[report.attempt - 1].restarts(report.rank) != report.restarts


def _event_of(report: Report) -> Event:
    if isinstance(report, RanksLost):
        return MembersLost(report.job, report.attempt, report.node)
    node = report.failed_node if report.exit is Exit.FAILURE else report.node_at_fault
    return AttemptEnded(report.job, report.attempt, report.exit, report.at, node, report.signalled)


def _job_of(decision: Decision) -> int | None:
    match decision:
        case NodeMoved() | Allocated() | PauseSet():
            return None
        case Promised(promise):
            return promise.job
        case _:
            return decision.job
