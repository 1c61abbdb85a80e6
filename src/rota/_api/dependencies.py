"""Dependencies as Slurm writes them, so that they mean what they did there."""

from dataclasses import dataclass
from enum import StrEnum

from rota._api.arrays import JobName, parse_job_name
from rota._errors import InputError, quote, suggest
from rota._model.units import LONGEST_DURATION

MOST_DEPENDENCIES = 1000
_LONGEST_TEXT = 50 * MOST_DEPENDENCIES


class Kind(StrEnum):
    AFTER = "after"
    AFTER_ANY = "afterany"
    AFTER_OK = "afterok"
    AFTER_NOT_OK = "afternotok"
    AFTER_CORRESPONDING = "aftercorr"
    SINGLETON = "singleton"


@dataclass(frozen=True, slots=True)
class Term:
    kind: Kind
    job: JobName | None = None  # None for SINGLETON
    delay: float = 0.0  # seconds; only AFTER has one


@dataclass(frozen=True, slots=True)
class Dependency:
    terms: tuple[Term, ...]
    any_of: bool  # one term is enough


def parse_dependency(text: str) -> Dependency:
    """KIND:ID[:ID...] or singleton, joined by commas if all must be met, or by ? if any will do."""
    if len(text) > _LONGEST_TEXT:
        raise InputError(f"A job can wait for {MOST_DEPENDENCIES:,} others at most.")
    if "," in text and "?" in text:
        raise InputError("A dependency joins its parts with commas (all of them) or with ? (any of them), not both.")
    terms = (term for part in text.replace("?", ",").split(",") for term in _parse_part(part.strip()))
    return Dependency(tuple(dict.fromkeys(terms)), any_of="?" in text)


def checked_dependency(text: str) -> str:
    parse_dependency(text)
    return text


def _parse_part(part: str) -> list[Term]:
    word, *targets = part.split(":")
    if word[:1].isdigit() and not targets:
        return [Term(Kind.AFTER_ANY, parse_job_name(word))]
    try:
        kind = Kind(word.lower())
    except ValueError:
        raise InputError(f"{quote(word)} is not a kind of dependency. {suggest(word[:40], list(Kind))}") from None
    if kind is Kind.SINGLETON:
        if targets:
            raise InputError("singleton takes no id. It waits for your earlier jobs of the same name.")
        return [Term(kind)]
    if not targets:
        raise InputError(f"{kind} needs a job's id, like {kind}:12.")
    return [_parse_target(kind, target) for target in targets]


def _parse_target(kind: Kind, target: str) -> Term:
    name, has_delay, minutes = target.partition("+")
    if has_delay and kind is not Kind.AFTER:
        raise InputError(f"{kind} takes no delay. Only after does, like after:12+30.")
    is_number = minutes.isascii() and minutes.isdigit() and len(minutes) < 20
    if has_delay and not (is_number and int(minutes) * 60 <= LONGEST_DURATION):
        raise InputError(f"{quote(minutes)} is not a delay in whole minutes, of 100 years at most.")
    return Term(kind, parse_job_name(name.removesuffix("_*")), 60.0 * int(minutes or 0))
