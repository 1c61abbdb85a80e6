"""A server's restart and memory after a thousand finished jobs and after a million, and over a long stream of jobs.

python benchmarks/retention.py [--finished 1000000] [--stream 60000]
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import crowded
import psutil

import rota
from rota._home import Home
from rota._model.units import DAY

GPUS = 1024
FEW = 1000
RESTARTS = 3
ARRAY = 200
MEGABYTE = 1 << 20


@contextmanager
def serving(home: Path, *flags: str) -> Iterator[tuple[psutil.Process, float]]:
    """The server, and the seconds until it was ready. It is killed at the end, as in a crash."""
    began, command = time.monotonic(), [sys.executable, crowded.__file__, str(home), str(GPUS), *flags]
    with (
        (home / "benchmark.log").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as server,
    ):
        try:
            if not server.stdout.readline():
                sys.exit((home / "benchmark.log").read_text())
            yield psutil.Process(server.pid), time.monotonic() - began
        finally:
            server.kill()


def restart(home: Path) -> tuple[float, float, float]:
    """Seconds, CPU seconds and megabytes."""
    with serving(home) as (server, seconds):
        return seconds, sum(server.cpu_times()[:2]), server.memory_info().rss / MEGABYTE


def compare_restarts(folder: Path, finished: int) -> None:
    cases = {
        f"{FEW:,} this week": (FEW, 6 * DAY),
        f"{finished:,} over half a year": (finished, 180 * DAY),
        f"{finished:,} this week": (finished, 6 * DAY),
    }
    homes = {name: folder / str(number) for number, name in enumerate(cases)}
    for name, (count, history) in cases.items():
        homes[name].mkdir(0o700)
        crowded.build(Home(homes[name]).database, GPUS, queued=0, finished=count, history=history)
        restart(homes[name])  # fills the cluster
    rounds = [[restart(home) for home in homes.values()] for _ in range(RESTARTS)]
    best = [[min(figures) for figures in zip(*runs, strict=True)] for runs in zip(*rounds, strict=True)]
    print(f"{'finished jobs':<28}{'restart':>18}{'its CPU time':>18}{'memory':>18}")
    for name, figures in zip(cases, best, strict=True):
        cells = zip(figures, best[0], ("s", "s", "MB"), strict=True)
        print(f"{name:<28}" + "".join(f"{own:8.1f} {unit:<2} {own / few:5.2f}x" for own, few, unit in cells))


def follow_stream(home: Path, jobs: int) -> None:
    home.mkdir(0o700)
    with (
        serving(home, "--fleeting") as (server, _),
        rota.Client(Home(home).address().url, Home(home).token()) as client,
    ):
        megabytes = []
        for number in range(jobs // ARRAY):
            project = crowded.PROJECTS[number % len(crowded.PROJECTS)]
            request = rota.JobRequest(["train"], project=project, gpus=1, time_limit=DAY, array=f"1-{ARRAY}")
            client.wait_array(client.submit(request, clean_env=True).array.id)
            megabytes.append(server.memory_info().rss / MEGABYTE)
    marks = sorted({0, *(len(megabytes) * sixth // 6 - 1 for sixth in range(1, 7))})
    print("A stream of jobs:", ", ".join(f"{megabytes[mark]:.0f} MB at {(mark + 1) * ARRAY:,}" for mark in marks))
    print(f"Its end against its middle: {megabytes[-1] / megabytes[len(megabytes) // 2 - 1]:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--finished", type=int, default=1_000_000, help="0 leaves the restarts out")
    parser.add_argument("--stream", type=int, default=60_000, help="0 leaves the stream out")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        if options.finished:
            compare_restarts(Path(folder), options.finished)
        if options.stream:
            follow_stream(Path(folder, "stream"), options.stream)


if __name__ == "__main__":
    main()
