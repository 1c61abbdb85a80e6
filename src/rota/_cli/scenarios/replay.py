"""`rota replay`."""

import gc
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rota._cli.common import AsJson
from rota._cli.importing.common import DEFAULT_OUT
from rota._cli.progress import progress_bar
from rota._cli.scenarios.simulate import Overrides
from rota._cli.terminal import Style, note, print_json, print_line, print_paragraph, print_table
from rota._errors import InputError

if TYPE_CHECKING:
    from rota._import.hindsight import Hindsight, Line

REPORT = "replay.html"


def replay(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="A folder that `rota import` wrote.")] = DEFAULT_OUT,
    policy: Annotated[
        str, typer.Option(metavar="NAME", help="rota, or a baseline: priority, static or fifo.")
    ] = "rota",
    overrides: Overrides = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"Where the page goes. Default: {REPORT} in the folder.")
    ] = None,
    no_report: Annotated[bool, typer.Option("--no-report", help="Write no page.")] = False,
    as_json: AsJson = False,
) -> None:
    """Compare imported history with what Rota would have done."""
    gc.disable()  # nearly all that a simulation makes lives to its end
    from rota._import.hindsight import Replay
    from rota._scheduler.policies import check_policy

    check_policy(policy)
    if html and (html.suffix.lower() not in (".html", ".htm") or html.is_dir() or not html.parent.is_dir()):
        raise InputError(f"--html {html}: give a name that ends in .html, in a folder that exists.")
    prepared = Replay(folder, policy, overrides or ())
    with progress_bar("Simulating") as on_progress:
        prepared.trial.run(on_progress)
        hindsight = prepared.compare()
    gc.freeze()
    if as_json:
        print_json(hindsight)
    else:
        _print_hindsight(hindsight)
    if not no_report:
        _write_report(hindsight, html or folder / REPORT)


def _write_report(hindsight: "Hindsight", path: Path) -> None:
    from rota._files.staging import replacing
    from rota._report.hindsight import render_hindsight

    try:
        with replacing(path.parent, [path.name]) as staging:
            (staging / path.name).write_text(render_hindsight(hindsight), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}. Choose a place with --html.") from None
    sys.stdout.flush()  # so that the remark follows the tables, even in a log
    note(f"Wrote {path}.")


def _print_hindsight(hindsight: "Hindsight") -> None:
    from rota._import import hindsight_wording as wording

    total = hindsight.total
    print_paragraph(
        f"Replayed {hindsight.cluster} under policy {hindsight.policy}: {wording.extent(hindsight)}", Style.BOLD
    )
    print_paragraph(wording.verdict(total))
    print_line()
    figures = wording.COLUMNS | wording.MORE_COLUMNS
    rows = [(name, show(total.recorded), show(total.simulated)) for name, show in figures.items()]
    print_table(["", ">RECORDED", ">SIMULATED"], rows)
    _print_lines("TEAM", hindsight.teams)
    _print_lines("SIZE", hindsight.sizes)
    print_line()
    print_paragraph(f"Each pair is recorded -> simulated. {wording.TERMS}", Style.DIM)
    print_line()
    print_line("Bear in mind", Style.BOLD)
    for caution in hindsight.cautions:
        print_paragraph(f"  - {caution}")
    print_line("Assumed", Style.BOLD)
    for assumption in hindsight.assumed:
        print_paragraph(f"  - {assumption.text}" + (f"  [{assumption.flag}]" if assumption.flag else ""))


def _print_lines(heading: str, lines: Sequence["Line"]) -> None:
    from rota._import.hindsight_wording import COLUMNS

    columns = []
    for show in COLUMNS.values():
        width = max((len(show(line.simulated)) for line in lines), default=0)
        columns.append([f"{show(line.recorded)} -> {show(line.simulated):>{width}}" for line in lines])
    print_line()
    print_table(
        [heading, ">JOBS", *(f">{name.upper()}" for name in COLUMNS)],
        [(line.name, f"{line.jobs:,}", *cells) for line, *cells in zip(lines, *columns, strict=True)],
    )
