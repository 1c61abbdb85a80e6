"""Priority levels across the cluster, and a limit on the GPUs in which each project is never preempted."""

from collections.abc import Hashable, Iterable
from itertools import accumulate

from rota._model.reasons import Ground, Reason, Route
from rota._model.units import NEVER
from rota._model.waits import BeyondLimit
from rota._scheduler.planner import Planner
from rota._scheduler.policies.baselines.backfill import BackfillPolicy
from rota._scheduler.policies.baselines.line import rank
from rota._scheduler.policies.baselines.quota import Quota, Quotas
from rota._scheduler.search import Licence
from rota._scheduler.state import Job, Run
from rota._scheduler.tallies import Tally


class PriorityPolicy(BackfillPolicy):
    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        self._quotas = Quotas(planner, planner.settings.protected_limit * planner.fleet.gpus)
        self._beyond: dict[Quota, dict[Run, None]] = {}  # the funded runs outside each limit
        self._stoppable: dict[int, Tally] = {}  # what those hold once unprotected, by priority
        self._clout: dict[Job, float] = {}  # of each contender, in order

    # Keeping count

    def _join(self, job: Job) -> None:
        self._quotas.of(job).join(job)

    def _leave(self, job: Job) -> None:
        self._quotas.of(job).leave(job)

    def began(self, run: Run) -> None:
        super().began(run)
        if run.job.min_runtime:
            quota = self._quotas.of(run.job)
            # A run restored after a restart was never granted its place. Nothing is queued by then.
            if quota.head is None and quota.admits(run.job):
                quota.grant(run.job)
            if run.job not in quota:
                self._beyond.setdefault(quota, {})[run] = None

    def exposed(self, run: Run) -> None:
        if run.job.min_runtime and run.job not in self._quotas.of(run.job):
            self._count_stoppable(run, run.tally)

    def left(self, run: Run, was_exposed: bool) -> None:
        super().left(run, was_exposed)
        if run.job.min_runtime:
            self._unlist(run, was_exposed)
            self._leave(run.job)

    def _unlist(self, run: Run, was_exposed: bool) -> None:
        if run in (beyond := self._beyond.get(self._quotas.of(run.job), {})):
            del beyond[run]
            if was_exposed:
                self._count_stoppable(run, -run.tally)

    def _count_stoppable(self, run: Run, change: Tally) -> None:
        level = run.job.spec.priority
        if held := self._stoppable.pop(level, 0) + change:
            self._stoppable[level] = held

    # Deciding

    def _contenders(self) -> Iterable[Job]:
        changed = [quota for quota in self._quotas if quota.review()]
        for quota in changed:
            self._promote(quota)
        if changed:
            within = sorted([place for quota in self._quotas for place in quota.admitted])
            beyond = sorted([place for quota in self._quotas for place in quota.refused])
            self._clout = {job: NEVER for _, job in within} | {job: job.spec.priority for _, job in beyond}
        return self._clout

    def _promote(self, quota: Quota) -> None:
        """Room in a limit goes to the project's runs beyond it, in their turn with its waiting jobs."""
        if quota.held >= quota.gpus:
            return
        for run in sorted(self._beyond.get(quota, ()), key=lambda run: rank(run.job, run.job.spec.priority)):
            # On a node that is being emptied, it would stay in the way for good.
            if quota.admits(run.job) and not self._fleet.set_of(run.needs) & self._planner.withheld:
                self._unlist(run, was_exposed=not run.protected)
                quota.grant(run.job)
        quota.review()

    def _take(self, job: Job, licence: Licence, route: Route) -> bool:
        within = self._clout[job] == NEVER
        if (taken := super()._take(job, licence, route)) and within:
            if job.run:
                self._unlist(job.run, was_exposed=False)
            self._quotas.of(job).grant(job)
        return taken

    def _line_of(self, job: Job) -> Hashable:
        """Each project has a line for its limit, and all share one for what is beyond."""
        clout = self._clout[job] if job in self._clout else self._clout_of(job)
        return job.project if clout == NEVER else None

    def _clout_of(self, job: Job) -> float:
        """The priority below which the job may stop runs that are beyond their limits."""
        return NEVER if self._quotas.of(job).admits(job) else job.spec.priority

    def _reach(self, job: Job) -> Tally:
        reach, clout = self._cheap(), self._clout[job]
        for level, held in self._stoppable.items():
            if level < clout:
                reach += held
        return reach

    def licence(self, job: Job) -> Licence:
        clout = self._clout_of(job)

        def ground(victim: Job) -> Ground | None:
            if not victim.min_runtime:
                return Ground.FREE
            if victim.spec.priority >= clout or victim in self._quotas.of(victim):
                return None
            return Ground.LIMIT if clout == NEVER else Ground.PRIORITY

        levels = [self._stoppable[level] for level in sorted(self._stoppable) if level < clout]
        return Licence(self._fleet.up, list(accumulate(levels, initial=self._cheap())), ground)

    # Answering

    def _waiting(self) -> Iterable[Job]:
        places = sorted([(-self._clout_of(place[1]), place) for quota in self._quotas for place in quota.line])
        return (job for _, (_, job) in places)

    def objection(self, job: Job, room: str) -> Reason:
        quota = self._quotas.of(job)
        if quota.admits(job):
            return super().objection(job, room)
        return BeyondLimit(room, quota.held, quota.gpus, job.spec.priority)
