"""`rota size design`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from rota._cli.common import AsJson
from rota._cli.size.flags import CataloguePaths, PilotPath, option
from rota._cli.terminal import note, print_json


def design(
    needs: Annotated[Path, typer.Argument(metavar="NEEDS.yaml", help="The workload, its target, and the site.")],
    out: Annotated[
        Path | None, option("DIR", "For design.html, design.json, bom.csv, cluster.yaml and jobs.csv.")
    ] = None,
    prices: Annotated[Path | None, option("FILE", "Your list, with item, unit_price, currency and lead_time.")] = None,
    catalogue_paths: CataloguePaths = None,
    pilot: PilotPath = None,
    as_json: AsJson = False,
) -> None:
    """Design the cluster for a workload: nodes, network, storage, racks and a bill, with alternatives.

    If the needs cannot be met, it says why, designs for the nearest that can be, and exits with 1.
    """
    from rota._cli.size.design_views import print_proposal
    from rota._plain import to_plain
    from rota._sizing.catalogue_file import load_catalogue
    from rota._sizing.design.design import design as design_for
    from rota._sizing.design.needs_file import read_needs
    from rota._sizing.design.output import BILL, PAGE, write_design
    from rota._sizing.design.prices import PriceList, read_prices
    from rota._sizing.design.proposal import propose
    from rota._sizing.design.scenario import scenario_files
    from rota._sizing.pilot.calibration import read_calibration

    catalogue = load_catalogue(catalogue_paths or ())
    asked, price_list = read_needs(needs, catalogue), read_prices(prices) if prices else PriceList()
    found = design_for(asked, catalogue, read_calibration(pilot) if pilot else None)
    given = [("--out", out), ("--prices", prices), *(("--catalogue", path) for path in catalogue_paths or ())]
    again = ["rota", "size", "design", str(needs), *(str(word) for pair in given if pair[1] for word in pair)]
    proposal = propose(found, price_list, shlex.join(again))
    written: list[Path] = []
    kept: list[Path] = []
    if out is not None:
        from rota._report.design import render_design

        files = {PAGE: render_design(proposal), BILL: proposal.bill.to_csv(), **scenario_files(found)}
        written, kept = write_design(out, to_plain(proposal), files)
    if as_json:
        print_json(proposal)
    else:
        print_proposal(proposal)
    sys.stdout.flush()  # so that the remarks follow the tables, even in a log
    for path in kept:
        note(f"Kept {path}, which is not as this command last left it.")
    note(f"Wrote {', '.join(map(str, written))}." if written else "--out DIR writes the report, bill and cluster.yaml.")
    if found.shortfalls:
        raise typer.Exit(1)
