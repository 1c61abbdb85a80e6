"""Settles what a starting server will serve, and refuses what this machine or its jobs do not allow."""

from dataclasses import dataclass, replace
from typing import Any

from rota._api.startup import Settings
from rota._errors import InputError
from rota._files.budgets import DEFAULT_PROJECT
from rota._files.cluster_file import cluster_from_dict, cluster_to_dict
from rota._hardware import Machine
from rota._model.cluster import BudgetSpec, ClusterSpec, NodeSpec
from rota._model.jobs import Member
from rota._model.reasons import listed, listed_jobs
from rota._model.units import counted, format_memory
from rota._scheduler.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Setup:
    cluster: ClusterSpec
    emulated: bool = False
    config: str | None = None  # the cluster file; None if the cluster is this machine as it was found
    gpu_ids: tuple[str, ...] = ()  # the real GPUs behind the node's indexes
    why_no_gpus: str | None = None
    as_written: dict[str, Any] | None = None  # the file's cluster, if what the hardware reports has been added to it

    @property
    def settings(self) -> Settings:
        cluster = (self.as_written or cluster_to_dict(self.cluster)) if self.config else None
        return Settings(cluster, self.config, self.emulated)

    def to_dict(self) -> dict[str, Any]:
        return {
            "cluster": cluster_to_dict(self.cluster),
            "emulated": self.emulated,
            "config": self.config,
            "gpu_ids": list(self.gpu_ids),
            "as_written": self.as_written,
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Setup":
        cluster, gpu_ids = cluster_from_dict(data["cluster"]), tuple(data["gpu_ids"])
        return cls(cluster, data["emulated"], data["config"], gpu_ids, as_written=data["as_written"])

    def obstacle(self, earlier: "Setup", snapshot: Snapshot) -> str | None:
        """Why the jobs left by an earlier setup cannot carry on under this one, if they cannot."""
        way_back = "Start it as before with `rota up --detach`, then cancel or wait for"
        if snapshot.jobs and self.emulated != earlier.emulated:
            ids = listed_jobs([job.spec.id for job in snapshot.jobs])
            was, would_be = ("emulated", "real") if earlier.emulated else ("real", "emulated")
            return f"The last server here was {was}, and its jobs cannot move to {would_be} nodes. {way_back} {ids}."
        kept = self._hardware()
        stranded = {
            job.spec.id: member.node
            for job in snapshot.jobs
            if job.run
            for member in job.run.members
            if not member.lost and not earlier._held_by(member) <= kept
        }
        if not stranded:
            return None
        ids, nodes = listed_jobs(list(stranded)), listed(sorted(set(stranded.values())))
        if self.settings == earlier.settings:
            return (
                f"This machine's name or visible GPUs have changed under {ids}, still running. "
                "Set CUDA_VISIBLE_DEVICES as it was, or try again once that has ended."
            )
        return f"The new cluster lacks nodes or GPUs in use: {nodes}. {way_back} {ids}."

    def _hardware(self) -> set[tuple[object, ...]]:
        whole_nodes = (Member(node.name, tuple(range(node.gpus))) for node in self.cluster.nodes)
        return {part for node in whole_nodes for part in self._held_by(node)}

    def _held_by(self, member: Member) -> set[tuple[object, ...]]:
        """The node, and each GPU with the real card behind its index."""
        return {(member.node,), *((member.node, gpu, *self.gpu_ids[gpu : gpu + 1]) for gpu in member.gpus)}


def emulated_setup(settings: Settings) -> Setup:
    return Setup(cluster_from_dict(settings.cluster or {}), emulated=True, config=settings.config)


def real_setup(settings: Settings, machine: Machine) -> Setup:
    if settings.cluster is None:
        cluster = ClusterSpec(machine.node.name, (machine.node,), (BudgetSpec(DEFAULT_PROJECT, 1),))
        cluster = replace(cluster, topology=tuple(machine.node.labels))
        return Setup(cluster, gpu_ids=machine.gpu_ids, why_no_gpus=machine.no_gpu_cause)
    cluster = cluster_from_dict(settings.cluster)
    if mismatch := _mismatch(cluster, machine):
        raise InputError(
            f"{settings.config} describes {mismatch} To try that cluster with pretend nodes and GPUs, run "
            f"`rota up --config {settings.config} --emulate`."
        )
    return Setup(
        replace(cluster, nodes=(_with_wiring(cluster.nodes[0], machine.node),)),
        config=settings.config,
        gpu_ids=machine.gpu_ids,
        why_no_gpus=machine.no_gpu_cause,
        as_written=settings.cluster,
    )


def _with_wiring(written: NodeSpec, found: NodeSpec) -> NodeSpec:
    """What the file says wins. It may also use only the first few GPUs."""
    parts = (tuple(gpu for gpu in island if gpu < written.gpus) for island in found.islands)
    islands = tuple(filter(None, parts))
    return replace(
        written,
        labels={**found.labels, **written.labels},
        islands=written.islands or (islands if len(islands) > 1 else ()),
    )


def _mismatch(cluster: ClusterSpec, machine: Machine) -> str | None:
    if len(cluster.nodes) > 1:
        return f"{counted(len(cluster.nodes), 'node')}, but a server runs jobs on its own machine only."
    wanted, found = cluster.nodes[0], machine.node
    if wanted.gpus > found.gpus:
        lack = f"{counted(wanted.gpus, 'GPU')}, but this machine has {found.gpus or 'none'}."
        return " ".join([lack, *machine.gpu_problems])
    if wanted.cpus and found.cpus and wanted.cpus > found.cpus:
        return f"{counted(wanted.cpus, 'CPU')}, but this machine has {found.cpus}."
    if wanted.memory and found.memory and wanted.memory > found.memory:
        return f"{format_memory(wanted.memory)} of memory, but this machine has {format_memory(found.memory)}."
    return None
