"""Rota beside Slurm on this machine: jobs a second, time to start, submissions a second, `rota queue`, and memory.

sudo python benchmarks/beside_slurm.py [ROW...] [--alone]

Both run in a network namespace that has only loopback, with their state in one temporary folder. Rota is called
through rota.Client, and Slurm through sbatch. docs/figures.md has the method.
"""

import argparse
import multiprocessing
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from slurm_sides import ENVIRONMENT, SLURM_PROGRAMS, Rota, Slurm, running_rota, running_slurm, wait_until

ROWS = ("jobs", "start", "submissions", "queue", "memory")
QUEUED = 1000
STARTS = 11
LISTINGS = 11
# Slurm's SchedulerParameters. Each row is run with those that may suit it, and Slurm's best figure counts.
EAGER = "batch_sched_delay=0,sched_min_interval=0,default_queue_depth=1000"
DEFERRING = "defer,batch_sched_delay=0,sched_min_interval=0,default_queue_depth=1000"
GUIDES = "batch_sched_delay=20,sched_min_interval=2000000,sched_max_job_start=200,partition_job_depth=500"
# The shell, as the namespace's first process, reaps what is orphaned; whatever is left dies with it.
_APART = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
# Slurm asks for addresses with AI_ADDRCONFIG, which finds none on a machine that has only 127.0.0.1.
_APART += ["bash", "-c", 'ip link set lo up && ip address add 127.0.0.2/8 dev lo && "$@"; exit', "bash"]

Side = Rota | Slurm


class Bench:
    """A method for each row, which prints it and says whether its bar is met."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options

    def jobs(self) -> bool:
        ours, theirs = self._both(self._jobs_a_second, max, EAGER, DEFERRING)
        return _compare("trivial jobs a second", ours, theirs, at_least=2)

    def start(self) -> bool:
        ours, theirs = self._both(lambda side: _ms_to_start(side, side.submit), min, EAGER)
        met = _compare("submission to start, ms", ours, theirs, at_most=0.5)
        # The bar is for batch jobs. srun waits for no round of Slurm's scheduler, and `rota run` must start Python.
        ours, theirs = self._both(lambda side: _ms_to_start(side, side.run_attached), min, EAGER)
        _compare("  by `rota run` and srun", ours, theirs)
        return met

    def submissions(self) -> bool:
        ours, theirs = self._both(self._submissions_a_second, max, DEFERRING, GUIDES)
        return _compare("submissions a second", ours, theirs, at_least=1)

    def queue(self) -> bool:
        with self._side(running_rota) as side:
            self._submissions_a_second(side, QUEUED - 1)
            if (listed := sum(line.split()[0].isdecimal() for line in side.run("queue").splitlines())) != QUEUED:
                sys.exit(f"`rota queue` listed {listed} jobs of {QUEUED}.")
            baseline = partial(subprocess.check_call, [sys.executable, "-c", "import httpx"], env=ENVIRONMENT)
            pairs = [(_seconds(partial(side.run, "queue")), _seconds(baseline)) for _ in range(LISTINGS)]
        ours, theirs = (1000 * median(times) for times in zip(*pairs, strict=True))
        return _compare(f"`rota queue` of {QUEUED:,}, ms", ours, (theirs, "import httpx"), at_most=4)

    def memory(self) -> bool:
        with self._side(running_rota) as side:
            resident, proportional = _megabytes_of_parent(_fill(side, self._options.slots))
        met = resident <= 15
        detail = f"PSS {proportional:.1f}  (bar: at most 15){'' if met else '  MISSED'}"
        print(f"{'a supervisor, MB of RSS':28}{resident:8.1f}  {detail}", flush=True)
        return met

    def _both(self, measure: Callable[[Side], float], best: Callable, *tunings: str) -> tuple[float, tuple | None]:
        with self._side(running_rota) as side:
            ours = measure(side)
        theirs = []
        for parameters in () if self._options.alone else self._options.slurm_parameters or tunings:
            with self._side(running_slurm, parameters) as side:
                theirs.append((measure(side), f"Slurm, {parameters}"))
        return ours, best(theirs, default=None)

    @contextmanager
    def _side(self, running: Callable, *settings: str) -> Iterator[Side]:
        with TemporaryDirectory(dir=self._options.folder) as folder:
            os.sync()  # so that neither side pays for what the other left unwritten
            with running(Path(folder).resolve(), self._options.slots, *settings) as side:
                yield side

    def _jobs_a_second(self, side: Side) -> float:
        """From the first submission until the scheduler holds that all have ended. Each job signs a list."""
        count, signed = self._options.jobs, side.folder / "signed"
        lines = [f"{number:08}\n" for number in range(count)]
        signed.touch()
        began, _ = self._submit_all(side, [f"echo {line.strip()} >> {signed}" for line in lines])
        wait_until(lambda: signed.stat().st_size >= count * len(lines[0]), "every job to run")
        wait_until(lambda: not side.unfinished(), "every job to end")
        took = time.perf_counter() - began
        if sorted(signed.read_text().splitlines(keepends=True)) != lines:
            sys.exit("Not every job ran exactly once.")
        return count / took

    def _submissions_a_second(self, side: Side, count: int | None = None) -> float:
        """To a full cluster, so that nothing but submitting is timed."""
        count = count or self._options.jobs
        _fill(side, self._options.slots)
        began, ended = self._submit_all(side, ["true"] * count)
        if (kept := side.unfinished() - 1) != count:
            sys.exit(f"{kept} jobs of {count} are in the queue.")
        return count / (ended - began)

    def _submit_all(self, side: Side, scripts: list[str]) -> tuple[float, float]:
        """When it began and ended. Each client is a process, which waits for one answer before it sends the next."""
        with multiprocessing.get_context("fork").Pool(self._options.clients) as clients:
            began = time.perf_counter()
            clients.map(side.submit, scripts, chunksize=5)
            return began, time.perf_counter()


def _ms_to_start(side: Side, submit: Callable[[str], object]) -> float:
    """The job's first act is to write to a pipe. Pauses are random, so as not to keep time with a scheduler's timer."""
    pipe, times, pauses = side.folder / "started", [], random.Random(1)
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as listener:
        for _ in range(STARTS):
            wait_until(lambda: not side.unfinished(), "an idle cluster")
            heard = listener.submit(lambda: pipe.read_bytes() and time.perf_counter())
            time.sleep(pauses.uniform(0.05, 1.05))
            began = time.perf_counter()
            submit(f"echo > {pipe}")
            times.append(heard.result() - began)
    return 1000 * median(times)


def _fill(side: Side, slots: int) -> int:
    """Take every slot with one job, and return its process id."""
    told = side.folder / "pid"
    side.submit(f"echo $$ > {told}; exec sleep 600", slots)
    wait_until(lambda: told.exists() and told.read_text(), "a job to start")
    return int(told.read_text())


def _megabytes_of_parent(pid: int) -> tuple[float, float]:
    parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1]
    if Path(f"/proc/{parent}/comm").read_text().strip() != "rota-supervisor":
        sys.exit("The job's parent is not a supervisor.")
    rows = (line.split() for line in Path(f"/proc/{parent}/smaps_rollup").read_text().splitlines()[1:])
    megabytes = {name: int(kibibytes) * 1024 / 1e6 for name, kibibytes, _ in rows}
    return megabytes["Rss:"], megabytes["Pss:"]


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _compare(name: str, ours: float, theirs: tuple | None, at_least: float = 0, at_most: float = 0) -> bool:
    if theirs is None:
        print(f"{name:28}{ours:8.1f}", flush=True)
        return True
    ratio = ours / theirs[0]
    met = at_least <= ratio <= (at_most or ratio)
    bar = f"bar: at least {at_least}" if at_least else f"bar: at most {at_most}" if at_most else "no bar"
    verdict = f"{ratio:5.2f} times  ({bar}){'' if met else '  MISSED'}"
    print(f"{name:28}{ours:8.1f}  against {theirs[0]:6.1f}  {verdict}  [{theirs[1]}]", flush=True)
    return met


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; by default, all")
    parser.add_argument("--alone", action="store_true", help="leave Slurm out")
    parser.add_argument("--jobs", type=int, default=1000, help="for the rates")
    parser.add_argument("--slots", type=int, default=256, help="jobs that may run at once")
    parser.add_argument("--clients", type=int, default=8, help="that submit at once")
    parser.add_argument("--folder", default="/var/tmp", help="for the state; on a real disk")
    parser.add_argument("--slurm-parameters", action="append", metavar="A,B", help="other SchedulerParameters to try")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no row is called {unknown.pop()}")
    if os.geteuid():
        parser.error("run it as root, as it makes a network namespace and starts slurmd")
    lacking = [name for name in SLURM_PROGRAMS if not shutil.which(name, path=ENVIRONMENT["PATH"])]
    if lacking and not options.alone:
        parser.error(
            f"{lacking[0]} is missing. Pass --alone, or: apt-get install slurmctld slurmd slurm-client munge. "
            "The packages start services, which this does not need: systemctl disable --now slurmctld slurmd munge"
        )
    return options


def main() -> None:
    options = _parse()
    if not options.inside:
        os.execvpe(_APART[0], [*_APART, sys.executable, *sys.argv, "--inside"], ENVIRONMENT)
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This must run in a network namespace that has only loopback.")
    bench = Bench(options)
    sys.exit(0 if all([getattr(bench, row)() for row in options.rows or ROWS]) else 1)  # noqa: C419


if __name__ == "__main__":
    main()
