"""`rota simulate`."""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from rota._cli.common import AsJson
from rota._cli.progress import progress_bar
from rota._cli.terminal import note, print_json

ScenarioFolder = Annotated[
    Path, typer.Argument(metavar="SCENARIO_DIR", help="A folder with cluster.yaml, jobs.csv and perhaps faults.csv.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting, like policy.lookback=3d. May be repeated."),
]


def simulate(
    folder: ScenarioFolder,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where runs.csv, summary.json and report.html go.")],
    policy: Annotated[
        str, typer.Option(metavar="NAME", help="rota, or a policy to compare it with: priority, static or fifo.")
    ] = "rota",
    overrides: Overrides = None,
    no_report: Annotated[bool, typer.Option("--no-report", help="Write no report.html.")] = False,
    as_json: AsJson = False,
) -> None:
    """Replay a scenario's jobs through the scheduler."""
    gc.disable()  # nearly all that a simulation makes lives to its end, so looking for garbage only costs time
    from rota._cli.scenarios.figure_views import print_summary
    from rota._files.scenario import read_scenario
    from rota._scheduler.policies import check_policy
    from rota._simulator.output import check_folder, write_results
    from rota._simulator.summary import summarise
    from rota._simulator.trial import Trial

    check_policy(policy)
    check_folder(out)
    trial = Trial(read_scenario(folder, overrides or ()), policy)
    with progress_bar("Simulating") as on_progress:
        trial.run(on_progress)
        summary = summarise(trial, overrides or ())
        report = None
        if not no_report:
            from rota._report.page import render_report

            report = render_report(trial, summary)
        written = write_results(out, trial, summary, report)
    gc.freeze()  # or Python would look through it all once more as it exits
    if as_json:
        print_json(summary)
    else:
        print_summary(summary)
    sys.stdout.flush()  # so that the remarks follow the tables, even in a log
    for remark in summary.notes:
        note(remark)
    note(f"Wrote {', '.join(map(str, written))}.")
