"""Jobs from any table, whose columns are found by their usual names or are mapped by the user."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from rota._errors import InputError, quote, suggest
from rota._files.notation import Notation
from rota._files.problems import Problems
from rota._files.table_layout import LAST_HEADER_LINE, Header, data_rows, open_table, read_lines
from rota._files.times import LONGEST_TIME, parse_seconds
from rota._files.values import Parser, is_number, parse_count, parse_flag, parse_name, parse_number
from rota._import.job_readers.fields import Field, Moments, convert, numeric_cell, text_cell
from rota._import.job_readers.slurm_jobs import gpus_in_gres, parse_tres, plain_state
from rota._import.listing import heading_key
from rota._import.past_jobs import PastJob, Source
from rota._model.units import DAY, HOUR, MINUTE, listed

USUAL_NAMES = {  # the best first
    "id": "id job_id jobid job job_number job_name name",
    "submit": "submit submit_time submission_time submitted submitted_at submitted_time submission submit_date "
    "arrival arrival_time queued_at creation_time created_at created",
    "start": "start start_time started started_at start_date scheduled_time",
    "end": "end end_time ended ended_at end_date finish finish_time finished finished_at completion_time completed_at",
    "duration": "duration run_time elapsed_raw elapsed elapsed_time execution_time",
    "wait": "wait wait_time waiting_time queue_time queue_delay",
    "gpus": "gpus num_gpus num_gpu gpu_num n_gpus n_gpu gpu_count number_of_gpus total_gpus gpus_requested "
    "requested_gpus alloc_gpus gpu alloc_tres",
    "gpus_per_node": "gpus_per_node gres",
    "nodes": "nodes num_nodes node_num n_nodes node_count",
    "cpus": "cpus num_cpus num_cpu cpu_num n_cpus cpu_count alloc_cpus cores processors procs",
    "project": "project account team vc virtual_cluster group tenant organization department lab",
    "user": "user user_name user_id owner submitter",
    "state": "state status job_state",
    "time_limit": "time_limit time_limit_raw requested_time req_time",
    "min_runtime": "min_runtime",
    "resumable": "resumable",
}
_MOMENTS = ("submit", "start", "end")
_DURATIONS = ("duration", "wait", "time_limit", "min_runtime")
_SECONDS_BY_UNIT = {
    unit: seconds
    for seconds, units in (
        (0.001, "ms"), (1.0, "s sec secs seconds"), (MINUTE, "m min mins minutes"), (HOUR, "h hr hrs hours"),
        (DAY, "d days"),
    )
    for unit in units.split()
}  # fmt: skip
_SECONDS_MARK = re.compile(r"[(\[](?:s|secs?|seconds)[)\]]", re.IGNORECASE)
_TOTAL = re.compile(r"\s*(?:(?:grand |sub)?totals?|sum|average):?\s*", re.IGNORECASE)

_Choice = tuple[str, float | None]  # a column's name, and the seconds in its unit if that is stated


def parse_mapping(texts: Iterable[str]) -> dict[str, str]:
    """From `--map FIELD=COLUMN`."""
    columns = {}
    for text in (part for flag in texts for part in re.split(r",(?=\s*\w+=)", flag)):
        name, equals, column = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(f"--map: {quote(text)} should be FIELD=COLUMN, like gpus=cards.")
        if name.lower() not in USUAL_NAMES:
            advice = f"Write --map {column}={name}." if column in USUAL_NAMES else suggest(name, USUAL_NAMES)
            raise InputError(f"--map: {quote(name)} is not a field of a job. {advice}")
        columns[name.lower()] = column
    return columns


def read_job_table(source: Source, columns: Mapping[str, str]) -> Iterator[PastJob]:
    """`columns` are those that the user mapped, by field."""
    choices = {name: _choices(name, columns.get(name)) for name in USUAL_NAMES}
    known = {heading_key(column): column for options in choices.values() for column, _ in options}
    header, lines = _open(source, known)
    chosen = _choose(source, header, choices, columns)
    moments, problems = Moments(source), Problems(source.path)
    numeric = [at for name, (at, _) in chosen.items() if name not in ("id", "project", "user", "state")]
    notation = Notation(header.delimiter, lambda: _cells(source, header, numeric))
    fields = {
        name: Field(column := header.cells[at].strip(), at, _parser(name, column, unit, moments, notation))
        for name, (at, unit) in chosen.items()
    }
    _explain(source, header, fields)
    for line, row in convert(_without_totals(source, data_rows(header, lines, (), problems)), fields, problems):
        if job := _job(source, line, row, moments):
            yield job
    moments.finish(fields["submit" if "submit" in fields else "start"].column)


def _open(source: Source, name_by_key: Mapping[str, str]) -> tuple[Header, Iterator[str]]:
    lines = read_lines(source.path, on_progress=source.on_progress)
    top = list(islice(lines, LAST_HEADER_LINE))
    if not (text := "".join(top).strip()):
        raise InputError(f"{source.path} is empty.")
    if not any(heading_key(cell) in name_by_key for cell in re.split(r"[,;\t|\n]", _SECONDS_MARK.sub("", text))):
        raise InputError(
            f"{source.path} begins with {quote(text.splitlines()[0])}, which names no known column. If that is its "
            "header, add --map submit=COLUMN --map duration=COLUMN --map gpus=COLUMN."
        )
    return open_table(source.path, name_by_key.values(), (), others=True, lines=chain(top, lines))


def _without_totals(source: Source, rows: Iterable[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
    for line, cells in rows:
        if _TOTAL.fullmatch(label := cells[0] or next(filter(None, cells), "")):
            source.findings.skip("totals of other rows", line, label.strip())
        else:
            yield line, cells


def _choices(name: str, mapped: str | None) -> list[_Choice]:
    has_unit = name in (*_MOMENTS, *_DURATIONS)
    if mapped is not None:
        column, colon, unit = mapped.rpartition(":")
        if has_unit and colon and unit in _SECONDS_BY_UNIT:
            return [(column, _SECONDS_BY_UNIT[unit])]
        suffix = re.split(r"[\W_]+", mapped.lower().rstrip(")]"))[1:][-1:]
        is_usual = heading_key(mapped) in map(heading_key, USUAL_NAMES[name].split())
        stated = _SECONDS_BY_UNIT.get(suffix[0]) if suffix and has_unit else None
        return [(mapped, stated or (1.0 if is_usual and name != "time_limit" else None))] if mapped else []
    names = USUAL_NAMES[name].split()
    # Schedulers count a limit in minutes as often as in seconds.
    units = {"time_limit": None, "requested_time": None, "req_time": None, "time_limit_raw": MINUTE}
    choices: list[_Choice] = [(column, units.get(column, 1.0)) for column in names]
    if has_unit:
        choices += [(f"{column}_{unit}", seconds) for column in names for unit, seconds in _SECONDS_BY_UNIT.items()]
    return choices


def _choose(
    source: Source, header: Header, choices: Mapping[str, list[_Choice]], mapped: Mapping[str, str]
) -> dict[str, tuple[int, float | None]]:
    keys = [heading_key(_SECONDS_MARK.sub("", cell)) for cell in header.cells]
    place = f"{source.path}, line {header.line}"
    chosen: dict[str, tuple[int, float | None]] = {}
    for name in sorted(choices, key=lambda name: name not in mapped):
        for column, unit in choices[name]:
            key = heading_key(_SECONDS_MARK.sub("", column))
            if keys.count(key) > 1:
                raise InputError(f"{place}: the column {quote(header.cells[keys.index(key)])} appears twice.")
            if key in keys and (name in mapped or all(keys[at] != key for at, _ in chosen.values())):
                at = keys.index(key)
                chosen[name] = (at, 1.0 if _SECONDS_MARK.search(header.cells[at]) else unit)
                break
        if mapped.get(name) and name not in chosen:
            column = choices[name][0][0]
            raise InputError(f"{place}: there is no column {quote(column)}. {suggest(column, header.cells)}")
    if "min_runtime" in chosen:
        chosen.pop("time_limit", None)
    missing = [] if chosen.keys() & {"submit", "start"} else ["submit"]
    missing += [] if "duration" in chosen or chosen.keys() >= {"start", "end"} else ["duration"]
    missing += [] if chosen.keys() & {"gpus", "gpus_per_node", "nodes", "cpus"} else ["gpus"]
    if missing:
        flags = " ".join(f"--map {name}=COLUMN" for name in missing)
        columns = ", ".join(quote(cell) for cell in header.cells[:40] if cell.strip())
        raise InputError(f"{place}: no column is known to give {listed(missing)}. Add {flags}. There are: {columns}.")
    return chosen


def _parser(name: str, column: str, unit: float | None, moments: Moments, notation: Notation) -> Parser[Any]:
    def in_seconds(text: str) -> float:
        return parse_number(text, most=LONGEST_TIME / (unit or 1)) * (unit or 1)

    def parse_moment(text: str) -> float | None:
        return moments.parse(f"{in_seconds(text):.3f}" if unit not in (None, 1) and is_number(text) else text)

    def parse_span(text: str) -> float | None:
        if text in ("-1", "-1.0") or text.lower() in ("unlimited", "partition_limit"):
            return None
        if not is_number(text):
            return parse_seconds(text)
        if unit is None and float(text):
            raise InputError(f"{quote(text)} has no unit. Add --map {name}={column}:s, or :m or :h.")
        return in_seconds(text)

    if name in _MOMENTS:
        return moments.cell(notation, parse_moment)
    if name in _DURATIONS:
        return numeric_cell(parse_span, notation)
    if name in ("gpus", "gpus_per_node"):
        count = numeric_cell(parse_count, notation)
        return text_cell(lambda text: _gpus_in_words(text) if "=" in text or ":" in text else count(text))
    if name == "nodes":
        return numeric_cell(parse_count, notation)
    if name == "cpus":  # Kubernetes gives out parts of one
        return numeric_cell(lambda text: math.ceil(parse_number(text)), notation)
    parsers: dict[str, Parser[Any]] = {"resumable": parse_flag, "state": lambda text: plain_state(parse_name(text))}
    return text_cell(parsers.get(name, parse_name))


def _gpus_in_words(text: str) -> int:
    if "=" in text:
        return parse_tres(text).gpus
    if not (gpus := gpus_in_gres(text.lower())):
        raise InputError(f"{quote(text)} is not a number of GPUs.")
    return gpus


def _job(source: Source, line: int, row: Mapping[str, Any], moments: Moments) -> PastJob | None:
    get = row.get
    name = get("id") or f"line{line}"
    submit, start, end, duration = get("submit"), get("start"), get("end"), get("duration")
    if moments.absolute:
        submit, start, end = submit or None, start or None, end or None
    if start is None and submit is not None and get("wait") is not None:
        start = submit + row["wait"]
    if start is None and "start" in row and not duration:
        source.findings.skip("never started", line, name)
        return None
    if duration is None and start is not None and end is not None:
        duration = end - start
    if start is None and end is not None and duration is not None:
        start = end - duration
    if "submit" not in row:
        submit, start = start, None
    nodes = get("nodes") or 0
    gpus = get("gpus") or (get("gpus_per_node") or 0) * max(nodes, 1)
    return PastJob(
        name, line, submit, start, duration, get("project") or "", get("user") or "", gpus, nodes, get("cpus") or 0,
        get("time_limit"), get("state") or "", get("min_runtime"), get("resumable"),
    )  # fmt: skip


def _explain(source: Source, header: Header, fields: Mapping[str, Field]) -> None:
    findings = source.findings
    if renamed := [
        f"{name}={field.column}" for name, field in fields.items() if heading_key(field.column) != heading_key(name)
    ]:
        findings.assume(f"The columns are: {', '.join(renamed)}.", "--map")
    if "submit" not in fields:
        findings.assume("No column gives the time of submission, so a job arrives when it started.", "--map")
    used = {field.position for field in fields.values()}
    if unused := [cell.strip() for at, cell in enumerate(header.cells) if at not in used and cell.strip()]:
        findings.assume(f"These columns don't matter: {', '.join(unused)}.", "--map")


def _cells(source: Source, header: Header, positions: list[int]) -> Iterator[str]:
    if source.path.is_file():  # a pipe can't be read twice
        lines = islice(read_lines(source.path), header.line, None)
        for _, cells in data_rows(header, lines, (), Problems(source.path)):
            yield from (cells[at].strip() for at in positions)
