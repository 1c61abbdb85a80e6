"""A log of nodes' faults: a table or JSON, with a record for each fault or for each start and end of one."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Any

from rota._errors import InputError, quote
from rota._files.host_ranges import expand_hosts
from rota._files.times import Timeline, parse_seconds
from rota._files.values import is_number, parse_number
from rota._import.clock import EARLIEST_UNIX_TIME
from rota._import.findings import Findings
from rota._import.listing import Listing, Row, heading_key, json_in, read_listing
from rota._import.site_readers.conf_lines import text_lines
from rota._import.site_readers.topology import NODE_HEADINGS
from rota._model.scenario import Fault, FaultKind
from rota._model.units import DAY, HOUR, MINUTE, NEVER

MOST_FAULTS = 1_000_000
SECONDS_IN_UNIT = {"ms": 0.001, "s": 1.0, "m": MINUTE, "h": HOUR, "d": DAY}

_LATEST = 1e11
_MOST_KEYS = 200
_SPELLINGS = {
    "node": NODE_HEADINGS,
    "from": ("from", "start", "TimeStart", "start_time", "started", "begin", "since", "down_at", "failed_at"),
    "until": ("until", "end", "TimeEnd", "end_time", "ended", "to", "up_at", "repaired_at", "resolved_at"),
    "duration": ("duration", "downtime"),
    "kind": ("kind", "state", "status"),
    "time": ("event_time", "timestamp", "time", "date"),
    "event": ("event_type", "event"),
    "cause": ("fault_type", "fault_id"),
    "cluster": ("cluster",),
}
_ADVICE = "A log needs the columns node, from and until; or else node, time and event."
_OPEN = ("", "unknown", "none", "null", "n/a", "na", "-")
_STARTS = frozenset(("start", "begin", "down", "fail", "failed", "failure", "fault", "drain", "drained", "maintenance"))
_ENDS = frozenset(("end", "up", "resume", "resumed", "recover", "recovered", "repaired", "resolved", "idle"))
_ZONED = re.compile(r"T.*[Z+-]")
# Slurm joins a state and its flags, as in IDLE+DRAIN, and shortens some.
_KIND_BY_WORD = {
    **dict.fromkeys(("down", "fail", "failed", "failure", "inval", "error"), FaultKind.DOWN),
    **dict.fromkeys(("drain", "drained", "draining", "drng", "failing", "failg"), FaultKind.DRAIN),
    **dict.fromkeys(("maint", "maintenance"), FaultKind.MAINTENANCE),
    "sick": FaultKind.SICK,
}
_NO_FAULT = frozenset(
    ("idle", "future", "futr", "power", "powered", "powering", "cloud", "alloc", "allocated", "mixed")
)


class TimeBase(StrEnum):
    SCENARIO = "scenario"  # seconds from its start
    UNIX = "unix"
    LOCAL = "local"  # dates without a zone, counted as if they were in UTC


@dataclass(frozen=True, slots=True)
class FaultLog:
    faults: list[Fault]  # in the log's order; `until` is NEVER for one that had not ended
    base: TimeBase


def read_fault_log(path: Path, findings: Findings, unit: float | None = None) -> FaultLog:
    """`unit` is the seconds in one of a time that is a bare number."""
    lines = text_lines(path)
    data = json_in(path, lines)
    listing = read_listing(path, lines, _SPELLINGS, _ADVICE) if data is None else _as_listing(path, data)
    has_spans = "from" in listing and ("until" in listing or "duration" in listing)
    if "node" not in listing or not (has_spans or ("time" in listing and ("event" in listing or "kind" in listing))):
        raise InputError(f"{path} lacks a column. {_ADVICE}")
    if len(clusters := {listing.text(row, "cluster") for row in listing.rows} - {""}) > 1:
        findings.assume(f"The events of all {len(clusters)} clusters in the file are this one's, if it has the node.")
    if unit is None and {"nodeid", "eventtime", "eventtype", "faulttype"} <= set(map(heading_key, listing.headings)):
        findings.assume("Times are in days, as the file is laid out like the InfiniteHBD trace.", "--time-unit")
        unit = DAY
    listing.drop_total("node", findings)
    times = _Times(unit, findings)
    faults = list(islice((_spans if has_spans else _paired_events)(listing, times, findings), MOST_FAULTS + 1))
    if len(faults) > MOST_FAULTS:
        raise InputError(f"{path} has more faults than the limit of {MOST_FAULTS:,}.")
    listing.problems.raise_any()
    if unit is None and (date := times.numbers.spreadsheet_date):
        raise InputError(
            f"{path}: times such as {date} look like a spreadsheet's dates, saved as numbers. "
            "Format them as dates or, if they are seconds, add --time-unit s."
        )
    return FaultLog(faults, times.base or TimeBase.SCENARIO)


class _Times:
    def __init__(self, unit: float | None, findings: Findings) -> None:
        self.base: TimeBase | None = None
        self.numbers = Timeline()  # sees those that are bare numbers
        self._unit, self._findings = unit, findings

    def moment(self, text: str) -> float:
        timeline = Timeline()
        seconds = self._number(text) if is_number(text) else timeline.parse(text)
        if timeline.dated:
            base = TimeBase.UNIX if _ZONED.search(text) else TimeBase.LOCAL
        else:
            base = TimeBase.UNIX if seconds >= EARLIEST_UNIX_TIME else TimeBase.SCENARIO
        if not 0 <= seconds < _LATEST:
            raise InputError(f"{quote(text)} is too far from now. If it is in milliseconds, add --time-unit ms.")
        if base is TimeBase.SCENARIO and self._unit is None:
            self.numbers.parse(text)
        if self.base not in (None, base):
            raise InputError(f"{quote(text)} is not in the form of the times before it. Write all in one form.")
        self.base = base
        return seconds

    def length(self, text: str) -> float:
        return min(self._number(text), _LATEST) if is_number(text) else parse_seconds(text)

    def _number(self, text: str) -> float:
        if self._unit is None:
            self._findings.assume("Times that are bare numbers are in seconds.", "--time-unit")
        return round(parse_number(text, most=10**18) * (self._unit or 1), 3)


def _spans(listing: Listing, times: _Times, findings: Findings) -> Iterator[Fault]:
    for row in listing.rows:
        if not listing.text(row, "node"):
            findings.skip("events of no node, such as those of the whole cluster", row.line)
            continue
        kind = _kind(listing, row, findings)
        nodes, start = listing.value(row, "node", expand_hosts), _moment(listing, row, "from", times)
        until: float | None = NEVER
        if listing.text(row, "until").lower() not in _OPEN:
            until = _moment(listing, row, "until", times)
        elif "until" not in listing and listing.text(row, "duration").lower() not in _OPEN:
            length = listing.value(row, "duration", times.length, numeric=True)
            until = None if length is None or start is None else start + length
        if kind and nodes and start is not None and until is not None:
            if until < start:
                findings.skip("faults that end before they begin", row.line, nodes[0])
            else:
                yield from (Fault(node, start, until, kind) for node in nodes)


def _paired_events(listing: Listing, times: _Times, findings: Findings) -> Iterator[Fault]:
    """With causes, an end closes the oldest fault of its cause. Without, it closes all of the node's."""
    column = "event" if "event" in listing else "kind"
    events = []
    for row in listing.rows:
        words = _words(listing.text(row, column))
        if not words & (_STARTS | _ENDS):
            listing.refuse(
                row, column, f"{quote(listing.text(row, column))} is none of start, end, down, drain and up."
            )
        if not listing.text(row, "node"):
            listing.refuse(row, "node", "a value is needed.")
        if (time := _moment(listing, row, "time", times)) is not None:
            is_end = bool(words & _ENDS) and "drain" not in words
            events += [(time, node, is_end, row) for node in listing.value(row, "node", expand_hosts) or ()]
        if len(events) > 2 * MOST_FAULTS:
            raise InputError(f"{listing.path} has more faults than the limit of {MOST_FAULTS:,}.")
    faults: list[Fault] = []
    unended: dict[tuple[str, str], deque[int]] = defaultdict(deque)  # places in `faults`, by node and cause
    for time, node, is_end, row in sorted(events, key=lambda event: event[0]):
        under_way = unended[node, listing.text(row, "cause")]
        if not is_end:
            words = _words(f"{listing.text(row, 'event')} {listing.text(row, 'kind')}")
            under_way.append(len(faults))
            faults.append(Fault(node, time, NEVER, _named_kind(words) or _unnamed_kind(findings)))
        elif not under_way:
            findings.skip("ends of faults that began before the log", row.line, node)
        else:
            for _ in range(1 if "cause" in listing else len(under_way)):
                place = under_way.popleft()
                faults[place] = replace(faults[place], until=time)
    yield from faults


def _moment(listing: Listing, row: Row, column: str, times: _Times) -> float | None:
    if not listing.text(row, column):
        listing.refuse(row, column, "a value is needed.")
    return listing.value(row, column, times.moment, numeric=True)


def _kind(listing: Listing, row: Row, findings: Findings) -> FaultKind | None:
    text = listing.text(row, "kind")
    words = _words(re.sub(r"(?i)power\w*?_down|down~", "power", text))  # which is no fault, unlike DOWN
    if kind := _named_kind(words):
        return kind
    if words & _NO_FAULT:
        findings.skip("events that are no fault, such as saving power", row.line, listing.text(row, "node"))
        return None
    return _unnamed_kind(findings)


def _named_kind(words: set[str]) -> FaultKind | None:
    return next((kind for word, kind in _KIND_BY_WORD.items() if word in words), None)


def _unnamed_kind(findings: Findings) -> FaultKind:
    findings.assume("A fault that is not called a drain or maintenance takes its node down at once.", "a column kind")
    return FaultKind.DOWN


def _words(text: str) -> set[str]:
    return set(re.findall("[a-z]+", text.lower()))


def _as_listing(path: Path, data: Any) -> Listing:
    if isinstance(data, dict):
        lists = [value for value in data.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
        data = lists[0] if len(lists) == 1 else [data]
    if not all(isinstance(record, dict) for record in data):
        raise InputError(f"{path} is not a list of records, each with a node and its times.")
    keys = list(dict.fromkeys(key for record in data for key in record))
    if len(keys) > _MOST_KEYS:
        raise InputError(f"{path} has more different keys than the limit of {_MOST_KEYS}.")
    rows = [Row(None, [_as_text(record.get(key)) for key in keys], number) for number, record in enumerate(data, 1)]
    return Listing(path, keys, rows, _SPELLINGS, ",")


def _as_text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return ",".join(value)
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, sort_keys=True)
