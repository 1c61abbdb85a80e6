"""A record of the public surface, and the rules by which today's may differ from it.

A line is `subject: fact; fact`. Most facts are promises, which may come and never go. One that begins with `needs`,
`at most` or `at least` is a demand on the caller: it may go or be eased, and only a new subject may bring a new one.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

Fact = tuple[str, str]  # a subject, and one thing about it
FOLDER = Path(__file__).parents[2] / "compatibility" / "surface"
_BOUND = re.compile(r"at (most|least) (\S+)(.*)")


def read(path: Path) -> set[Fact]:
    lines = path.read_text().splitlines() if path.exists() else ()
    return {(line.partition(": ")[0], fact) for line in lines for fact in line.partition(": ")[2].split("; ")}


def add_to(path: Path, present: set[Fact]) -> None:
    """Nothing is ever taken out, and nothing is added while a promise is broken."""
    recorded = read(path)
    if found := breaches(recorded, present):
        raise SystemExit("\n".join([f"{path.name} was left as it is:", *found]))
    by_subject = defaultdict(list)
    for subject, fact in sorted(recorded | present):
        assert ": " not in subject and "; " not in fact and "\n" not in fact, (subject, fact)
        by_subject[subject].append(fact)
    path.write_text("".join(f"{subject}: {'; '.join(facts)}\n" for subject, facts in by_subject.items()))


def breaches(recorded: set[Fact], present: set[Fact]) -> list[str]:
    """What would stop a program that was written against the record."""
    before = defaultdict(set)
    for subject, fact in recorded:
        before[subject].add(fact)
    gone = [f"{subject}: no longer '{fact}'" for subject, fact in recorded - present if not _is_demand(fact)]
    narrowed = [
        f"{subject}: now '{fact}'"
        for subject, fact in present
        if subject in before and _is_demand(fact) and not _asks_no_more(fact, before[subject])
    ]
    return sorted(gone + narrowed)


def unrecorded(recorded: set[Fact], present: set[Fact]) -> list[str]:
    return sorted(f"{subject}: {fact}" for subject, fact in present - recorded)


def _is_demand(fact: str) -> bool:
    return fact.startswith(("needs ", "at most ", "at least "))


def _asks_no_more(demand: str, earlier: Iterable[str]) -> bool:
    if not (bound := _BOUND.fullmatch(demand)):
        return demand in earlier
    like = [float(each[2]) for each in map(_BOUND.fullmatch, earlier) if each and each.group(1, 3) == bound.group(1, 3)]
    return bool(like) and (float(bound[2]) >= max(like) if bound[1] == "most" else float(bound[2]) <= min(like))
