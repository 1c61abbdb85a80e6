"""The budget tree as the policy sees it: who waits, who holds what, and whose turn it is."""

from collections.abc import Iterator
from operator import attrgetter

from rota._scheduler.fleet import Room
from rota._scheduler.lanes import Tally
from rota._scheduler.ledger import Account
from rota._scheduler.planner import Planner
from rota._scheduler.policies.queue import Queue
from rota._scheduler.state import Job, Run


class Branch:
    """A budget's funded work, its descendants' included."""

    __slots__ = ("account", "children", "exposed", "held", "lineage", "waiting")

    def __init__(self, account: Account, parent: "Branch | None") -> None:
        self.account = account
        self.lineage: tuple[Branch, ...] = (*parent.lineage, self) if parent else (self,)  # the root first
        self.children: list[Branch] = []
        self.waiting = 0
        self.held: Tally = 0
        self.exposed: Tally = 0


class Project(Branch):
    __slots__ = ("contested", "large", "queue", "reserved", "runs_exposed", "saving_for", "settled", "stuck", "tried")

    def __init__(self, account: Account, parent: Branch, planner: Planner) -> None:
        super().__init__(account, parent)
        self.queue = Queue(planner)
        self.reserved: list[Job] = []
        self.large: dict[Job, None] = {}  # those of the queue, oldest first
        self.runs_exposed: dict[Run, None] = {}
        self.saving_for: Job | None = None  # its next job, if that can neither start nor get a promise
        # What has been tried in vain, so that it is not tried again until something changes:
        self.stuck: Room | None = None  # starting a job in this much room
        self.tried: Job | None = None  # a reservation for this job
        self.settled = False  # stopping its own runs
        self.contested = False  # a job may stop some of those, so more room elsewhere could let it start

    def rank(self) -> list[float]:
        return [branch.account.standing for branch in self.lineage]


_standing = attrgetter("account.standing")


class Tree:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._margin = 1 + planner.settings.preemption_margin
        self.root = Branch(planner.ledger.root, None)
        self.projects: dict[Account, Project] = {}
        self.large = max(2, planner.settings.large_job * planner.fleet.gpus)  # GPUs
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
        """A job may run on in a project that has left the tree."""
        return self.projects.get(job.project) or self._add_project(job.project, self.root)

    # Keeping count

    def enqueue(self, job: Job) -> None:
        project = self.project(job)
        if job.claim:
            project.reserved.append(job)
        else:
            project.queue.add(job)
            if job.form.gpus >= self.large:
                project.large[job] = None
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
        project.large.pop(job, None)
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
        project.runs_exposed[run] = None
        project.settled, self.changed = False, True

    def left(self, run: Run, was_exposed: bool) -> None:
        project = self.project(run.job)
        for branch in project.lineage:
            branch.held -= run.tally
        if was_exposed:
            for branch in project.lineage:
                branch.exposed -= run.tally
            del project.runs_exposed[run]
        self.changed = True

    def standings_moved(self) -> None:
        for project in self.projects.values():
            project.tried = None
            self._unsettle(project)

    def _unsettle(self, project: Project) -> None:
        project.stuck, project.settled, self.changed = None, False, True

    # Standing

    def turns(self, reach: Tally) -> Iterator[tuple[Project, Tally]]:
        """Each project that waits, the most underserved first, with `reach` plus the exposed GPUs it outranks."""
        return self._turns(self.root, reach)

    def _turns(self, parent: Branch, reach: Tally) -> Iterator[tuple[Project, Tally]]:
        children = sorted(parent.children, key=_standing)
        reach += parent.exposed
        passed, count = 0, len(children)
        for child in children:
            if not child.waiting:
                continue
            bar = child.account.standing * self._margin
            while passed < count and children[passed].account.standing <= bar:
                if exposed := children[passed].exposed:
                    reach -= exposed
                passed += 1
            if isinstance(child, Project):
                yield child, reach
            else:
                yield from self._turns(child, reach)

    def outranked(self, project: Project) -> list[Branch]:
        """The budgets whose jobs this project may stop."""
        return [
            sibling
            for parent, own in zip(project.lineage, project.lineage[1:], strict=False)
            for sibling in parent.children
            if sibling.account.standing > own.account.standing * self._margin
        ]
