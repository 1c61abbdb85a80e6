"""Moves in plain words."""

from collections.abc import Iterator, Sequence

from rota._api.budgets import Aspect, Move, Portion
from rota._budgets.amounts import hours_a_week, percent
from rota._budgets.tree import Key, Tree
from rota._model.budget_paths import parent_of


def summary(old: Tree, new: Tree, moves: Sequence[Move], hours: float) -> tuple[str, ...]:
    return tuple(_sentences(old, new, moves, hours))


def subject(key: Key) -> str:
    path, aspect, user = key
    if aspect is Aspect.OPEN:
        return f"whether {path} is open"
    if aspect is Aspect.SHARE:
        return f"the share of {path}"
    return f"{user}'s share of {path}" if aspect is Aspect.USER_SHARE else f"whether {user} is a {aspect} of {path}"


def portion_text(portion: Portion, whole: str) -> str:
    return f"{percent(portion.of_parent)} of {whole or 'the cluster'} ({hours_a_week(portion.gpu_hours_a_week)})"


def _sentences(old: Tree, new: Tree, moves: Sequence[Move], hours: float) -> Iterator[str]:
    opened = {move.path for move in moves if move.aspect is Aspect.OPEN}
    for move in moves:
        path, user = move.path, move.user
        if move.aspect is Aspect.OPEN:
            yield _opening(move, new.portion(path, hours))
        elif move.aspect is Aspect.SHARE and path not in opened:
            yield _resizing(path, old.portion(path, hours), new.portion(path, hours), parent_of(path))
        elif move.aspect is Aspect.USER_SHARE and new.exists(path):
            before, after = (tree.user_portions(path, hours, [user])[user] for tree in (old, new))
            yield _resizing(user, before, after, path)
        elif move.aspect in (Aspect.MANAGER, Aspect.MEMBER):
            verb = "is no longer" if not move.after else "stays" if move.before else "becomes"
            yield f"{user} {verb} a {move.aspect} of {path}."


def _opening(move: Move, portion: Portion | None) -> str:
    if not move.after:
        return f"{move.path} is {'removed' if move.after is None else 'closed'}."
    size = f", with {portion_text(portion, parent_of(move.path))}" if portion else ""
    return f"{move.path} is {'created' if move.before is None else 'reopened'}{size}."


def _resizing(name: str, before: Portion | None, after: Portion | None, whole: str) -> str:
    if before is None or after is None:
        return f"{name} is given another share, for when it is open."
    if percent(before.of_parent) == percent(after.of_parent):
        weights = f", as the weight goes from {before.weight:g} to {after.weight:g}" * (before.weight != after.weight)
        return f"{name} keeps {portion_text(after, whole)}{weights}."
    return (
        f"{name} goes from {percent(before.of_parent)} to {percent(after.of_parent)} of {whole or 'the cluster'} "
        f"(from {hours_a_week(before.gpu_hours_a_week).split()[0]} to {hours_a_week(after.gpu_hours_a_week)})."
    )
