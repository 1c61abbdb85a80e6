"""Reads a server's journal of steps, once and in order, into changes for the books."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rota._measures import books
from rota._measures.books import Change, difference
from rota._measures.rates import Rates
from rota._model.budget_paths import parent_of
from rota._model.cluster import NodeState
from rota._model.jobs import JobSpec, JobState, Member, Outcome
from rota._model.units import milliseconds
from rota._plain import from_plain

Entry = Mapping[str, Any]  # an event or a decision, as the journal has it


@dataclass(slots=True)
class Place:
    """How far the journal has been read, and the state of the cluster there."""

    step: int = 0
    setup: int = 0
    began: int | None = None
    out_of_service: list[str] = field(default_factory=list)
    hardware: dict[str, int] = field(default_factory=dict)
    allocated: dict[str, int] = field(default_factory=dict)  # by project


@dataclass(slots=True)
class LiveJob:
    """What the books need to remember of a job until it has ended for good."""

    project: str
    user: str
    funded: bool
    asked: int
    queued_at: int | None = None
    units: int | None = None  # while it runs
    held: dict[str, int] = field(default_factory=dict)  # by node
    booked: dict[str, int] = field(default_factory=dict)  # the levels that it adds to its accounts
    changed: list[tuple[int, dict[str, int]]] = field(default_factory=list)  # since it started


class JournalReader:
    """`jobs` needs those that the steps name, and every running one if a node moves. It is changed, as is `place`."""

    def __init__(self, place: Place, jobs: dict[int, LiveJob], rates: Rates) -> None:
        self._place = place
        self._jobs = jobs
        self._rates = rates
        self._out = set(place.out_of_service)
        self._ended_at: dict[int, int] = {}
        self.changes: list[Change] = []

    def read_setup(self, number: int, at: float, rates: Rates) -> None:
        self._place.setup, self._rates = number, rates
        if self._place.began is None:
            self._place.began = milliseconds(at)
        self._book_hardware(milliseconds(at))

    def read_step(self, number: int, seconds: float, events: Iterable[Entry], decisions: Iterable[Entry]) -> None:
        self._place.step, at = number, milliseconds(seconds)
        for event in events:
            if event["type"] == "Submitted":
                spec = from_plain(JobSpec, event["job"])
                self._jobs[spec.id] = LiveJob(spec.project, spec.user, spec.funded, self._rates.asked(spec.shape))
        moved = set()
        for decision in decisions:
            if decision["type"] == "NodeMoved":
                moved.add(node := decision["node"])
                (self._out.discard if decision["state"] == NodeState.UP else self._out.add)(node)
            elif decision["type"] == "Allocated":
                self._allocate(at, decision["allocation"]["units_by_budget"])
            elif (job := self._jobs.get(decision.get("job", 0))) is not None:
                self._follow(at, decision["job"], job, decision)
        if moved:
            self._place.out_of_service = sorted(self._out)
            self._book_hardware(at)
            for job_id, job in self._jobs.items():
                if not moved.isdisjoint(job.held):
                    self._book(at, job_id, job)

    def _follow(self, at: int, job_id: int, job: LiveJob, decision: Entry) -> None:
        match decision["type"]:
            case "Start":
                waited = 0 if job.queued_at is None else at - job.queued_at
                members = self._seat(job, decision)
                job.queued_at, job.units = None, decision["units"] or self._rates.charged(members)
                self._book(at, job_id, job, {books.STARTS: 1, books.WAITED: waited} if job.funded else {})
                job.changed = []
            case "MembersChanged":
                self._seat(job, decision)
                self._book(at, job_id, job)
            case "AttemptClosed":
                self._close(job_id, job, milliseconds(decision["end"]), decision["outcome"])
            case "JobMoved":
                self._move(self._ended_at.pop(job_id, at), job_id, job, JobState(decision["state"]))
            case "JobAmended" if job.units is None:  # a running job's terms cannot change
                self._amend(at, job_id, job, from_plain(JobSpec, decision["spec"]))

    def _seat(self, job: LiveJob, decision: Entry) -> tuple[Member, ...]:
        members = from_plain(tuple[Member, ...], decision["members"])
        held: Counter[str] = Counter()
        for member in members:
            held[member.node] += self._rates.held(member)
        job.held = dict(held)
        return members

    def _close(self, job_id: int, job: LiveJob, end: int, outcome: str) -> None:
        """An end may be reported late. What has been booked for the attempt since then never happened."""
        for at, by in job.changed:
            if at > end:
                self.changes.append(Change(at, job.project, job.user, job_id, difference(by, {})))
                job.booked = difference(by, job.booked)
        job.units, job.held, job.changed = None, {}, []
        self._ended_at[job_id] = end
        self._book(end, job_id, job, {books.PREEMPTIONS: 1} if outcome == Outcome.PREEMPTED else {})

    def _move(self, at: int, job_id: int, job: LiveJob, state: JobState) -> None:
        if state is not JobState.QUEUED:
            job.queued_at = None
        elif job.queued_at is None:
            job.queued_at = at
        self._book(at, job_id, job)
        if state.final:
            del self._jobs[job_id]

    def _amend(self, at: int, job_id: int, job: LiveJob, spec: JobSpec) -> None:
        if spec.project != job.project:
            queued_at, job.queued_at = job.queued_at, None
            self._book(at, job_id, job)
            job.project, job.queued_at = spec.project, queued_at
        job.funded, job.asked = spec.funded, self._rates.asked(spec.shape)
        self._book(at, job_id, job)

    def _book(self, at: int, job_id: int, job: LiveJob, counts: Mapping[str, int] | None = None) -> None:
        levels = {books.WANTED: job.asked} if job.funded and job.queued_at is not None else {}
        if job.units is not None:
            levels = {books.WANTED: job.units, books.FUNDED: job.units} if job.funded else {books.FREE: job.units}
            levels[books.HELD] = sum(job.held.values())
            levels[books.ASSIGNED] = sum(units for node, units in job.held.items() if node not in self._out)
        by, job.booked = difference(job.booked, levels), levels
        if by and job.units is not None:
            job.changed.append((at, by))
        if by or counts:
            self.changes.append(Change(at, job.project, job.user, job_id, {**by, **(counts or {})}))

    def _book_hardware(self, at: int) -> None:
        hardware = self._rates.hardware(self._out)
        if by := difference(self._place.hardware, hardware):
            self.changes.append(Change(at, *books.CLUSTER, 0, by))
        self._place.hardware = hardware

    def _allocate(self, at: int, units_by_budget: Mapping[str, int]) -> None:
        parents = set(map(parent_of, units_by_budget))
        allocated = {path: units for path, units in units_by_budget.items() if path not in parents}
        for path, by in difference(self._place.allocated, allocated).items():
            self.changes.append(Change(at, path, "", 0, {books.ALLOCATED: by}))
        self._place.allocated = allocated
