"""Who may change what. Every change is checked by the values that it sets, however it was asked for."""

from collections.abc import Iterable, Mapping

from rota._api.budgets import Aspect, BudgetAsk
from rota._api.users import User
from rota._budgets.tree import Key, Tree
from rota._model.budget_paths import is_within, lineage, parent_of
from rota._model.units import listed

_VERB_BY_ASPECT = {
    Aspect.OPEN: "create, close or reopen",
    Aspect.SHARE: "change the share of",
    Aspect.MANAGER: "name the managers of",
    Aspect.MEMBER: "name the members of",
    Aspect.USER_SHARE: "give out shares in",
}


def deciding_budget(key: Key) -> str:
    """The budget whose managers decide a value. Empty if only operators do."""
    path, aspect, _ = key
    return path if aspect in (Aspect.MEMBER, Aspect.USER_SHARE) else parent_of(path)


def may_set(user: User, key: Key) -> bool:
    return user.oversees(deciding_budget(key))


def refusal(user: User, keys: Iterable[Key]) -> str | None:
    for key in keys:
        if not may_set(user, key):
            deciding = deciding_budget(key)[:300]
            theirs = f"{user.name} manages {listed(user.manages) or 'no budget'}"
            return (
                f"Only {f'a manager of {deciding}, or ' if deciding else ''}an operator may {_VERB_BY_ASPECT[key[1]]} "
                f"{key[0][:300]}, and {theirs}." + " `rota budget ask` asks for more." * (key[1] is Aspect.SHARE)
            )
    return None


def key_asked(ask: BudgetAsk, asker: str) -> Key:
    return (ask.path, Aspect.USER_SHARE, asker) if ask.personal else (ask.path, Aspect.SHARE, "")


def may_ask(user: User, path: str) -> bool:
    return user.oversees(path) or any(is_within(own, path) for own in (*user.member_of, *user.manages))


def nearest_deciders(tree: Tree, key: Key, asker: str, users: Mapping[str, User]) -> list[str]:
    for path in lineage(deciding_budget(key)):
        if managers := [name for name in tree.people(path, Aspect.MANAGER) if name != asker]:
            return managers
    return [user.name for user in users.values() if user.operator and user.name != asker]
