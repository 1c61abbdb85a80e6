"""Order of arrival, with backfill. Budgets and priorities count for nothing, and no funded job is preempted."""

from collections.abc import Iterable

from rota._scheduler.planner import Planner
from rota._scheduler.policies.baselines.backfill import BackfillPolicy
from rota._scheduler.policies.baselines.line import Line
from rota._scheduler.state import Job


class FifoPolicy(BackfillPolicy):
    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        self._line = Line()

    def _join(self, job: Job) -> None:
        self._line.add(job, priority=0)

    def _leave(self, job: Job) -> None:
        self._line.discard(job)

    def _contenders(self) -> Iterable[Job]:
        return (job for _, job in self._line.contenders())

    def _waiting(self) -> Iterable[Job]:
        return (job for _, job in self._line)
