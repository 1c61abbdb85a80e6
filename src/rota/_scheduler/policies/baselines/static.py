"""Each project owns its share of the GPUs. Its funded jobs get no more, and are never preempted."""

from collections.abc import Hashable, Iterable
from heapq import merge

from rota._model.reasons import Reason, Route
from rota._model.waits import BehindOwnJob, LargerThanQuota, OverQuota
from rota._scheduler.planner import Planner
from rota._scheduler.policies.baselines.backfill import BackfillPolicy
from rota._scheduler.policies.baselines.line import Place, Rank, rank
from rota._scheduler.policies.baselines.quota import Quotas
from rota._scheduler.search import Licence
from rota._scheduler.state import Job, Run


class StaticPolicy(BackfillPolicy):
    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        self._quotas = Quotas(planner, planner.fleet.gpus)

    def _join(self, job: Job) -> None:
        self._quotas.of(job).join(job)

    def _leave(self, job: Job) -> None:
        self._quotas.of(job).leave(job)

    def began(self, run: Run) -> None:
        super().began(run)
        if run.job.min_runtime:
            self._quotas.of(run.job).grant(run.job)

    def left(self, run: Run, was_exposed: bool) -> None:
        super().left(run, was_exposed)
        if run.job.min_runtime:
            self._leave(run.job)

    def _take(self, job: Job, licence: Licence, route: Route) -> bool:
        if taken := super()._take(job, licence, route):
            self._quotas.of(job).grant(job)  # at once, though it may wait for a free job to stop
        return taken

    def _contenders(self) -> Iterable[Job]:
        for quota in self._quotas:
            quota.review()
        lines = [quota.admitted for quota in self._quotas if quota.admitted]
        return (job for _, job in merge(*lines, key=_arrival))

    def _line_of(self, job: Job) -> Hashable:
        return job.project

    def _waiting(self) -> Iterable[Job]:
        return (job for _, job in merge(*(quota.line for quota in self._quotas), key=_arrival))

    def objection(self, job: Job, room: str) -> Reason:
        quota = self._quotas.of(job)
        if job.form.gpus > quota.gpus:
            return LargerThanQuota(job.form.gpus, quota.gpus)
        if quota.held + job.form.gpus > quota.gpus:
            return OverQuota(quota.held, quota.gpus)
        if quota.head and not quota.admits(job):
            return BehindOwnJob(quota.head[1].id, room)
        return super().objection(job, room)


def _arrival(place: Place) -> Rank:
    """Between projects, a priority means nothing."""
    return rank(place[1], priority=0)
