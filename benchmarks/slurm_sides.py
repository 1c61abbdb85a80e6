"""The two sides of beside_slurm.py. Each is one node of so many slots, whose state is in a folder of its own."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import rota

ROTA = Path(sys.executable).with_name("rota")
SLURM_PROGRAMS = ("slurmctld", "slurmd", "sbatch", "srun", "squeue", "sinfo", "scancel", "munged")
# Both sides pass the submitter's environment to the job, so both get the same.
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}

# As Slurm's high-throughput guide advises. Left alone, its daemons listen on every address, it sends mail with
# /bin/mail, and a command that finds no slurm.conf asks DNS for a controller.
_SLURM_CONF = """
ClusterName=bench
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort=6820-6823
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
MailProg=/bin/true
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
SlurmctldDebug=error
SlurmdDebug=error
AccountingStorageType=accounting_storage/none
JobAcctGatherType=jobacct_gather/none
JobCompType=jobcomp/none
MaxJobCount=100000
MessageTimeout=30
MinJobAge=2
PriorityType=priority/basic
SchedulerType=sched/builtin
SchedulerParameters={parameters}
SelectType=select/cons_res
SelectTypeParameters=CR_CPU
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SlurmdParameters=config_overrides
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 CPUs={slots}
PartitionName=all Nodes=n1 Default=YES
"""


def wait_until(condition: Callable[[], object], what: str, patience: float = 180) -> None:
    deadline = time.monotonic() + patience
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"Gave up waiting for {what}.")
        time.sleep(0.02)


class Slurm:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.environment = ENVIRONMENT | {"SLURM_CONF": str(folder / "slurm.conf")}

    def submit(self, script: str, slots: int = 1) -> None:
        self.run("sbatch", "--quiet", "--output=/dev/null", f"--cpus-per-task={slots}", "--wrap", script)

    def run_attached(self, script: str) -> None:
        self.run("srun", "--quiet", "sh", "-c", script)

    def unfinished(self) -> int:
        return len(self.run("squeue", "--noheader", "--format=%i").split())

    def run(self, *command: str) -> str:
        return subprocess.check_output(command, env=self.environment, cwd=self.folder, text=True)


class Rota:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.environment = ENVIRONMENT | {"ROTA_HOME": str(folder / "home"), "TMPDIR": str(folder)}

    @property
    def client(self) -> rota.Client:
        return _client(self.environment["ROTA_HOME"], os.getpid())

    def submit(self, script: str, slots: int = 1) -> None:
        cpus = slots if slots > 1 else None  # without it a job takes one slot and gets no cgroup, as on Slurm's side
        request = rota.JobRequest(
            ["sh", "-c", script], gpus=0, cpus=cpus, folder=str(self.folder), inherited_env=self.environment
        )
        self.client.submit(request)

    def run_attached(self, script: str) -> None:
        self.run("run", "--gpus", "0", "--", "sh", "-c", script)

    def unfinished(self) -> int:
        return self.client.queue_page(None, 1).total

    def run(self, *words: str) -> str:
        command = [ROTA, *words]
        return subprocess.check_output(
            command, env=self.environment, cwd=self.folder, text=True, stderr=subprocess.DEVNULL
        )


@cache
def _client(home: str, _process: int) -> rota.Client:
    return rota.Client(home=home)


@contextmanager
def running_slurm(folder: Path, slots: int, parameters: str) -> Iterator[Slurm]:
    slurm, host = Slurm(folder), socket.gethostname().partition(".")[0]
    (folder / "slurm.conf").write_text(_SLURM_CONF.format(folder=folder, host=host, slots=slots, parameters=parameters))
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    munged = ["munged", "--foreground", "--force", "--num-threads=10", f"--socket={folder}/munge.socket", *files]
    with ExitStack() as stack:
        stack.enter_context(_daemon(munged, slurm))
        wait_until((folder / "munge.socket").exists, "munged", 20)
        stack.enter_context(_daemon(["slurmctld", "-D"], slurm))
        stack.enter_context(_daemon(["slurmd", "-D", "-N", "n1"], slurm))
        wait_until(lambda: slurm.run("sinfo", "--noheader", "--format=%t").strip() == "idle", "Slurm's node", 30)
        yield slurm
        slurm.run("scancel", "--partition=all", "--state=PENDING")
        slurm.run("scancel", "--partition=all")
        wait_until(lambda: not slurm.unfinished(), "Slurm's jobs to be cancelled")


@contextmanager
def running_rota(folder: Path, slots: int) -> Iterator[Rota]:
    side = Rota(folder)
    (folder / "cluster.yaml").write_text(
        f"nodes: [{{names: n1, gpus: 0, cpus: {slots}}}]\nbudgets: {{all: {{share: 1}}}}\n"
    )
    with _daemon([ROTA, "up", "--config", "cluster.yaml", "--emulate", "--port", "6830"], side):
        wait_until(lambda: _answers(side), "Rota", 60)
        yield side
        if left := [job.id for job in side.client.queue()]:
            side.client.cancel_all(left)
        wait_until(lambda: not side.unfinished(), "Rota's jobs to be cancelled")


def _answers(side: Rota) -> bool:
    try:
        return bool(side.client.server())
    except rota.RotaError:
        return False


@contextmanager
def _daemon(command: list, side: Slurm | Rota) -> Iterator[None]:
    output = side.folder / f"{Path(command[0]).name}.out"
    with (
        output.open("wb") as file,
        subprocess.Popen(command, env=side.environment, cwd=side.folder, stdout=file, stderr=file) as process,
    ):
        try:
            yield
        except (SystemExit, Exception):
            print(f"{output.name} ends:", *output.read_text().splitlines()[-5:], sep="\n  ", file=sys.stderr)
            raise
        finally:
            process.terminate()
