"""From edits to the values that they set."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, pairwise

from rota._api.budgets import Aspect, BudgetEdit
from rota._budgets.amounts import Amount, Whole, parse_amount, weights_for
from rota._budgets.tree import Key, Tree, Value
from rota._errors import InputError, NotFoundError, quote, suggest
from rota._files.sections.budgets import BUDGET_KEYS, MOST_LEVELS
from rota._files.values import parse_name
from rota._model.budget_paths import lineage, parent_of
from rota._model.cluster import DEFAULT_USER_SHARE

MOST_BUDGETS = 10_000  # closed ones too; the scheduler visits every open one at each tick
_FIRST_WEIGHT = 100.0


def keys_of(edit: BudgetEdit) -> Iterator[Key]:
    """All that an edit can set. It is known without the tree, so that rights are checked before anything else."""
    if edit.action != "set":
        yield edit.path, Aspect.OPEN, ""
    if edit.share is not None:
        yield edit.path, Aspect.SHARE, ""
    yield from ((edit.path, Aspect.USER_SHARE, user) for user in edit.user_shares)
    yield from (key for key, _ in _roles(edit))


def edited(tree: Tree, edits: Sequence[BudgetEdit], hours: float, users: Collection[str]) -> dict[Key, Value]:
    """The values that the edits set, changed or not. `hours` is what the cluster has in a week."""
    if len({edit.path for edit in edits}) < len(edits):
        paths = sorted(edit.path for edit in edits)
        twice = next(one for one, other in pairwise(paths) if one == other)
        raise InputError(f"{quote(twice)} is named twice.")
    values: dict[Key, Value] = {}
    # Level by level, as GPU-hours are a part of whatever the budget above is about to have.
    for _, group in groupby(sorted(edits, key=_depth), _depth):
        level = list(group)
        for settle in (_openings, _shares, _people, _user_shares):
            found = dict(settle(tree, level, hours, users))
            tree, values = tree.with_values(found) if found else tree, values | found
    if sum(aspect is Aspect.OPEN for _, aspect, _ in tree.values) > MOST_BUDGETS and _creates(edits):
        raise InputError(f"There would be more budgets than the limit of {MOST_BUDGETS:,}, closed ones included.")
    return values


def _creates(edits: Sequence[BudgetEdit]) -> bool:
    return any(edit.action == "create" for edit in edits)


def _depth(edit: BudgetEdit) -> int:
    return edit.path.count("/")


def _openings(tree: Tree, edits: Sequence[BudgetEdit], *_: object) -> Iterator[tuple[Key, Value]]:
    for edit in edits:
        path = edit.path
        if edit.action == "create":
            _check_new(tree, edit)
        else:
            tree.check_exists(path)
        needed = parent_of(path) if edit.action in ("create", "reopen") else path
        if closed := [each for each in lineage(needed) if not tree.is_open(each)]:
            raise InputError(f"{closed[-1]} is closed. `rota budget reopen` opens it again.")
        if edit.action == "reopen" and tree.is_open(path):
            raise InputError(f"{path} is not closed.")
        if edit.action == "close" and edit.share is not None:
            raise InputError(f"{path} cannot be closed and given a share at once.")
        if edit.action != "set":
            yield (path, Aspect.OPEN, ""), edit.action != "close"
        if edit.action == "create" and edit.share is None:
            yield (path, Aspect.SHARE, ""), _FIRST_WEIGHT


def _check_new(tree: Tree, edit: BudgetEdit) -> None:
    path, (parent, slash, name) = edit.path, edit.path.rpartition("/")
    if slash:
        tree.check_exists(parent)
    if parse_name(name) != name or name in (*BUDGET_KEYS, ".", ".."):
        raise InputError(f"{quote(name)} cannot be a budget's name.")
    if _depth(edit) >= MOST_LEVELS:
        raise InputError(f"Budgets cannot be nested deeper than {MOST_LEVELS} levels.")
    if tree.exists(path):
        way = "" if tree.is_open(path) else " It is closed: `rota budget reopen` opens it again."
        raise InputError(f"There is a budget {path} already.{way}")
    if edit.share is None and tree.children(parent):
        raise InputError(f"{path} needs a share, such as 20%. Those beside it make room in proportion.")


def _shares(tree: Tree, edits: Sequence[BudgetEdit], hours: float, _: object) -> Iterator[tuple[Key, Value]]:
    by_parent: dict[str, dict[str, Amount]] = {}
    for edit in edits:
        if edit.share is not None:
            by_parent.setdefault(parent_of(edit.path), {})[edit.path] = parse_amount(edit.share)
    for parent, amounts in by_parent.items():
        weights = {path: tree.weight(path) for path in tree.children(parent)}
        for path, weight in weights_for(amounts, weights, _whole(tree, parent, hours)).items():
            yield (path, Aspect.SHARE, ""), weight


def _people(tree: Tree, edits: Sequence[BudgetEdit], _: float, users: Collection[str]) -> Iterator[tuple[Key, Value]]:
    for edit in edits:
        for (path, aspect, user), value in _roles(edit):
            if value:
                _check_user(user, users)
            elif user not in (holders := tree.people(path, aspect)):
                raise InputError(f"{quote(user)} is not a {aspect} of {path}. {suggest(user, holders)}")
            yield (path, aspect, user), value


def _user_shares(
    tree: Tree, edits: Sequence[BudgetEdit], hours: float, users: Collection[str]
) -> Iterator[tuple[Key, Value]]:
    for edit in (edit for edit in edits if edit.user_shares):
        path, weights = edit.path, tree.user_weights(edit.path)
        for user in edit.user_shares.keys() - weights.keys():
            _check_user(user, users)
        amounts = {user: parse_amount(given) for user, given in edit.user_shares.items()}
        weights = dict.fromkeys(amounts, DEFAULT_USER_SHARE) | weights
        for user, weight in weights_for(amounts, weights, _whole(tree, path, hours)).items():
            key = path, Aspect.USER_SHARE, user
            yield key, None if weight == DEFAULT_USER_SHARE != tree.values.get(key) else weight


def check_result(tree: Tree, edits: Sequence[BudgetEdit]) -> None:
    """What can be judged only once every level has been edited."""
    if not tree.children(""):
        raise InputError("That would leave the cluster with no budget.")
    for edit in edits:
        given = any(tree.values.get((edit.path, Aspect.USER_SHARE, user)) is not None for user in edit.user_shares)
        if (given or edit.add_members) and not tree.is_project(edit.path):
            below = tree.children(edit.path)
            raise InputError(f"{edit.path} has budgets in it, and only a project has members. {suggest('', below)}")


def _roles(edit: BudgetEdit) -> Iterator[tuple[Key, Value]]:
    for aspect, added, removed in (
        (Aspect.MANAGER, edit.add_managers, edit.remove_managers),
        (Aspect.MEMBER, edit.add_members, edit.remove_members),
    ):
        if both := sorted({*added} & {*removed}):
            raise InputError(f"{quote(both[0])} is both added and removed as a {aspect}.")
        yield from (((edit.path, aspect, user), True) for user in added)
        yield from (((edit.path, aspect, user), None) for user in removed)


def _whole(tree: Tree, path: str, hours: float) -> Whole:
    return Whole(path or "the cluster", tree.parts.get(path, (0.0, 0.0))[1] if path else 1.0, hours)


def _check_user(name: str, users: Collection[str]) -> None:
    if name not in users:
        raise NotFoundError(f"There is no user {quote(name)}; an operator adds users. {suggest(name, users)}")
