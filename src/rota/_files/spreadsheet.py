"""Keeping users' text from running as a formula when a CSV file is opened in a spreadsheet."""

import re

from rota._files.values import is_number

# Text that already has apostrophes before a formula gets one more, so that removing one is always right.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")


def guard_cell(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would take for a formula. The table reader removes it."""
    return f"'{text}" if _FORMULA.match(text) and not is_number(text) else text


def unguard_cell(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
