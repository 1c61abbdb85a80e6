"""Replays a year of real faults on 400 nodes of 8 GPUs, kept full by gangs, and says what they cost.

    python benchmarks/faults.py infinitehbd_faults.json [--referee schedule.py] [--keep DIR] [--set KEY=VALUE]

The trace is that of github.com/stepfun-ai/InfiniteHBD-Trace. Each fault takes its node down without warning, for as
long as it did in the trace. The workload is made up.
"""

import argparse
import gc
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from rota._files.scenario import read_scenario
from rota._files.scenario_folder import write_folder
from rota._import.findings import Findings
from rota._import.placing_faults import scatter
from rota._import.site_readers.fault_log import read_fault_log
from rota._model.scenario import Fault
from rota._simulator.output import RUNS, write_results
from rota._simulator.summary import Summary, summarise
from rota._simulator.trial import Trial
from rota._workloads.description import read_description
from rota._workloads.generator import generate_jobs
from rota._workloads.render import scenario_files

NODES = [f"gpu-{number:03}" for number in range(1, 401)]

# The trace ends on its 349th day. The backlogs ask for about one and a half times the cluster.
DESCRIPTION = """\
name: a-year-of-faults
nodes: [{names: "gpu-[001-400]", gpus: 8}]
budgets: {pretrain: 50, posttrain: 30, research: 20}
simulation: {until: 349d, measure_from: 0s, restart_cost: 10m, stop_time: 30s, checkpoint_every: 30m}
workload:
  - {project: pretrain, backlog: 4, gpus: {256: 1, 512: 2, 1024: 1}, length: {min: 3d, max: 14d}, min_runtime: 8h}
  - {project: posttrain, backlog: 12, gpus: [64, 128], length: {min: 1d, max: 5d}, min_runtime: 8h}
  - {project: research, backlog: 32, gpus: [16, 32], length: {min: 12h, max: 3d}, min_runtime: 8h}
  - {project: research, backlog: 32, gpus: [8, 16], length: {min: 1d, max: 7d}, free: true}
"""


def read_faults(path: Path, seed: int) -> list[Fault]:
    """The trace names only the nodes that failed, and says nothing of where they are, so they are dealt at random."""
    logged = read_fault_log(path, Findings("faults", str(path))).faults
    node_by_name = scatter(logged, NODES, seed)
    faults = [Fault(node_by_name[each.node], round(each.start), round(each.until), each.kind) for each in logged]
    return sorted(faults, key=lambda fault: fault.start)


def write_scenario(folder: Path, faults: list[Fault], seed: int) -> None:
    with TemporaryDirectory() as scratch:
        Path(scratch, "year.yaml").write_text(DESCRIPTION)
        description = read_description(str(Path(scratch, "year.yaml")))
    write_folder(folder, scenario_files(description, generate_jobs(description, seed), faults))


def replay(folder: Path, overrides: list[str]) -> Summary:
    trial = Trial(read_scenario(folder, overrides))
    trial.run()
    summary = summarise(trial, overrides)
    write_results(folder / "results", trial, summary, report=None)
    return summary


def print_figures(summary: Summary, faults: list[Fault], seconds: float) -> None:
    cost, figures = summary.reliability, summary.figures
    print(f"Simulated {len(faults)} faults and {summary.jobs.total:,} jobs in {seconds:.0f} s of CPU")
    print(f"availability   {cost.availability:.2%} of GPU time was in service")
    print(f"occupancy      {figures.occupancy:.2%} of that was held; demand was {figures.demand_over_capacity:.0%}")
    print(f"interruptions  {cost.failed_attempts:,} attempts lost a node")
    print(f"work lost      {cost.work_lost_gpu_hours:,.0f} GPU-hours, {cost.work_lost:.2%} of the time held")
    print(f"waste          {figures.waste:.2%} of the time held, with preemptions")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--referee", type=Path, help="a script that judges a scenario's runs.csv")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="write the scenario and its results here")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as for rota simulate")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.referee and arguments.set:
        parser.error("the referee reads the scenario's own settings, so it cannot go with --set")
    gc.disable()
    with TemporaryDirectory() as scratch:
        folder, faults = arguments.keep or Path(scratch), read_faults(arguments.trace, arguments.seed)
        write_scenario(folder, faults, arguments.seed)
        began = time.process_time()
        summary = replay(folder, arguments.set)
        print_figures(summary, faults, time.process_time() - began)
        if not arguments.referee:
            return 0
        command = [sys.executable, arguments.referee, folder, folder / "results" / RUNS]
        verdict = subprocess.run(command, capture_output=True, text=True, check=False)
        print(verdict.stdout + verdict.stderr if verdict.returncode else "referee        no rule was broken")
        return verdict.returncode


if __name__ == "__main__":
    sys.exit(main())
