"""From the accounts' totals over a period to its measures. Server and simulator both come through here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from rota._api.measures import Measures, Scope, Statement, StatementLine
from rota._errors import NotFoundError, quote, suggest
from rota._measures import books
from rota._measures.books import CLUSTER, Key, Totals
from rota._model.budget_paths import is_within, lineage
from rota._model.units import gpu_hours

# Totals that come from readings of the GPUs, and not from the books.
MEASURED = "measured"
BUSY = "busy"
EMULATED = "emulated"  # above 0 if jobs on emulated GPUs stated some of them
_RECEIVED = "received"  # funded, up to what was owed

_PLACES = 6


def check_scope(scope: Scope, projects: Iterable[str], users: Iterable[str]) -> None:
    budgets = {path for project in projects for path in lineage(project)}
    for kind, name, known in ("budget", scope.budget, budgets), ("user", scope.user, set(users) - {""}):
        if name is not None and name not in known:
            raise NotFoundError(f"There is no {kind} {quote(name)}. {suggest(name, known)}")


@dataclass(frozen=True, slots=True)
class Sheet:
    """Every account's totals over one period. Those of a job stand in the place of its user's."""

    since: float
    until: float
    totals: Mapping[Key, Totals]
    scope: Scope

    def measures(self) -> Measures:
        return self._measures(_sum(totals for _, totals in self._accounts()), self.scope.whole_budgets)

    def statement(self, cluster: str, *, simulated: bool = False) -> Statement:
        return Statement(
            cluster=cluster,
            budget=self.scope.budget,
            user=self.scope.user,
            job=self.scope.job,
            total=self.measures(),
            budgets=self._budget_lines(),
            users=self._user_lines(),
            simulated=simulated,
        )

    def totals_by_budget(self) -> dict[str, Totals]:
        """Of the scope's budget and those below it."""
        parts = defaultdict(list)
        for project, totals in self._accounts():
            for path in lineage(project):
                if is_within(path, self.scope.budget):
                    parts[path].append(totals)
        return {path: _sum(parts[path]) for path in sorted(parts, key=lambda path: path.split("/"))}

    def _budget_lines(self) -> tuple[StatementLine, ...]:
        return tuple(
            StatementLine(path, self._measures(totals, self.scope.whole_budgets))
            for path, totals in self.totals_by_budget().items()
            if path != self.scope.budget and any(totals.values())
        )

    def _user_lines(self) -> tuple[StatementLine, ...]:
        parts = defaultdict(list)
        for (project, user), totals in self.totals.items():
            if (
                user
                and self.scope.user in (None, user)
                and is_within(project, self.scope.budget)
                and any(totals.values())
            ):
                parts[user].append(totals)
        return tuple(StatementLine(user, self._measures(_sum(parts[user]), False)) for user in sorted(parts))

    def _accounts(self) -> Iterator[tuple[str, Totals]]:
        for (project, user), totals in self.totals.items():
            if project and user == (self.scope.user or "") and is_within(project, self.scope.budget):
                yield project, totals

    def _measures(self, own: Totals, has_allocation: bool) -> Measures:
        cluster = self.totals.get(CLUSTER, Totals())
        utilisation = _part(own[BUSY], own[MEASURED]) if own[books.HELD] else None
        measured = min(own[MEASURED], own[books.HELD])
        return Measures(
            since=self.since,
            until=self.until,
            availability=_part(cluster[books.HEALTHY], cluster[books.INSTALLED]),
            occupancy=_part(own[books.ASSIGNED], cluster[books.HEALTHY]),
            impact=_part(own[_RECEIVED], own[books.OWED]),
            utilisation=utilisation,
            measured=_part(measured, own[books.HELD]),
            emulated=own[EMULATED] > 0,
            installed_gpu_hours=_hours(cluster[books.INSTALLED]),
            healthy_gpu_hours=_hours(cluster[books.HEALTHY]),
            assigned_gpu_hours=_hours(own[books.ASSIGNED]),
            idle_gpu_hours=None if utilisation is None else _hours(measured * (1 - own[BUSY] / own[MEASURED])),
            allocated_gpu_hours=_hours(own[books.ALLOCATED]) if has_allocation else None,
            owed_gpu_hours=_hours(own[books.OWED]),
            funded_gpu_hours=_hours(own[books.FUNDED]),
            free_gpu_hours=_hours(own[books.FREE]),
            waiting_gpu_hours=_hours(own[books.WANTED] - own[books.FUNDED]),
            starts=own[books.STARTS],
            mean_wait=round(own[books.WAITED] / own[books.STARTS] / 1000, 3) if own[books.STARTS] else None,
            preemptions=own[books.PREEMPTIONS],
        )


def _sum(accounts: Iterable[Totals]) -> Totals:
    """One project's surplus does not make up for another's shortfall."""
    whole = Totals()
    for totals in accounts:
        whole.add(totals)
        whole[_RECEIVED] += min(totals[books.FUNDED], totals[books.OWED])
    return whole


def _part(part: int, whole: int) -> float | None:
    return round(min(1.0, part / whole), _PLACES) if whole > 0 else None


def _hours(total: float) -> float:
    return round(gpu_hours(total), _PLACES)
