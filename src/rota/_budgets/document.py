"""The tree, or a part of it, as YAML: writing it, and the edits that make the tree agree with such a text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from rota._api.budgets import Aspect, BudgetEdit
from rota._budgets.amounts import Amount, Unit, parse_amount
from rota._budgets.edits import MOST_BUDGETS
from rota._budgets.sentences import portion_text
from rota._budgets.tree import Tree
from rota._errors import InputError, quote
from rota._files.cluster_file import CLUSTER_KEYS
from rota._files.sections.budgets import by_name, check_count
from rota._files.values import parse_count, parse_name
from rota._files.yaml_problems import all_problems
from rota._files.yaml_reader import YamlValue, parse_yaml
from rota._model.budget_paths import parent_of
from rota._model.cluster import DEFAULT_USER_SHARE

VERSION = 1

_KEYS = ("version", "within", "revision", "members", "users", "budgets")
_BARE = re.compile(r"[A-Za-z][A-Za-z0-9_./@-]*")
_YAML_WORDS = {"null", "true", "false", "yes", "no", "on", "off", "y", "n"}
_HEADER = (
    "# Edit this, and run `rota budget apply FILE`. A budget that is left out is closed.",
    "# A share is relative to those beside it; or write 40% (of the budget above), or 500h (GPU-hours a week).",
    "# A list of managers or members that is left out stays as it is; [] empties it.",
)


@dataclass(frozen=True, slots=True)
class Entry:
    path: str
    share: str | None  # None for the budget that the document is within
    managers: tuple[str, ...] | None  # None if they are left out
    members: tuple[str, ...] | None
    users: dict[str, str]


@dataclass(frozen=True, slots=True)
class Document:
    within: str
    revision: int | None  # of the history, when it was exported
    entries: tuple[Entry, ...]  # parents first


@all_problems()
def read_document(text: str, source: str) -> Document:
    """A cluster file is read too, for its budgets."""
    top = parse_yaml(text, source)
    top.check_version(VERSION)
    top.only(*dict.fromkeys((*_KEYS, *CLUSTER_KEYS)))
    within = top["within"].optional(lambda path: "/".join(map(parse_name, path.strip().strip("/").split("/"))), "")
    if not within and not top["budgets"].mapping():
        raise top["budgets"].error("there are no budgets here. `rota budget export` writes a file to start from.")
    for key in ("members", "users"):
        if not (within or top[key].absent):
            raise top[key].error("these belong to a project. Indent them under it.")
    check_count(top["budgets"], MOST_BUDGETS)
    own = [Entry(within, None, None, _names(top["members"]), _users(top["users"]))] if within else []
    return Document(within, top["revision"].optional(parse_count, None), (*own, *_entries(top["budgets"], within)))


def _entries(siblings: YamlValue, parent: str) -> Iterator[Entry]:
    for name, entry in by_name(siblings).items():
        if "/" in name:
            raise entry.error(f"{quote(name)} has a slash. Put one budget inside another with 'children'.")
        path = f"{parent}/{name}" if parent else name
        if not entry.is_mapping:
            yield Entry(path, _share(entry), None, None, {})
            continue
        entry.only("share", "managers", "members", "users", "children")
        yield Entry(path, _share(entry), _names(entry["managers"]), _names(entry["members"]), _users(entry["users"]))
        yield from _entries(entry["children"], path)


def _share(entry: YamlValue) -> str:
    value = entry["share"] if entry.is_mapping else entry
    if value.absent:
        raise value.error("a share is needed, such as 40%, 500h or 3.")
    value.optional(parse_amount, None)
    return value.required(str)


def _names(value: YamlValue) -> tuple[str, ...] | None:
    return None if value.absent else tuple(each.required(parse_name) for each in value.sequence())


def _users(section: YamlValue) -> dict[str, str]:
    return {user: _share(each.only("share") if each.is_mapping else each) for user, each in by_name(section).items()}


def edits_for(document: Document, tree: Tree) -> list[BudgetEdit]:
    """Only what differs, so that a file needs no right to what it leaves as it is."""
    if document.within:
        tree.check_exists(document.within)
        if not tree.is_open(document.within):
            raise InputError(f"{document.within} is closed. `rota budget reopen` opens it again.")
    listed = {entry.path for entry in document.entries}
    parents = {parent_of(path) for path in listed}
    edits = [_edit(entry, tree, entry.path not in parents) for entry in document.entries]
    searched = [entry.path for entry in document.entries] + [""] * (not document.within)
    closings = [BudgetEdit(path, "close") for above in searched for path in tree.children(above) if path not in listed]
    return [edit for edit in edits if edit != BudgetEdit(edit.path)] + closings


def _edit(entry: Entry, tree: Tree, is_project: bool) -> BudgetEdit:
    path, given = entry.path, tree.user_shares(entry.path)
    is_open = tree.values.get((path, Aspect.OPEN, "")) if tree.exists(path) else None
    dropped = {user: DEFAULT_USER_SHARE for user in given if is_project and given[user] != DEFAULT_USER_SHARE}
    shares: dict[str, str | float] = {**dropped, **entry.users}
    return BudgetEdit(
        path,
        "set" if is_open else "create" if is_open is None else "reopen",
        None if entry.share is None or (is_open and _is_weight(entry.share, tree.weight(path))) else entry.share,
        {user: share for user, share in shares.items() if not _is_weight(share, given.get(user, DEFAULT_USER_SHARE))},
        *_added_and_removed(entry.managers, tree.people(path, Aspect.MANAGER)),
        *_added_and_removed(entry.members, tree.people(path, Aspect.MEMBER)),
    )


def _is_weight(share: str | float, weight: float) -> bool:
    return parse_amount(share) == Amount(weight, Unit.WEIGHT)


def _added_and_removed(wanted: tuple[str, ...] | None, held: list[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    if wanted is None:
        return (), ()
    return tuple(name for name in wanted if name not in held), tuple(name for name in held if name not in wanted)


def write_document(tree: Tree, within: str, revision: int, hours: float) -> str:
    lines = [*_HEADER, f"version: {VERSION}", f"revision: {revision}  # what others change after this is not undone"]
    if within:
        lines += [f"within: {_text(within)}", *_people_lines(tree, within, "")]
    if tree.children(within):
        lines += ["budgets:", *_budget_lines(tree, within, "  ", hours)]
    return "\n".join(lines) + "\n"


def _budget_lines(tree: Tree, parent: str, indent: str, hours: float) -> Iterator[str]:
    for path in tree.children(parent):
        portion = tree.portion(path, hours)
        reading = f"  # {portion_text(portion, parent)}" if portion else ""
        yield f"{indent}{_text(path.rpartition('/')[2])}:"
        yield f"{indent}  share: {_number(tree.weight(path))}{reading}"
        if managers := tree.people(path, Aspect.MANAGER):
            yield f"{indent}  managers: [{', '.join(map(_text, managers))}]"
        yield from _people_lines(tree, path, f"{indent}  ")
        if tree.children(path):
            yield f"{indent}  children:"
            yield from _budget_lines(tree, path, f"{indent}    ", hours)


def _people_lines(tree: Tree, path: str, indent: str) -> Iterator[str]:
    if not tree.is_project(path):
        return
    if members := tree.people(path, Aspect.MEMBER):
        yield f"{indent}members: [{', '.join(map(_text, members))}]"
    if shares := tree.user_shares(path):
        yield f"{indent}users: {{{', '.join(f'{_text(user)}: {_number(share)}' for user, share in shares.items())}}}"


def _text(name: str) -> str:
    is_bare = _BARE.fullmatch(name) and name.lower() not in _YAML_WORDS
    return name if is_bare else json.dumps(name, ensure_ascii=False)


def _number(weight: float) -> str:
    return repr(weight).removesuffix(".0")
