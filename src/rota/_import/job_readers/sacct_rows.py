"""Splitting sacct's text into records. It quotes nothing, so a job's name may hold the delimiter or a line break."""

import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain, groupby, islice
from pathlib import Path

from rota._errors import InputError
from rota._files.table_layout import LAST_HEADER_LINE, split_row
from rota._import.findings import Findings
from rota._import.job_readers.slurm_jobs import COMMAND
from rota._import.listing import heading_key

Row = tuple[int, Sequence[str]]

_MOST_LINES_IN_RECORD = 500
_MOST_STARTS_TRIED = 4
_DELIMITER = re.compile(r"(?<=\w)\W{1,12}(?=\w)")
_RULE = re.compile(r"-+(?: -+)* *")
_FREE_TEXT = (
    *("jobname", "comment", "admincomment", "systemcomment", "constraints", "submitline", "workdir", "extra"),
    *("container", "wckey", "licenses", "stdin", "stdout", "stderr"),
)
_LISTS = re.compile(r".*tres.*|.*gres|nodelist|flags|partition")  # which have commas in them
_SHAPE_BY_COLUMNS = {  # loose enough for a file that has been through a spreadsheet
    r"[0-9]+(?:[_+.]\S*)?": "jobid jobidraw",
    r"[A-Za-z_+]+(?: by \S+)?": "state",
    r"Unknown|None|(?=.*[0-9][-/.:][0-9])[\w ,./:+-]+|[0-9]{9,13}|0": "submit eligible start end",
    r"[0-9:.,-]+|INVALID": "elapsed cputime",
    r"[0-9:.,-]*|UNLIMITED|Partition_Limit|INVALID": "suspended timelimit timelimitraw totalcpu",
    r"[0-9.,]+K?": "elapsedraw nnodes allocnodes ncpus alloccpus",
    r"[0-9.,]*K?": "reqnodes reqcpus uid gid priority",
    r"(?:[0-9]+:[0-9]+)?": "exitcode derivedexitcode",
    r"(?:[\w/:.-]+=\S*)?": "alloctres reqtres",
}
_SHAPES = {name: re.compile(shape) for shape, names in _SHAPE_BY_COLUMNS.items() for name in names.split()}


class SacctText:
    """The names of its columns, and then its rows."""

    def __init__(self, path: Path, lines: Iterator[str], known: Collection[str], findings: Findings) -> None:
        self._path, self._findings = path, findings
        top = list(islice(lines, LAST_HEADER_LINE))
        self.header_line, self.delimiter, self.names = _find_header(path, top, known)
        self.keys = [heading_key(name) for name in self.names]
        self._header = top[self.header_line - 1].rstrip("\n")
        below = top[self.header_line :]
        self._rule = below[0].rstrip("\n") if below and _RULE.fullmatch(below[0].rstrip("\n")) else ""
        self.fixed_width = bool(self._rule)
        self._lines = enumerate(chain(below, lines), self.header_line + 1)

    def rows(self, needed: Collection[int]) -> Iterator[Row]:
        """Only the cells at `needed` are sure to be whole."""
        if self.fixed_width:
            return self._fixed_rows()
        return self._parsable_rows(_Splitter(self.keys, self.delimiter, needed))

    def _fixed_rows(self) -> Iterator[Row]:
        spans = [slice(*dashes.span()) for dashes in re.finditer("-+", self._rule)]
        for line, text in self._lines:
            if text.strip() and text.rstrip("\n") not in (self._header, self._rule):
                yield line, [text[span].strip() for span in spans]

    def _parsable_rows(self, splitter: "_Splitter") -> Iterator[Row]:
        waiting: list[tuple[int, str]] = []  # lines that are no record yet
        for line, text in self._lines:
            text = text.rstrip("\n")
            if cells := splitter.split(text):
                if waiting:
                    yield from self._leftovers(waiting, splitter)
                yield line, cells
                continue
            if text == self._header or not (waiting or splitter.holds_data(text)):
                continue
            if self._is_other_header(text):
                raise InputError(f"{self._path}, line {line}: this header differs from the first. Use one format.")
            waiting.append((line, text))
            if self.delimiter in text and (found := splitter.join(waiting)):
                first, cells = found
                start = waiting[first][0]
                del waiting[first:]
                yield from self._leftovers(waiting, splitter)
                yield start, cells
            elif len(waiting) > _MOST_LINES_IN_RECORD:
                if all(self.delimiter in text and not splitter.is_as_wide(text) for _, text in waiting):
                    raise InputError(
                        f"{self._path}, line {waiting[0][0]}: the lines from here do not have the header's "
                        f"{len(self.keys)} columns. Were outputs with different formats joined?"
                    )
                yield from self._leftovers(waiting, splitter)
        yield from self._leftovers(waiting, splitter)

    def _is_other_header(self, text: str) -> bool:
        keys = {heading_key(cell) for cell in text.split(self.delimiter)} if "ob" in text else set()
        return bool(keys & {"jobid", "jobidraw"}) and len(keys.intersection(self.keys)) > 2

    def _leftovers(self, waiting: list[tuple[int, str]], splitter: "_Splitter") -> Iterator[Row]:
        for line, text in waiting:
            cells = splitter.cut(text)
            if len(cells) == len(self.keys) and splitter.holds_data(text):
                yield line, cells  # a record with a wrong value, which its parser will name
            elif not splitter.holds_data(text):
                continue
            elif splitter.text_at_edge and len(cells) < len(self.keys) and not splitter.begins_record(cells):
                self._findings.skip("lines that continue a name, comment or command", line)
            else:
                self._findings.skip("lines that are cut short, or cannot be split into the header's columns", line)
        waiting.clear()


class _Splitter:
    """Finds a record's columns by the shapes of their values. Extra delimiters can only be in free text."""

    def __init__(self, keys: Sequence[str], delimiter: str, needed: Collection[int]) -> None:
        self._delimiter, self._width, self._needed = delimiter, len(keys), needed
        free = [key in _FREE_TEXT or (delimiter == "," and bool(_LISTS.fullmatch(key))) for key in keys]
        self._free = [at for at, is_free in enumerate(free) if is_free]
        self._checks: list[tuple[int, Callable[[str], object]]] = [
            (at, _SHAPES[key].fullmatch) for at, key in enumerate(keys) if key in _SHAPES
        ]
        # The right number of cells proves little if free text may have shifted some of them.
        shifted = any(free[:-1])
        self._line_checks = [(at, check) for at, check in self._checks if shifted or keys[at].startswith("jobid")]
        # The columns from one of free text up to the next move together.
        self._starts = [0, *(at + 1 for at in self._free)]
        by_block = groupby(self._checks, lambda check: bisect_left(self._free, check[0]))
        self._blocks = {block: list(checks) for block, checks in by_block}
        self.text_at_edge = free[0] or free[-1] or (len(keys) > 1 and free[-2] and not keys[-1])

    def cut(self, text: str) -> list[str]:
        if '"' in text and len(self._delimiter) == 1 and not text.count('"') % 2:  # a spreadsheet may have saved it
            cells = split_row(text, self._delimiter)
            if len(cells) == self._width and self._looks_right(cells):
                return cells
        return text.split(self._delimiter)

    def is_as_wide(self, text: str) -> bool:
        return len(self.cut(text)) == self._width

    def holds_data(self, text: str) -> bool:
        return bool(text.replace(self._delimiter, "").strip(' "\t')) and not text.startswith("#")

    def begins_record(self, cells: Sequence[str]) -> bool:
        checks = [check(cells[at].strip()) for at, check in self._blocks.get(0, ()) if at < len(cells)]
        return len(cells) > 1 and bool(checks) and all(checks)

    def split(self, text: str) -> list[str] | None:
        cells = self.cut(text)
        if len(cells) == self._width:
            return cells if self._looks_right(cells) else None
        if len(cells) < self._width or not self._free:
            return None
        blocks = range(len(self._starts))
        extra = len(cells) - self._width
        early, late = (
            self._align(cells, blocks, range(extra + 1)),
            self._align(cells, blocks[::-1], range(extra, -1, -1)),
        )
        if early and late and all(early[at] == late[at] or at in self._free for at in self._needed):
            return early
        return None

    def join(self, lines: Sequence[tuple[int, str]]) -> tuple[int, list[str]] | None:
        """The record that ends with the last of these lines, and the index of its first."""
        starts = (at for at, (_, text) in enumerate(lines[:-1]) if self._delimiter in text)
        for first in islice(starts, _MOST_STARTS_TRIED if self._free else 0):
            cells = self.split("\n".join(text for _, text in lines[first:]))
            if cells and all("\n" not in cell or at in self._free for at, cell in enumerate(cells)):
                return first, cells
        return None

    def _looks_right(self, cells: Sequence[str]) -> bool:
        return all(check(cells[at].strip()) for at, check in self._line_checks)

    def _align(self, cells: list[str], blocks: range, shifts: range) -> list[str] | None:
        """Move each block, in the order given, by the first of the remaining shifts at which its values look right."""
        extra, last = len(cells) - self._width, len(self._starts) - 1
        shift_by_block = {}
        for block in blocks:
            options = [0] if block == 0 else [extra] if block == last else shifts
            checks = self._blocks.get(block, ())
            fitting = (by for by in options if all(check(cells[at + by].strip()) for at, check in checks))
            if (shift := next(fitting, None)) is None:
                return None
            shift_by_block[block] = shift
            shifts = shifts[shifts.index(shift) :]
        aligned: list[str] = []
        for block, start in enumerate(self._starts):
            shift = shift_by_block[block]
            if block == last:
                return aligned + cells[start + shift :]
            free = self._free[block]
            aligned += cells[start + shift : free + shift]
            aligned.append(self._delimiter.join(cells[free + shift : free + shift_by_block[block + 1] + 1]))
        return None


def _find_header(path: Path, top: Sequence[str], known: Collection[str]) -> tuple[int, str, list[str]]:
    for line, text in enumerate(top, 1):
        text = text.rstrip("\n")
        if line < len(top) and _RULE.fullmatch(rule := top[line].rstrip("\n")):
            options = [(" ", [text[slice(*dashes.span())].strip() for dashes in re.finditer("-+", rule)])]
        else:
            bare = text.replace('"', "")
            marks = dict.fromkeys(mark.strip(" ") for mark in _DELIMITER.findall(bare[:2000]))
            options = [(mark, [cell.strip() for cell in bare.split(mark)]) for mark in marks if mark]
        for delimiter, names in sorted(options, key=lambda option: -len(option[1])):
            keys = set(map(heading_key, names))
            if keys & {"jobid", "jobidraw"} and len(keys.intersection(known)) > 1:
                return line, delimiter, names
    cause = "is empty" if not any(map(str.strip, top)) else "has no header that names JobID and the other fields"
    raise InputError(f"{path} {cause}. Make it with: {COMMAND}")
