"""Planned growth, as people write it."""

from math import ceil

from rota._errors import InputError, quote
from rota._files.values import parse_number

_MOST = 100


def parse_growth(text: str) -> float:
    """The future size over today's, from '50%' (more) or '2x' (in all)."""
    written = text.strip().lower().replace("\N{MULTIPLICATION SIGN}", "x")
    if written.endswith("%"):
        return 1 + parse_number(written[:-1], most=_MOST * 100) / 100
    if written.endswith("x"):
        return parse_number(written[:-1], least=1, most=_MOST)
    if written in ("0", "none"):
        return 1.0
    raise InputError(f"{quote(text)} has no unit. Write 50% for half as many nodes again, or 2x for twice as many.")


def grown(nodes: int, growth: float) -> int:
    return ceil(round(nodes * growth, 6))
