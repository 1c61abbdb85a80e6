"""Labels, and choosing jobs by them and by what else lists show."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from rota._api import LARGEST_ID
from rota._errors import InputError, quote
from rota._model.jobs import JobState

_KEY = re.compile(r"[A-Za-z0-9][\w./-]{0,62}", re.ASCII)
_MOST_LABELS = 32
_MOST_CHOICES = 100
_LONGEST_TEXT = 256


@dataclass(frozen=True, slots=True, kw_only=True)
class JobFilter:
    """A job must meet every part that is given: one of its users, projects and so on, and all of its labels."""

    user: Sequence[str] = ()
    mine: bool = False  # the caller is among the users
    project: Sequence[str] = ()  # a project, or a budget with all that is below it
    state: Sequence[JobState | str] = ()
    name: Sequence[str] = ()  # * stands for any text, and ? for one character
    label: Sequence[str] = ()  # key=value, or a key alone for any value
    node: Sequence[str] = ()  # it runs there now; or, if it has ended, it ever did
    array: Sequence[int] = ()  # it is a task of one of these


@dataclass(frozen=True, slots=True)
class JobIds:
    ids: Sequence[int]

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}


def check_filter(wanted: JobFilter) -> None:
    for part in ("user", "project", "name", "label", "node"):
        choices = getattr(wanted, part)
        if isinstance(choices, str) or len(choices) > _MOST_CHOICES:
            raise InputError(f"A filter's {part} must be a list of {_MOST_CHOICES} at most.")
        for text in choices:
            # An empty one is most likely a shell's unset variable, which must not come to mean every job.
            if not (0 < len(text) <= 2 * _LONGEST_TEXT and text.isprintable()):
                raise InputError(f"The {part} to look for must be 1 to {2 * _LONGEST_TEXT} printable characters.")
    if len(wanted.array) > _MOST_CHOICES or not all(1 <= each <= LARGEST_ID for each in wanted.array):
        raise InputError(f"A filter's array must be a list of {_MOST_CHOICES} ids at most.")
    for label in wanted.label:
        _check_key(label.partition("=")[0])


def check_labels(labels: Mapping[str, str]) -> None:
    if len(labels) > _MOST_LABELS:
        raise InputError(f"A job can have {_MOST_LABELS} labels at most.")
    for key, value in labels.items():
        _check_key(key)
        if not (isinstance(value, str) and len(value) <= _LONGEST_TEXT and value.isprintable()):
            raise InputError(f"The value of the label {key} must be up to {_LONGEST_TEXT} printable characters.")


def parse_label(text: str) -> tuple[str, str]:
    key, has_value, value = text.partition("=")
    if not has_value:
        raise InputError(f"--label: {quote(text)} has no value. Write it like sweep=lr.")
    return key, value


def _check_key(key: str) -> None:
    if not _KEY.fullmatch(key):
        raise InputError(f"{quote(key)} is not a label's key: a letter or digit, then up to 62 of those or _ . / -")
