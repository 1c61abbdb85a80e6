"""Three projects compete for eight emulated GPUs, with real processes. Run it with `make demo`."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import rota

HERE = Path(__file__).resolve().parent
SECONDS = 30
JOBS_BY_PROJECT = {"vision": 4, "language": 3, "robotics": 2}  # of 2 GPUs each; vision asks first, and for most


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory(prefix="rota-demo-") as folder, chdir(folder), emulated_cluster() as client:
        print("Eight emulated GPUs. The budgets are: language 50%, vision 25%, robotics 25%.")
        print("Vision takes them all while nobody else wants them. Then the others arrive.\n")
        ids = [submit(client, project) for project, count in JOBS_BY_PROJECT.items() for _ in range(count)]
        show_who_runs(client)
        show_a_resumed_job(client, ids)
        show_time_delivered(client)


@contextmanager
def emulated_cluster() -> Iterator[rota.Client]:
    """A server of the demo's own, with its state in the current folder. It and its jobs end with the block."""
    for name in ("ROTA_URL", "ROTA_TOKEN"):
        os.environ.pop(name, None)
    os.environ.update(ROTA_HOME=str(Path("home").absolute()), ROTA_SYSTEM_DIR=str(Path("none").absolute()))
    command = [sys.executable, "-m", "rota", "up", "--config", str(HERE / "cluster.yaml"), "--emulate"]
    with (
        Path("server.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True) as server,
        rota.Client() as client,
    ):
        try:
            wait_until_up(client, server)
            yield client
        finally:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C must not cut the clearing up short
            try:
                cancel_all(client)
            finally:
                server.terminate()


def wait_until_up(client: rota.Client, server: subprocess.Popen[bytes]) -> None:
    while server.poll() is None:
        with suppress(rota.UnreachableError):
            client.server()
            return
        time.sleep(0.05)
    sys.exit(f"The demo's server did not start:\n{Path('server.log').read_text()}")


def cancel_all(client: rota.Client) -> None:
    with suppress(rota.UnreachableError):  # it never came up
        while jobs := client.queue():
            for job in reversed(jobs):
                client.cancel(job.id)
            for job in jobs:
                client.wait(job.id, timeout=30)


def submit(client: rota.Client, project: str) -> int:
    return client.submit(rota.JobRequest([sys.executable, str(HERE / "train.py")], project=project, gpus=2)).id


def show_who_runs(client: rota.Client) -> None:
    """One line every two seconds, with a letter for each GPU."""
    print("  time  GPUs by project  preemptions")
    started = time.monotonic()
    for second in range(0, SECONDS + 1, 2):
        time.sleep(max(0, started + second - time.monotonic()))
        jobs = client.queue()
        running = [job for job in jobs if job.state in ("running", "stopping")]
        letters = "".join(sorted(job.project[0].upper() * job.gpus for job in running))
        preemptions = sum(job.attempt_count for job in jobs) - len(running)
        print(f"  {second:>3}s  {' '.join(letters.ljust(8, '.'))}  {preemptions:>11}")


def show_a_resumed_job(client: rota.Client, ids: list[int]) -> None:
    for job in map(client.job, ids):
        if len(job.attempts) < 2 or job.attempts[0].outcome != "preempted":
            continue
        first, second = (b"".join(client.logs(job.id, attempt=number)).decode() for number in (1, 2))
        saved = re.search(r"saved a checkpoint at step (\d+)", first)
        if saved and f"resumed from step {saved[1]}\n" in second:
            print(f"\nJob {job.id} of {job.project} was preempted, and lost no work:\n")
            print(f"  attempt 1  {'; '.join(first.splitlines())}")
            print(f"  why        {job.attempts[0].stop_reason.text}")
            print(f"  attempt 2  {second.splitlines()[0]}")
            return
    sys.exit("The demo failed: no job was preempted and then resumed from its checkpoint.")


def show_time_delivered(client: rota.Client) -> None:
    budgets = client.budgets()
    total = sum(budget.used_gpu_hours for budget in budgets)
    print("\nGPU time delivered against budget (emulated GPUs):\n")
    print(f"  {'project':<10}{'budget':>8}{'delivered':>11}{'GPU-seconds':>13}")
    for budget in budgets:
        used = budget.used_gpu_hours
        print(f"  {budget.path:<10}{budget.share:>8.0%}{used / total:>11.0%}{used * 3600:>13.0f}")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        print("\nInterrupted. Nothing is left running.", file=sys.stderr)
        sys.exit(130)
