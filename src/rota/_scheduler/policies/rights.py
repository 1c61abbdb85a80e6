"""Who may preempt whom. A protected run is never in question: the planner sees to that."""

from collections.abc import Iterable, Iterator

from rota._model.reasons import Ground
from rota._scheduler.lanes import Tally
from rota._scheduler.ledger import Account, parting
from rota._scheduler.planner import Planner
from rota._scheduler.policies.free import FreeJobs
from rota._scheduler.policies.tree import Project, Tree
from rota._scheduler.search import GroundFor, Licence
from rota._scheduler.state import Job


class Rights:
    def __init__(self, planner: Planner, tree: Tree, free: FreeJobs) -> None:
        self._planner = planner
        self._fleet = planner.fleet
        self._tree = tree
        self._free = free
        self._margin = 1 + planner.settings.preemption_margin

    def cheap(self) -> Tally:
        """The GPUs that any funded job may have."""
        return self._fleet.spare + self._free.held

    def ground(self, claimant: Job, *, own: bool = True) -> GroundFor:
        """Free jobs, jobs of budgets that stand worse by the margin and, with `own`, some of its own project's."""
        ground_by_project: dict[Account, Ground | None] = {}

        def ground(victim: Job) -> Ground | None:
            if not victim.min_runtime:
                return Ground.FREE
            if (project := victim.project) in ground_by_project:
                return ground_by_project[project]
            if project is claimant.project:
                return self._own_ground(claimant, victim) if own else None
            mine, theirs = parting(claimant.project, project)
            found = Ground.STANDING if theirs.standing > mine.standing * self._margin else None
            ground_by_project[project] = found
            return found

        return ground

    def _own_ground(self, claimant: Job, victim: Job) -> Ground | None:
        if claimant.spec.priority != victim.spec.priority:
            return Ground.PRIORITY if claimant.spec.priority > victim.spec.priority else None
        return Ground.USER_SHARE if self._user_standing(victim) > self._user_standing(claimant) * self._margin else None

    def _user_standing(self, job: Job) -> float:
        return self._planner.ledger.user_standing(job.user)

    def own_reaches(self, project: Project, jobs: Iterable[Job]) -> Iterator[tuple[Job, Tally]]:
        """Those of a project's jobs that may stop some of its exposed runs, and what those runs hold."""
        weakness = [((-run.job.spec.priority, self._user_standing(run.job)), run) for run in project.runs_exposed]
        if not weakness:
            return
        weakest = max([key for key, _ in weakness])
        for job in jobs:
            bar = -job.spec.priority, self._user_standing(job) * self._margin
            if weakest > bar:
                yield job, sum([run.tally for key, run in weakness if key > bar])

    def licence(self, job: Job) -> Licence:
        project, cheap = self._tree.project(job), self.cheap()
        reach = cheap + sum([branch.exposed for branch in self._tree.outranked(project)])
        reach += sum([own for _, own in self.own_reaches(project, [job])])
        return Licence(self._fleet.up, (cheap, reach), self.ground(job))

    def at_most(self, project: Project) -> Tally:
        """All that `licence` could ever reach for one of the project's jobs, at today's standings."""
        return self.cheap() + project.held + sum([branch.held for branch in self._tree.outranked(project)])

    def long_wait_licence(self, job: Job) -> Licence:
        """Also any smaller job, unless its own project has put that one higher."""
        usual = self.licence(job)
        usual_ground, gpus = usual.ground, job.form.gpus

        def ground(victim: Job) -> Ground | None:
            if found := usual_ground(victim):
                return found
            put_higher = victim.project is job.project and victim.spec.priority > job.spec.priority
            return Ground.PROMISE if victim.form.gpus < gpus and not put_higher else None

        exposed = (run for project in self._tree.projects.values() for run in project.runs_exposed)
        more = sum([run.tally for run in exposed if ground(run.job) is Ground.PROMISE])
        return Licence(usual.nodes, (*usual.tiers, usual.tiers[-1] + more), ground)
