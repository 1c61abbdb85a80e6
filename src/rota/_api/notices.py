"""What a job's owner can ask to be told of, and what an operator sees of the notices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from rota._errors import InputError, quote, suggest
from rota._model.notices import CHANNELS

OCCASIONS = ("end", "fail", "stall")


@dataclass(frozen=True, slots=True)
class Backlog:
    """The notices that wait for one user, to go the same way."""

    user: str
    via: str  # the channel asked for; empty for the user's usual one
    count: int
    since: float
    tries: int
    retry_at: float | None
    error: str | None  # of the last try


@dataclass(frozen=True, slots=True)
class NoticeStatus:
    channels: tuple[str, ...]  # that are set up
    waiting: tuple[Backlog, ...]


@dataclass(frozen=True, slots=True)
class TrialRequest:
    user: str | None = None  # by default the caller

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}


@dataclass(frozen=True, slots=True)
class Trial:
    channel: str
    to: str | None  # an email address; a webhook's is never shown
    error: str | None


@dataclass(frozen=True, slots=True)
class TrialList:
    trials: tuple[Trial, ...]


def check_notify(words: Sequence[str]) -> None:
    if isinstance(words, str):
        raise InputError("notify must be a list of words, like ['fail', 'stall'].")
    for word in words:
        if word not in (known := (*OCCASIONS, *CHANNELS)):
            raise InputError(f"--notify: {quote(word)} is neither an occasion nor a channel. {suggest(word, known)}")
    if words and not set(words) & set(OCCASIONS):
        raise InputError(f"--notify: say when, too, like --notify fail,{words[0]}.")


def split_words(texts: Sequence[str] | None) -> list[str]:
    """Of a flag that may be repeated, or hold several words with commas between them."""
    return list(dict.fromkeys(word.strip() for text in texts or () for word in text.split(",")))
