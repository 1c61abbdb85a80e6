"""Entries in the history of budgets, and how changes with an end date give way to later ones.

Of the temporary changes that hold a value, the last to start shows. Each remembers the value that it covered.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace

from rota._api.budgets import BudgetChange, ChangeKind, ChangeState, Move
from rota._api.users import User
from rota._budgets.sentences import summary
from rota._budgets.tree import Key, Tree, Value, key_of, weekly_hours
from rota._server.config.setup import Setup
from rota._store.budgets import Batch, BudgetStore, Entry
from rota._store.store import Store, Writer

logger = logging.getLogger(__name__)


def temporary(store: BudgetStore) -> list[Entry]:
    """Those in force, in the order in which they started."""
    found = (entry for entry in store.pending() if entry.change.state is ChangeState.TEMPORARY)
    return sorted(found, key=lambda entry: entry.revision)


def superseding(moves: Sequence[Move], layers: Sequence[Entry]) -> tuple[tuple[Move, ...], list[Entry]]:
    """For a change with no end: what it holds, and the temporary ones that lose some of their values to it."""
    keys = set(map(key_of, moves))
    covered = {key_of(move): move.before for layer in reversed(layers) for move in layer.held}
    # Undoing it must not bring a temporary value back for good.
    held = tuple(replace(move, before=covered.get(key_of(move), move.before)) for move in moves)
    kept = ((layer, tuple(move for move in layer.held if key_of(move) not in keys)) for layer in layers)
    return held, [replace(layer, held=left) for layer, left in kept if left != layer.held]


def lifting(entry: Entry, layers: Sequence[Entry]) -> tuple[dict[Key, Value], list[Entry]]:
    """For a temporary change that ends: the values that go back, and the later ones that inherit the rest."""
    back = {key_of(move): move.before for move in entry.held}
    heirs = []
    for layer in (layer for layer in layers if layer.revision > entry.revision):
        held = tuple(replace(move, before=back.pop(key_of(move), move.before)) for move in layer.held)
        if held != layer.held:
            heirs.append(replace(layer, held=held))
    return back, heirs


def file_change(store: Store, earlier: Setup, setup: Setup, now: float, by: str) -> Writer | None:
    """The entry for a cluster file with other budgets, if it has others."""
    if setup.file_budgets == earlier.file_budgets:
        return None
    set_aside = setup.merged_with(earlier).set_aside
    for sentence in set_aside:
        logger.warning("%s", sentence)
    reason, hours = f"From {setup.config or 'the defaults'}", weekly_hours(setup.cluster)
    outline = BudgetChange(0, now, by, ChangeKind.FILE, ChangeState.MADE, reason, (), (), (), set_aside)
    return _writer(BudgetStore(store), outline, earlier.tree, setup.tree, hours)


def role_change(store: Store, before: Iterable[User], after: Iterable[User], now: float, by: str) -> Writer | None:
    """The entry for roles that an operator gives or takes with `rota user`, if there are any."""
    old, new = (Tree({}).with_roles(users) for users in (before, after))
    outline = BudgetChange(0, now, by, ChangeKind.EDIT, ChangeState.MADE, "With `rota user`", (), (), ())
    return _writer(BudgetStore(store), outline, old, new, 0)


def _writer(store: BudgetStore, outline: BudgetChange, old: Tree, new: Tree, hours: float) -> Writer | None:
    if not ((moves := tuple(old.moves_to(new))) or outline.effects):
        return None
    held, covered = superseding(moves, temporary(store))
    change = replace(
        outline,
        id=store.next_id(),
        summary=summary(old, new, moves, hours),
        moves=moves,
        shifts=tuple(old.shifts_to(new, hours)),
        took_effect_at=outline.at,
    )
    return Batch(outline.at, [*covered, Entry(change, store.revision() + 1, held=held)]).write
