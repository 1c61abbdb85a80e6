"""A new cluster file meets the changes made in the database. The database wins, and the file has the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

from rota._api.budgets import Aspect, Move
from rota._budgets.sentences import subject
from rota._budgets.tree import Tree, key_of
from rota._errors import InputError
from rota._model.budget_paths import lineage, parent_of


@dataclass(frozen=True, slots=True)
class Merged:
    tree: Tree
    set_aside: tuple[str, ...]  # a sentence for each change of the file's that was not taken


def merged(old_file: Tree, overrides: Sequence[Move], new_file: Tree) -> Merged:
    """`overrides` lead from the old file to what is in force."""
    in_force = old_file.moved(overrides)
    overridden = set(map(key_of, overrides))
    # Weights mean something only beside each other, so siblings take all of theirs from one side.
    divided = {parent_of(move.path) for move in overrides if move.aspect in (Aspect.OPEN, Aspect.SHARE)}
    needed = {path for move in overrides for path in lineage(move.path)}
    taken, set_aside = [], []
    for move in old_file.moves_to(new_file):
        key, path = key_of(move), move.path
        if in_force.values.get(key) == move.after:
            continue
        if not new_file.exists(path) and path in needed:
            if move.aspect is Aspect.OPEN and in_force.is_open(path):
                set_aside.append(f"The file drops {path}, which stays, as `rota budget` has changed it.")
        elif key in overridden or (move.aspect is Aspect.SHARE and _resizes(move) and parent_of(path) in divided):
            set_aside.append(f"The file changes {subject(key)}, which stays as `rota budget` left it.")
        else:
            taken.append(move)
    tree = in_force.moved(taken)
    if not tree.children(""):
        raise InputError("Every budget in that file has been closed. Reopen one first, with `rota budget reopen`.")
    return Merged(tree, tuple(set_aside))


def _resizes(move: Move) -> bool:
    return move.before is not None and move.after is not None
