"""`sacct`: one line for each job, which describes its latest attempt."""

import math
import os
import re
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple

from rota._client.users import UsersClient
from rota._errors import InputError, quote
from rota._executors.steps.description import write_moment, write_span
from rota._model.units import DAY, HOUR, MINUTE
from rota._slurm.commands.choosing import FILTERS, chosen, look_up, parse_names
from rota._slurm.commands.flags import Flag, Given, check_no_words, read_flags
from rota._slurm.commands.rows import EVERY_STATE, PARTITION, Row, folded, parse_states

_FLAGS = (
    *FILTERS,
    Flag("allusers", "a", "", "Everyone's jobs. By default, your own."),
    Flag("jobs", "j", "IDS", "Only these jobs, arrays or tasks, whoever's and however old."),
    Flag("name", "", "NAMES", "Only jobs with these names."),
    Flag("state", "s", "STATES", "Only jobs that are now in these states."),
    Flag("starttime", "S", "TIME", "Only jobs that had not ended by then. By default, last midnight."),
    Flag("endtime", "E", "TIME", "Only jobs that had been submitted by then."),
    Flag("allocations", "X", "", "Rota lists no steps, so this changes nothing."),
    Flag("array", "", "", "Give each waiting task of an array a line of its own."),
    Flag("format", "o", "FIELDS", "Columns, like JobID,JobName%30,State."),
    Flag("brief", "b", "", "The columns JobID, State and ExitCode."),
    Flag("helpformat", "e", "", "List the fields."),
    Flag("noheader", "n", "", "Print no headings."),
    Flag("parsable", "p", "", "End each value with |."),
    Flag("parsable2", "P", "", "Put | between values."),
    Flag("delimiter", "", "TEXT", "Use this in place of |."),
)
_USUAL = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
_COLUMN = re.compile(r"([^%]*)(?:%(-?[0-9]{1,4}))?")
_FROM_NOW = re.compile(r"now(?:([+-][0-9]{1,9})(seconds?|minutes?|hours?|days?|weeks?)?)?")
_SECONDS_BY_INITIAL = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_DAYS_BY_WORD = {"today": 0, "midnight": 0, "yesterday": -1, "tomorrow": 1}


class _Field(NamedTuple):
    name: str
    width: int  # below 0, it is aligned left
    value: Callable[[Row], object]


def _resources(row: Row) -> str:
    memory = sum((role.memory or 0) * role.nodes for role in row.whole.roles) >> 20
    parts = {"cpu": row.cpus, "gres/gpu": row.job.gpus, "mem": memory and f"{memory}M", "node": row.job.nodes}
    return ",".join(f"{name}={amount}" for name, amount in parts.items() if amount)


def _limit(row: Row, write: Callable[[float], object]) -> object:
    return "UNLIMITED" if row.whole.time_limit is None else write(row.whole.time_limit)


_FIELDS = (
    _Field("JobID", -12, lambda row: row.id),
    _Field("JobIDRaw", -12, lambda row: row.job.id),
    _Field("JobName", 10, lambda row: row.job.name),
    _Field("User", 9, lambda row: row.job.user),
    _Field("Account", 10, lambda row: row.job.project),
    _Field("Partition", 10, lambda _: PARTITION),
    _Field("State", 10, lambda row: row.state),
    _Field("Reason", 22, lambda row: row.reason),
    _Field("ExitCode", 8, lambda row: row.exit_code),
    _Field("Restarts", 8, lambda row: row.restarts),
    _Field("Submit", 19, lambda row: write_moment(row.job.submitted_at, "")),
    _Field("Start", 19, lambda row: write_moment(row.start, "None" if row.end else "Unknown")),
    _Field("End", 19, lambda row: write_moment(row.end, "Unknown")),
    _Field("Elapsed", 10, lambda row: write_span(row.elapsed)),
    _Field("ElapsedRaw", 10, lambda row: row.elapsed),
    _Field("Timelimit", 10, lambda row: _limit(row, write_span)),
    _Field("TimelimitRaw", 12, lambda row: _limit(row, lambda seconds: math.ceil(seconds / MINUTE))),
    _Field("NodeList", 15, lambda row: row.node_list or "None assigned"),
    _Field("NNodes", 8, lambda row: row.job.nodes),
    _Field("NCPUS", 10, lambda row: row.cpus),
    _Field("ReqCPUS", 8, lambda row: row.cpus),
    _Field("AllocCPUS", 10, lambda row: 0 if row.start is None else row.cpus),
    _Field("ReqMem", 10, lambda row: f"{(row.whole.memory or 0) >> 20}M"),
    _Field("ReqTRES", 10, _resources),
    _Field("AllocTRES", 10, lambda row: "" if row.start is None else _resources(row)),
    _Field("WorkDir", 20, lambda row: row.folder),
)


def main(words: list[str]) -> int:
    given = read_flags("sacct [OPTIONS]", _FLAGS, words)
    check_no_words(given)
    if "helpformat" in given:
        print("\n".join(field.name for field in _FIELDS))
        return 0
    usual = "JobID,State,ExitCode" if "brief" in given else os.environ.get("SACCT_FORMAT") or _USUAL
    columns = [_column(written) for written in given.items("format") or usual.split(",")]
    states = parse_states(given.items("state")) or EVERY_STATE
    names = parse_names(given.values.get("jobs", ()))
    since = _moment(given.last("starttime")) or (0 if names or "starttime" in given else _midnight(0))
    until = _moment(given.last("endtime")) or math.inf
    with UsersClient() as client:
        named = look_up(client, names)[0] if names else None
        mine = not (names or "allusers" in given or "user" in given)
        rows: Iterable[Row] = [
            row
            for row in chosen(client, given, states, named, mine=mine)
            if (row.end or math.inf) >= since and row.job.submitted_at <= until
        ]
        if "noheader" not in given:
            print(_line(given, columns, [column.name for column in columns]))
            if not ("parsable" in given or "parsable2" in given):
                print(_line(given, columns, ["-" * abs(column.width) for column in columns]))
        for row in rows if "array" in given else folded(rows):
            print(_line(given, columns, [str(column.value(row)) for column in columns]))
    return 0


def _column(written: str) -> _Field:
    match = _COLUMN.fullmatch(written)
    name = match[1] if match else written
    # As in Slurm, the first field that begins so is meant.
    for field in _FIELDS:
        if match and name and field.name.lower().startswith(name.lower()):
            return field._replace(width=int(match[2] or 0) or field.width)
    raise InputError(f"Rota's stand-in has no field {quote(name)}. `sacct -e` lists those that it has.")


def _line(given: Given, columns: Sequence[_Field], texts: Sequence[str]) -> str:
    if "parsable" in given or "parsable2" in given:
        between = given.last("delimiter") or "|"
        return between.join(texts) + ("" if "parsable2" in given else between)
    cells = []
    for column, text in zip(columns, texts, strict=True):
        width = abs(column.width)
        fitted = text if len(text) <= width else f"{text[: width - 1]}+"
        cells.append(f"{fitted.ljust(width) if column.width < 0 else fitted.rjust(width)} ")
    return "".join(cells)


def _midnight(days_ahead: int) -> float:
    return datetime.combine(date.today() + timedelta(days_ahead), datetime.min.time()).timestamp()


def _moment(text: str | None) -> float | None:
    if text is None:
        return None
    if text.lower() in _DAYS_BY_WORD:
        return _midnight(_DAYS_BY_WORD[text.lower()])
    if match := _FROM_NOW.fullmatch(text.lower()):
        return time.time() + int(match[1] or 0) * _SECONDS_BY_INITIAL[(match[2] or "s")[0]]
    with suppress(ValueError, OverflowError, OSError):
        on_today = re.fullmatch(r"[0-9]{2}(:[0-9]{2}){1,2}", text)
        return datetime.fromisoformat(f"{date.today()}T{text}" if on_today else text).timestamp()
    raise InputError(f"{quote(text)} is not a time. Write it like 2027-03-01, 2027-03-01T09:00, 09:00 or now-7days.")
