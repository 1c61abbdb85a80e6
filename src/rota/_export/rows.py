"""A server's jobs as rows of jobs.csv, and an account of what had to be assumed or left out."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from rota._api.history import PastJob
from rota._errors import InputError
from rota._files.roles import rule_cells
from rota._forecast.durations import MOST_ENDED, Durations, Sample, as_work
from rota._model.cluster import ClusterSpec
from rota._model.jobs import Awaits, Condition, JobSpec, Member, Role, Rules, Shape
from rota._model.placement import placement_of
from rota._model.scenario import TraceJob
from rota._model.units import counted, listed_jobs
from rota._scheduler.admission import Admission

_ENDS = (Awaits.SUCCESS, Awaits.FAILURE, Awaits.END)


@dataclass(frozen=True, slots=True)
class Entry:
    spec: JobSpec
    submit: float  # on the scenario's clock
    ran: float  # as the simulator counts work, if it has ended
    ended: float | None = None  # for good
    members: tuple[Member, ...] = ()  # of the attempt that is running
    underway: bool = False  # it runs or has a promise as the scenario begins


class Rows:
    def __init__(self, cluster: ClusterSpec, newest_first: Iterable[PastJob]) -> None:
        ended = [job for job in newest_first if job.state.final and job.attempt_count][:MOST_ENDED]
        self._durations = Durations(Sample.of(job.spec, job.ran) for job in ended)
        self._admission = Admission(cluster)
        self._cap = cluster.policy.max_min_runtime  # the simulator lowers what is above it
        self._entries: dict[int, Entry] = {}
        self._misfits: list[int] = []
        self._guessed = self._learned = self._simplified = self._loosened = self._chained = 0
        self._tasks: dict[int, list[int]] = defaultdict(list)  # so far, of each array with a limit
        self._last_by_awaited: dict[int, int] = {}
        self.jobs: list[TraceJob] = []

    def add(self, entry: Entry) -> bool:
        """Add jobs oldest first. False if the cluster as it now is could not run this one."""
        spec = entry.spec
        try:
            self._admission.check_terms(spec.project, min(spec.min_runtime, self._cap), grace=0.0)
            self._admission.settle(spec.shape)
        except InputError:
            self._misfits.append(spec.id)
            return False
        # A row's time limit is over all attempts.
        outran = spec.time_limit_each_attempt and entry.ran >= (spec.time_limit or 0.0)
        self.jobs.append(
            TraceJob(
                name=str(spec.id),
                submit=round(entry.submit, 3),
                project=spec.project,
                user=spec.user,
                gpus=spec.shape.gpus,
                duration=round(self._duration(entry), 3),
                min_runtime=spec.min_runtime,
                resumable=spec.resumable,
                after=self._predecessor(entry),
                priority=spec.priority,
                time_limit=None if outran else spec.time_limit,
                prefer_wait=spec.prefer_wait,
                restart_member=spec.restart_member,
                **_shape_cells(spec.shape),
            )
        )
        self._entries[spec.id] = entry
        return True

    def notes(self) -> Iterator[str]:
        if self._learned:
            yield f"Assumed for {counted(self._learned, 'unfinished job')}: as long a run as like jobs have had."
        if self._guessed:
            yield (
                f"Assumed for {counted(self._guessed, 'unfinished job')} with few like jobs to go by: a run to the "
                "time limit, or else for the minimum runtime or twice the time so far."
            )
        if self._simplified:
            yield f"{counted(self._simplified, 'job')} waited for several others, and here only for the last to end."
        if self._loosened:
            yield (
                f"{counted(self._loosened, 'job')} waited for a start, a failure or any one of several jobs. "
                "Here a failure is any end, and the other two are left out."
            )
        if self._chained:
            yield (
                f"{counted(self._chained, 'task')} of arrays with a limit each wait here for the task that many "
                "places before, in place of whichever ends first."
            )
        if self._misfits:
            yield f"Left out, as the present cluster and budgets cannot run them: {listed_jobs(self._misfits)}."

    def _duration(self, entry: Entry) -> float:
        if entry.ended is not None:
            return entry.ran
        sample = Sample.of(entry.spec, entry.ran)
        if self._durations.typical(sample) is None:
            self._guessed += 1
        else:
            self._learned += 1
        return as_work(entry.spec, entry.members, entry.ran, self._durations.expected(sample, entry.spec.time_limit))

    def _predecessor(self, entry: Entry) -> str:
        """A row can wait for only one other, and only for its end."""
        spec = entry.spec
        for_ends = [clause[0] for clause in spec.clauses if not clause[1:] and clause[0].awaits in _ENDS]
        self._loosened += len(for_ends) < len(spec.clauses) or any(each.awaits is Awaits.FAILURE for each in for_ends)
        named = {*spec.after, *spec.after_any, *map(self._last_to_end, for_ends)}
        if (task := spec.array) and task.limit:
            earlier = self._tasks[task.id]
            if len(earlier) >= task.limit and not entry.underway:
                named.add(earlier[-task.limit])
                self._chained += 1
            earlier.append(spec.id)
        awaited = [self._entries[job] for job in named if job in self._entries]
        self._simplified += len(awaited) > 1 or any(each.tasks > 1 for each in for_ends)
        return str(max(awaited, key=_by_end).spec.id) if awaited else ""

    def _last_to_end(self, condition: Condition) -> int:
        if condition.job not in self._last_by_awaited:
            entries = [self._entries[job] for job in condition.job_ids if job in self._entries]
            self._last_by_awaited[condition.job] = max(entries, key=_by_end).spec.id if entries else 0
        return self._last_by_awaited[condition.job]


def _by_end(entry: Entry) -> tuple[bool, float, int]:
    return entry.ended is None, entry.ended or 0.0, entry.spec.id


def _shape_cells(shape: Shape) -> dict[str, Any]:
    role = shape.roles[0]
    if role.name:
        roles = tuple((replace(each, rules=Rules(), spares=0), placement_of(each)) for each in shape.roles)
        return {"roles": roles, **rule_cells(placement_of(Role(0), shape.within, shape.prefer_within))}
    size: dict[str, Any] = {
        "nodes": role.nodes,
        "gpu_type": role.gpu_type or "",
        "cpus": role.cpus,
        "memory": role.memory,
    }
    if slicing := role.slicing:
        size |= {"slices": slicing.size, "gpu_memory": slicing.memory, "slice_times": slicing.times}
    return size | rule_cells(placement_of(role, shape.within, shape.prefer_within))
