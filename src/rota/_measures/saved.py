"""A simulation's accounts in its summary.json, and statements drawn from them."""

import json
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from rota._api.measures import Scope, Statement
from rota._errors import InputError
from rota._files.text_file import read_chunks
from rota._measures.books import Totals
from rota._measures.totals import Sheet, check_scope

SUMMARY_VERSION = 1  # rises when a key goes or changes its meaning; keys may be added without it

_LARGEST_SUMMARY = 1 << 28


@dataclass(frozen=True, slots=True)
class SavedAccount:
    project: str
    user: str
    totals: dict[str, int]


def saved_accounts(sheet: Sheet) -> tuple[SavedAccount, ...]:
    return tuple(
        SavedAccount(*key, {name: total for name, total in sorted(totals.items()) if total})
        for key, totals in sheet.totals.items()
    )


def simulated_statement(path: Path, scope: Scope) -> Statement:
    with closing(read_chunks(path, _LARGEST_SUMMARY)) as chunks:
        text = "".join(chunks)
    try:
        summary = json.loads(text)
        if (version := summary["version"]) > SUMMARY_VERSION:
            raise InputError(f"{path} has version {version}, but this Rota reads {SUMMARY_VERSION}. Upgrade Rota.")
        totals = {
            (str(each["project"]), str(each["user"])): Totals({name: int(n) for name, n in each["totals"].items()})
            for each in summary["accounts"]
        }
        sheet = Sheet(float(summary["measure_from"]), float(summary["until"]), totals, scope)
        cluster = str(summary["cluster"])
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise InputError(f"{path} is not a summary with accounts. Run `rota simulate` again to write one.") from None
    check_scope(scope, (project for project, _ in totals), (user for _, user in totals))
    return sheet.statement(cluster, simulated=True)
