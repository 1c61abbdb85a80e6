"""Slurm's associations, which are accounts and the users in them, from each form in which it prints them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rota._errors import InputError, quote, suggest
from rota._files.problems import Problems
from rota._files.values import parse_name, parse_number
from rota._import.findings import Findings
from rota._import.listing import Listing, heading_key, json_in, read_listing
from rota._import.site_readers.conf_lines import text_lines

ROOT = "root"
ADVICE = "Save `sacctmgr -P show assoc format=Cluster,Account,ParentName,User,Share`."

_PARENT_SHARE = 0x7FFFFFFF  # how Slurm stores Fairshare=parent
_LARGEST_SHARE = 0xFFFFFFFF
_DUMP_LINE = re.compile(
    r"(cluster|parent|account|user|qos)\s+-\s+(?:'([^']*)'|\"([^\"]*)\"|([^:]*))(.*)", re.IGNORECASE
)
_DUMP_OPTION = re.compile(r"""\b(\w+)[+-]?=(?:'(.{0,999}?)'(?=:|$)|"([^"]*)"|([^:]*))""")
_LIMIT = re.compile(r"grp|max|min|priority$", re.IGNORECASE)
_SPELLINGS = {
    "account": ("Account", "Acct", "budget", "project", "team"),
    "share": ("Share", "Shares", "Fairshare", "RawShares"),
    "raw_share": ("RawShares",),  # beside which sshare's FairShare is a priority
    "user": ("User",),
    "parent": ("ParentName", "Par Name", "Parent"),
    "cluster": ("Cluster",),
    "qos": ("GraceTime", "UsageFactor"),
}


@dataclass(frozen=True, slots=True)
class Association:
    account: str
    user: str  # empty for the account itself
    parent: str  # of the account; empty if it is not known
    share: float | None  # None: Fairshare=parent
    cluster: str = ""
    line: int | None = None


def read_associations(path: Path, findings: Findings, cluster: str | None = None) -> list[Association]:
    lines = text_lines(path)
    if (data := json_in(path, lines)) is not None:
        found = list(_from_json(path, data, findings))
    elif any(_DUMP_LINE.match(line.strip()) for line in lines if "|" not in line and (":" in line or "'" in line)):
        found = list(_from_dump(path, lines, findings))
    else:
        found = list(_from_listing(read_listing(path, lines, _SPELLINGS, ADVICE), findings))
    clusters = {each.cluster for each in found} - {""}
    if cluster is None and len(clusters) > 1:
        raise InputError(f"{path} has several clusters. Pick one with --cluster. {suggest('', clusters)}")
    if cluster is None or not clusters:
        return found
    if cluster.lower() not in clusters:
        raise InputError(f"--cluster: {path} has no cluster {quote(cluster)}. {suggest(cluster, clusters)}")
    for each in found:
        if each.cluster != cluster.lower():
            findings.skip("associations of other clusters", each.line, each.account)
    return [each for each in found if each.cluster == cluster.lower()]


def _parse_share(text: str) -> float | None:
    if text.strip().lower() == "parent":
        return None
    share = parse_number(text, most=_LARGEST_SHARE)
    return None if share == _PARENT_SHARE else share


def _parse_account(text: str) -> str:
    if "/" in (name := parse_name(text)):
        raise InputError(f"{quote(name)} has a slash, which no budget's name may have.")
    return name


def _skip_limit(findings: Findings, limit: str, line: int | None, name: str) -> None:
    findings.skip(f"settings of {limit}, as a budget has only a share", line, name)


def _from_dump(path: Path, lines: list[str], findings: Findings) -> Iterator[Association]:
    problems = Problems(path)
    cluster, parent = "", ROOT
    for line, text in enumerate(map(str.strip, lines), 1):
        if not text or text.startswith("#") or problems.full:
            continue
        try:
            if not (entry := _DUMP_LINE.fullmatch(text)):
                raise InputError(f"{quote(text)} is not a line of a dump, like Account - 'lab':Fairshare=10.")
            kind, written = entry[1].lower(), entry[2] or entry[3] or entry[4] or ""
            name = _parse_account(written) if kind in ("account", "parent") else parse_name(written)
            options = {key: "".join(value) for key, *value in _DUMP_OPTION.findall(entry[5])}
            shares = [value for key, value in options.items() if key.lower() in ("fairshare", "share", "shares")]
            share = _parse_share(shares[-1]) if shares else 1.0
        except InputError as error:
            problems.add(line, None, str(error))
            continue
        if kind == "qos":
            findings.skip("QOS, which Rota does not have", line, name)
            continue
        for limit in filter(_LIMIT.match, options):
            _skip_limit(findings, limit, line, name)
        if kind == "cluster":
            cluster, parent = name.lower(), ROOT
        elif kind == "parent":
            parent = name
        elif kind == "account":
            yield Association(name, "", parent, share, cluster, line)
        else:
            yield Association(parent, name, "", share, cluster, line)
    problems.raise_any()


def _from_listing(listing: Listing, findings: Findings) -> Iterator[Association]:
    if "account" not in listing or "share" not in listing:
        lack = "has no column of shares" if "account" in listing else "has no column named Account"
        what = "lists QOS, which have no accounts or shares" if "qos" in listing else lack
        raise InputError(f"{listing.path} {what}. {ADVICE}")
    share_column = "raw_share" if "raw_share" in listing else "share"
    limits = [(at, name) for at, name in enumerate(listing.headings) if _LIMIT.match(heading_key(name))]
    listing.drop_total("account", findings)
    indents = listing.indents("account")
    if "parent" not in listing and len(set(indents)) < 2:
        findings.assume("The file does not show accounts' parents, so all are side by side.", "sacctmgr's ParentName")
    above: list[tuple[int, str]] = []  # the accounts that lead to this row, with their indentation
    for row, indent in zip(listing.rows, indents, strict=True):
        if not listing.text(row, "account"):
            listing.refuse(row, "account", "a value is needed.")
        account = listing.value(row, "account", _parse_account) or ""
        user = listing.value(row, "user", parse_name) or ""
        if not user or not any(name == account for _, name in above):
            while above and above[-1][0] >= indent - bool(user):
                above.pop()
            drawn_parent = above[-1][1] if above else ""
            above += [] if user else [(indent, account)]
        else:
            drawn_parent = ""
        parent = listing.value(row, "parent", _parse_account) or drawn_parent
        share = listing.value(row, share_column, _parse_share, numeric=True) if listing.text(row, share_column) else 1.0
        if not listing.text(row, share_column) and account != ROOT:
            findings.assume("An empty share is 1, as in Slurm.")
        for at, limit in limits:
            if row.cells[at].strip():
                _skip_limit(findings, limit, row.line, user or account)
        yield Association(account, user, parent, share, listing.text(row, "cluster").lower(), row.line)
    listing.problems.raise_any()


def _from_json(path: Path, data: Any, findings: Findings) -> Iterator[Association]:
    """`sacctmgr --json show assoc` and slurmrestd give associations, and `sshare --json` gives shares."""
    while isinstance(data, dict) and (key := next((key for key in ("associations", "shares") if key in data), None)):
        data = data[key]
    if not isinstance(data, list) or not all(isinstance(entry, dict) for entry in data):
        raise InputError(f"{path} has no list of associations. {ADVICE}")
    for index, entry in enumerate(data, 1):
        try:
            association = _from_entry(entry)
        except InputError as error:
            raise InputError(f"{path}, association {index}: {error}") from None
        if _is_set(entry.get("max")):
            _skip_limit(findings, "limits", None, association.user or association.account)
        yield association


def _from_entry(entry: dict[str, Any]) -> Association:
    def text(key: str) -> str:
        value = entry.get(key)
        value = value.get("number") if isinstance(value, dict) else value
        if isinstance(value, list | dict):
            raise InputError(f"{key} is not a single value.")
        return "" if value is None else str(value)

    if "account" in entry:
        account, user, parent, share = map(text, ("account", "user", "parent_account", "shares_raw"))
    elif "USER" in str(entry.get("type")).upper():
        account, user, parent, share = text("parent"), text("name"), "", text("shares")
    else:
        account, user, parent, share = text("name"), "", text("parent"), text("shares")
    if not account:
        raise InputError("it names no account.")
    return Association(
        _parse_account(account),
        user and parse_name(user),
        "" if user else parent and _parse_account(parent),
        _parse_share(share) if share else 1.0,
        text("cluster").lower(),
    )


def _is_set(limits: Any) -> bool:
    """A limit is a number, a number with flags, or a list of resources, at any depth."""
    waiting = [limits]
    while waiting:
        limit = waiting.pop()
        if isinstance(limit, dict) and "set" not in limit:
            waiting += limit.values()
        elif (limit["set"] and not limit.get("infinite")) if isinstance(limit, dict) else limit:
            return True
    return False
