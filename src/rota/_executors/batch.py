"""Puts an agent in place of each rank's command in the job of a batch script, and gives the job Slurm's variables."""

import base64
import hmac
import json
import os
import stat
import sys
import zlib
from dataclasses import replace
from functools import cache
from pathlib import Path

from rota._api.batch import Batch
from rota._executors.base import Launch
from rota._executors.peers import Peers
from rota._executors.steps.plan import PAYLOAD_PREFIX, Node, Plan, repeats, shares, slurm_variables
from rota._supervisor.records import RunSpec

# Among the job's own variables, which are stored once for a whole array, and never shown.
SCRIPT_VARIABLE = f"{PAYLOAD_PREFIX}SCRIPT"
KEY_VARIABLE = f"{PAYLOAD_PREFIX}KEY"

_PIECE = 100_000  # bytes; Linux starts no program with a much longer variable
_ALSO_SENT = (
    "_supervisor/system/descriptors.py",
    "_supervisor/system/processes.py",
    "_supervisor/system/signalling.py",
)
_BOOTSTRAP = f"""\
import base64, json, os, sys, zlib
pieces = (os.environ[name] for name in sorted(os.environ) if name.startswith("{PAYLOAD_PREFIX}"))
folder = os.path.join(os.environ["ROTA_RUN_DIR"], "slurm")
if sys.version_info < (3, 10):
    sys.exit("rota: a batch script needs Python 3.10 or later, and %s is older." % sys.executable)
for name, text in json.loads(zlib.decompress(base64.b64decode("".join(pieces)))).items():
    os.makedirs(os.path.dirname(os.path.join(folder, name)), 0o700, exist_ok=True)
    with open(os.path.join(folder, name), "w", encoding="utf-8", errors="surrogateescape") as file:
        file.write(text)
os.chmod(os.path.join(folder, "script"), 0o700)
sys.path.insert(0, os.path.join(folder, "lib"))
from rota._executors.steps.agent import main
main()
"""


def under_agent(spec: RunSpec, peers: Peers, rank: int, emulated: bool) -> RunSpec:
    launch, batch = peers.launch, peers.launch.batch
    assert batch
    own = launch.ranks[rank].variables
    nodes = _nodes(peers, batch)
    output = batch.output or ("slurm-%A_%a.out" if "SLURM_ARRAY_JOB_ID" in batch.variables else "slurm-%j.out")
    plan = Plan(
        nodes=nodes,
        rank=rank,
        key=hmac.new(own[KEY_VARIABLE].encode(), b"%d.%d" % (launch.job, launch.attempt), "sha256").hexdigest(),
        meeting_port=peers.ports[0],
        emulated=emulated,
        command=spec.command[0],
        work_folder=spec.working_folder,
        output=output,
        error=batch.error or output,
        input=batch.input or os.devnull,
        append=launch.attempt > 1 if batch.append is None else batch.append,
        warning=batch.warning,
        warn_shell=batch.warn_shell,
        warn_at=_warning_time(batch),
        grace=launch.grace,
    )
    files = {**_sources(), "script": own[SCRIPT_VARIABLE], "plan.json": plan.to_json()}
    payload = base64.b64encode(zlib.compress(json.dumps(files).encode())).decode()
    pieces = {f"{PAYLOAD_PREFIX}{at:09}": payload[at : at + _PIECE] for at in range(0, len(payload), _PIECE)}
    # Under Slurm torchrun has only the options that the script gives it.
    kept = {name: value for name, value in spec.environment.items() if name in own or not name.startswith("PET_")}
    kept = {name: value for name, value in kept.items() if not name.startswith(PAYLOAD_PREFIX)}
    environment = _variables(launch, batch, plan) | kept | pieces
    return replace(spec, command=[_python(launch), "-IS", "-c", _BOOTSTRAP, *spec.command[1:]], environment=environment)


def _nodes(peers: Peers, batch: Batch) -> list[Node]:
    ranks = peers.launch.ranks
    nodes = []
    for rank, host, tasks in zip(ranks, peers.hosts, shares(batch.tasks or len(ranks), len(ranks)), strict=True):
        gpus = len(rank.member.gpus)
        nodes.append(Node(rank.member.node, host, tasks, cpus=rank.cpus or max(tasks, gpus), gpus=gpus))
    return nodes


def _warning_time(batch: Batch) -> float | None:
    if batch.warning is None or "SLURM_JOB_END_TIME" not in batch.variables:
        return None
    start, end = (int(batch.variables[f"SLURM_JOB_{which}_TIME"]) for which in ("START", "END"))
    # At the very start, nothing would be ready for it.
    return end - batch.warning if end - batch.warning > start else (start + end) / 2


def _variables(launch: Launch, batch: Batch, plan: Plan) -> dict[str, str]:
    """The agents add those that name nodes. Like Slurm, this leaves out what the script did not ask for."""
    own = launch.ranks[plan.rank]
    values = {
        "JOB_ID JOBID": launch.job,
        "RESTART_COUNT": launch.attempt - 1 or None,
        "JOB_NUM_NODES NNODES": len(plan.nodes),
        "NODEID": plan.rank,
        "PROCID LOCALID GTIDS": 0,
        "NTASKS NPROCS": batch.tasks,
        "NTASKS_PER_NODE": batch.tasks_per_node,
        "NTASKS_PER_GPU": batch.tasks_per_gpu,
        "TASKS_PER_NODE": repeats([node.tasks for node in plan.nodes]),
        "CPUS_PER_TASK": batch.cpus_per_task,
        "CPUS_PER_GPU": batch.cpus_per_gpu,
        "CPUS_ON_NODE": plan.own.cpus,
        "JOB_CPUS_PER_NODE": repeats([node.cpus for node in plan.nodes]),
        "GPUS": batch.gpus,
        "GPUS_PER_NODE": batch.gpus_per_node,
        "GPUS_PER_TASK": batch.gpus_per_task,
        "GPUS_ON_NODE": plan.own.gpus or None,
        "JOB_GPUS": ",".join(map(str, own.member.gpus)) or None,
        "MEM_PER_NODE": own.memory >> 20 or None,
        "MEM_PER_CPU": (batch.memory_per_cpu or 0) >> 20 or None,
        "MEM_PER_GPU": (batch.memory_per_gpu or 0) >> 20 or None,
    }
    return {**batch.variables, **slurm_variables(values)}


def _python(launch: Launch) -> str:
    """Rota's own, unless the job could not run that."""
    own = Path(sys.executable).resolve()
    closed = launch.account and not all(path.stat().st_mode & stat.S_IXOTH for path in (own, *own.parents))
    if launch.image or (closed and not Path("/usr/bin/python3").exists()):
        return "python3"
    return "/usr/bin/python3" if closed else str(own)


@cache
def _sources() -> dict[str, str]:
    package = Path(__file__).parents[1]
    paths = [*Path(__file__).with_name("steps").glob("*.py"), *(package / name for name in _ALSO_SENT)]
    return {f"lib/{path.relative_to(package.parent)}": path.read_text(encoding="utf-8") for path in paths}
