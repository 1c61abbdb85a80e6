"""`rota export`."""

import shlex
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from rota._cli.terminal import note
from rota._model.jobs import JobState
from rota._model.units import counted


def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to write the scenario to.")],
    now: Annotated[
        bool, typer.Option("--now", help="Begin from the present standings, jobs and promises, not from the past.")
    ] = False,
) -> None:
    """Write the server's history, or its present state, as a scenario to simulate."""
    from rota._client.history import HistoryClient
    from rota._export.scenarios import export_history, export_present
    from rota._files.scenario_folder import write_folder
    from rota._forecast.durations import MOST_ENDED

    with HistoryClient() as client:
        if now:
            ended = client.past_jobs(*(state for state in JobState if state.final))
            exported = export_present(client.state(), list(islice(ended, MOST_ENDED)))
        else:
            exported = export_history(client.served_cluster(), list(client.past_jobs()), client.node_changes())
    write_folder(folder, exported.text_by_file, "export")
    for assumption in exported.assumptions:
        note(assumption)
    simulate = shlex.join(["rota", "simulate", str(folder), "--out", str(folder / "results")])
    note(f"Wrote {counted(exported.jobs, 'job')} to {folder}. Try `{simulate}`.")
