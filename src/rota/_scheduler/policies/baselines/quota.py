"""A number of GPUs that is one project's, and which of its jobs get them."""

from collections.abc import Iterator

from rota._model.units import NEVER
from rota._scheduler.ledger import Account
from rota._scheduler.planner import Planner
from rota._scheduler.policies.baselines.estimates import all_ended_by, backfill_length, expected_end
from rota._scheduler.policies.baselines.line import Line, Place, could_run, rank
from rota._scheduler.state import Job, Run


class Quota:
    """Goes to the project's jobs by priority, then arrival. Room is saved up for the first that waits."""

    def __init__(self, planner: Planner, gpus: int) -> None:
        self._planner = planner
        self.gpus = gpus
        self.held = 0
        self.line = Line()
        self.head: Place | None = None  # the first waiting job that the quota and the nodes in service can hold
        self.admitted: list[Place] = []  # contenders that may have a part of the quota now
        self.refused: list[Place] = []
        self._holders: dict[Job, None] = {}
        self._awaited: list[Run] | None = None  # by the head; chosen once, so that backfilling comes to an end
        self._room_at = -NEVER  # when those are expected to have ended
        self._review_after = -NEVER
        self._reviewed_for = planner.fleet.up

    def __contains__(self, job: Job) -> bool:
        return job in self._holders

    def join(self, job: Job) -> None:
        self.line.add(job, job.spec.priority)
        self._review_after = -NEVER

    def leave(self, job: Job) -> None:
        """The job no longer waits, nor has a part of the quota."""
        self.line.discard(job)
        if job in self._holders:
            del self._holders[job]
            self.held -= job.form.gpus
        self._review_after = -NEVER

    def grant(self, job: Job) -> None:
        if job not in self._holders:
            self._holders[job] = None
            self.held += job.form.gpus
            self._review_after = -NEVER

    def admits(self, job: Job) -> bool:
        """Whether the job fits, and should not delay the head. As of the last review."""
        left = self.gpus - self.held - job.form.gpus
        if left < 0 or self.head is None:
            return left >= 0
        head_rank, head = self.head
        return (
            left >= head.form.gpus
            or rank(job, job.spec.priority) <= head_rank
            or self._planner.now <= self._last_start(job)
        )

    def _last_start(self, job: Job) -> float:
        """The latest that a job can be backfilled."""
        return self._room_at - backfill_length(job, self._planner.settings.max_min_runtime)

    def review(self) -> bool:
        """Sort the contenders again, if anything has changed."""
        now, fleet = self._planner.now, self._planner.fleet
        if now <= self._review_after and fleet.up == self._reviewed_for:
            return False
        self._reviewed_for, contenders = fleet.up, self.line.contenders()
        possible = (place for place in contenders if place[1].form.gpus <= self.gpus and could_run(place[1], fleet))
        self._follow_head(next(possible, None))
        self.admitted, self.refused, self._review_after = [], [], NEVER
        for place in contenders:
            if not self.admits(job := place[1]):
                self.refused.append(place)
                continue
            self.admitted.append(place)
            if (last_start := self._last_start(job)) >= now:
                self._review_after = min(self._review_after, last_start)
        return True

    def _follow_head(self, head: Place | None) -> None:
        if head != self.head:
            self.head, self._awaited = head, None
        self._room_at = -NEVER
        if head and 0 < self.gpus - self.held < head[1].form.gpus:
            if self._awaited is None:
                self._awaited = self._first_to_end(self.held + head[1].form.gpus - self.gpus)
            self._room_at = all_ended_by(self._awaited, self._planner.now)

    def _first_to_end(self, gpus: int) -> list[Run]:
        """The runs expected to give back that many GPUs soonest."""
        runs = []
        for job in sorted(self._holders, key=lambda job: expected_end(job, self._planner.now)):
            if gpus > 0 and job.run:
                runs.append(job.run)
            gpus -= job.form.gpus
        return runs


class Quotas:
    def __init__(self, planner: Planner, gpus: float) -> None:
        """Divide `gpus` by share. What rounding down leaves goes to the projects that it cost most."""
        self._planner = planner
        exact = {project: project.share * gpus for project in planner.ledger.projects.values()}
        whole = {project: int(part) for project, part in exact.items()}
        left_over = round(sum(exact.values())) - sum(whole.values())
        for project in sorted(exact, key=lambda project: whole[project] - exact[project])[:left_over]:
            whole[project] += 1
        self._by_project: dict[Account, Quota] = {project: Quota(planner, part) for project, part in whole.items()}

    def __iter__(self) -> Iterator[Quota]:
        return iter(self._by_project.values())

    def of(self, job: Job) -> Quota:
        """A job may run on in a project that has left the tree."""
        if (quota := self._by_project.get(job.project)) is None:
            quota = self._by_project[job.project] = Quota(self._planner, 0)
        return quota
