"""Jobs from a trace in the Standard Workload Format: 18 numbers a line, with -1 for what is unknown."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial

from rota._errors import InputError, quote
from rota._files.problems import Problems
from rota._files.table_layout import read_lines
from rota._files.times import LONGEST_TIME
from rota._files.values import parse_count, parse_integer, parse_number
from rota._import.clock import find_zone
from rota._import.job_readers.fields import Field, convert
from rota._import.past_jobs import PastJob, Source

_WIDTH = 18
_HEADER_ENTRY = re.compile(r";\s*(\w+)\s*:\s*(\S+)")
_STATES = {0: "failed", 1: "completed", 5: "cancelled"}
_PARTS_OF_A_RUN = (2, 3, 4)  # a line with the job's total comes before these


def _parse_time(text: str) -> float | None:
    seconds = parse_number(text, least=-LONGEST_TIME, most=LONGEST_TIME)
    return seconds if seconds >= 0 else None


def _parse_label(prefix: str, text: str) -> str:
    return "" if text == "-1" else f"{prefix}{parse_integer(text)}"


def read_swf(source: Source) -> Iterator[PastJob]:
    problems, whole = Problems(source.path), cache(parse_integer)
    fields = {
        "id": Field("1 (job)", 0, lambda text: str(parse_count(text))),
        "submit": Field("2 (submit)", 1, _parse_time),
        "wait": Field("3 (wait)", 2, _parse_time),
        "duration": Field("4 (run time)", 3, _parse_time),
        "allocated": Field("5 (processors)", 4, whole),
        "requested": Field("8 (requested processors)", 7, whole),
        "limit": Field("9 (requested time)", 8, _parse_time),
        "status": Field("11 (status)", 10, whole),
        "user": Field("12 (user)", 11, cache(partial(_parse_label, "user"))),
        "group": Field("13 (group)", 12, cache(partial(_parse_label, "group"))),
    }
    for line, row in convert(_rows(source, problems), fields, problems):
        if row["status"] in _PARTS_OF_A_RUN:
            source.findings.skip("parts of a job's run, which another line sums up", line, row["id"])
            continue
        submit, wait = row["submit"], row["wait"]
        yield PastJob(
            row["id"], line, submit, None if submit is None or wait is None else submit + wait, row["duration"],
            row["group"], row["user"], cpus=max(row["allocated"] if row["allocated"] > 0 else row["requested"], 0),
            limit=row["limit"], state=_STATES.get(row["status"], ""),
        )  # fmt: skip


def _rows(source: Source, problems: Problems) -> Iterator[tuple[int, list[str]]]:
    for line, text in enumerate(read_lines(source.path, on_progress=source.on_progress), 1):
        cells = text.split()
        if cells and cells[0].startswith((";", "#")):
            if entry := _HEADER_ENTRY.match(text.strip()):
                _note_header(source, entry[1], entry[2])
        elif len(cells) >= _WIDTH:
            yield line, cells
        elif cells:
            cause = f"has {len(cells)} of the {_WIDTH} numbers of the Standard Workload Format."
            problems.add(line, None, f"{quote(' '.join(cells))} {cause}")
            if problems.full:
                return


def _note_header(source: Source, key: str, value: str) -> None:
    with suppress(InputError):  # they are comments, which no tool checks
        if key == "UnixStartTime":
            source.origin = parse_number(value, least=1, most=LONGEST_TIME)
        elif key == "MaxProcs":
            source.processors = parse_count(value)
        elif key == "TimeZoneString" and not source.timezone:
            find_zone(value)
            source.timezone = value
