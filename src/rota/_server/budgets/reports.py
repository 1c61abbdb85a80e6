"""The budgets, their history and their requests, for reading. Any thread may ask."""

from collections.abc import Mapping
from itertools import islice

from rota._api.budgets import Aspect, Branch, BudgetChange, BudgetTree, ChangePage, Portion, RequestPage, UserPortion
from rota._api.users import User
from rota._budgets.rights import may_set
from rota._budgets.tree import weekly_hours
from rota._model.budget_paths import is_within
from rota._server.budgets.requests import as_seen_by
from rota._server.config.setup import Setup
from rota._store.budgets import BudgetStore


def tree_for(caller: User, setup: Setup, users: Mapping[str, User]) -> BudgetTree:
    tree, hours = setup.tree.with_roles(users.values()), weekly_hours(setup.cluster)
    overridden = {move.path for move in setup.overrides}

    def branch(path: str) -> Branch:
        is_project = tree.is_project(path)
        portions = tree.user_portions(path, hours) if is_project else {}
        return Branch(
            path,
            is_project,
            closed=not tree.is_open(path),
            portion=tree.portion(path, hours) or Portion(tree.weight(path), 0, 0, 0),
            managers=tuple(tree.people(path, Aspect.MANAGER)),
            members=tuple(tree.people(path, Aspect.MEMBER)) if is_project else (),
            users=tuple(UserPortion(*each) for each in sorted(portions.items())),
            may_resize=may_set(caller, (path, Aspect.SHARE, "")),
            may_divide=caller.oversees(path),
            differs_from_file=path in overridden,
        )

    return BudgetTree(tuple(map(branch, tree.walk())), hours)


def change_page(store: BudgetStore, path: str, pending_only: bool, before: int, limit: int) -> ChangePage:
    changes = (change for change in store.newest_first(before, pending_only) if _bears_on(change, path))
    found = tuple(islice(changes, limit + 1))
    return ChangePage(found[:limit], found[limit - 1].id if len(found) > limit else None)


def request_page(store: BudgetStore, caller: User, open_only: bool, before: int, limit: int) -> RequestPage:
    found = tuple(as_seen_by(caller, request) for request in store.requests(open_only, before, limit + 1))
    return RequestPage(found[:limit], found[limit - 1].id if len(found) > limit else None)


def _bears_on(change: BudgetChange, top: str) -> bool:
    """A neighbour's gain is a budget's loss, so that is in its history too."""
    paths = [*(move.path for move in change.moves), *(shift.path for shift in change.shifts)]
    return not top or any(is_within(path, top) for path in paths)
