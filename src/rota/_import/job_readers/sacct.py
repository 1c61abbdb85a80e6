"""Jobs from what sacct prints: parsable, fixed in width, or JSON."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from rota._errors import InputError, quote
from rota._files.notation import Notation
from rota._files.problems import Problems
from rota._files.text_file import LONGEST_LINE, read_chunks
from rota._files.times import parse_seconds
from rota._files.values import Parser, is_number, parse_name, parse_number
from rota._import.findings import Findings
from rota._import.job_readers.fields import Field, Moments, convert, numeric_cell, text_cell
from rota._import.job_readers.sacct_json import read_records
from rota._import.job_readers.sacct_rows import Row, SacctText
from rota._import.job_readers.slurm_jobs import (
    COMMAND,
    SlurmJobs,
    SlurmOptions,
    gpus_in_gres,
    parse_slurm_count,
    parse_tres,
    plain_state,
)
from rota._import.past_jobs import PastJob, Source
from rota._model.units import MINUTE

LARGEST_FILE = 1 << 40

FIELDS = {  # the columns that may give each, the best first
    "id": "JobID JobIDRaw",
    "user": "User UID",
    "account": "Account",
    "group": "Group GID",
    "partition": "Partition",
    "qos": "QOS",
    "state": "State",
    "submit": "Submit Eligible",
    "eligible": "Eligible",
    "start": "Start",
    "end": "End",
    "duration": "ElapsedRaw Elapsed",
    "suspended": "Suspended",
    "limit": "TimelimitRaw Timelimit",
    "allocated": "AllocTRES",
    "requested": "ReqTRES",
    "allocated_gres": "AllocGRES",
    "requested_gres": "ReqGRES",
    "nodes": "NNodes AllocNodes ReqNodes",
    "cpus": "AllocCPUS NCPUS ReqCPUS",
    "command": "SubmitLine",
}
_KNOWN = {name.lower() for names in FIELDS.values() for name in names.split()}
_OPENS_JSON = re.compile(r'^\s*(?:\{\s*["}]|\[\s*[{\]])', re.MULTILINE)
_MINUTES_AND_SECONDS = re.compile(r"[0-9]+:[0-9]{2}")
_NO_LIMIT = frozenset(("unlimited", "partition_limit", "infinite"))


def read_sacct(source: Source, options: SlurmOptions) -> Iterator[PastJob]:
    chunks = read_chunks(source.path, LARGEST_FILE, on_progress=source.on_progress, whole_lines=False)
    first = next(chunks, "")
    opening = _OPENS_JSON.search(first[:4096])
    # sacct's warnings are above its JSON if standard error went to the same file.
    if opening and all(line.startswith("sacct:") for line in first[: opening.start()].splitlines() if line):
        blank = "\n" * first.count("\n", 0, opening.start())
        records = read_records(source, chain([blank + first[opening.start() :]], chunks))
    else:
        records = _read_text(source, _lines(source, chain([first], chunks)), options)
    jobs = SlurmJobs(options, source.findings)
    for line, record in records:
        if job := jobs.job(line, record):
            yield job
    jobs.finish()


def _lines(source: Source, chunks: Iterable[str]) -> Iterator[str]:
    rest = ""
    for chunk in chunks:
        whole, line_end, rest = (rest + chunk).rpartition("\n")
        if len(rest) > LONGEST_LINE:
            raise InputError(f"{source.path} has a line longer than the limit of {LONGEST_LINE:,} characters.")
        yield from io.StringIO(whole + line_end)
    if rest:
        yield rest


def _read_text(source: Source, lines: Iterator[str], options: SlurmOptions) -> Iterator[tuple[int, dict[str, Any]]]:
    output = SacctText(source.path, lines, _KNOWN, source.findings)
    positions = _positions(source, output, options)
    moments = Moments(source)
    notation = Notation(output.delimiter, lambda: _dates(source, positions["submit"]))
    fields = {}
    for name, at in positions.items():
        parse = _parser(name, output.keys[at], moments, notation)
        fields[name] = Field(output.names[at], at, _whole(parse) if output.fixed_width and name != "state" else parse)
    rows = _without_steps(output.rows(set(positions.values())), positions["id"], source.findings)
    yield from convert(rows, fields, Problems(source.path))
    moments.finish(fields["submit"].column)


def _positions(source: Source, output: SacctText, options: SlurmOptions) -> Mapping[str, int]:
    positions = {}
    for name, columns in FIELDS.items():
        if key := next((key for key in columns.lower().split() if key in output.keys), None):
            positions[name] = output.keys.index(key)
    wanted = ["submit", *["partition"] * bool(options.partitions)]
    wanted += [options.project_field] * (options.project_field != "account")
    missing = [FIELDS[name].split()[0] for name in wanted if name not in positions]
    if "duration" not in positions and not positions.keys() >= {"start", "end"}:
        missing.append("Elapsed (or Start and End)")
    if positions.keys().isdisjoint(("allocated", "requested", "allocated_gres", "requested_gres", "nodes", "cpus")):
        missing.append("AllocTRES")
    if missing:
        raise InputError(
            f"{source.path}, line {output.header_line}: the header lacks {', '.join(missing)}. "
            f"Make the file with: {COMMAND}"
        )
    unused = {"group", "partition", "qos", "account"} - {*wanted, options.project_field}
    unused |= {"suspended"} if "duration" in positions else set()
    unused |= {"command"} if output.fixed_width else set()
    return {name: at for name, at in positions.items() if name not in unused}


def _parser(name: str, key: str, moments: Moments, notation: Notation) -> Parser[Any]:
    if name == "id":
        return parse_name
    if name == "command":
        return str
    if name in ("submit", "eligible", "start", "end"):
        return moments.cell(notation)
    if name in ("nodes", "cpus"):
        return numeric_cell(parse_slurm_count, notation)
    if name == "limit":
        return numeric_cell(lambda text: _parse_limit(text, key == "timelimitraw"), notation)
    if name in ("duration", "suspended"):
        return numeric_cell(_parse_elapsed, notation)
    parsers: dict[str, Parser[Any]] = {"state": lambda text: plain_state(parse_name(text))}
    parsers |= {"allocated": parse_tres, "requested": parse_tres}
    parsers |= {"allocated_gres": gpus_in_gres, "requested_gres": gpus_in_gres}
    return text_cell(parsers.get(name, parse_name))


def _parse_elapsed(text: str) -> float:
    return parse_seconds(f"00:{text:0>5}" if _MINUTES_AND_SECONDS.fullmatch(text) else text)


def _parse_limit(text: str, in_minutes: bool) -> float | None:
    if text.lower() in _NO_LIMIT:
        return None
    if not is_number(text):
        return _parse_elapsed(text)
    if not in_minutes:
        raise InputError(f"{quote(text)} has no unit. If the column is in minutes, name it TimelimitRaw.")
    return parse_number(text, most=2**32) * MINUTE


def _whole(parse: Parser[Any]) -> Parser[Any]:
    def parse_whole(text: str) -> Any:
        if text.endswith("+"):
            raise InputError(f"sacct has cut {quote(text)} to fit its column. Run it again with --parsable2.")
        return parse(text)

    return parse_whole


def _without_steps(rows: Iterable[Row], id_at: int, findings: Findings) -> Iterator[Row]:
    for line, cells in rows:
        if "." in cells[id_at]:
            findings.skip("steps, which are parts of jobs", line, cells[id_at])
        else:
            yield line, cells


def _dates(source: Source, position: int) -> Iterator[str]:
    """For telling days from months, if a spreadsheet has rewritten the dates."""
    if source.path.is_file():
        lines = _lines(source, read_chunks(source.path, LARGEST_FILE))
        output = SacctText(source.path, lines, _KNOWN, Findings("", ""))
        yield from (cells[position].strip() for _, cells in output.rows([position]))
