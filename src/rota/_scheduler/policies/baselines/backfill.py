"""What the baselines share: jobs start in order, and pass the first that cannot only where it should not mind."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from itertools import islice

from rota._model.reasons import Reason, Route
from rota._model.units import NEVER
from rota._model.waits import BehindInLine, FirstInLine
from rota._scheduler.lineup import Section
from rota._scheduler.placement import may_fit
from rota._scheduler.planner import Planner
from rota._scheduler.policies.baselines.clearing import Clearing, Clearings
from rota._scheduler.policies.baselines.line import could_run
from rota._scheduler.policies.free import FreeJobs, free_ground
from rota._scheduler.search import Licence
from rota._scheduler.state import Job, Run
from rota._scheduler.tallies import Tally


class BackfillPolicy(ABC):
    """A subclass keeps the funded jobs and says in what order they go. Free jobs fill whatever is left."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._fleet = planner.fleet
        self._free = FreeJobs(planner)
        self._clearings = Clearings(planner)

    # What a subclass decides

    @abstractmethod
    def _join(self, job: Job) -> None:
        """A funded job waits."""

    @abstractmethod
    def _leave(self, job: Job) -> None:
        """A funded job waits no longer, if it ever did."""

    @abstractmethod
    def _contenders(self) -> Iterable[Job]:
        """The funded jobs worth trying now, in order."""

    @abstractmethod
    def _waiting(self) -> Iterable[Job]:
        """All the funded jobs that wait, in order."""

    def _line_of(self, job: Job) -> Hashable:
        """Nodes are held for the first blocked job of each line."""
        return None

    def _reach(self, job: Job) -> Tally:
        """The GPUs that a job could have now: the last tier of its licence."""
        return self._cheap()

    def licence(self, job: Job) -> Licence:
        return Licence(self._fleet.up, (self._cheap(),), free_ground)

    # Keeping count

    def enqueue(self, job: Job) -> None:
        if job.min_runtime:
            self._join(job)
        else:
            self._free.enqueue(job)

    def dequeue(self, job: Job) -> None:
        if job.min_runtime:
            self._leave(job)
            self._clearings.release(job)
        else:
            self._free.dequeue(job)

    def began(self, run: Run) -> None:
        if not run.job.min_runtime:
            self._free.began(run)

    def exposed(self, run: Run) -> None:
        return None

    def left(self, run: Run, was_exposed: bool) -> None:
        if not run.job.min_runtime:
            self._free.left(run)

    # Deciding

    def decide(self) -> None:
        while self._serve_next():
            pass
        self._free.serve()

    def wake_at(self) -> float:
        return NEVER

    def _serve_next(self) -> bool:
        """Find GPUs for one job. That changes who contends, so the order starts over."""
        first_by_line: dict[Hashable, Job] = {}
        clearings: list[Clearing] = []
        for job in self._contenders():
            if may_fit(job.form, reach := self._reach(job), self._fleet.up):
                # Choosing nodes to hold is slow, and needless until a job could pass.
                for first in islice(first_by_line.values(), len(clearings), None):
                    clearings.append(self._clearings.keep_for(first, self.licence(first), clearings))
                if may_fit(job.form, reach, nodes := self._clearings.open_to(job, clearings)):
                    licence = self.licence(job)
                    licence.nodes = nodes
                    if self._take(job, licence, Route.LEFTOVER if clearings else Route.TURN):
                        return True
            if (line := self._line_of(job)) not in first_by_line and could_run(job, self._fleet):
                first_by_line[line] = job
        return False

    def _take(self, job: Job, licence: Licence, route: Route) -> bool:
        return self._planner.take(job, licence, route)

    def _cheap(self) -> Tally:
        return self._fleet.available + self._free.held

    # Answering

    def order(self) -> Iterator[Section]:
        yield [job for job in self._waiting() if not job.claim]
        yield from self._free.order()

    def objection(self, job: Job, room: str) -> Reason:
        line = self._line_of(job)
        rivals = (other for other in self._contenders() if self._line_of(other) == line)
        first = next((other for other in rivals if could_run(other, self._fleet)), job)
        return FirstInLine(room) if first is job else BehindInLine(first.id, room)
