"""Rota's own policy: budgets of GPU time. docs/policy.md gives the rules and the reasons for them."""

from collections.abc import Iterator
from functools import partial

from rota._model.reasons import Reason, Route
from rota._model.units import NEVER
from rota._model.waits import BehindOwnJob, KeptForExpress
from rota._scheduler.lineup import Line
from rota._scheduler.placement import may_fit
from rota._scheduler.planner import Planner
from rota._scheduler.policies.express import ExpressLane
from rota._scheduler.policies.free import FreeJobs, free_ground
from rota._scheduler.policies.promises import Promises
from rota._scheduler.policies.rights import Rights
from rota._scheduler.policies.tree import Project, Tree
from rota._scheduler.search import Licence
from rota._scheduler.state import Job, Run
from rota._scheduler.tallies import NodeSet, Tally


class BudgetPolicy:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._fleet = planner.fleet
        self._tree = Tree(planner)
        self._free = FreeJobs(planner)
        self._lane = ExpressLane(planner, self._tree, self._free)
        self._rights = Rights(planner, self._tree, self._free)
        self._promises = Promises(planner, self._tree, self._rights, self._free)
        self._tick = -1

    # Keeping count

    def enqueue(self, job: Job) -> None:
        if job.form.cuts:
            self._fleet.note_waiting(job, waits=True)
        if job.min_runtime:
            self._tree.enqueue(job)
            self._lane.enqueue(job)
        else:
            self._free.enqueue(job)

    def dequeue(self, job: Job) -> None:
        if job.form.cuts:
            self._fleet.note_waiting(job, waits=False)
        if job.min_runtime:
            self._tree.dequeue(job)
            self._lane.dequeue(job)
        else:
            self._free.dequeue(job)

    def began(self, run: Run) -> None:
        if run.job.min_runtime:
            self._tree.began(run)
            self._lane.began(run)
        else:
            self._free.began(run)

    def exposed(self, run: Run) -> None:
        if run.job.min_runtime:
            self._tree.exposed(run)
            self._lane.exposed(run)

    def left(self, run: Run, was_exposed: bool) -> None:
        if run.job.min_runtime:
            self._tree.left(run, was_exposed)
            self._lane.left(run, was_exposed)
        else:
            self._free.left(run)

    # Deciding

    def decide(self) -> None:
        fleet, lane = self._fleet, self._lane
        self._tree.usual = None  # whatever a question since the last step worked out
        if self._tick < 0:
            lane.count_claimants()
        if self._tick != self._planner.ledger.tick:
            self._tick = self._planner.ledger.tick
            self._tree.standings_moved()
            self._promises.improve(fleet.up & ~lane.kept)
        if self._tree.root.waiting:
            # 1. Promised gangs get first call on GPUs that have just come free, before smaller jobs break them up.
            self._promises.bring_forward(fleet.up & ~lane.kept)
            # 2. The express lane, which then keeps some nodes reclaimable for itself.
            lane.serve()
            lane.keep_headroom()
            nodes = fleet.up & ~lane.kept
            # 3. Projects, the most underserved first.
            # 4. What nobody could use in turn goes even to a project that is saving for a larger job.
            while self._serve_next(nodes) or self._serve_savers(nodes):
                pass
        # 5. Free jobs.
        self._free.serve()
        # 6. Headroom is never a reason to leave a GPU idle.
        while lane.kept and self._fill(lane.kept):
            pass
        self._promises.note_available()

    def wake_at(self) -> float:
        return self._planner.ledger.next_tick if self._tree.root.waiting else NEVER

    def _serve_next(self, nodes: NodeSet) -> bool:
        """Do one thing for the first project that can use it. That moves standings, so turns start over."""
        fleet, tree = self._fleet, self._tree
        cheap = fleet.available + self._free.held
        everything = cheap + tree.root.exposed
        if not tree.changed and fleet.no_more_room(tree.stuck, everything, nodes):
            return False
        for project, reach in tree.turns(cheap):
            if more_room := not fleet.no_more_room(project.stuck, reach, nodes):
                if self._serve(project, reach, nodes):
                    return True
                project.stuck = fleet.room(reach, nodes)
            if (
                project.runs_exposed
                and (more_room or project.contests is None)
                and self._reshuffle(project, reach, nodes)
            ):
                return True
        tree.stuck, tree.changed = fleet.room(everything, nodes), False
        return False

    def _serve(self, project: Project, reach: Tally, nodes: NodeSet) -> bool:
        head = self._promises.next_job(project, project.queue.head())
        longest = self._fleet.longest_protection(reach, nodes) - self._planner.now
        if longest > 0:
            for job in project.reserved:
                if self._take(job, reach, nodes):
                    return True
            if head and head.min_runtime <= longest and self._take(head, reach, nodes):
                return True
        if head is None:
            return False
        if project.tried is not head and self._promises.offer(project, head, nodes):
            return True
        if project.saving_for is head or longest <= 0:
            return False
        jobs = project.queue.fitting(reach, nodes, longest)
        return bool(jobs) and any(self._take(job, reach, nodes) for job in jobs if job is not head)

    def _take(self, job: Job, reach: Tally, nodes: NodeSet) -> bool:
        planner = self._planner
        part = job.form.parts[0]
        if ((reach + part.lift) & nodes).bit_count() < part.count:
            return False
        if not may_fit(job.form, reach, nodes & planner.usable(job, planner.now)):
            return False
        licence = Licence(nodes, (self._rights.cheap(), reach), self._rights.ground(job, own=False))
        return planner.take(job, licence, job.claim.route if job.claim else Route.TURN)

    def _reshuffle(self, project: Project, reach: Tally, nodes: NodeSet) -> bool:
        """Stop the project's own runs for a job of higher priority, or of a user further under their share."""
        if project.contests is None:
            project.contests = list(self._rights.own_reaches(project, (*project.reserved, *project.queue.heads())))
        for job, own in project.contests:
            if may_fit(job.form, reach + own, nodes):
                licence = Licence(nodes, (self._rights.cheap(), reach, reach + own), self._rights.ground(job))
                if self._planner.take(job, licence, Route.TURN):
                    return True
        return False

    def _serve_savers(self, nodes: NodeSet) -> bool:
        if not self._tree.saving:
            return False
        fleet, reach = self._fleet, self._rights.cheap()
        longest = fleet.longest_protection(reach, nodes) - self._planner.now
        if longest <= 0:
            return False
        hopeful = [
            project for project in self._tree.saving if not fleet.no_more_room(project.no_leftovers, reach, nodes)
        ]
        for project in sorted(hopeful, key=Project.rank):
            for job in project.queue.fitting(reach, nodes, longest):
                if self._planner.take(job, Licence(nodes, (reach,), free_ground), Route.LEFTOVER):
                    return True
            project.no_leftovers = fleet.room(reach, nodes)
        return False

    def _fill(self, kept: NodeSet) -> bool:
        fleet = self._fleet
        if not (fleet.open + fleet.forms.least) & kept:
            return False
        for project, _ in self._tree.turns(0):
            for job in (*project.reserved, *project.queue.fitting(fleet.open, fleet.up, NEVER)):
                if self._planner.start(job, fleet.up, Route.LEFTOVER):
                    return True
        return False

    # Answering

    def order(self) -> Iterator[Line]:
        for project, _ in self._tree.turns(0):
            if project.queue:
                yield project.queue.line(project.account, partial(self._head_of, project), funded=True)
        yield from self._free.order()

    def licence(self, job: Job) -> Licence:
        return self._rights.licence(job)

    def objection(self, job: Job, room: str) -> Reason | None:
        head = self._head_of(self._tree.project(job))
        if head and head is not job:
            return BehindOwnJob(head.id, room)
        nodes, kept = self._fleet.unreserved, self._lane.kept
        if kept and self._could_clear(job, nodes) and not self._could_clear(job, nodes & ~kept):
            return KeptForExpress(room)
        return None

    def _head_of(self, project: Project) -> Job | None:
        return self._promises.next_job(project, project.queue.peek())

    def _could_clear(self, job: Job, nodes: NodeSet) -> bool:
        found = self._planner.soonest(job, self.licence(job), nodes)
        return found is not None and found[0] <= self._planner.now
