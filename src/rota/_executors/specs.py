"""From one rank of a launch to what its supervisor is told. This runs on the rank's node."""

from dataclasses import dataclass

from rota._executors.environment import job_environment
from rota._executors.peers import Peers
from rota._supervisor.records import RunFolder, RunSpec


@dataclass(frozen=True, slots=True)
class Site:
    """What a node knows of itself."""

    gpu_ids: tuple[str, ...] = ()  # CUDA's name for each GPU, by index
    emulated: bool = False  # its GPUs are named by their indexes
    log_limit: int = 1 << 30  # the most bytes that one rank of one attempt may add to the disk
    lease_file: str = ""  # see RunSpec


def run_spec(peers: Peers, rank: int, run: RunFolder, site: Site) -> RunSpec:
    """Raises LookupError or OSError if the node lacks something that the rank needs."""
    launch, own = peers.launch, peers.launch.ranks[rank]
    devices = [_device(index, site) for index in own.member.gpus]
    return RunSpec(
        folder=str(run.path),
        node=own.member.node,
        rendezvous=peers.rendezvous(rank),
        command=list(own.command),
        working_folder=launch.folder,
        environment=job_environment(peers, rank, devices=devices, emulated=site.emulated),
        stop_signal=launch.stop_signal,
        grace=launch.grace,
        cpus=own.cpus,
        memory=own.memory,
        log_limit=site.log_limit,
        replaceable=launch.restart_member,
        restarts=own.restarts,
        lease_file=site.lease_file,
    )


def _device(index: int, site: Site) -> str:
    if site.emulated:
        return str(index)
    if index >= len(site.gpu_ids):
        raise LookupError(f"this machine has no GPU {index}")
    return site.gpu_ids[index]
