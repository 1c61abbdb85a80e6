"""`squeue`."""

import os
import re
import time
from collections.abc import Callable
from typing import NamedTuple

from rota._client.users import UsersClient
from rota._errors import InputError, quote, suggest
from rota._executors.steps.description import write_moment, write_span
from rota._slurm.commands.choosing import FILTERS, chosen, invalid, look_up, parse_names
from rota._slurm.commands.flags import Flag, Given, check_no_words, read_flags
from rota._slurm.commands.rows import CODE_BY_STATE, LIVE_STATES, PARTITION, Row, folded, parse_states

_FLAGS = (
    *FILTERS,
    Flag("jobs", "j", "IDS", "Only these jobs, arrays or tasks."),
    Flag("name", "n", "NAMES", "Only jobs with these names."),
    Flag("states", "t", "STATES", "Only jobs in these states, or all. By default, those that have not ended."),
    Flag("all", "a", "", "Rota hides no jobs, so this changes nothing."),
    Flag("array", "r", "", "Give each waiting task of an array a line of its own."),
    Flag("noheader", "h", "", "Print no headings."),
    Flag("long", "l", "", "Show states in full, and time limits."),
    Flag("format", "o", "FORMAT", "Columns by letter, like '%.10i %j %T'."),
    Flag("Format", "O", "FIELDS", "Columns by name, like JobID:10,Name,State."),
)
_USUAL = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
_LONG = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
_BY_LETTER = re.compile(r"%(\.?)([0-9]{0,4})(.?)([^%]*)", re.DOTALL)
_BY_NAME = re.compile(r"([^:]*)(?::(\.?)([0-9]{0,4})(.*))?", re.DOTALL)
_NAMED_WIDTH = 20


class _Field(NamedTuple):
    name: str
    heading: str
    value: Callable[[Row], object]


class _Column(NamedTuple):
    field: _Field
    right: bool
    width: int  # 0 for as wide as its text
    suffix: str

    def fitted(self, text: str) -> str:
        if self.width:
            text = text[: self.width].rjust(self.width) if self.right else text[: self.width].ljust(self.width)
        return text + self.suffix


def _time(row: Row, less: int) -> str:
    limit = row.whole.time_limit
    return "UNLIMITED" if limit is None else write_span(max(0, limit - less), short=True)


def _end(row: Row) -> str:
    if row.end is None and row.start is not None and row.whole.time_limit is not None:
        return write_moment(row.start + row.whole.time_limit, "")
    return write_moment(row.end, "N/A")


def _gpus(row: Row) -> str:
    return f"gres/gpu:{-(-row.job.gpus // row.job.nodes)}" if row.job.gpus else "N/A"


_FIELDS = {
    "i": _Field("JobArrayID", "JOBID", lambda row: row.id),
    "A": _Field("JobID", "JOBID", lambda row: row.job.id),
    "F": _Field("ArrayJobID", "ARRAY_JOB_ID", lambda row: row.array_id),
    "K": _Field("ArrayTaskID", "ARRAY_TASK_ID", lambda row: row.index),
    "j": _Field("Name", "NAME", lambda row: row.job.name),
    "u": _Field("UserName", "USER", lambda row: row.job.user),
    "a": _Field("Account", "ACCOUNT", lambda row: row.job.project),
    "P": _Field("Partition", "PARTITION", lambda _: PARTITION),
    "q": _Field("QOS", "QOS", lambda row: "funded" if row.job.min_runtime else "free"),
    "t": _Field("StateCompact", "ST", lambda row: CODE_BY_STATE[row.state]),
    "T": _Field("State", "STATE", lambda row: row.state),
    "r": _Field("Reason", "REASON", lambda row: row.reason),
    "R": _Field("ReasonList", "NODELIST(REASON)", lambda row: row.node_list or f"({row.reason})"),
    "N": _Field("NodeList", "NODELIST", lambda row: row.node_list),
    "D": _Field("NumNodes", "NODES", lambda row: row.job.nodes),
    "C": _Field("NumCPUs", "CPUS", lambda row: row.cpus),
    "m": _Field("MinMemory", "MIN_MEMORY", lambda row: f"{(row.whole.memory or 0) >> 20}M"),
    "b": _Field("tres-per-node", "TRES_PER_NODE", _gpus),
    "M": _Field("TimeUsed", "TIME", lambda row: write_span(row.elapsed, short=True)),
    "l": _Field("TimeLimit", "TIME_LIMIT", lambda row: _time(row, 0)),
    "L": _Field("TimeLeft", "TIME_LEFT", lambda row: _time(row, row.elapsed)),
    "V": _Field("SubmitTime", "SUBMIT_TIME", lambda row: write_moment(row.job.submitted_at, "")),
    "S": _Field("StartTime", "START_TIME", lambda row: write_moment(row.start, "N/A")),
    "e": _Field("EndTime", "END_TIME", _end),
    "E": _Field("Dependency", "DEPENDENCY", lambda row: row.whole.dependency or "(null)"),
    "Z": _Field("WorkDir", "WORK_DIR", lambda row: row.folder),
}


def main(words: list[str]) -> int:
    given = read_flags("squeue [OPTIONS]", _FLAGS, words)
    check_no_words(given)
    prefix, columns = _columns(given)
    states = parse_states(given.items("states")) or LIVE_STATES
    names = parse_names(given.values.get("jobs", ()))
    with UsersClient() as client:
        named, unknown = look_up(client, names)
        if unknown and not named:
            raise invalid(unknown)
        rows = sorted(chosen(client, given, states, named if names else None), key=lambda row: row.state != "PENDING")
        if "noheader" not in given:
            if "long" in given:
                print(time.ctime())  # scripts count on this line when they skip the headings
            print(prefix + "".join(column.fitted(column.field.heading) for column in columns))
        for row in rows if "array" in given else folded(rows):
            print(prefix + "".join(column.fitted(str(column.field.value(row))) for column in columns))
    return 0


def _columns(given: Given) -> tuple[str, list[_Column]]:
    """With the text that comes before the first."""
    if "Format" in given:
        return "", [_by_name(written) for written in given.items("Format")]
    text = given.last("format") or (_LONG if "long" in given else os.environ.get("SQUEUE_FORMAT") or _USUAL)
    columns = []
    for right, width, letter, suffix in _BY_LETTER.findall(text):
        if letter not in _FIELDS:
            known = " ".join(f"%{each}" for each in _FIELDS)
            raise InputError(f"Rota's stand-in has no column {f'%{letter}'!r}. It has {known}.")
        columns.append(_Column(_FIELDS[letter], bool(right), int(width or 0), suffix))
    return text.partition("%")[0], columns


def _by_name(written: str) -> _Column:
    match = _BY_NAME.fullmatch(written)
    assert match
    name, right, width, suffix = match.groups()
    for field in _FIELDS.values():
        if field.name.lower() == name.lower():
            return _Column(field, bool(right), _NAMED_WIDTH if width is None else int(width or 0), suffix or "")
    hint = suggest(name, (field.name for field in _FIELDS.values()))
    raise InputError(f"Rota's stand-in has no column {quote(name)}. {hint}")
