"""The `budgets` part of a cluster file."""

from collections.abc import Iterator, Sequence
from typing import Any

from rota._errors import InputError, quote
from rota._files.values import parse_name, parse_number
from rota._files.yaml_problems import read_each
from rota._files.yaml_reader import YamlValue
from rota._model.cluster import BudgetSpec

DEFAULT_PROJECT = "default"
BUDGET_KEYS = ("share", "children", "users")
MOST_BUDGETS = 100_000
MOST_LEVELS = 30


def read_budgets(section: YamlValue) -> tuple[BudgetSpec, ...]:
    check_count(section, MOST_BUDGETS)
    return _read_siblings(section) or (BudgetSpec(DEFAULT_PROJECT, 1.0),)


def check_count(section: YamlValue, most: int) -> None:
    for count, _ in enumerate(walk_entries(section), 1):
        if count > most:
            raise section.error(f"there are more budgets than the limit of {most:,}.")


def walk_entries(siblings: YamlValue, above: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The names that lead to each budget of a file, before any is checked."""
    for name, entry in siblings.mapping().items():
        if len(above) == MOST_LEVELS:  # aliases can nest deeper than the text does
            raise entry.error(f"budgets are nested deeper than the limit of {MOST_LEVELS} levels.")
        yield *above, name
        if entry.is_mapping:
            yield from walk_entries(entry["children"], (*above, name))


def budgets_to_dict(budgets: Sequence[BudgetSpec]) -> dict[str, Any]:
    return {budget.name: _budget_to_dict(budget) for budget in budgets}


def _budget_to_dict(budget: BudgetSpec) -> dict[str, Any]:
    entry: dict[str, Any] = {"share": _tidy(budget.share)}
    if budget.children:
        entry["children"] = budgets_to_dict(budget.children)
    if budget.user_shares:
        entry["users"] = {user: _tidy(share) for user, share in budget.user_shares.items()}
    return entry


def _read_siblings(section: YamlValue) -> tuple[BudgetSpec, ...]:
    return tuple(read_each(by_name(section).items(), lambda named: _read_budget(*named)))


def _read_budget(name: str, entry: YamlValue) -> BudgetSpec:
    if "/" in name:
        raise entry.error(f"{quote(name)} has a slash. Put one budget inside another with 'children'.")
    if name in BUDGET_KEYS and entry.is_mapping and entry["share"].absent:
        raise entry.error(f"'{name}' is read as a budget's name here. Indent it under its budget.")
    if not entry.is_mapping:
        return BudgetSpec(name, _read_share(entry))
    entry.only(*BUDGET_KEYS)
    children = _read_siblings(entry["children"])
    users = {user: _read_user_share(value) for user, value in by_name(entry["users"]).items()}
    if children and users:
        first_user = next(iter(entry["users"].mapping().values()))
        raise first_user.error("only a project, which is a budget without children, has users.")
    return BudgetSpec(name, _read_share(entry["share"]), children, users)


def by_name(section: YamlValue) -> dict[str, YamlValue]:
    entries: dict[str, YamlValue] = {}
    for key, entry in section.mapping().items():
        name = entry.parse(key, parse_name)
        if entries.setdefault(name, entry) is not entry:
            raise entry.error(f"{quote(name)} appears twice.")
    return entries


def _read_user_share(entry: YamlValue) -> float:
    return _read_share(entry.only("share")["share"] if entry.is_mapping else entry)


def _read_share(value: YamlValue) -> float:
    if value.absent:
        raise value.error("a share is needed: a number, relative to those beside it.")
    return value.required(_parse_share)


def _parse_share(text: str) -> float:
    if text.strip().endswith("%"):  # 50% beside 20% would be 71% of their parent
        raise InputError(f"{quote(text)} is a percentage, but shares are relative. Leave out the % sign.")
    return parse_number(text)


def _tidy(share: float) -> float:
    return int(share) if share == int(share) else share
