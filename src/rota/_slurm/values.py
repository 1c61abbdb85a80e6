"""Sizes and signals as sbatch's options spell them."""

import re
from signal import Signals

from rota._api.batch import LONGEST_WARNING
from rota._api.request import stop_signal_name
from rota._errors import InputError, quote

_SIZE = re.compile(r"([0-9]{1,12})(?:([KMGT])B?)?", re.IGNORECASE)
_SIGNAL = re.compile(r"(?:([BR]{1,2}):)?(\w{1,20})(?:@([0-9]{1,9}))?", re.IGNORECASE | re.ASCII)
_USUAL_WARNING = 60


def size(text: str) -> int:
    """In bytes."""
    if not (match := _SIZE.fullmatch(text)):
        raise InputError(f"{quote(text)} is not a size. Write a whole number of megabytes, or one like 64G.")
    return int(match[1]) << 10 * (1 + "KMGT".index((match[2] or "M").upper()))


def warning_signal(text: str) -> tuple[str, int, bool]:
    """The signal's name, how many seconds before the end it comes, and whether it is for the shell alone."""
    if not (match := _SIGNAL.fullmatch(text)):
        raise InputError(f"{quote(text)} is not a signal and a time, like USR1@90 or B:TERM@300.")
    names = {str(each.value): each.name for each in Signals}
    lead = int(match[3] or _USUAL_WARNING)
    if lead > LONGEST_WARNING:
        raise InputError(f"The signal can come {LONGEST_WARNING:,} seconds before the end at most.")
    return stop_signal_name(names.get(match[2], match[2])), lead, "B" in (match[1] or "").upper()
