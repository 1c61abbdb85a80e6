"""Who may preempt whom. A protected run is never in question: the planner sees to that."""

from collections.abc import Iterable, Iterator

from rota._model.reasons import Ground
from rota._scheduler.ledger import Account, parting
from rota._scheduler.planner import Planner
from rota._scheduler.policies.free import FreeJobs
from rota._scheduler.policies.tree import Project, Tree, large_margin
from rota._scheduler.search import GroundFor, Licence
from rota._scheduler.state import Job
from rota._scheduler.tallies import Tally


class Rights:
    def __init__(self, planner: Planner, tree: Tree, free: FreeJobs) -> None:
        self._planner = planner
        self._fleet = planner.fleet
        self._tree = tree
        self._free = free
        self._margin = 1 + planner.settings.preemption_margin

    def cheap(self) -> Tally:
        """The GPUs that any funded job may have."""
        return self._fleet.available + self._free.held

    def ground(self, claimant: Job, *, own: bool = True) -> GroundFor:
        """Free jobs, jobs of budgets that stand worse by the margin and, with `own`, some of its own project's."""
        project, large = claimant.project, self._tree.large
        rivals: dict[Account, tuple[float, float, Account]] = {}

        def ground(victim: Job) -> Ground | None:
            if not victim.min_runtime:
                return Ground.FREE
            if victim.project is project:
                return self._own_ground(claimant, victim) if own else None
            if (standings := rivals.get(victim.project)) is None:
                mine, theirs = parting(project, victim.project)
                # A project does not answer for its siblings when it is itself behind the claimant's side.
                standings = mine.standing, min(theirs.standing, victim.project.standing * self._margin), theirs
                rivals[victim.project] = standings
            own_standing, their_standing, budget = standings
            margin = self._margin
            if victim.form.gpus >= large > claimant.form.gpus:
                margin = large_margin(budget, self._planner.settings)
            return Ground.STANDING if their_standing > own_standing * margin else None

        return ground

    def _own_ground(self, claimant: Job, victim: Job) -> Ground | None:
        if claimant.spec.priority != victim.spec.priority:
            return Ground.PRIORITY if claimant.spec.priority > victim.spec.priority else None
        return Ground.USER_SHARE if self._user_standing(victim) > self._user_standing(claimant) * self._margin else None

    def _user_standing(self, job: Job) -> float:
        return self._planner.ledger.user_standing(job.user)

    def own_reaches(self, project: Project, jobs: Iterable[Job]) -> Iterator[tuple[Job, Tally]]:
        """Those of a project's jobs that may stop some of its exposed runs, and what those runs hold."""
        if not project.runs_exposed:
            return
        weakest, standing = max(project.runs_exposed.values()), self._planner.ledger.user_standing
        for job in jobs:
            bar = -job.spec.priority, standing(job.user) * self._margin
            if weakest > bar:
                yield job, sum([run.tally for run, weakness in project.runs_exposed.items() if weakness > bar])

    def licence(self, job: Job) -> Licence:
        project, cheap = self._tree.project(job), self.cheap()
        reach = cheap + sum([branch.exposed for branch in self._tree.outranked(project)])
        reach += sum([own for _, own in self.own_reaches(project, [job])])
        return Licence(self._fleet.up, (cheap, reach), self.ground(job))

    def at_most(self, project: Project) -> Tally:
        """All that `licence` could ever reach for one of the project's jobs, at today's standings."""
        return self.cheap() + project.held + sum([branch.held for branch in self._tree.outranked(project)])

    def long_wait_licence(self, job: Job) -> Licence:
        """Also any smaller job, unless its own project put that higher. Only a large job may pass a better standing."""
        usual = self.licence(job)
        usual_ground, gpus = usual.ground, job.form.extent

        def ground(victim: Job) -> Ground | None:
            if found := usual_ground(victim):
                return found
            put_higher = victim.project is job.project and victim.spec.priority > job.spec.priority
            if gpus < self._tree.large and victim.project.standing * self._margin < job.project.standing:
                return None
            return Ground.PROMISE if victim.form.extent < gpus and not put_higher else None

        exposed = (run for project in self._tree.projects.values() for run in project.runs_exposed)
        more = sum([run.tally for run in exposed if ground(run.job)])
        return Licence(usual.nodes, (*usual.tiers, self.cheap() + more), ground)
