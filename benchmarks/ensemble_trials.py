"""The trials of ensemble_rates.py, which runs each in a process of its own. A trial writes figures.json.

Every tool gets 2 workers, is warmed up before it is timed, and has its results checked.
"""

import fcntl
import itertools
import json
import logging
import multiprocessing
import os
import secrets
import socket
import statistics
import struct
import subprocess
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path

WORKERS = 2
LOOPBACK = "127.0.0.1"
ROUND_SECONDS = 1.5
SMALLEST_ROUND = 1_000  # or a tool's latency would count, and not its rate
COMMANDS = 10_000
NAPS, NAP_SECONDS = 120, 0.1
MILLIONS = 8
Figures = dict[str, float]
_journals = (f"journal-{number}" for number in itertools.count())  # a used one would give its results back unrun


def noop(value: int) -> int:
    return value


def nap(_: int) -> float:
    began = time.perf_counter()
    time.sleep(NAP_SECONDS)
    return time.perf_counter() - began


def rate(run: Callable[[range], Iterable[int]], rounds: int = 3) -> float:
    """Tasks a second, in the best round. Shorter ones before those warm the tool up and find a round's size."""
    given = 0

    def seconds_for(count: int) -> float:
        nonlocal given
        values, given = range(given, given + count), given + count  # never the same task twice
        began = time.perf_counter()
        results = list(run(values))
        seconds = time.perf_counter() - began
        assert results == list(values), "wrong results"
        return seconds

    seconds_for(count := 200)
    while (seconds := seconds_for(count)) < ROUND_SECONDS / 8:
        count *= 4
    count = max(SMALLEST_ROUND, int(count * ROUND_SECONDS / seconds))
    return count / min(seconds_for(count) for _ in range(rounds))


def submit_rate(executor: Executor) -> float:
    return rate(lambda values: [future.result() for future in [executor.submit(noop, value) for value in values]])


def rota_executor() -> Executor:
    from rota.ensemble import Executor

    return Executor(workers=WORKERS, journal=next(_journals))


# Functions


def rota_submit() -> Figures:
    with rota_executor() as executor:
        return {"rate": submit_rate(executor)}


def rota_map() -> Figures:
    with rota_executor() as executor:
        return {"rate": rate(lambda values: executor.map(noop, values))}


def process_pool() -> Figures:
    with ProcessPoolExecutor(WORKERS) as executor:
        return {"rate": submit_rate(executor)}


def chunked_pool() -> Figures:
    with multiprocessing.Pool(WORKERS) as pool:
        sizes = (2_000, 10_000, 50_000)
        return {"rate": max(rate(lambda values, size=size: pool.map(noop, values, size), 1) for size in sizes)}


def ray_tasks() -> Figures:
    from rota._ray import processes

    os.environ.pop("RAY_AUTH_TOKEN_PATH", None)
    os.environ.update(processes.NO_OUTSIDE_CONTACT, RAY_AUTH_TOKEN=secrets.token_hex(32), RAY_worker_niceness="0")
    import ray

    folder, port = Path("ray").absolute(), 6379
    processes.start_node(folder, LOOPBACK, head=None, port=port, num_cpus=WORKERS, object_store_memory=200 << 20)
    ray.init(f"{LOOPBACK}:{port}", log_to_driver=False, logging_level=logging.ERROR, _temp_dir=str(folder))
    task = ray.remote(noop).options(enable_task_events=False)
    return {"rate": rate(lambda values: ray.get([task.remote(value) for value in values]))}


def dask_futures() -> Figures:
    from distributed import Client, LocalCluster

    addresses = {"host": LOOPBACK, "protocol": "tcp://", "dashboard_address": f"{LOOPBACK}:0"}
    workers = {"n_workers": WORKERS, "threads_per_worker": 1, "worker_dashboard_address": f"{LOOPBACK}:0"}
    with LocalCluster(**addresses, **workers, silence_logs=logging.CRITICAL) as cluster, Client(cluster) as client:
        singly = rate(lambda values: client.gather([client.submit(noop, value, pure=False) for value in values]), 2)
        mapped = rate(lambda values: client.gather(client.map(noop, values, pure=False)), 2)
        return {"rate": max(singly, mapped)}


def parsl_htex() -> Figures:
    import parsl
    from parsl.executors import HighThroughputExecutor
    from parsl.providers import LocalProvider

    executor = HighThroughputExecutor(
        address=LOOPBACK,
        max_workers_per_node=WORKERS,
        cores_per_worker=0.5,  # or it starts fewer on a small machine
        prefetch_capacity=64,  # so that a worker never waits for its next task
        encrypted=False,
        provider=LocalProvider(init_blocks=1, max_blocks=1),
    )
    with parsl.load(parsl.Config(executors=[executor], usage_tracking=0, initialize_logging=False)):
        app = parsl.python_app(noop)
        return {"rate": rate(lambda values: [future.result() for future in [app(value) for value in values]])}


def rota_naps() -> Figures:
    with rota_executor() as executor:
        list(executor.map(nap, range(-2 * WORKERS, 0)))
        began = time.perf_counter()
        worked = sum(future.result() for future in [executor.submit(nap, number) for number in range(NAPS)])
        return {"busy": worked / WORKERS / (time.perf_counter() - began)}


def rota_millions() -> Figures:
    """The rates are those of the median slice in the first quarter and in the last."""
    total, slices = MILLIONS * 1_000_000, 32
    step, stamps = total // slices, []
    with rota_executor() as executor:
        results = executor.map(noop, (value for value in range(total)))
        stamps.append(time.perf_counter())
        for start in range(0, total, step):
            assert list(itertools.islice(results, step)) == list(range(start, start + step)), "wrong results"
            stamps.append(time.perf_counter())
        assert next(results, None) is None, "too many results"
    rates = [step / (end - start) for start, end in itertools.pairwise(stamps)]
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return {
        "rate": total / (stamps[-1] - stamps[0]),
        "megabytes": int(peak.split()[1]) * 1024 / 1e6,
        "pace": statistics.median(rates[-slices // 4 :]) / statistics.median(rates[: slices // 4]),
    }


# Commands


def seconds_of(*command: str | Path) -> float:
    """Both tools exit 0 only if every command has."""
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def rota_seconds(program: str, arguments: Iterable[object]) -> float:
    (folder := Path(next(_journals))).mkdir()
    (file := folder / "commands.txt").write_text("".join(f"{program} {argument}\n" for argument in arguments))
    os.chdir(folder)
    try:
        return seconds_of("rota", "ensemble", "run", file.name, "--workers", str(WORKERS))
    finally:
        os.chdir("..")


def xargs_seconds(program: str, arguments: Iterable[object]) -> float:
    """It runs the program itself, with no shell between."""
    Path("arguments.txt").write_text("".join(f"{argument}\n" for argument in arguments))
    return seconds_of("xargs", f"-P{WORKERS}", "-n1", "-a", "arguments.txt", program)


def commands() -> Figures:
    """In turns, so that both meet the same load."""
    rounds = [[run("/bin/true", range(COMMANDS)) for run in (rota_seconds, xargs_seconds)] for _ in range(3)]
    ours, theirs = (COMMANDS / min(seconds) for seconds in zip(*rounds, strict=True))
    return {"rota": ours, "xargs": theirs}


def sleeping_commands() -> Figures:
    """The tool's start-up is left out. That of each `sleep` counts as idle time."""

    def busy(run: Callable[[str, Iterable[object]], float]) -> float:
        start_up = min(run("/bin/sleep", [0]) for _ in range(3))
        return NAPS * NAP_SECONDS / WORKERS / (run("/bin/sleep", [NAP_SECONDS] * NAPS) - start_up)

    return {"rota": busy(rota_seconds), "xargs": busy(xargs_seconds)}


def _raise_loopback() -> None:
    set_flags, up = 0x8914, 1  # SIOCSIFFLAGS and IFF_UP
    with socket.socket() as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))


def main(trial: str) -> None:
    if os.getpid() == 1:  # in namespaces of its own
        _raise_loopback()
        if child := os.fork():  # the first process must reap orphans, and takes all the rest with it
            while (ended := os.wait())[0] != child:
                pass
            os._exit(1 if ended[1] else 0)
    Path("figures.json").write_text(json.dumps(globals()[trial]()))
    os._exit(0)
