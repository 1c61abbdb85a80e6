"""Slurm's tree of associations as Rota's budgets, in which every account keeps its part of the cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rota._errors import InputError, quote
from rota._files.sections.budgets import MOST_BUDGETS, MOST_LEVELS
from rota._files.values import LARGEST_NUMBER
from rota._import.findings import Findings
from rota._import.site_readers.associations import ADVICE, ROOT, Association
from rota._model.cluster import BudgetSpec


@dataclass(slots=True)
class _Account:
    name: str
    parent: str = ""
    listed: Association | None = None
    users: dict[str, float | None] = field(default_factory=dict)
    children: list["_Account"] = field(default_factory=list)


def budgets_from(path: Path, associations: Sequence[Association], findings: Findings) -> tuple[BudgetSpec, ...]:
    accounts = _gather(path, associations, findings)
    if len(accounts) > MOST_BUDGETS:
        raise InputError(f"{path} has more accounts than the limit of {MOST_BUDGETS:,}.")
    root = accounts.pop(ROOT)
    for account in accounts.values():
        _check_ancestors(path, account, accounts)
        accounts.get(account.parent, root).children.append(account)
    if ROOT in root.users:  # Slurm makes this one itself, and it would take as much as an account
        del root.users[ROOT]
        findings.skip("the user root in the account root")
    if not root.children and not root.users:
        raise InputError(f"{path} has no account but root. {ADVICE}")
    findings.read["accounts"] = len(accounts)
    findings.read["users"] = len({user for account in (root, *accounts.values()) for user in account.users})
    return _within_limit(_inside(root, findings))


def _gather(path: Path, associations: Sequence[Association], findings: Findings) -> dict[str, _Account]:
    """By name in lower case, which is how Slurm compares them."""
    accounts = {ROOT: _Account(ROOT)}
    for each in associations:
        account = accounts.setdefault(each.account.lower(), _Account(each.account))
        if each.parent and account.name != ROOT and not account.listed:
            account.parent = each.parent.lower()
            accounts.setdefault(account.parent, _Account(each.parent))
        if each.user in account.users:
            findings.assume("A user with a share for each of several partitions has the largest of them.")
            shares = (account.users[each.user], each.share)
            account.users[each.user] = max((share for share in shares if share is not None), default=None)
        elif each.user:
            account.users[each.user] = each.share
        elif (first := account.listed) and (first.share, first.parent) != (each.share, each.parent):
            place = f"{path}, line {each.line}" if each.line else str(path)
            raise InputError(f"{place}: the account {quote(each.account)} appears twice, with another share or parent.")
        else:
            account.listed = each
    return accounts


def _check_ancestors(path: Path, account: _Account, accounts: dict[str, _Account]) -> None:
    above = account
    for _ in range(MOST_LEVELS - 1):
        if above.parent not in accounts:
            return
        above = accounts[above.parent]
    raise InputError(
        f"{path}: the account {quote(account.name)} is in a circle of parents, or deeper than {MOST_LEVELS - 1} levels."
    )


def _budget(account: _Account, findings: Findings) -> BudgetSpec:
    inside = _inside(account, findings)
    if account.listed is None:
        findings.skip("accounts' own shares, which the file lacks; each has 1", name=account.name)
        share = 1.0
    elif account.listed.share is None:
        # Slurm lifts its children to its own level. With their sum, it gives each the same part, and stays.
        findings.assume("An account with Fairshare=parent has the sum of the shares inside it.")
        share = sum(each.share for each in inside) if inside else 1.0
    else:
        share = account.listed.share
    if account.children:
        return BudgetSpec(account.name, share, _within_limit(inside))
    return BudgetSpec(account.name, share, user_shares=inside[0].user_shares if inside else {})


def _inside(account: _Account, findings: Findings) -> list[BudgetSpec]:
    """Its accounts, and then a project of its own name for its users."""
    budgets = [_budget(child, findings) for child in account.children]
    if not account.users:
        return budgets
    if account.children:
        findings.assume(
            "An account with both users and accounts in it has a project of its own name for the users, "
            "with the sum of their shares."
        )
    own = [share for share in account.users.values() if share is not None]
    if len(own) < len(account.users):
        findings.assume("Users with Fairshare=parent have equal shares: the mean of the others' in the account, or 1.")
    mean = sum(own) / len(own) if any(own) else 1.0
    users = {user: min(mean if share is None else share, LARGEST_NUMBER) for user, share in account.users.items()}
    return [*budgets, BudgetSpec(account.name, sum(own) if any(own) else max(users.values()), user_shares=users)]


def _within_limit(siblings: list[BudgetSpec]) -> tuple[BudgetSpec, ...]:
    scale = 1
    while max(each.share for each in siblings) > LARGEST_NUMBER * scale:
        scale *= 10
    return tuple(replace(each, share=each.share / scale) for each in siblings)
