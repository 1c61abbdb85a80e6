"""The budget tree as the policy sees it: who waits, who holds what, and whose turn it is."""

from operator import attrgetter

from rota._model.settings import PolicySettings
from rota._scheduler.fleet import Room
from rota._scheduler.ledger import Account
from rota._scheduler.planner import Planner
from rota._scheduler.policies.queue import Queue
from rota._scheduler.state import Job, Run
from rota._scheduler.tallies import Tally

Weakness = tuple[int, float]  # within a project: minus a job's priority, and its user's standing


class Branch:
    """A budget's funded work, its descendants' included."""

    __slots__ = ("account", "children", "exposed", "exposed_large", "held", "lineage", "waiting")

    def __init__(self, account: Account, parent: "Branch | None") -> None:
        self.account = account
        self.lineage: tuple[Branch, ...] = (*parent.lineage, self) if parent else (self,)  # the root first
        self.children: list[Branch] = []
        self.waiting = 0
        self.held: Tally = 0
        self.exposed: Tally = 0
        self.exposed_large: Tally = 0  # the part of that which large jobs hold


class Project(Branch):
    __slots__ = (
        "contests",
        "large",
        "no_leftovers",
        "passed_over",
        "queue",
        "reserved",
        "runs_exposed",
        "saving_for",
        "stuck",
        "tried",
    )

    def __init__(self, account: Account, parent: Branch, planner: Planner) -> None:
        super().__init__(account, parent)
        self.queue = Queue(planner)
        self.reserved: list[Job] = []
        self.large: dict[Account, dict[Job, None]] = {}  # those of the queue, by user, oldest first
        self.runs_exposed: dict[Run, Weakness] = {}  # as of the last tick
        self.saving_for: Job | None = None  # its next job, if that can neither start nor get a promise
        self.passed_over: Job | None = None  # what it was saving for at the last tick
        # What has been tried in vain, so that it is not tried again until something changes:
        self.stuck: Room | None = None  # starting a job in this much room
        self.no_leftovers: Room | None = None  # and, while it saves, any of its other jobs
        self.tried: Job | None = None  # a reservation for this job
        # Its jobs that may stop some of its own runs, and what those hold. None when that must be worked out again.
        self.contests: list[tuple[Job, Tally]] | None = None

    def has_large(self, job: Job) -> bool:
        return job in self.large.get(job.user, ())

    def rank(self) -> list[float]:
        return [branch.account.standing for branch in self.lineage]


_WIDER = 3
_place = attrgetter("account.standing")


def large_margin(budget: Account, settings: PolicySettings) -> float:
    """The lead that a smaller job needs to stop one of a budget's large jobs.

    A large job takes hours to get its nodes back, so the lead is wider while the budget is short of its allocation.
    """
    used, allocated = budget.reading[:2]
    return 1 + settings.preemption_margin * (_WIDER if used < allocated else 1)


class Tree:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._margin = 1 + planner.settings.preemption_margin
        self.root = Branch(planner.ledger.root, None)
        self.projects: dict[Account, Project] = {}
        self.large = max(2, planner.settings.large_job * planner.fleet.gpus)  # GPUs
        self.usual: float | None = None  # see usual_standing
        self.saving: dict[Project, None] = {}
        self.stuck: Room | None = None  # in which no project could do anything
        self.changed = False  # some project has, since then
        self._grow(self.root)

    def _grow(self, parent: Branch) -> None:
        for account in parent.account.children:
            if account.children:
                parent.children.append(Branch(account, parent))
                self._grow(parent.children[-1])
            else:
                self._add_project(account, parent)

    def _add_project(self, account: Account, parent: Branch) -> Project:
        project = self.projects[account] = Project(account, parent, self._planner)
        parent.children.append(project)
        return project

    def project(self, job: Job) -> Project:
        """A project may have joined the tree since it was grown, and a job may run on in one that has left it."""
        return self.projects.get(job.project) or self._add_project(job.project, self._branch_above(job.project))

    def _branch_above(self, project: Account) -> Branch:
        parent = self.root
        for account in project.lineage[:-1]:
            if not any(child.account is account for child in parent.children):
                parent.children.append(Branch(account, parent))
            parent = next(child for child in parent.children if child.account is account)
        return parent

    # Keeping count

    def enqueue(self, job: Job) -> None:
        project = self.project(job)
        if job.claim:
            project.reserved.append(job)
        else:
            project.queue.add(job)
            if job.form.gpus >= self.large:
                project.large.setdefault(job.user, {})[job] = None
        for branch in project.lineage:
            branch.waiting += 1
        self._unsettle(project)

    def dequeue(self, job: Job) -> None:
        project = self.project(job)
        if job in project.queue:
            self._unlist(project, job)
        elif job in project.reserved:
            project.reserved.remove(job)
            project.tried = None
        else:
            return
        for branch in project.lineage:
            branch.waiting -= 1
        self._unsettle(project)

    def mark_reserved(self, project: Project, job: Job) -> None:
        self._unlist(project, job)
        project.reserved.append(job)
        self._unsettle(project)

    def _unlist(self, project: Project, job: Job) -> None:
        project.queue.remove(job)
        if project.has_large(job):
            del project.large[job.user][job]
            if not project.large[job.user]:
                del project.large[job.user]
        if project.tried is job:
            project.tried = None
            self.save(project, None)

    def save(self, project: Project, job: Job | None) -> None:
        project.saving_for = job
        if job:
            self.saving[project] = None
        else:
            self.saving.pop(project, None)

    def began(self, run: Run) -> None:
        project = self.project(run.job)
        for branch in project.lineage:
            branch.held += run.tally

    def exposed(self, run: Run) -> None:
        project = self.project(run.job)
        for branch in project.lineage:
            branch.exposed += run.tally
        if run.job.form.gpus >= self.large:
            for branch in project.lineage:
                branch.exposed_large += run.tally
        project.runs_exposed[run] = self.weakness(run.job)
        project.contests, self.changed = None, True

    def left(self, run: Run, was_exposed: bool) -> None:
        project = self.project(run.job)
        for branch in project.lineage:
            branch.held -= run.tally
        if was_exposed:
            for branch in project.lineage:
                branch.exposed -= run.tally
                if run.job.form.gpus >= self.large:
                    branch.exposed_large -= run.tally
            del project.runs_exposed[run]
            if project.contests:
                project.contests = None
        self.changed = True

    def standings_moved(self) -> None:
        for project in self.projects.values():
            project.passed_over, project.tried = project.saving_for, None
            project.runs_exposed = {run: self.weakness(run.job) for run in project.runs_exposed}
            self._unsettle(project)

    def _unsettle(self, project: Project) -> None:
        project.stuck = project.no_leftovers = project.contests = self.usual = None
        self.changed = True

    # Standing

    def weakness(self, job: Job) -> Weakness:
        return -job.spec.priority, self._planner.ledger.user_standing(job.user)

    def usual_standing(self) -> float:
        """The mean over the waiting projects. It is above 1 when idle budgets leave everyone a surplus."""
        if self.usual is None:
            rivals = [
                project.account for project in self.projects.values() if project.waiting and project.account.share
            ]
            shares = sum([rival.share for rival in rivals]) or 1
            self.usual = sum([rival.standing * rival.share for rival in rivals]) / shares
        return self.usual

    def turns(self, reach: Tally) -> list[tuple[Project, Tally]]:
        """Each project that waits, the most underserved first, with `reach` plus the exposed GPUs it outranks."""
        turns: list[tuple[Project, Tally]] = []
        self._add_turns(turns, self.root, reach, 0)
        return turns

    def _add_turns(self, turns: list[tuple[Project, Tally]], parent: Branch, reach: Tally, guarded: Tally) -> None:
        """`guarded` is the part of `reach` that only a large job may take."""
        children = sorted(parent.children, key=_place)
        holders = [child for child in reversed(children) if child.exposed]  # the worst standing first
        reach += parent.exposed
        for child in children:
            if not child.waiting:
                continue
            standing, too_close = child.account.standing, guarded
            while holders and holders[-1].account.standing <= standing * self._margin:
                reach -= holders.pop().exposed
            if parent.exposed_large:
                for other in holders:
                    rival = other.account
                    if other.exposed_large and rival.standing <= standing * large_margin(rival, self._planner.settings):
                        too_close += other.exposed_large
            if type(child) is Project:
                turns.append((child, reach - too_close if too_close and not child.large else reach))
            else:
                self._add_turns(turns, child, reach, too_close)

    def outranked(self, project: Project) -> list[Branch]:
        """The budgets whose jobs this project may stop."""
        return [
            sibling
            for parent, own in zip(project.lineage, project.lineage[1:], strict=False)
            for sibling in parent.children
            if sibling.account.standing > own.account.standing * self._margin
        ]
