"""Reading the output of nccl-tests: several runs to a file, any of them abridged, interrupted or cut short."""

import math
import re
from dataclasses import dataclass, field

from rota._errors import InputError
from rota._sizing.pilot import nccl_lines
from rota._sizing.pilot.nccl_lines import Columns, DebugLog, RankLine, RowText
from rota._sizing.pilot.nccl_runs import Collective, NcclRun, Row, Timing

_OPENING = re.compile(r"#\s*(?:nThread|Using devices|Collective test starting|[nrm]ccl-tests version)")
_PROGRAM = re.compile(rf"(?<![a-z_])({'|'.join(Collective)})v?_(?:perf|test)")
_VERDICT = re.compile(r"Out of bounds values\s*:\s*(\d{1,15})")
_AVERAGE = re.compile(r"Avg bus bandwidth\s*:\s*\d")
_ROUNDING = 0.005  # bandwidths are printed to two places, or to one from 1,000
_MOST_RANKS_UNCERTAIN = 0.05


@dataclass(slots=True)
class _Draft:
    line: int = 0
    program: Collective | None = None
    listed: dict[int, RankLine] = field(default_factory=dict)
    columns: Columns | None = None
    rows: list[RowText] = field(default_factory=list)
    debug: DebugLog = field(default_factory=DebugLog)
    errors: int | None = None
    has_average: bool = False  # its figure is over all sizes, so no measure of a link
    opened: bool = False

    @property
    def ended(self) -> bool:
        return self.errors is not None or self.has_average


def is_nccl_output(text: str) -> bool:
    return any(
        _OPENING.search(line) or nccl_lines.header(line) or nccl_lines.row_start(line) for line in text.split("\n")
    )


def parse_nccl_output(text: str, source: str) -> tuple[list[NcclRun], list[str]]:
    """The runs that have results, and the places of those that have none."""
    runs, empty = [], []
    for draft in _drafts(text):
        place = f"{source}, line {draft.line}"
        if run := _finish(draft, place):
            runs.append(run)
        elif draft.opened or draft.columns or draft.rows:
            empty.append(place)
    if not runs:
        failure = re.search(r"(?:[NRM]CCL WARN|Test (?:NCCL|CUDA|HIP) failure).{0,160}", text)
        cause = f"The test reported: {failure[0].strip()}" if failure else "The test may have hung or been cut short."
        raise InputError(f"{source} is from nccl-tests, but has no whole row of results. {cause}")
    return runs, empty


def _drafts(text: str) -> list[_Draft]:
    drafts = [_Draft()]
    for number, line in enumerate(text.split("\n"), 1):
        own, host, message = nccl_lines.split_debug(nccl_lines.untagged(line))
        if _begins_another(drafts[-1], own, message):
            drafts.append(_Draft())
        draft = drafts[-1]
        if message or "CCL version" in own:
            draft.debug.take(host, message or own)
        if _take(draft, own) and not draft.line:
            draft.line = number
    return drafts


def _begins_another(draft: _Draft, own: str, message: str) -> bool:
    if _OPENING.search(own) or nccl_lines.rank_line(own):
        return bool(draft.columns or draft.rows or (draft.listed and _OPENING.search(own)))
    if nccl_lines.header(own):
        return bool(draft.rows)
    if _PROGRAM.search(own):  # a command line, or a line of the script that ran it
        return bool(draft.rows) and "concluded" not in own
    return draft.ended and bool(nccl_lines.row_start(own) or "Init START" in message or "Bootstrap" in message)


def _take(draft: _Draft, text: str) -> bool:
    """Note what a line says. True if it is part of the run's report."""
    if found := _PROGRAM.search(text):
        draft.program = Collective(found[1])
    if _OPENING.search(text):
        draft.opened = True
    elif rank := nccl_lines.rank_line(text):
        draft.listed[rank.rank] = rank
    elif columns := nccl_lines.header(text):
        draft.columns = columns
    elif row := nccl_lines.row_start(text):
        draft.rows.append(row)
    elif found := _VERDICT.search(text):
        draft.errors = int(found[1])
    elif _AVERAGE.search(text):
        draft.has_average = True
    elif draft.rows and not draft.ended and (rest := nccl_lines.row_rest(text)):
        draft.rows[-1].words += rest
    else:
        return False
    return True


def _finish(draft: _Draft, place: str) -> NcclRun | None:
    rows = [row for text in draft.rows if (row := _row(text, draft.columns))]
    if not rows:
        return None
    notes = []
    if unread := len(draft.rows) - len(rows):
        notes.append(f"{unread} of its {len(draft.rows)} rows could not be read: cut short, or mixed with other text.")
    groups = len({rank.group for rank in draft.listed.values()}) or 1
    listed = _first_group(draft) if groups > 1 else list(draft.listed.values())
    ranks = draft.debug.ranks or (len(listed) if groups > 1 else max(draft.listed, default=-1) + 1) or None
    collective = draft.program or _infer_collective(draft, rows, ranks)
    if collective and (implied := _implied_ranks(rows, collective)):
        if ranks is None or (not draft.debug.ranks and implied.start > ranks):  # the list's end was cut off
            ranks = implied[len(implied) // 2]
            span = f"{implied[0]} to {implied[-1]}" if len(implied) > 1 else ranks
            notes.append(f"Not all ranks are listed. The ratio of busbw to algbw gives {span}.")
        elif ranks not in implied:
            notes.append(f"It has {ranks} ranks, but its ratio of busbw to algbw is that of {implied[0]}.")
    counted_wrong = any((t.wrong or 0) >= 1 for row in rows for t in (row.out_of_place, row.in_place) if t)
    return NcclRun(
        place=place,
        collective=collective,
        ranks=ranks,
        nodes=_nodes(listed, draft.debug, ranks),
        hosts=tuple(sorted({rank.host for rank in listed} or set(draft.debug.host_by_rank.values()))),
        gpu=next((rank.gpu for rank in listed if rank.gpu), None),
        groups=groups,
        transports=tuple(sorted(draft.debug.transports)),
        network=draft.debug.network,
        gpu_direct=draft.debug.gpu_direct,
        settings=draft.debug.settings,
        version=draft.debug.version,
        rows=tuple(rows),
        finished=draft.ended,
        wrong_results=bool(draft.errors) or counted_wrong,
        notes=tuple(notes),
    )


def _first_group(draft: _Draft) -> list[RankLine]:
    first = draft.listed[min(draft.listed)].group
    return [rank for rank in draft.listed.values() if rank.group == first]


def _has_root(text: RowText, columns: Columns | None) -> bool:
    figures = text.figures
    return figures[:1] == ["-1"] or (columns.root if columns else len(figures) % 2 == 1)


def _row(text: RowText, columns: Columns | None) -> Row | None:
    figures = text.figures[_has_root(text, columns) :]
    columns = columns or Columns(root=False, width=4, seconds_per_unit=1e-6, cpu_time=False)
    first, second = (_timing(text.size, figures[at : at + columns.width], columns) for at in (0, columns.width))
    return Row(text.size, first, second) if first else None


def _timing(size: int, figures: list[str], columns: Columns) -> Timing | None:
    if len(figures) < max(columns.width, 3) or "N/A" in figures[:3]:
        return None
    time, algbw, busbw = map(float, figures[:3])
    seconds = size / algbw / 1e9 if columns.cpu_time and algbw >= 1 else time * columns.seconds_per_unit
    if not (1e-9 < seconds < 1e6 and 0 <= busbw <= 2 * algbw + 1 < 1e6):
        return None
    worked_out = size / seconds / 1e9
    if not columns.cpu_time and not 0.45 * worked_out - 0.02 <= algbw <= 1.1 * worked_out + 0.02:
        return None  # the columns have slipped. Hypercube alone reports less than size over time, down to half
    wrong = figures[3] if len(figures) > 3 else "N/A"
    return Timing(seconds, algbw, busbw, None if wrong == "N/A" else float(wrong))


def _infer_collective(draft: _Draft, rows: list[Row], ranks: int | None) -> Collective | None:
    """Older versions do not name the collective, but the columns and the bandwidths' ratio give it away."""
    fastest = max(rows, key=lambda row: row.best.algbw)
    if fastest.best.algbw < 0.5 or not fastest.best.busbw:
        return None
    ratio = fastest.best.busbw / fastest.best.algbw
    first = draft.rows[0]
    rooted = _has_root(first, draft.columns) and first.figures[:1] != ["-1"]
    if ratio > 1.1:
        return Collective.ALL_REDUCE
    if fastest.best.busbw == fastest.best.algbw:
        if rooted:
            return Collective.REDUCE if first.reduces else Collective.BROADCAST
        return Collective.ALL_REDUCE if first.reduces and ranks in (2, None) else Collective.SEND_RECEIVE
    if rooted:
        return None  # gather and scatter print alike
    if first.reduces:
        return Collective.REDUCE_SCATTER
    unchecked_in_place = fastest.out_of_place.wrong is not None and fastest.in_place and fastest.in_place.wrong is None
    return Collective.ALL_TO_ALL if unchecked_in_place else Collective.ALL_GATHER


def _implied_ranks(rows: list[Row], collective: Collective) -> range | None:
    """The counts that agree with every row's ratio of busbw to algbw, if they are few."""
    if not collective.passes:
        return None
    least, most = 0.0, 1.0  # of (n - 1) / n
    for timing in (t for row in rows for t in (row.out_of_place, row.in_place) if t and t.algbw >= 0.5):
        slack = _ROUNDING * (10.01 if max(timing.algbw, timing.busbw) >= 1000 else 1.001)
        least = max(least, (timing.busbw - slack) / (timing.algbw + slack) / collective.passes)
        most = min(most, (timing.busbw + slack) / (timing.algbw - slack) / collective.passes)
    if not least <= most < 1:
        return None
    counts = range(math.ceil(1 / (1 - least)), math.floor(1 / (1 - most)) + 1)
    return counts if counts and len(counts) - 1 <= _MOST_RANKS_UNCERTAIN * counts.start else None


def _nodes(listed: list[RankLine], debug: DebugLog, ranks: int | None) -> int | None:
    """Hosts come before the library's nNodes, which counts a rack on one NVLink domain as a single node."""
    if len(listed) == ranks:
        return len({rank.host for rank in listed})
    if len(debug.host_by_rank) == ranks:
        return len(set(debug.host_by_rank.values()))
    last = max(listed, key=lambda rank: rank.rank, default=None)
    if ranks and last and last.rank == ranks - 1 and last.device and ranks % (last.device + 1) == 0:
        return ranks // (last.device + 1)
    return debug.nodes
