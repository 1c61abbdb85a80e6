"""The errors Rota raises on purpose, and the parts that their messages share.

RotaError
├── InputError          a wrong flag, file or request; nothing was changed
│   └── NotFoundError   no such job, node or project
├── AuthError           the token is missing or wrong, or its user may not do that
├── LimitError          its user has asked for too much; nothing was changed
└── UnreachableError    no server answered
"""

from collections.abc import Iterable


class RotaError(Exception):
    """Something Rota was asked to do failed. The message names the cause."""


class InputError(RotaError):
    """A flag, file or request is wrong or impossible. Nothing was changed."""


class NotFoundError(InputError):
    """The job, node or project does not exist."""


class AuthError(RotaError):
    """The server refused the token, or what its user asked."""


class LimitError(RotaError):
    """The user is over one of the server's limits, and may ask again in `retry_after` seconds. Nothing was changed."""

    def __init__(self, message: str, retry_after: float = 1.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class UnreachableError(RotaError):
    """No server answered."""


class InputWarning(UserWarning):
    """Part of a file was passed over. The command goes on, and says so."""


_MOST_CHOICES_LISTED = 8
_LONGEST_QUOTE = 60


def quote(text: str) -> str:
    """Input, fit for a message: in quotes, short, and with what is invisible spelled out."""
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


def visible(text: str) -> str:
    """With nothing that a terminal or a log would act on."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """A sentence that points from a wrong name to the nearest valid one, or lists them."""
    import difflib  # slow to import, and needed only on the way to an error

    names = sorted(choices)
    by_spelling = {name.rpartition("/")[2].lower(): name for name in names} | {n.lower(): n for n in names}
    if close := difflib.get_close_matches(wrong.lower(), by_spelling, n=1):
        return f"Did you mean '{by_spelling[close[0]]}'?"
    if not names:
        return "There are none to choose from."
    more = len(names) - _MOST_CHOICES_LISTED
    listed = ", ".join(names[:_MOST_CHOICES_LISTED])
    return f"Choose from: {listed}{f' and {more} more' if more > 0 else ''}."
