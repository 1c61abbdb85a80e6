"""The scheduler's one entry point."""

from collections.abc import Container, Iterable, Sequence
from heapq import heappop

from rota._model.cluster import ClusterSpec
from rota._model.jobs import JobSpec, JobState
from rota._model.reasons import (
    Cancelled,
    Reason,
    Reported,
    Route,
    TimeLimit,
)
from rota._model.units import NEVER
from rota._model.waits import AwaitingNodes, Paused
from rota._scheduler import blocking, explain, restore, views
from rota._scheduler.admission import Admission
from rota._scheduler.decisions import Decision
from rota._scheduler.events import (
    AttemptEnded,
    CancelRequested,
    Event,
    MembersLost,
    NodeChanged,
    NodeClosing,
    Order,
    SlicesBlocked,
    Submitted,
)
from rota._scheduler.holdings import Holdings
from rota._scheduler.lifecycle import Lifecycle
from rota._scheduler.lineup import Lineup
from rota._scheduler.mending import Patches, Restarts
from rota._scheduler.node_states import NodeStates
from rota._scheduler.orders import Orders
from rota._scheduler.planner import Planner
from rota._scheduler.policies import DEFAULT_POLICY, make_policy
from rota._scheduler.preferences import Preferences
from rota._scheduler.snapshot import Snapshot
from rota._scheduler.waiting import Waiting


class Scheduler:
    """Events in, decisions out. The same events at the same times always give the same decisions."""

    def __init__(
        self, cluster: ClusterSpec, now: float, snapshot: Snapshot | None = None, policy: str = DEFAULT_POLICY
    ) -> None:
        self.cluster = cluster
        self.admission = Admission(cluster)
        self._planner = planner = Planner(cluster, now)
        planner.watcher = self._policy = make_policy(policy, planner)
        self._restarts, self._patches = Restarts(planner), Patches(planner)
        self._preferences = Preferences(planner)
        self.awaited: tuple[str, ...] = ()  # while the driver is unsure of these nodes, a step only takes in events
        self._waiting = Waiting(planner, self._preferences)
        self._nodes = NodeStates(planner, self._restarts, self._patches)
        self._lifecycle = Lifecycle(planner, self._waiting, self._nodes, self._restarts, self._patches)
        self._jobs, self._dependencies = self._lifecycle.jobs, self._lifecycle.dependencies
        self._explained: explain.Alike = {}  # since the last step
        self._orders = Orders(planner, self._waiting, self._jobs)
        if snapshot:
            self._lifecycle.restore(snapshot)
        self._nodes.allocate()

    @property
    def now(self) -> float:
        return self._planner.now

    @property
    def pause(self) -> Paused | None:
        return self._planner.pause

    def admit(self, job: JobSpec) -> JobSpec:
        """The job as it would be queued. Raises InputError if it could never run. Changes nothing."""
        return self.admission.admit(job)

    def can_reshare(self, cluster: ClusterSpec) -> bool:
        """Whether it can take this cluster's budgets as it stands. No project that comes or goes may have jobs."""
        ledger = self._planner.ledger
        moving = cluster.project_shares().keys() ^ ledger.projects.keys()
        has_jobs = moving and any(job.spec.project in moving for job in self._jobs.values())
        return not has_jobs and ledger.can_reshare(cluster)

    def reshare(self, cluster: ClusterSpec, now: float) -> None:
        """Take a cluster that differs only in its budgets, which spares a rebuild. A step must follow."""
        planner = self._planner
        self.cluster, planner.now = cluster, max(now, planner.now)
        self.admission.reshare(cluster)
        planner.ledger.reshare(cluster, planner.now)
        self._nodes.allocate()

    def step(self, now: float, events: Sequence[Event] = ()) -> list[Decision]:
        """Take in what has happened up to `now`, and decide what to do about it."""
        planner = self._planner
        if self._explained:
            self._explained = {}
        if now > planner.now:
            planner.now = now
        for event in events:
            if isinstance(event, AttemptEnded):
                self._lifecycle.end_attempt(event)
            elif isinstance(event, Submitted):
                self._lifecycle.submit(event.job)
            elif isinstance(event, CancelRequested):
                self._lifecycle.cancel(event)
            elif isinstance(event, NodeChanged) and (node := planner.fleet.node_by_name.get(event.node)):
                self._nodes.move(node, event.state, Reported(event.state))
            elif isinstance(event, NodeClosing) and (node := planner.fleet.node_by_name.get(event.node)):
                self._nodes.close(node, NEVER if event.at is None else event.at)
            elif isinstance(event, MembersLost):
                self._lifecycle.lose_members(event)
            elif isinstance(event, SlicesBlocked):
                blocking.block(planner, event)
            elif isinstance(event, Order):
                self._orders.obey(event)
        planner.ledger.advance(planner.now)
        if not self.awaited:
            self._keep_appointments()
        self._decide()
        while self._dependencies.await_start and self._dependencies.heed_starts():
            self._decide()
        if planner.fleet.forms.room < 0:
            planner.fleet.forms.keep_only(self._jobs.values())
        decisions, planner.decisions = planner.decisions, []
        return decisions

    def _decide(self) -> None:
        planner = self._planner
        if self._waiting.arrays.unsettled:
            self._waiting.fill_arrays()
        if not (self.awaited or planner.pause):
            self._policy.decide()
            # A promise that the policy has just brought forward may be due at once, and nothing would wake for it.
            while self._call_in_promises() or (planner.holding and self._start_a_claimant_elsewhere()):
                planner.start_claimants()
                self._policy.decide()  # on what it had claimed

    @property
    def wake_at(self) -> float:
        """When to step again if nothing happens before then."""
        if self.awaited:
            return NEVER
        planner = self._planner
        wake = min(NEVER if planner.pause else self._policy.wake_at(), self._preferences.wake_at())
        if self._waiting.retries:
            wake = min(wake, self._waiting.wake_at())
        if self._dependencies.alarms:
            wake = min(wake, self._dependencies.wake_at())
        if planner.holding or self._patches:
            wake = min(wake, self._restarts.wake_at(), self._patches.wake_at())
        if planner.protected:
            wake = min(wake, planner.protected[0][0])
        if planner.time_limits:
            wake = min(wake, planner.time_limits[0][0])
        for claim in planner.fleet.reservations:
            if claim.due > planner.now:
                return min(wake, claim.due)
        return wake

    # Questions. None of them changes anything; `now` only says how much later than the last step it is.

    def explain(self, job: int, now: float = -NEVER) -> Reason:
        found, now = self._jobs[job], max(now, self.now)
        if self.awaited and found.state is JobState.QUEUED:
            return AwaitingNodes(self.awaited)
        mending = self._restarts.reason(found, now) or self._patches.reason(found, now)
        return mending or explain.reason_for(found, self._planner, self._policy, now, self._explained)

    def state_of(self, job: int) -> JobState | None:
        """None once it has ended for good."""
        return found.state if (found := self._jobs.get(job)) else None

    def spec_of(self, job: int) -> JobSpec:
        """Of an unfinished job."""
        return self._jobs[job].spec

    def lineup(self) -> Lineup:
        """After the running jobs: those with a promise by its time, the rest in the policy's order, then the held."""
        claims = sorted([*self._planner.holding, *self._planner.fleet.reservations], key=lambda claim: claim.start_by)
        queued = [[claim.job for claim in claims], *self._policy.order()]
        return Lineup(self._jobs, self._planner.running, queued, self._waiting.held, self._waiting.arrays.by_id)

    def queue_order(self) -> list[int]:
        """Every job that waits. For a long queue, ask `lineup` for a part."""
        return self.lineup().waiting_ids()

    def budgets(self, now: float = -NEVER) -> list[views.BudgetView]:
        return views.budgets(self._planner.ledger, self.lineup().alike(), max(now, self.now))

    def nodes(self, names: Container[str] | None = None) -> list[views.NodeView]:
        return views.nodes(self._planner.fleet, names)

    def holdings(self) -> Holdings:
        return Holdings(self._planner.fleet)

    def departures(self, node: str, drained_at: float = -NEVER) -> dict[int, float]:
        """The latest that each job on a node will have left it, by id, if it is drained then."""
        return views.departures(self._planner.fleet.node_by_name[node], max(drained_at, self.now))

    def nodes_of(self, job: int) -> list[str]:
        run = self._jobs[job].run
        return [node.spec.name for node in run.needs] if run else []

    def retry_of(self, job: int) -> views.RetryView:
        found = self._jobs[job]
        due = None if found.failed_at is None else found.retry_at(self.cluster.policy)
        shape = self._waiting.shape_for(found) if found.state is JobState.HELD else found.shape
        return views.RetryView(due, shape.exclude[len(found.spec.shape.exclude) :])

    def protection_ceiling(self, job: int) -> views.Ceiling:
        run = self._jobs[job].run
        return self._orders.ceiling(run) if run and not run.stop_reason else views.Ceiling(NEVER)

    def is_promised(self, node: str) -> bool:
        found = self._planner.fleet.node_by_name[node]
        return bool(found.reservation or found.claims)

    def snapshot(self, only: Iterable[int] | None = None) -> Snapshot:
        jobs = self._jobs.values() if only is None else [self._jobs[job] for job in sorted(only)]
        return restore.snapshot(self._planner, jobs)

    # Time

    def _keep_appointments(self) -> None:
        planner = self._planner
        now, limits, protected = planner.now, planner.time_limits, planner.protected
        while limits and limits[0][0] <= now:
            _, job_id, attempt = heappop(limits)
            job = self._jobs.get(job_id)
            if job and job.run and job.attempts == attempt and not isinstance(job.run.stop_reason, Cancelled):
                planner.stop(job.run, TimeLimit(job.spec.time_limit or 0.0))
        while protected and protected[0][0] <= now:
            run = protected[0][2].run
            assert run
            planner.expose(run)
        if self._waiting.retries or self._waiting.wary:
            self._waiting.advance()
        if self._dependencies.alarms:
            self._dependencies.advance()
        self._preferences.relax()
        if planner.holding:
            self._restarts.advance()
        if self._patches:
            self._patches.advance()
        self._call_in_promises()
        if planner.holding:
            planner.start_claimants()

    def _call_in_promises(self) -> bool:
        """Whether any was due, and could be."""
        planner, reservations = self._planner, self._planner.fleet.reservations
        if not reservations or reservations[0].due > planner.now:
            return False
        due = [claim for claim in reservations if claim.due <= planner.now]
        for claim in due:
            planner.call_in(claim)
        return any(claim.holding for claim in due)

    def _start_a_claimant_elsewhere(self) -> bool:
        """Room that nobody else wants beats waiting for a victim."""
        planner, fleet = self._planner, self._planner.fleet
        for claim in planner.holding:
            form = claim.job.form
            worth_trying = claim.route is not Route.REPAIR and (fleet.open_gpus >= form.gpus or form.cuts)
            if worth_trying and planner.start(claim.job, fleet.up & ~planner.withheld, claim.route):
                return True
        return False
