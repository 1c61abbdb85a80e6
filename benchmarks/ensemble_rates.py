"""How fast ensembles run short tasks, beside other tools, with 2 workers and the journal on. Exits 1 on a miss.

python benchmarks/ensemble_rates.py [--only submit|map|commands|busy|millions ...]

Ray, Dask and Parsl come with the extras `ray` and `bench`. Each trial runs in a network namespace with no way out;
where none can be made, those three are not run.
"""

import argparse
import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from ensemble_trials import COMMANDS, MILLIONS, NAP_SECONDS, Figures

# What a bar is against, its trial, the module that it needs, and by how many times `submit` must beat it.
SUBMIT_PEERS = (
    ("ProcessPoolExecutor", "process_pool", None, 5),
    ("Ray tasks", "ray_tasks", "ray", 25),
    ("Dask", "dask_futures", "distributed", 25),
    ("Parsl", "parsl_htex", "parsl", 25),
)
NOISE = 0.1  # by which two timings of the same work may differ
PATIENCE_SECONDS = 300


class TrialError(Exception):
    pass


@cache
def isolation() -> list[str]:
    """The command that gives a trial its own network and processes, if this account may."""
    command = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    command += ["--map-root-user"] if os.geteuid() else []
    works = shutil.which("unshare") and subprocess.run([*command, "true"], capture_output=True).returncode == 0
    return command if works else []


def trial(name: str) -> Figures:
    environment = {variable: value for variable, value in os.environ.items() if not variable.startswith("ROTA_")}
    environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    # Imported by name, so that every tool sends its functions as references.
    environment["PYTHONPATH"] = str(Path(__file__).absolute().parent)
    command = [*isolation(), sys.executable, "-c", f"import ensemble_trials; ensemble_trials.main({name!r})"]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        try:
            subprocess.run(command, cwd=folder, env=environment, stdout=output, stderr=output, timeout=PATIENCE_SECONDS)
            return json.loads(Path(folder, "figures.json").read_text())
        except (FileNotFoundError, subprocess.TimeoutExpired):
            output.seek(0)
            raise TrialError(f"{name} did not finish:\n{output.read()[-3000:]}") from None


def row(what: str, figure: str, bar: str = "", met: bool = True) -> bool:
    print(f"  {what:<44}{figure:>14}  {bar}{'' if met else '  MISSED'}".rstrip(), flush=True)
    return met


def against(peer: str, theirs: float, ours: float, times: float) -> bool:
    return row(peer, f"{theirs:,.0f}/s", f"Rota: {ours / theirs:.2f} times; bar: {times}", ours >= times * theirs)


def submit() -> list[bool]:
    """No-op functions, one future each"""
    row("Rota, submit", f"{(ours := trial('rota_submit')['rate']):,.0f}/s")
    verdicts = []
    for peer, name, module, times in SUBMIT_PEERS:
        if module and not importlib.util.find_spec(module):
            row(peer, "not measured", "it is not installed: pip install '.[ray,bench]'")
        elif module and not isolation():
            row(peer, "not measured", "no network namespace can be made")
        else:
            verdicts.append(against(peer, trial(name)["rate"], ours, times))
    return verdicts


def mapped() -> list[bool]:
    """No-op functions, mapped"""
    row("Rota, map with no chunk size", f"{(ours := trial('rota_map')['rate']):,.0f}/s")
    return [against("multiprocessing.Pool, best of 3 chunk sizes", trial("chunked_pool")["rate"], ours, 0.25)]


def commands() -> list[bool]:
    """Commands, start-up included"""
    rates = trial("commands")
    row(f"rota ensemble run, {COMMANDS:,} of /bin/true", f"{rates['rota']:,.0f}/s")
    return [against("xargs -P2", rates["xargs"], rates["rota"], 1.1)]


def busy() -> list[bool]:
    """Workers' time spent in tasks"""
    functions, sleeps = trial("rota_naps")["busy"], trial("sleeping_commands")
    return [
        row(f"Rota, functions of {NAP_SECONDS} s", f"{functions:.1%}", "bar: 98%", functions >= 0.98),
        row(f"Rota, sleep {NAP_SECONDS}", f"{sleeps['rota']:.1%}", "bar: 98%", sleeps["rota"] >= 0.98),
        row(f"xargs -P2, sleep {NAP_SECONDS}", f"{sleeps['xargs']:.1%}"),
    ]


def millions() -> list[bool]:
    """Millions of no-op functions, mapped over a generator"""
    rounds = [trial("rota_millions") for _ in range(3)]
    rate, pace = (statistics.median(each[figure] for each in rounds) for figure in ("rate", "pace"))
    peak = max(each["megabytes"] for each in rounds)
    return [
        row(f"Rota, {MILLIONS} million, median of 3 runs", f"{rate:,.0f}/s"),
        row("the root's peak memory", f"{peak:.0f} MB", "bar: under 300", peak < 300),
        row("last quarter's rate over the first's", f"{pace:.2f}", f"bar: 1, less {NOISE} of noise", pace >= 1 - NOISE),
    ]


PARTS = {"submit": submit, "map": mapped, "commands": commands, "busy": busy, "millions": millions}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    verdicts = []
    chosen = parser.parse_args().only
    print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}. Rates are those of the best round.")
    for name in chosen:
        print(PARTS[name].__doc__, flush=True)
        try:
            verdicts += PARTS[name]()
        except TrialError as error:
            print(error, file=sys.stderr)
            verdicts.append(False)
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
