"""Which waiting jobs are promised named nodes and a start."""

from rota._model.reasons import Route
from rota._scheduler.placement import may_fit
from rota._scheduler.planner import Planner
from rota._scheduler.policies.free import FreeJobs, free_ground
from rota._scheduler.policies.queue import MAIN_RUNS
from rota._scheduler.policies.rights import Rights
from rota._scheduler.policies.tree import Project, Tree
from rota._scheduler.search import Licence
from rota._scheduler.state import Job
from rota._scheduler.tallies import NodeSet

_LEAST_PATIENCE, _MOST_PATIENCE = 1 / 8, 20  # times the long wait
_PATIENCE_BELOW_LARGE = 2.5  # and more as a job is smaller, since standing alone then serves it sooner
_WIDE = 4  # nodes, from which a gang is hard to fit into the room that comes free by itself
_TINY = 0.016  # of the cluster; room for a job this small opens every few minutes


class Promises:
    def __init__(self, planner: Planner, tree: Tree, rights: Rights, free: FreeJobs) -> None:
        self._planner = planner
        self._fleet = planner.fleet
        self._settings = planner.settings
        self._tree = tree
        self._rights = rights
        self._free = free
        self._available_before = 0
        self._starved_at = 0  # a tick
        self._starved: Job | None = None  # a long waiter that only others' reservations keep from its own

    def next_job(self, project: Project, head: Job | None) -> Job | None:
        """The head of the project's queue, unless a large job has waited long behind it."""
        if not project.large or head is None:
            return head
        oldest = [next(iter(jobs)) for jobs in project.large.values()]
        for job in sorted(oldest, key=lambda job: (job.queued_at, job.id)):
            if (
                job.spec.priority >= head.spec.priority
                and self._waited_long(job)
                and not self._bound_by_share(project, job)
            ):
                return job
        return head

    def _bound_by_share(self, project: Project, job: Job) -> bool:
        """Waiting earns nothing for a user over their share, or a deep queue would shut their colleagues out.

        A user's one or two gangs are excepted: a project's main runs are seldom within one person's share.
        """
        if job.form.width > 1 and len(project.large.get(job.user, ())) <= MAIN_RUNS:
            return False
        due = project.queue.part_of(job.user) * (1 + self._settings.preemption_margin)
        return self._planner.ledger.user_part(job.user) > due

    def _waited_long(self, job: Job) -> bool:
        gpus, large = max(1.0, job.form.gpus), self._tree.large
        if cuts := job.form.cuts:  # it is large or small among the GPUs that it could use
            gpus, large = job.form.extent, self._settings.large_job * cuts.pool
        patience = 1.0 if gpus >= large else min(_MOST_PATIENCE, _PATIENCE_BELOW_LARGE * large / gpus)
        if job.form.width >= _WIDE and (usual := self._tree.usual_standing()):
            # The further its project is behind the others, the less it waits.
            behind = 1 - job.project.standing / usual
            patience *= min(1.0, max(_LEAST_PATIENCE, 1 - behind / max(self._settings.preemption_margin, 1e-9)))
        return self._planner.now - job.queued_at >= self._settings.long_wait * patience

    def offer(self, project: Project, job: Job, nodes: NodeSet) -> bool:
        """Try to promise a project's next job a start. If it needs one and gets none, the project saves for it."""
        self._tree.save(project, None)
        project.tried = job
        # A job of one GPU, or one slice, gets the first that opens in its turn. Any other could be nibbled at for ever.
        takes_any = job.form.cuts.takes_any if job.form.cuts else job.form.gpus <= 1 and not job.form.counts_host
        if takes_any or not self._has_room_for(project, job):
            return False
        tiny = job.form.width <= 2 and job.form.gpus <= _TINY * self._fleet.gpus
        if (not tiny or project.passed_over is job) and self._promise(project, job, nodes):
            return True
        self._tree.save(project, job)
        return False

    def _has_room_for(self, project: Project, job: Job) -> bool:
        """Reserved nodes are hard to keep busy, so a project has one promise, or two for gangs within its share."""
        if len(project.reserved) != 1:
            return not project.reserved
        wanted = job.form.gpus >= self._tree.large or (job.form.width > 1 and self._free.waiting)
        return wanted and project.reserved[0].form.gpus <= project.account.share * self._fleet.gpus

    def _promise(self, project: Project, job: Job, nodes: NodeSet) -> bool:
        planner, fleet = self._planner, self._fleet
        is_large = job.form.gpus >= self._tree.large
        if is_large:
            nodes = fleet.up  # the express lane's headroom must not keep out a job that needs everything
        if self._makes_way(job):
            return False
        if not self._has_earned_more(project, job):
            could = may_fit(job.form, self._rights.at_most(project), nodes & fleet.unreserved)
            return could and self._try(project, job, self._rights.licence(job), nodes, Route.TURN)
        licence = self._rights.long_wait_licence(job)
        if self._try(project, job, licence, nodes, Route.LONG_WAIT):
            return True
        if is_large and planner.soonest(job, licence, nodes):
            self._starved, self._starved_at = job, planner.ledger.tick
        return False

    def _has_earned_more(self, project: Project, job: Job) -> bool:
        return self._waited_long(job) and self._within_budget(project) and not self._bound_by_share(project, job)

    def _makes_way(self, job: Job) -> bool:
        """No promise is made while a starved job still asks, each tick, for the nodes that promises hold."""
        starved = self._starved
        if starved and starved is not job and self._tree.project(starved).has_large(starved):
            return self._planner.ledger.tick <= self._starved_at + 1
        self._starved = None
        return False

    def _try(self, project: Project, job: Job, licence: Licence, nodes: NodeSet, route: Route) -> bool:
        licence.nodes = nodes
        if self._planner.take(job, licence, route):
            return True
        if reserved := self._reserve(job, licence, route):
            self._tree.mark_reserved(project, job)
        return reserved

    def _reserve(self, job: Job, licence: Licence, route: Route) -> bool:
        # Free jobs can fill a few reserved nodes. Otherwise it pays to choose nodes that will stay busy.
        thrifty = not self._free.waiting or job.form.gpus >= self._tree.large
        return self._planner.reserve(job, licence, route, thrifty=thrifty)

    def _within_budget(self, project: Project) -> bool:
        return project.account.standing <= self._settings.long_wait_standing * self._tree.usual_standing() + 1e-9

    def bring_forward(self, nodes: NodeSet) -> None:
        """When much of what a promised gang needs has just come free, start it or promise it a sooner start."""
        planner, fleet, rights = self._planner, self._fleet, self._rights
        freed = fleet.available_gpus - self._available_before
        if freed <= 1:
            return
        gangs = [claim for claim in fleet.reservations if claim.job.form.width >= _WIDE]
        for claim in sorted(gangs, key=lambda claim: -claim.job.form.gpus):
            job, route = claim.job, claim.route
            if job.form.gpus > 2 * freed or planner.take(job, Licence(nodes, (rights.cheap(),), free_ground), route):
                continue
            if _WIDE * job.form.gpus >= self._tree.large:  # for less, the search costs more than it gains
                licence = rights.long_wait_licence(job) if route is Route.LONG_WAIT else rights.licence(job)
                self._reserve(job, licence, route)

    def improve(self, nodes: NodeSet) -> None:
        """Look for a sooner start for each gang that has come to have waited long since it was promised one."""
        for claim in list(self._fleet.reservations):
            job = claim.job
            if (
                claim.route is Route.TURN
                and job.form.width >= _WIDE
                and self._has_earned_more(self._tree.project(job), job)
            ):
                licence = self._rights.long_wait_licence(job)
                licence.nodes = nodes
                self._reserve(job, licence, Route.LONG_WAIT)

    def note_available(self) -> None:
        self._available_before = self._fleet.available_gpus
