"""Rota's own policy: budgets of GPU time. docs/policy.md gives the rules and the reasons for them."""

from collections.abc import Iterator

from rota._model.reasons import Ground, Reason, Route
from rota._model.units import NEVER
from rota._model.waits import BehindOwnJob
from rota._scheduler.lanes import NodeSet, Tally
from rota._scheduler.ledger import parting
from rota._scheduler.placement import may_fit
from rota._scheduler.planner import Planner
from rota._scheduler.policies.express import ExpressLane
from rota._scheduler.policies.free import FreeJobs, free_ground
from rota._scheduler.policies.tree import Project, Tree
from rota._scheduler.search import GroundFor, Licence
from rota._scheduler.state import Job, Run

_RESERVATIONS_PER_PROJECT = 2


class BudgetPolicy:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._fleet = planner.fleet
        self._settings = planner.settings
        self._margin = 1 + planner.settings.preemption_margin
        self._large = max(2, planner.settings.large_job * planner.fleet.gpus)
        self._tree = Tree(planner)
        self._free = FreeJobs(planner)
        self._lane = ExpressLane(planner, self._free)
        self._tick = -1
        self._starved: Job | None = None  # a long waiter that only others' reservations keep from its own

    # Keeping count

    def enqueue(self, job: Job) -> None:
        if not job.min_runtime:
            self._free.enqueue(job)
            return
        project = self._tree.project(job)
        if job.claim:
            project.reserved.append(job)
        else:
            project.queue.add(job)
            if job.form.gpus >= self._large:
                project.large[job] = None
        for branch in project.lineage:
            branch.waiting += 1
        project.changed()
        self._lane.enqueue(job)

    def dequeue(self, job: Job) -> None:
        if not job.min_runtime:
            self._free.dequeue(job)
            return
        self._lane.dequeue(job)
        project = self._tree.project(job)
        if job in project.queue:
            self._unlist(project, job)
        elif job in project.reserved:
            project.reserved.remove(job)
        else:
            return
        for branch in project.lineage:
            branch.waiting -= 1
        project.changed()

    def _unlist(self, project: Project, job: Job) -> None:
        project.queue.remove(job)
        project.large.pop(job, None)
        if project.saving_for is job:
            project.saving_for = None
        if project.tried is job:
            project.tried = None
        if self._starved is job:
            self._starved = None

    def began(self, run: Run) -> None:
        if not run.job.min_runtime:
            self._free.began(run)
            return
        for branch in self._tree.project(run.job).lineage:
            branch.held += run.tally
        self._lane.began(run)

    def exposed(self, run: Run) -> None:
        if run.job.min_runtime:
            project = self._tree.project(run.job)
            for branch in project.lineage:
                branch.exposed += run.tally
            project.runs_exposed[run] = None
            project.settled = False
            self._lane.exposed(run)

    def left(self, run: Run, was_exposed: bool) -> None:
        if not run.job.min_runtime:
            self._free.left(run)
            return
        project = self._tree.project(run.job)
        for branch in project.lineage:
            branch.held -= run.tally
            if was_exposed:
                branch.exposed -= run.tally
        project.runs_exposed.pop(run, None)
        self._lane.left(run, was_exposed)

    # Deciding

    def decide(self) -> None:
        fleet = self._fleet
        if self._tick != self._planner.ledger.tick:
            self._tick, self._starved = self._planner.ledger.tick, None
            for project in self._tree.projects.values():
                project.tried = None
                project.changed()
        if self._tree.root.waiting:
            self._lane.serve()
            self._lane.keep_headroom()
            nodes = fleet.up & ~self._lane.kept
            while self._serve_next(nodes):
                pass
            self._serve_leftovers(nodes, stop_free=True)
        self._free.serve()
        if self._lane.kept and fleet.lanes.at_least(fleet.open, 1) & self._lane.kept:
            self._serve_leftovers(fleet.up, stop_free=False)  # headroom is never a reason to leave a GPU idle

    def wake_at(self) -> float:
        return self._planner.ledger.next_tick if self._tree.root.waiting else NEVER

    def _serve_next(self, nodes: NodeSet) -> bool:
        """Do one thing for the first project that can use it. That moves standings, so turns start over."""
        fleet = self._fleet
        covers, everyone, ignored = fleet.lanes.covers, fleet.lanes.everyone, fleet.lanes.everyone ^ nodes
        for project, reach in self._tree.turns(fleet.spare + self._free.held):
            stuck = project.stuck
            if not stuck or stuck[1] != fleet.epoch or covers(stuck[0], reach) | ignored != everyone:
                if self._serve(project, reach, nodes):
                    return True
                project.stuck = reach, fleet.epoch
            if not project.settled:
                if project.runs_exposed and self._reshuffle(project, reach, nodes):
                    return True
                project.settled = True
        return False

    def _serve(self, project: Project, reach: Tally, nodes: NodeSet) -> bool:
        for job in project.reserved:
            if self._take(job, reach, nodes):
                return True
        if (head := self._head(project)) is None:
            return False
        if self._take(head, reach, nodes):
            return True
        if project.tried is not head:
            project.tried, project.saving_for = head, None
            if self._needs_promise(head) and (
                len(project.reserved) < _RESERVATIONS_PER_PROJECT or head in project.large
            ):
                if self._promise(project, head, nodes):
                    return True
                project.saving_for = head
        if project.saving_for is head:
            return False
        return any(self._take(job, reach, nodes) for job in project.queue.fitting(reach, nodes) if job is not head)

    def _head(self, project: Project) -> Job | None:
        head = project.queue.head()
        for job in project.large:
            if head and self._waited_long(job) and job.spec.priority >= head.spec.priority:
                return job
        return head

    def _waited_long(self, job: Job) -> bool:
        return self._planner.now - job.queued_at >= self._settings.long_wait

    def _needs_promise(self, job: Job) -> bool:
        """A job of one GPU gets the first that opens in its turn. Any other could be nibbled at for ever."""
        return job.form.gpus > 1 or job.form.counts_host

    def _take(self, job: Job, reach: Tally, nodes: NodeSet) -> bool:
        planner = self._planner
        if not may_fit(job.form, reach, nodes) or not may_fit(
            job.form, reach, nodes & planner.usable(job, planner.now)
        ):
            return False
        tiers = self._fleet.spare + self._free.held, reach
        route = job.claim.route if job.claim else Route.TURN
        return planner.take(job, Licence(nodes, tiers, self._ground_for(job, own=False)), route)

    def _reshuffle(self, project: Project, reach: Tally, nodes: NodeSet) -> bool:
        """Stop the project's own runs for a job of higher priority, or of a user further under their share."""
        for job in (*project.reserved, *project.queue.heads()):
            if own := self._own_reach(project, job):
                tiers = self._fleet.spare + self._free.held, reach, reach + own
                if self._planner.take(job, Licence(nodes, tiers, self._ground_for(job)), Route.TURN):
                    return True
        return False

    def _own_reach(self, project: Project, job: Job) -> Tally:
        return sum([run.tally for run in project.runs_exposed if self._own_ground(job, run.job)])

    def _promise(self, project: Project, job: Job, nodes: NodeSet) -> bool:
        planner = self._planner
        long_wait = self._waited_long(job) and self._within_budget(project)
        if self._starved and not long_wait:
            return False
        if long_wait:
            licence, route = self._long_wait_licence(project, job), Route.LONG_WAIT
        else:
            licence, route = self.licence(job), Route.TURN
            licence.nodes = nodes if job.form.gpus < self._large else self._fleet.up
            outranked = sum([branch.held for branch in self._tree.outranked(project)])
            at_most = self._fleet.spare + self._free.held + outranked + project.held
            if not may_fit(job.form, at_most, licence.nodes & self._fleet.unreserved):
                return False
        if planner.take(job, licence, route):
            return True
        if planner.reserve(job, licence, route):
            self._unlist(project, job)
            project.reserved.append(job)
            project.changed()
            return True
        if long_wait and job in project.large and planner.soonest(job, licence, self._fleet.up):
            self._starved = job
        return False

    def _within_budget(self, project: Project) -> bool:
        """Not well over budget, allowing for the surplus that idle budgets leave to everyone."""
        rivals = [other.account for other in self._tree.projects.values() if other.waiting and other.account.share]
        usual = sum(rival.standing * rival.share for rival in rivals) / (sum(rival.share for rival in rivals) or 1)
        return project.account.standing <= self._settings.long_wait_standing * usual

    def _serve_leftovers(self, nodes: NodeSet, *, stop_free: bool) -> None:
        """What no job could take in its turn goes to any funded job, even of a project that is saving."""
        fleet, planner = self._fleet, self._planner
        while True:
            reach = fleet.spare + self._free.held if stop_free else fleet.open
            if not fleet.lanes.at_least(reach, 1) & nodes and not fleet.counts_host:
                return
            licence = Licence(nodes, (reach,), free_ground)
            for project, _ in self._tree.turns(0):
                if stop_free and not project.saving_for:
                    continue
                jobs = project.queue.fitting(reach, nodes)
                if stop_free and any(planner.take(job, licence, Route.LEFTOVER) for job in jobs):
                    break
                if not stop_free and any(
                    planner.start(job, nodes, Route.LEFTOVER) for job in (*project.reserved, *jobs)
                ):
                    break
            else:
                return

    # Who may stop whom

    def _ground_for(self, claimant: Job, *, own: bool = True) -> GroundFor:
        outranks: dict[object, Ground | None] = {}

        def ground(victim: Job) -> Ground | None:
            if not victim.min_runtime:
                return Ground.FREE
            if (project := victim.project) is claimant.project:
                return self._own_ground(claimant, victim) if own else None
            if project not in outranks:
                mine, theirs = parting(claimant.project, project)
                outranks[project] = Ground.STANDING if theirs.standing > mine.standing * self._margin else None
            return outranks[project]

        return ground

    def _own_ground(self, claimant: Job, victim: Job) -> Ground | None:
        if claimant.spec.priority != victim.spec.priority:
            return Ground.PRIORITY if claimant.spec.priority > victim.spec.priority else None
        standing, now = self._planner.ledger.user_standing, self._planner.now
        return Ground.USER_SHARE if standing(victim.user, now) > standing(claimant.user, now) * self._margin else None

    def licence(self, job: Job) -> Licence:
        project = self._tree.project(job)
        cheap = self._fleet.spare + self._free.held
        reach = cheap + sum([branch.exposed for branch in self._tree.outranked(project)])
        return Licence(self._fleet.up, (cheap, reach + self._own_reach(project, job)), self._ground_for(job))

    def _long_wait_licence(self, project: Project, job: Job) -> Licence:
        usual = self.licence(job)

        def smaller(victim: Job) -> bool:
            outranks_it = victim.project is job.project and victim.spec.priority > job.spec.priority
            return victim.form.gpus < job.form.gpus and not outranks_it

        exposed = (run for other in self._tree.projects.values() for run in other.runs_exposed)
        more = sum([run.tally for run in exposed if smaller(run.job) and not usual.ground(run.job)])
        return Licence(
            usual.nodes,
            (*usual.tiers, usual.tiers[-1] + more),
            lambda victim: usual.ground(victim) or (Ground.PROMISE if smaller(victim) else None),
        )

    # Answering

    def order(self) -> Iterator[Job]:
        for project, _ in self._tree.turns(0):
            if head := self._head(project):
                yield head
                yield from (job for job in project.queue if job is not head)
        yield from self._free.order()

    def objection(self, job: Job, room: str) -> Reason | None:
        head = self._head(self._tree.project(job))
        return BehindOwnJob(head.id, room) if head and head is not job else None
