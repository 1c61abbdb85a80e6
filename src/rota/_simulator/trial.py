"""One scenario under one policy, from start to finish."""

from collections.abc import Callable, Iterator
from functools import cached_property

from rota._model.scenario import Scenario, TraceJob
from rota._model.units import NEVER
from rota._scheduler.policies import DEFAULT_POLICY
from rota._simulator.driver import Attempt, Work
from rota._simulator.levels import Levels, trace_levels
from rota._simulator.preparation import prepare

_STEPS_BETWEEN_REPORTS = 256


class Trial:
    def __init__(self, scenario: Scenario, policy: str = DEFAULT_POLICY) -> None:
        """Raises InputError if the scenario cannot be simulated."""
        self.scenario = scenario
        self.policy = policy
        self.simulation, self.work = prepare(scenario, policy)

    def run(self, on_progress: Callable[[float], None] | None = None) -> None:
        """`on_progress` is told now and then what part is done, from 0 to 1."""
        until = self.scenario.settings.until or NEVER
        self.simulation.run(until, self._watcher(until, on_progress) if on_progress else None)

    def _watcher(self, until: float, on_progress: Callable[[float], None]) -> Callable[[float], None]:
        steps = 0

        def watch(now: float) -> None:
            nonlocal steps
            steps += 1
            if not steps % _STEPS_BETWEEN_REPORTS:
                on_progress(now / until if until < NEVER else 1 - self.simulation.unfinished / len(self.work))

        return watch

    # What follows is for a trial that has run.

    @property
    def end(self) -> float:
        return self.simulation.now

    @property
    def measure_from(self) -> float:
        return min(self.scenario.settings.measure_from, self.end)

    @cached_property
    def levels(self) -> Levels:
        return trace_levels(self.scenario, self.work, self.simulation)

    def jobs(self) -> Iterator[tuple[TraceJob, Work]]:
        """Each job as it was asked for, and as it fared."""
        return zip(self.scenario.jobs, self.work, strict=True)

    def measured_attempts(self) -> list[Attempt]:
        since = self.scenario.settings.measure_from
        return [attempt for attempt in self.simulation.attempts if attempt.start >= since]
