"""Answers a script of `rota._shells`: what may stand at the cursor, in the form that its shell takes."""

import os
import re
from contextlib import suppress

from rota._cli.completion.line import Offer, offer_for, split_line
from rota._cli.terminal import shortened
from rota._errors import visible

_LONGEST_DESCRIPTION = 80


def answer(shell: str) -> None:
    """Whatever goes wrong, the person who is typing sees only that nothing is offered."""
    with suppress(Exception):
        words, open_quote = split_line(os.environ["_ROTA_LINE"])
        offer = offer_for(words[1:-1], words[-1])
        if shell == "bash":
            lines = _for_bash(offer, words[-1], os.environ["_ROTA_WORD"], open_quote)
        else:
            lines = [_described(shell, word, text) for word, text in offer.words.items()]
        print(offer.kind, *lines, sep="\n", flush=True)


def _for_bash(offer: Offer, typed: str, replaced: str, open_quote: str) -> list[str]:
    """Bash replaces only what follows the last = or :, and inserts what it is given as it is."""
    kept = len(typed) - len(split_line(open_quote + replaced)[0][-1])
    return [_quoted(word[kept:], open_quote) for word in offer.words]


def _quoted(text: str, open_quote: str) -> str:
    if not open_quote:
        return re.sub(r"([^\w@%+=:,./-])", r"\\\1", text)
    if open_quote == "'":
        text = text.replace("'", "'\\''")
    else:
        text = re.sub(r'([$`"\\])', r"\\\1", text).replace("!", '"\\!"')
    return text + open_quote if text.endswith(open_quote) else text  # bash would take that for the closing one


def _described(shell: str, word: str, text: str) -> str:
    text = shortened(visible(text), _LONGEST_DESCRIPTION)
    if shell == "fish":
        return f"{word}\t{text}"
    word, text = word.replace("\\", "\\\\").replace(":", "\\:"), text.replace("\\", "\\\\")
    return f"{word}:{text}" if text else word
