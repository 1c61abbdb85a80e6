"""From the dependencies that a request names to the clauses that the scheduler waits on.

The scheduler knows only unfinished jobs, so whatever has happened already is settled here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from rota._api.arrays import JobArray, JobName
from rota._api.dependencies import MOST_DEPENDENCIES, Dependency, Kind, Term, parse_dependency
from rota._api.request import JobRequest
from rota._errors import InputError
from rota._model.jobs import Awaits, Clause, Condition, JobSpec, JobState
from rota._server.jobs.lookups import find_array, latest_job_hint
from rota._server.retention.answers import why_job_is_gone
from rota._store.arrays import all_started_at, unfinished_namesakes
from rota._store.store import Store

_MOST_CONDITIONS = 200_000  # over all the tasks of an array
_AWAITS_BY_KIND = {
    Kind.AFTER: Awaits.START,
    Kind.AFTER_ANY: Awaits.END,
    Kind.AFTER_OK: Awaits.SUCCESS,
    Kind.AFTER_CORRESPONDING: Awaits.SUCCESS,
    Kind.AFTER_NOT_OK: Awaits.FAILURE,
}


@dataclass(frozen=True)
class _Target:
    """A job or an array, as it stands."""

    id: int
    states: frozenset[JobState]
    array: JobArray | None = None

    @property
    def ended(self) -> bool:
        return all(state.final for state in self.states)

    @property
    def failed(self) -> bool:
        return any(state.final and state is not JobState.COMPLETED for state in self.states)

    @cached_property
    def tasks(self) -> dict[int, "_Target"]:
        """By index."""
        return {
            each.index: _Target(each.id, frozenset([each.state])) for each in (self.array.tasks if self.array else ())
        }


class Resolver:
    """For one request, and all the tasks that it makes."""

    def __init__(self, store: Store, now: float, request: JobRequest, user: str, name: str) -> None:
        self._store, self._now, self._request = store, now, request
        self._dependency = parse_dependency(request.dependency) if request.dependency else Dependency((), False)
        self._terms = [term for term in self._dependency.terms if term.job]
        self.singleton = len(self._terms) < len(self._dependency.terms)
        self._namesakes = self._find_namesakes(user, name) if self.singleton else []
        named = [
            *request.after,
            *request.after_any,
            *self._namesakes,
            *(each.job.id for each in self._terms if each.job),
        ]
        self._targets = self._find(named)
        self._settled: dict[tuple[Awaits, int, float], Condition | None] = {}
        self._check_successes()

    def check_size(self, tasks: int) -> None:
        request = self._request
        named = len(request.after) + len(request.after_any) + len(self._terms) + len(self._namesakes)
        if self._dependency.any_of and self._namesakes:  # each namesake gets a clause with all the other terms
            named += len(self._terms) * len(self._namesakes)
        if tasks * named > _MOST_CONDITIONS:
            raise InputError(
                f"An array's tasks times the jobs that each waits for can be {_MOST_CONDITIONS:,} at most. "
                "Have one small job wait for those, and the array for that one."
            )

    def as_written(self) -> str | None:
        """The dependency, with any arrays of `after` and `after_any`, which a job's own lists leave out."""
        named = ((Kind.AFTER_OK, self._request.after), (Kind.AFTER_ANY, self._request.after_any))
        arrays = [f"{kind}:{other}" for kind, others in named for other in others if self._targets[other].array]
        return ",".join(filter(None, [*arrays, self._request.dependency])) or None

    def applied_to(self, spec: JobSpec) -> JobSpec:
        """A clause that is met already is left out."""
        request, targets = self._request, self._targets
        if not targets:
            return spec
        plain = [(Awaits.SUCCESS, other) for other in request.after] + [
            (Awaits.END, other) for other in request.after_any
        ]
        clauses = [[self._settle(awaits, targets[other])] for awaits, other in plain if targets[other].array]
        terms = [self._condition(term, spec.array.index if spec.array else None) for term in self._terms]
        namesakes = [self._settle(Awaits.END, targets[other]) for other in self._namesakes]
        if not self._dependency.any_of:
            clauses += [[each] for each in (*terms, *namesakes)]
        else:
            clauses += [[*terms, each] for each in namesakes] if self.singleton else [terms]
        return replace(
            spec,
            after=tuple(other for other in dict.fromkeys(request.after) if not targets[other].array),
            after_any=tuple(other for other in dict.fromkeys(request.after_any) if not targets[other].array),
            clauses=tuple(dict.fromkeys(filter(None, map(_unmet, clauses)))),
        )

    def _condition(self, term: Term, index: int | None) -> Condition | None:
        target = self._target(term.job or JobName(0))
        if term.kind is Kind.AFTER_CORRESPONDING and index is not None:
            target = target.tasks.get(index, target)  # with no such task, Slurm too waits for the whole
        return self._settle(_AWAITS_BY_KIND[term.kind], target, term.delay)

    def _target(self, name: JobName) -> _Target:
        target = self._targets[name.id]
        if name.index is None:
            return target
        if name.index not in target.tasks:
            cause = f"Array {name.id} has no such index." if target.array else f"Job {name.id} is not an array."
            raise InputError(f"There is no task {name} to wait for. {cause}")
        return target.tasks[name.index]

    def _settle(self, awaits: Awaits, target: _Target, delay: float = 0.0) -> Condition | None:
        """None if it is met."""
        if (key := (awaits, target.id, delay)) not in self._settled:
            condition = Condition(awaits, target.id, delay, len(target.array.tasks) if target.array else 0)
            self._settled[key] = self._start(condition) if awaits is Awaits.START else _end(condition, target)
        return self._settled[key]

    def _start(self, condition: Condition) -> Condition | None:
        with self._store.transaction() as connection:
            started_at = all_started_at(connection, condition.job_ids)
        if started_at is None:
            return condition
        due = started_at + condition.seconds
        return replace(condition, awaits=Awaits.TIME, seconds=due) if due > self._now else None

    def _find(self, ids: Sequence[int]) -> dict[int, _Target]:
        targets = {each: _Target(each, frozenset([job.state])) for each, job in self._store.jobs_by_id(ids).items()}
        for other in ids:
            if other not in targets:
                if (array := find_array(self._store, other)) is None:
                    cause = why_job_is_gone(self._store, other) or latest_job_hint(self._store)
                    raise InputError(f"There is no job {other} to wait for. {cause}")
                targets[other] = _Target(other, frozenset(task.state for task in array.tasks), array)
        return targets

    def _find_namesakes(self, user: str, name: str) -> list[int]:
        with self._store.transaction() as connection:
            namesakes = unfinished_namesakes(connection, user, name)
        if len(namesakes) > MOST_DEPENDENCIES:
            raise InputError(
                f"singleton can wait for {MOST_DEPENDENCIES:,} jobs at most, and you have more called {name}."
            )
        return namesakes

    def _check_successes(self) -> None:
        for other in self._request.after:
            if (target := self._targets[other]).failed:
                what = (
                    f"Array {other} has a task that did not succeed"
                    if target.array
                    else f"Job {other} has ended as {min(target.states)}"
                )
                raise InputError(
                    f"{what}, so a job that waits for its success would never run. "
                    f"Use --after-any {other} to run regardless."
                )


def _end(condition: Condition, target: _Target) -> Condition | None:
    if condition.awaits is Awaits.SUCCESS and target.failed:
        return replace(condition, awaits=Awaits.NEVER)
    if condition.awaits is Awaits.FAILURE and not target.failed:
        return replace(condition, awaits=Awaits.NEVER) if target.ended else condition
    if target.ended:
        return None
    return replace(condition, awaits=Awaits.END) if target.failed else condition


def _unmet(conditions: Sequence[Condition | None]) -> Clause:
    """Empty if one is met. What can never be is kept only if nothing else is left."""
    if None in conditions:
        return ()
    standing = tuple(filter(None, conditions))
    return tuple(each for each in standing if each.awaits is not Awaits.NEVER) or standing[-1:]
