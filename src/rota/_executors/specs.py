"""From one rank of a launch to what its supervisor is told. This runs on the rank's node."""

import os
import secrets
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from rota._executors.base import Launch, Rank
from rota._executors.batch import under_agent
from rota._executors.card_watch import CardPace
from rota._executors.code import code_task, masked_values
from rota._executors.containers import in_container
from rota._executors.environment import job_environment
from rota._executors.gpu_places import GpuPlace, locate_gpus, near_cores, others_devices
from rota._executors.instances import CardPlace, InstanceTask, program_variables
from rota._executors.peers import Peers
from rota._model.cluster import NodeSpec
from rota._supervisor.records import RunFolder, RunSpec
from rota._supervisor.system import accounts
from rota._supervisor.workplace import Workplace


@dataclass(frozen=True, slots=True)
class Site:
    """What a node knows of itself."""

    gpu_ids: tuple[str, ...] = ()  # CUDA's name for each GPU, by index
    emulated: bool = False  # its GPUs are named by their indexes
    log_limit: int = 1 << 30  # the most bytes that one rank of one attempt may add to the disk
    lease_file: str = ""  # see RunSpec
    card_pace: CardPace = field(default_factory=CardPace)
    places: Mapping[str, GpuPlace] = field(init=False)

    def __post_init__(self) -> None:
        # Asked now and not at a launch, as NVML can take seconds, and hangs on a GPU that has failed since.
        object.__setattr__(self, "places", locate_gpus() if self.gpu_ids and not self.emulated else {})

    def cards(self, node: NodeSpec, runs: Path) -> list[CardPlace]:
        """Raises LookupError if the machine lacks one of the node's MIG GPUs."""
        if self.emulated and node.geometry:
            return [CardPlace.pretended(node.name, gpu, runs, node.geometry) for gpu in node.mig]
        return [CardPlace(node.name, gpu, str(runs), _device(gpu, self)) for gpu in node.mig]

    def card_of(self, rank: Rank, runs: Path) -> CardPlace | None:
        member = rank.member
        node = NodeSpec(member.node, 0, mig=member.gpus, geometry=rank.geometry)
        return self.cards(node, runs)[0] if member.spot else None


def run_spec(peers: Peers, rank: int, run: RunFolder, site: Site, card: CardPlace | None = None) -> RunSpec:
    """`card` is where its MIG instance is to be. Raises LookupError or OSError if the node lacks something."""
    launch, own, settings = peers.launch, peers.launch.ranks[rank], peers.launch.settings
    gpus = [_device(index, site) for index in own.member.gpus]
    devices = [f"MIG-{secrets.token_hex(16)}"] if card else gpus
    workplace = _workplace(launch)
    local = {
        "ROTA_RUN_DIR": str(workplace.marks),
        "ROTA_PEERS_FILE": str(workplace.peers_file),
        "ROTA_SCRATCH": str(workplace.scratch),
        "TMPDIR": str(workplace.scratch),
        **(accounts.find(launch.account).variables() if launch.account else {}),
    }
    environment = job_environment(peers, rank, devices=devices, emulated=site.emulated, local=local)
    spec = RunSpec(
        folder=str(run.path),
        node=own.member.node,
        rendezvous=peers.rendezvous(rank),
        command=list(own.command),
        working_folder=launch.folder,
        environment=environment,
        stop_signal=launch.stop_signal,
        grace=launch.grace,
        cpus=own.cpus,
        memory=own.memory,
        log_limit=site.log_limit,
        replaceable=launch.restart_member,
        restarts=own.restarts,
        workplace=str(workplace.path),
        peers_file=str(peers.file),
        account=launch.account or "",
        cores=near_cores(site.places, gpus, own.cpus, os.sched_getaffinity(0)) if settings.near_cores else [],
        denied_devices=others_devices(site.places, gpus),
        why_not_denied=_why_not_denied(site, gpus),
        before=list(settings.before),
        after=list(settings.after),
        before_timeout=settings.before_timeout,
        after_timeout=settings.after_timeout,
        facts=_facts(launch, rank, devices, workplace),
        terminal=launch.terminal,
        detached_limit=launch.detached_limit,
        lease_file=site.lease_file,
        code=code_task(launch, rank, environment),
        masked=masked_values(launch, rank),
        stall_timeout=launch.stall_timeout or 0.0,
        checkpoint_file=launch.checkpoint_file or "",
        resumable=launch.resumable,
    )
    if card:
        minor = site.places[card.uuid].minor if card.uuid in site.places else None
        program = InstanceTask(card, spec.folder, own.member.spot, minor, site.card_pace.in_use).program()
        spec = replace(
            spec, instance_program=program, instance_variables=program_variables(), instance_placeholder=devices[0]
        )
    if launch.batch:
        spec = under_agent(spec, peers, rank, site.emulated)
    return in_container(spec, launch, devices, site.emulated) if launch.image else spec


def _device(index: int, site: Site) -> str:
    if site.emulated:
        return str(index)
    if index >= len(site.gpu_ids):
        raise LookupError(f"this machine has no GPU {index}")
    return site.gpu_ids[index]


def _workplace(launch: Launch) -> Workplace:
    """The name is short, as programs put Unix sockets in TMPDIR, whose paths may have only 107 bytes."""
    # Root's own TMPDIR may well be closed to other accounts.
    root = launch.settings.scratch or ("/tmp" if launch.account else tempfile.gettempdir())
    return Workplace(Path(os.path.realpath(root), f"rota-{launch.job}.{launch.attempt}-{secrets.token_hex(5)}"))


def _why_not_denied(site: Site, devices: Sequence[str]) -> str:
    others = () if site.emulated else set(site.gpu_ids).difference(devices)
    unknown = any(gpu not in site.places or site.places[gpu].minor is None for gpu in others)
    return "the driver does not say which device files are theirs" if unknown else ""


@cache
def _own_account() -> str:
    """Once, as it may be a question to a directory server."""
    return accounts.own().name


def _facts(launch: Launch, rank: int, devices: Sequence[str], workplace: Workplace) -> dict[str, str]:
    """For the operator's scripts, which may run as root. So none of these is text that the job's owner chose."""
    facts = {
        "ROTA_JOB_ID": launch.job,
        "ROTA_ATTEMPT": launch.attempt,
        "ROTA_NODE": launch.ranks[rank].member.node,
        "ROTA_NODE_RANK": rank,
        "ROTA_NODES": len(launch.ranks),
        "ROTA_ACCOUNT": launch.account or _own_account(),
        "ROTA_GPUS": ",".join(devices),
        "ROTA_SCRATCH": workplace.scratch,
    }
    return {name: str(value) for name, value in facts.items()}
