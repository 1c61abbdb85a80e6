"""The budget tree as the policy sees it: who waits, who holds what, and whose turn it is."""

from collections.abc import Iterator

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
    __slots__ = ("large", "queue", "reserved", "runs_exposed", "saving_for", "settled", "stuck", "tried")

    def __init__(self, account: Account, parent: Branch, planner: Planner) -> None:
        super().__init__(account, parent)
        self.queue = Queue(planner)
        self.reserved: list[Job] = []
        self.large: dict[Job, None] = {}  # those of the queue, oldest first
        self.runs_exposed: dict[Run, None] = {}
        self.saving_for: Job | None = None  # its next job, if that can neither start nor get a promise
        # What has been tried in vain, so that it is not tried again until something changes:
        self.stuck: tuple[Tally, int] | None = None  # the reach, and the fleet's epoch
        self.tried: Job | None = None  # a reservation for this job
        self.settled = False  # stopping its own runs

    def changed(self) -> None:
        self.stuck, self.settled = None, False


def _standing(branch: Branch) -> float:
    return branch.account.standing


class Tree:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._margin = 1 + planner.settings.preemption_margin
        self.root = Branch(planner.ledger.root, None)
        self.projects: dict[Account, Project] = {}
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
