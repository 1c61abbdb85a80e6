"""Who has used how much GPU time, against what was allocated. All sums are whole unit-milliseconds."""

from collections import deque
from collections.abc import Iterable, Iterator

from rota._model.budget_paths import is_within, parent_of
from rota._model.cluster import DEFAULT_USER_SHARE, ClusterSpec
from rota._model.units import NEVER, UNITS_PER_GPU, milliseconds
from rota._scheduler.meter import Meter
from rota._scheduler.snapshot import Allocation, Usage
from rota._scheduler.usage import HOUR_MS, PastUsage, SummedUsage

_RECENT_PART = 7  # the recent window is the last day of a week, or the same part of another lookback
_TICKS_IN_LOOKBACK = 252  # 40 minutes, in a week
_TICKS_IN_AGE = 30  # standings move fast while a cluster is new
_SHORTEST_TICK = 1.0
_ROUNDING = 1e-12
_TICKS_FOR_USERS = 3  # a user's standing has no recent window, and moves slowly once the cluster is not new

Reading = tuple[int, int, int, int]  # used or promised, and allocated, in the lookback; the same in the recent window
Term = tuple[int, float, int, int]  # a window's length and weight, its use with promises, and its allocation


class Account:
    """A budget, or one user within a project."""

    __slots__ = (
        "allocated", "children", "counted", "express", "lineage", "path", "protected_rate", "protected_sum",
        "reading", "reserved", "scale", "share", "standing", "tick", "used", "user_shares", "users",
    )  # fmt: skip

    def __init__(self, path: str, share: float, parent: "Account | None") -> None:
        self.path = path
        self.share = share  # of the cluster; for a user, relative to the project's other users
        self.lineage: tuple[Account, ...] = (*parent.lineage, self) if parent else ()  # below the root
        self.children: list[Account] = []
        self.users: dict[str, Account] = {}
        self.user_shares: dict[str, float] = {}
        self.used = Meter()
        self.express = Meter()  # protected time granted in the express lane
        self.allocated = Meter()
        # Protection still to run is protected_sum - protected_rate * now.
        self.protected_rate = 0
        self.protected_sum = 0
        self.reserved = 0  # minimum runtimes promised to jobs that have not started
        self.standing = 0.0  # as of `tick`, plus promises made since
        self.reading: Reading = (0, 1, 0, 1)  # a budget's, at the last tick
        self.counted = 0  # what promises have added to that since; for a user, all that is used or promised
        self.scale = 1  # a project's allocation in the lookback, as its users' standings have it
        self.tick = -1

    def promised(self, now: int) -> int:
        return max(0, self.protected_sum - self.protected_rate * now) + self.reserved


def parting(one: Account, other: Account) -> tuple[Account, Account]:
    """The sibling budgets at which two projects' paths part. Their standings decide between the projects."""
    for mine, theirs in zip(one.lineage, other.lineage, strict=False):
        if mine is not theirs:
            return mine, theirs
    return one, other


def _user_standing(user: Account) -> float:
    return max(0, user.counted) / (user.share * user.lineage[-2].scale) if user.share else NEVER


class Ledger:
    """Charges are exact. Standings are worked out from them once a tick, and moved at once by each promise."""

    def __init__(self, cluster: ClusterSpec, now: float) -> None:
        self._settings = cluster.policy
        self._lookback = milliseconds(cluster.policy.lookback)
        self._recent = self._lookback // _RECENT_PART
        self._recent_weight = 0.0  # in a standing, against the whole lookback
        self._size = UNITS_PER_GPU * sum(
            node.gpus * cluster.gpu_weights.get(node.gpu_type, 1) for node in cluster.nodes
        )
        self._born = now
        self._users_ticked_at = milliseconds(now) - self._lookback
        self.tick = 0
        self._user_tick = 0
        self.next_tick = now
        self.usage = PastUsage(cluster.policy.express_runtime)
        self._coarse_until = 0  # before this, the meters know only each hour's use
        self.allocations: deque[Allocation] = deque()
        self.root = Account("", 1.0, None)
        self.budgets: dict[str, Account] = {}
        self.projects: dict[str, Account] = {}
        self._open_accounts(cluster)

    def _open_accounts(self, cluster: ClusterSpec) -> None:
        """Those that are there already keep their past."""
        earlier, self.budgets = self.budgets, {}
        self.root.children = []
        for path, spec, share in cluster.walk_budgets():
            parent = self.budgets.get(parent_of(path), self.root)
            account = self.budgets[path] = earlier.get(path) or Account(path, share, parent)
            account.share, account.user_shares, account.children = share, dict(spec.user_shares), []
            for name, user in account.users.items():
                user.share = account.user_shares.get(name, DEFAULT_USER_SHARE)
            parent.children.append(account)
        self.projects = {path: account for path, account in self.budgets.items() if not account.children}

    def project(self, path: str) -> Account:
        """A project's account. One that has left the tree gets a loose one with no share; those above still pay."""
        if (account := self.projects.get(path)) is None:
            account = Account(path, 0.0, self.root)
            account.standing = NEVER
        return account

    def user(self, project: Account, name: str) -> Account:
        if (account := project.users.get(name)) is None:
            account = project.users[name] = Account(name, project.user_shares.get(name, DEFAULT_USER_SHARE), project)
            if project.path not in self.projects:  # or a manager could shed past use by closing a project
                above = [budget for path, budget in self.budgets.items() if is_within(project.path, path)]
                account.lineage = (*above, *account.lineage)
        return account

    def can_reshare(self, cluster: ClusterSpec) -> bool:
        """Not if a budget comes back whose past must be replayed, or one becomes or ceases to be a project."""
        return all(
            bool(spec.children) == bool(self.budgets[path].children)
            if path in self.budgets
            else not any(path in allocation.units_by_budget for allocation in self.allocations)
            for path, spec, _ in cluster.walk_budgets()
        )

    def reshare(self, cluster: ClusterSpec, now: float) -> None:
        """Every standing is worked out again at the next step."""
        self._open_accounts(cluster)
        self.next_tick = min(self.next_tick, now)
        self._users_ticked_at = milliseconds(now) - self._lookback

    # Allocation and history

    def allocation_for(self, capacity: int, now: float) -> Allocation | None:
        """What `capacity` healthy units allocate to each budget, unless that is already in force."""
        units = {path: round(capacity * account.share) for path, account in self.budgets.items()}
        if self.allocations and self.allocations[-1].units_by_budget == units:
            return None
        return Allocation(now, units)

    def allocate(self, allocation: Allocation) -> None:
        self.allocations.append(allocation)
        self._born = min(self._born, allocation.at)
        for path, account in self.budgets.items():
            change = allocation.units_by_budget.get(path, 0) - account.allocated.rate
            if change and not account.allocated.rate:  # its last standing was measured against nothing
                self.next_tick = min(self.next_tick, allocation.at)
            account.allocated.change(milliseconds(allocation.at), change)

    def replay(self, ended: Iterable[Usage], running: Iterable[Usage]) -> None:
        """Book past use, in time order. The `end` of what is still running is that of its protection."""
        self.usage.extend(ended)
        edges = [(usage.start, usage.units, usage) for usage in (*self.usage, *running)]
        edges += [(usage.end, -usage.units, usage) for usage in self.usage]
        projects = {path: self.project(path) for path in {usage.project for _, _, usage in edges}}
        for at, units, usage in sorted(edges, key=lambda edge: edge[0]):
            user = self.user(projects[usage.project], usage.user)
            self.meter(user, at, units)
            if isinstance(usage, SummedUsage):
                if at == usage.end:
                    self._round_off(user, usage)
            elif usage.express and units > 0:
                self.book_express(user, at, units, min(usage.end - at, self._settings.express_runtime))

    def _round_off(self, user: Account, usage: SummedUsage) -> None:
        """Book what a sum's mean rate leaves out."""
        end = milliseconds(usage.end)
        rest = usage.amount - usage.units * (end - milliseconds(usage.start))
        for account in user.lineage:
            account.used.add(end, rest)
        for account in user.lineage[-2:] if usage.express else ():
            account.express.add(end, usage.amount)

    def _coarsen(self, until: int) -> None:
        for account in self._accounts():
            account.used.coarsen(self._coarse_until, until, HOUR_MS)
            account.express.coarsen(self._coarse_until, until, HOUR_MS)
        self._coarse_until = until

    # Charges and promises

    def meter(self, user: Account, at: float, units: int) -> None:
        """Start charging a user, and each budget above, for `units` more (or fewer)."""
        if user.tick != self._user_tick:
            self.user_standing(user)
        when = milliseconds(at)
        for account in user.lineage:
            account.used.change(when, units)

    def book_express(self, user: Account, at: float, units: int, seconds: float) -> None:
        """Note time granted in the express lane, or with negative `seconds` given back."""
        for account in user.lineage[-2:]:
            account.express.add(milliseconds(at), units * milliseconds(seconds))

    def protect(self, user: Account, units: int, until: float, now: float) -> None:
        """Count protection at once. Negative `units` take it back, when it has run out or the run has ended."""
        end = milliseconds(until)
        self._count(user, units * max(0, end - milliseconds(now)))
        for account in user.lineage:
            account.protected_rate += units
            account.protected_sum += units * end

    def reserve(self, user: Account, amount: int) -> None:
        self._count(user, amount)
        for account in user.lineage:
            account.reserved += amount

    def _count(self, user: Account, amount: int) -> None:
        """Move standings at once, to what the last tick would have made them."""
        if user.tick != self._user_tick:
            self.user_standing(user)
        if amount:
            user.counted += amount
            user.standing = _user_standing(user)
            for budget in user.lineage[:-1]:
                budget.counted += amount
                budget.standing = self._standing(budget, budget.reading, budget.counted)

    # Standings

    def advance(self, now: float) -> None:
        if (summed_until := self.usage.sum_oldest()) is not None:
            self._coarsen(milliseconds(summed_until))
        if now < self.next_tick:
            return
        self.tick += 1
        at = milliseconds(now)
        longest = self._settings.lookback / _TICKS_IN_LOOKBACK
        period = min(longest, (now - self._born) / _TICKS_IN_AGE)
        self.next_tick = now + max(_SHORTEST_TICK, period // 1)
        for account in self.budgets.values():
            account.reading, account.counted = self._read(account, at), 0
        if at - self._users_ticked_at >= _TICKS_FOR_USERS * 1000 * longest or period < longest:
            self._user_tick, self._users_ticked_at = self.tick, at
            for project in self.projects.values():
                project.scale = project.reading[1]
        self._recent_weight = self._weigh_recent((project, project.reading) for project in self.projects.values())
        for account in self.budgets.values():
            account.standing = self._standing(account, account.reading, 0)
        if self.tick % _TICKS_IN_AGE == 0:
            self._forget(now - self._settings.lookback)

    def _weigh_recent(self, readings: Iterable[tuple[Account, Reading]]) -> float:
        """The wider projects have drifted apart over the lookback, the more the recent window must count.

        That keeps payback gentle after a burst or an idle spell, yet evens out small differences in full.
        """
        ratios = [(project.share, reading[0] / reading[1]) for project, reading in readings]
        mean = sum([share * ratio for share, ratio in ratios])
        spread = sum([share * abs(ratio - mean) for share, ratio in ratios])
        return spread**2 / (spread**2 + self._settings.payback**2) if spread > _ROUNDING else 0.0

    def measure(self, now: int) -> dict[Account, list[Term]]:
        """The terms of each budget's standing at this very moment."""
        readings = {budget: self._read(budget, now) for budget in self.budgets.values()}
        weight = self._weigh_recent((project, readings[project]) for project in self.projects.values())
        return {
            budget: [(self._lookback, 1 - weight, *reading[:2]), (self._recent, weight, *reading[2:])]
            for budget, reading in readings.items()
        }

    def _read(self, budget: Account, now: int) -> Reading:
        used = budget.used
        committed = used.total(now) + budget.promised(now)
        return (
            committed - used.total(now - self._lookback),
            self._allocated(budget, now, self._lookback),
            committed - used.total(now - self._recent),
            self._allocated(budget, now, self._recent),
        )

    def _standing(self, budget: Account, reading: Reading, more: int) -> float:
        if not budget.share:
            return NEVER
        whole, recent = (reading[0] + more) / reading[1], (reading[2] + more) / reading[3]
        return max(0.0, whole + self._recent_weight * (recent - whole))

    def _allocated(self, budget: Account, now: int, window: int) -> int:
        # A new budget is credited ahead for as long as a promise can run, or its first job would look huge.
        ahead = round(budget.share * self._size) * min(window, milliseconds(self._settings.max_min_runtime))
        return max(budget.allocated.total(now) - budget.allocated.total(now - window), ahead, 1)

    def user_standing(self, user: Account) -> float:
        """The part of the project's allocation that a user has used or been promised, over the user's share.

        It is worked out when first needed in a tick, and before any change, so when it is asked for has no effect.
        """
        if user.tick != self._user_tick:
            user.tick, at = self._user_tick, self._users_ticked_at
            user.counted = self.used(user, at) + user.promised(at)
            user.standing = _user_standing(user)
        return user.standing

    def user_part(self, user: Account) -> float:
        """A user's part of all that the project has used or been promised."""
        self.user_standing(user)
        project = user.lineage[-2]
        return user.counted / max(1, project.reading[0] + project.counted)

    def used(self, account: Account, now: int) -> int:
        return account.used.total(now) - account.used.total(now - self._lookback)

    def allocated(self, budget: Account, now: int) -> int:
        return budget.allocated.total(now) - budget.allocated.total(now - self._lookback)

    def express_part(self, project: Account, now: float, user: Account | None = None) -> float:
        """How much of a recent window's allocation the project, or one of its users, has spent in the express lane."""
        at, meter = milliseconds(now), (user or project).express
        spent = meter.total(at) - meter.total(at - self._recent)
        return spent / max(1, project.allocated.rate * self._recent)

    def _forget(self, before: float) -> None:
        self.usage.forget(before)
        while len(self.allocations) > 1 and self.allocations[1].at <= before:
            self.allocations.popleft()
        for account in self._accounts():
            for meter in (account.used, account.express, account.allocated):
                meter.forget(milliseconds(before))

    def _accounts(self) -> Iterator[Account]:
        for budget in self.budgets.values():
            yield budget
            yield from budget.users.values()
