"""Writing to the terminal. Whatever users wrote is shown as text, and can never act as an escape code."""

import json
import os
import shutil
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TextIO

from rota._errors import visible
from rota._plain import to_plain

_GAP = "  "
_NARROWEST_LAST_COLUMN = 20
_WIDEST_PARAGRAPH = 110


class Style(StrEnum):
    PLAIN = ""
    BOLD = "1"
    DIM = "2"
    RED = "31"
    GREEN = "32"
    YELLOW = "33"
    CYAN = "36"


@dataclass(frozen=True, slots=True)
class Styled:
    text: str
    style: Style = Style.PLAIN


Cell = str | Styled


def note(message: str) -> None:
    """A message for the person, set apart from a job's own output."""
    print(_painted("rota:", Style.CYAN, sys.stderr), visible(message), file=sys.stderr, flush=True)


def complain(message: str) -> None:
    lines = "\n".join(map(visible, message.split("\n")))
    print(_painted("error:", Style.RED, sys.stderr), lines, file=sys.stderr, flush=True)


def print_line(text: str = "", style: Style = Style.PLAIN) -> None:
    print(_painted(visible(text), style, sys.stdout))


def print_paragraph(text: str, style: Style = Style.PLAIN) -> None:
    """Wrapped between words on a terminal. Anywhere else each line stays whole, for grep."""
    for line in text.split("\n"):
        for part in textwrap.wrap(visible(line), _width(), subsequent_indent="  ", break_on_hyphens=False):
            print_line(part, style)


def print_labelled(label: Styled, text: str) -> None:
    """Like a paragraph, but hanging from a label."""
    room = max(_width() - len(label.text), _NARROWEST_LAST_COLUMN)
    parts = textwrap.wrap(visible(text), room, break_on_hyphens=False, break_long_words=False)
    print(_painted(label.text, label.style, sys.stdout) + f"\n{' ' * len(label.text)}".join(parts), flush=True)


def print_json(data: Any) -> None:
    print(json.dumps(to_plain(data), indent=2))


def print_fields(fields: Sequence[tuple[str, Cell | None]]) -> None:
    """Labels and values in two columns. Fields with no value are left out."""
    print_table([], [(Styled(f"  {label}", Style.DIM), value) for label, value in fields if value])


def print_table(headings: Sequence[str], rows: Sequence[Sequence[Cell]], *, clip: bool = False) -> None:
    """A heading that starts with '>' is aligned right. `clip` cuts the last column to a terminal's width."""
    table = [[Styled(heading.lstrip(">"), Style.BOLD) for heading in headings]] if headings else []
    table += [[_visible_cell(cell) for cell in row] for row in rows]
    widths = [max(len(cell.text) for cell in column) for column in zip(*table, strict=True)]
    right = {column for column, heading in enumerate(headings) if heading.startswith(">")}
    if clip and sys.stdout.isatty():
        room = shutil.get_terminal_size().columns - sum(width + len(_GAP) for width in widths[:-1])
        widths[-1] = min(widths[-1], max(room, _NARROWEST_LAST_COLUMN))
    coloured = _takes_colour(sys.stdout)
    lines = []
    for row in table:
        cells = []
        for column, (cell, width) in enumerate(zip(row, widths, strict=True)):
            text = shortened(cell.text, width)
            padding = " " * (width - len(text))
            text = _paint(text, cell.style) if coloured else text
            cells.append(padding + text if column in right else text + padding)
        lines.append(_GAP.join(cells).rstrip())
    print("\n".join(lines))


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def discard_output(stream: TextIO) -> None:
    """For when nobody reads a stream any more, so that Python's last flush does not fail too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _width() -> int:
    return min(shutil.get_terminal_size().columns, _WIDEST_PARAGRAPH) if sys.stdout.isatty() else sys.maxsize


def _visible_cell(cell: Cell) -> Styled:
    return Styled(visible(cell)) if isinstance(cell, str) else Styled(visible(cell.text), cell.style)


def _takes_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _painted(text: str, style: Style, stream: TextIO) -> str:
    return _paint(text, style) if _takes_colour(stream) else text


def _paint(text: str, style: Style) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if style and text else text
