"""The command that makes up a scenario."""

from pathlib import Path
from typing import Annotated

import typer

from rota._cli.common import whole_number
from rota._cli.terminal import note
from rota._model.units import counted, format_duration


def generate(
    description: Annotated[str, typer.Argument(metavar="DESCRIPTION.yaml", help="A cluster and its streams of work.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder to write the scenario to.")],
    seed: Annotated[int, typer.Option(metavar="N", parser=whole_number, help="The same seed gives the same jobs.")] = 1,
) -> None:
    """Write a scenario to simulate, from a short description."""
    from rota._files.scenario_folder import write_folder
    from rota._workloads.description import read_description
    from rota._workloads.generator import generate_faults, generate_jobs
    from rota._workloads.render import scenario_files

    described = read_description(description)
    jobs, faults = generate_jobs(described, seed), generate_faults(described, seed)
    write_folder(Path(out), scenario_files(described, jobs, faults))
    made = counted(len(jobs), "job") + (f" and {counted(len(faults), 'fault')}" if faults else "")
    load = sum(job.gpus * job.duration for job in jobs) / (described.cluster.gpus * described.until)
    note(f"Wrote {made} to {out}. They ask for {load:.0%} of the cluster over {format_duration(described.until)}.")
