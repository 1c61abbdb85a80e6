"""`rota report`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rota._api import LARGEST_ID
from rota._api.arrays import JobName
from rota._api.measures import Period, Scope, Statement
from rota._cli.common import AsJson, connect, id_of, job_name, moment_or_age, parsed
from rota._cli.terminal import note, print_json
from rota._errors import InputError
from rota._model.units import parse_duration


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    HTML = "html"


_FORMAT_BY_SUFFIX = {".csv": Format.CSV, ".html": Format.HTML, ".htm": Format.HTML}


def report(
    last: Annotated[
        str | None, typer.Option(metavar="TIME", help="The period's length, like 4w. By default a week.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Its start: a local time like 2027-03-01, or an age like 2d.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Its end; by default now. A date means the start of that day.")
    ] = None,
    budget: Annotated[str | None, typer.Option(metavar="PATH", help="Only this budget and those below it.")] = None,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="Only this user's jobs.")] = None,
    job: Annotated[
        JobName | None, typer.Option(metavar="ID", parser=job_name, help="Only this job; by default its whole life.")
    ] = None,
    simulation: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Report on what `rota simulate` wrote there, not on the server.")
    ] = None,
    form: Annotated[
        Format | None, typer.Option("--format", help="By default a table, or by the name of --out.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write CSV or HTML to this file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a statement for a budget review: GPU time, waits and the four measures."""
    from rota._measures.wording import cautions

    form = _format(form, out, as_json)
    if job is not None and not 1 <= job.id <= LARGEST_ID:
        raise InputError(f"--job: there is no job {job}.")
    scope, period = Scope((budget or "").strip("/") or None, user or None), _period(since, until, last)
    if job is not None and simulation is not None:
        raise InputError("--job cannot go with --simulation. Its runs.csv has each job's attempts.")
    statement = _from_server(scope, job, period) if simulation is None else _from_simulation(simulation, scope, period)
    if as_json:
        print_json(statement)
    elif form is Format.TABLE:
        from rota._cli.budgets.statement_views import print_statement

        print_statement(statement)
    else:
        _write(_document(statement, form).encode(errors="replace"), out)
    sys.stdout.flush()
    for caution in cautions(statement):
        note(caution)


def _format(form: Format | None, out: Path | None, as_json: bool) -> Format:
    if as_json and (form or out):
        raise InputError("--json cannot go with --format or --out.")
    if out is None:
        return form or Format.TABLE
    if (form := form or _FORMAT_BY_SUFFIX.get(out.suffix.lower())) in (Format.CSV, Format.HTML):
        return Format(form)
    raise InputError("--out takes CSV or HTML. End the name in .csv or .html, or add --format csv or --format html.")


def _period(since: str | None, until: str | None, last: str | None) -> Period:
    if since is not None and last is not None:
        raise InputError("Give --since or --last, not both.")
    start, end = parsed("--since", since, moment_or_age), parsed("--until", until, moment_or_age)
    if (length := parsed("--last", last, parse_duration)) is not None and length < 1:
        raise InputError("--last must be at least 1s.")
    if start is not None and end is not None and start >= end:
        raise InputError("--since must be before --until.")
    return Period(start and max(0.0, start), end and max(0.0, end), length)


def _from_server(scope: Scope, job: JobName | None, period: Period) -> Statement:
    with connect() as client:
        return client.statement(
            budget=scope.budget,
            user=scope.user,
            job=id_of(client, job) if job else None,
            since=period.since,
            until=period.until,
            last=period.last,
        )


def _from_simulation(place: Path, scope: Scope, period: Period) -> Statement:
    from rota._measures.saved import simulated_statement

    if period != Period():
        raise InputError(
            "A simulation has one measured period. For another, run `rota simulate` with "
            "--set simulation.measure_from=TIME and --set simulation.until=TIME."
        )
    return simulated_statement(place / "summary.json" if place.is_dir() else place, scope)


def _document(statement: Statement, form: Format) -> str:
    if form is Format.CSV:
        from rota._measures.csv_file import statement_csv

        return statement_csv(statement)
    from rota._report.statement import render_statement

    return render_statement(statement)


def _write(document: bytes, out: Path | None) -> None:
    if out is None:
        sys.stdout.buffer.write(document)
        return
    try:
        out.write_bytes(document)
    except OSError as error:
        raise InputError(f"--out {out} cannot be written: {error.strerror}.") from None
    note(f"Wrote {out}.")
