"""The express lane: small, short jobs go ahead of standing, within limits that stop it being gamed."""

from collections import Counter, deque
from itertools import islice

from rota._model.reasons import Ground, Route
from rota._scheduler.ledger import Account
from rota._scheduler.planner import Planner
from rota._scheduler.policies.free import FreeJobs
from rota._scheduler.policies.tree import Tree
from rota._scheduler.search import Licence
from rota._scheduler.state import Form, Job, Run
from rota._scheduler.tallies import NodeSet, Tally

_RECENT_PART = 2  # of the lookback, over which the lane's demand is remembered
_TRIED_FOR_EACH_USER = 4


class ExpressLane:
    def __init__(self, planner: Planner, tree: Tree, free: FreeJobs) -> None:
        self._planner = planner
        self._tree = tree
        self._free = free
        self._settings = settings = planner.settings
        self._size = max(settings.express_gpus, int(settings.express_share * planner.fleet.gpus))
        self._waiting: dict[Account, dict[Job, None]] = {}  # by user, oldest first
        self._inside: set[Job] = set()  # protected, or about to start
        self._gpus = 0
        self._gpus_by_user: Counter[str] = Counter()
        self._held: Tally = 0  # by the runs inside
        self._yielding: Tally = 0  # by unprotected funded runs that an express job may stop
        self._peaks: deque[tuple[float, int]] = deque()  # (when, GPUs inside), falling
        self._node_gpus = max((node.spec.gpus for node in planner.fleet.nodes), default=0) or 1
        self._most_kept = round(settings.express_headroom * planner.fleet.gpus / self._node_gpus)
        self._stuck: tuple[Tally, int, int] | None = None  # what it last failed with
        self.kept: NodeSet = 0  # nodes kept reclaimable for the lane

    def admits(self, job: Job) -> bool:
        settings = self._settings
        small = job.form.gpus <= settings.express_gpus and job.form.width <= max(1, job.form.gpus)
        return small and 0 < job.min_runtime <= settings.express_runtime and not job.attempts

    def _yields(self, job: Job) -> bool:
        return job.spec.resumable and job.form.gpus <= self._settings.express_victim_gpus

    def _ground(self, victim: Job) -> Ground | None:
        if not victim.min_runtime:
            return Ground.FREE
        return Ground.EXPRESS if self._yields(victim) else None

    # Keeping count

    def enqueue(self, job: Job) -> None:
        if self.admits(job):
            self._waiting.setdefault(job.user, {})[job] = None
            self._stuck = None

    def dequeue(self, job: Job) -> None:
        self._leave(job)
        if job in (jobs := self._waiting.get(job.user, {})):
            del jobs[job]
            if not jobs:
                del self._waiting[job.user]
            self._stuck = None

    def began(self, run: Run) -> None:
        if run.express:
            self._enter(run.job)
            self._held += run.tally

    def exposed(self, run: Run) -> None:
        self.left(run, was_exposed=False)
        if self._yields(run.job):
            self._yielding += run.tally

    def left(self, run: Run, was_exposed: bool) -> None:
        if not was_exposed and run.express:
            self._leave(run.job)
            self._held -= run.tally
        elif was_exposed and self._yields(run.job):
            self._yielding -= run.tally

    def count_claimants(self) -> None:
        """After a restart, the jobs whose victims are still stopping have their places back."""
        for claim in self._planner.holding:
            if claim.route is Route.EXPRESS:
                self._enter(claim.job)

    def _enter(self, job: Job) -> None:
        if job not in self._inside:
            self._inside.add(job)
            self._gpus += job.form.gpus
            self._gpus_by_user[job.spec.user] += job.form.gpus
            while self._peaks and self._peaks[-1][1] <= self._gpus:
                self._peaks.pop()
            self._peaks.append((self._planner.now, self._gpus))

    def _leave(self, job: Job) -> None:
        if job in self._inside:
            self._inside.remove(job)
            self._gpus -= job.form.gpus
            self._gpus_by_user[job.spec.user] -= job.form.gpus
            self._stuck = None

    # Deciding

    def has_room(self, job: Job) -> bool:
        settings, planner, gpus = self._settings, self._planner, job.form.gpus
        return (
            self._gpus + gpus <= self._size
            and self._gpus_by_user[job.spec.user] + gpus <= max(settings.express_user_gpus, settings.express_gpus)
            and planner.ledger.express_part(job.project, planner.now) < settings.express_budget_share
            and planner.ledger.express_part(job.project, planner.now, job.user)
            < settings.express_budget_share * self._tree.project(job).queue.part_of(job.user)
        )

    def licence(self) -> Licence:
        fleet = self._planner.fleet
        cheap = fleet.available + self._free.held
        return Licence(fleet.up, (cheap, cheap + self._yielding), self._ground)

    def serve(self) -> None:
        planner = self._planner
        if not self._waiting:
            return
        situation = self.licence().tiers[-1], planner.fleet.epoch, planner.ledger.tick
        if situation == self._stuck:
            return
        self._stuck = situation
        # Users take turns, a job at a time, so that a burst from one does not hold up the others.
        turns = deque(sorted(self._waiting, key=lambda user: self._gpus_by_user[user.path]))
        failed: set[Form] = set()
        while turns and self._gpus <= self._size:
            user = turns.popleft()
            for job in list(islice(self._waiting.get(user, ()), _TRIED_FOR_EACH_USER)):
                if job.form not in failed and self.has_room(job):
                    if planner.take(job, self.licence(), Route.EXPRESS):
                        self._enter(job)
                        turns.append(user)
                        break
                    failed.add(job.form)

    def keep_headroom(self) -> None:
        """Choose nodes that an express job could have whole, enough for the lane's recent peak."""
        planner, peaks = self._planner, self._peaks
        fleet = planner.fleet
        while peaks and peaks[0][0] < planner.now - self._settings.lookback / _RECENT_PART:
            peaks.popleft()
        count = min(-(-peaks[0][1] // self._node_gpus), self._most_kept) if peaks else 0
        cheap = fleet.available + self._free.held + self._held
        if not count:
            self.kept = 0
            return
        whole = fleet.bits.covers(cheap + self._yielding, fleet.size) & fleet.unreserved & fleet.with_gpus
        self.kept &= whole
        short = count - self.kept.bit_count()
        if short < 0:
            self.kept = fleet.set_of(islice(fleet.members(self.kept), count))
        elif short and whole != self.kept:
            for nodes in (whole & fleet.bits.covers(cheap, fleet.size), whole):
                self.kept |= fleet.set_of(islice(fleet.members(nodes & ~self.kept), count - self.kept.bit_count()))
