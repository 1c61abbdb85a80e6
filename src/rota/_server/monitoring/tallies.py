"""What a server counts as it works, for Prometheus. The counts begin again with each server."""

import time
from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Histogram

from rota._model.jobs import JobState, Outcome
from rota._model.reasons import Ground, Preempted
from rota._model.units import DAY, HOUR, MINUTE
from rota._scheduler.decisions import AttemptClosed, Decision, JobMoved, ProtectionEnded, Stop
from rota._server.monitoring.sampling import Round
from rota._store.rows import StoredJob

_WAITS = (1, 10, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 2 * HOUR, 4 * HOUR, 8 * HOUR, DAY, 3 * DAY)
_STEPS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_ANSWERS = (0.005, 0.025, 0.1, 0.25, 1, 5, 30)


class Tallies:
    """Any thread may count. Every label takes few values, and no user chooses one."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.last_round = Round()
        self._steps = Histogram(
            "rota_step_seconds", "Steps of the scheduler, with their commits.", buckets=_STEPS, registry=registry
        )
        self._waits = Histogram(
            "rota_wait_seconds",
            "Time from joining the queue to a start.",
            ["kind", "start"],
            buckets=_WAITS,
            registry=registry,
        )
        self._preemptions = Counter("rota_preemptions", "Preemptions, by their ground.", ["ground"], registry=registry)
        self._attempts = Counter("rota_attempts_ended", "Attempts that have ended.", ["outcome"], registry=registry)
        self._jobs = Counter("rota_jobs_ended", "Jobs that have ended for good.", ["state"], registry=registry)
        self._forfeits = Counter("rota_protections_ended", "Protections ended for idle GPUs.", registry=registry)
        self._requests = Counter("rota_requests", "HTTP requests.", ["route", "status"], registry=registry)
        self._answers = Histogram(
            "rota_request_seconds",
            "Time to begin an answer, but for requests that wait for news.",
            buckets=_ANSWERS,
            registry=registry,
        )
        self._start_at_zero()

    def begin_step(self) -> float:
        return time.perf_counter()

    def count_step(self, began: float, decisions: Sequence[Decision]) -> None:
        self._steps.observe(time.perf_counter() - began)
        for decision in decisions:
            match decision:
                case Stop(reason=Preempted(ground=ground)):
                    self._preemptions.labels(ground).inc()
                case AttemptClosed(outcome=outcome):
                    self._attempts.labels(outcome).inc()
                case JobMoved(state=state) if state.final:
                    self._jobs.labels(state).inc()
                case ProtectionEnded():
                    self._forfeits.inc()

    def count_start(self, job: StoredJob) -> None:
        labels = "funded" if job.spec.funded else "free", "first" if job.attempt_count == 1 else "again"
        self._waits.labels(*labels).observe(max(0.0, job.since - job.queued_at))

    def count_request(self, route: str, status: int, seconds: float | None) -> None:
        self._requests.labels(route, status).inc()
        if seconds is not None:
            self._answers.observe(seconds)

    def _start_at_zero(self) -> None:
        """Prometheus sees no increase in a series that first appears at 1."""
        for ground in Ground:
            self._preemptions.labels(ground)
        for outcome in Outcome:
            self._attempts.labels(outcome)
        for state in JobState:
            if state.final:
                self._jobs.labels(state)
        for kind in ("funded", "free"):
            for start in ("first", "again"):
                self._waits.labels(kind, start)
