"""Writing CSV in which users' text cannot run as a formula when it is opened in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from rota._files.values import is_number

# Text that already has apostrophes before a formula gets one more, so that removing one is always right.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")


def guard_cell(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would take for a formula. The table reader removes it."""
    return f"'{text}" if _FORMULA.match(text) and not is_number(text) else text


def unguard_cell(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def table_text(header: Sequence[str], rows: Iterable[Iterable[str | float]]) -> str:
    """As CSV, with all text guarded."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(guard_cell, header))
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: str | float) -> str | float:
    if isinstance(value, str):
        return guard_cell(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    return int(value) if value % 1 == 0 else value
