"""Settles what a starting server will serve, and refuses what this machine or its jobs do not allow."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rota._api.budgets import Move
from rota._api.startup import Settings
from rota._budgets.merging import Merged, merged
from rota._budgets.tree import Tree
from rota._errors import InputError
from rota._executors.base import NodeSeen
from rota._files.cluster_file import cluster_from_dict, cluster_to_dict
from rota._hardware import Machine, discover
from rota._model.cluster import BudgetSpec, ClusterSpec, NodeSpec
from rota._model.jobs import Member
from rota._model.units import counted, format_memory, listed, listed_jobs
from rota._plain import from_plain, to_plain
from rota._scheduler.snapshot import Snapshot
from rota._server.nodes.merging import not_in_mig_mode, with_joined, with_wiring

_NO_NODES = "No node has joined this cluster yet. Run `rota join` on each machine that is to run jobs."
_MOST_SUPERSEDED = 100


@dataclass(frozen=True, slots=True)
class FormerLease:
    """A longer lease than the cluster now gives, which a node that has been silent since may still hold."""

    seconds: float = 0.0
    until: float = 0.0


@dataclass(frozen=True, slots=True)
class Setup:
    cluster: ClusterSpec
    emulated: bool = False  # some of its GPUs, at least, are pretend ones
    config: str | None = None  # the cluster file, if there is one
    gpu_ids: tuple[str, ...] = ()  # on one machine, the real GPUs behind the node's indexes
    why_no_gpus: str | None = None
    as_written: dict[str, Any] | None = None  # the file's cluster, if what the hardware reports has been added to it
    many_machines: bool = False
    joined: Mapping[str, NodeSeen] = field(default_factory=dict)  # on many machines, each as it last reported itself
    superseded: tuple[str, ...] = ()  # the fingerprints of the files that `rota config apply` has replaced
    overrides: tuple[Move, ...] = ()  # from the file's budgets to those in force, which `cluster` has
    overridden: tuple[BudgetSpec, ...] = ()  # the file's, if there are overrides
    former_lease: FormerLease = field(default=FormerLease(), compare=False)
    machine: Machine | None = field(default=None, compare=False)  # this one as it was found, if it is the node

    @property
    def settings(self) -> Settings:
        cluster = (self.as_written or cluster_to_dict(self._with_file_budgets)) if self.config else None
        return Settings(cluster, self.config, self.emulated and not self.many_machines, self.many_machines)

    @property
    def written(self) -> ClusterSpec:
        """The cluster as its file has it, without what nodes report."""
        return cluster_from_dict(self.settings.cluster or {}, nodes_optional=self.many_machines or not self.emulated)

    @property
    def file_budgets(self) -> tuple[BudgetSpec, ...]:
        return self.overridden or self.cluster.budgets

    @property
    def tree(self) -> Tree:
        """The budgets in force, closed ones included."""
        return Tree.of(self.file_budgets).moved(self.overrides)

    @property
    def _with_file_budgets(self) -> ClusterSpec:
        return replace(self.cluster, budgets=self.file_budgets)

    @property
    def working_folder(self) -> Path:
        """Where the operator's scripts start."""
        return Path(self.config or "/").parent

    def real_gpus(self, node: NodeSpec) -> tuple[str, ...]:
        seen = self.joined.get(node.name)
        return (self.gpu_ids if seen is None else () if seen.emulated else seen.gpu_ids)[: node.gpus]

    def to_dict(self) -> dict[str, Any]:
        return {
            "cluster": None if self.many_machines else cluster_to_dict(self._with_file_budgets),
            "emulated": self.emulated,
            "config": self.config,
            "gpu_ids": list(self.gpu_ids),
            "as_written": self.as_written,
            "many_machines": self.many_machines,
            "joined": json.loads(json.dumps(to_plain(self.joined.values()))),  # as stored: a geometry has int keys
            "superseded": list(self.superseded),
            **({"overrides": to_plain(self.overrides)} if self.overrides else {}),
            **({"former_lease": to_plain(self.former_lease)} if self.former_lease.seconds else {}),
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Setup":
        return cls._under_its_file(data)._with_overrides(from_plain(tuple[Move, ...], data.get("overrides", ())))

    @classmethod
    def _under_its_file(cls, data: dict[str, Any]) -> "Setup":
        config, as_written, superseded = data["config"], data["as_written"], tuple(data.get("superseded", ()))
        if data.get("many_machines"):
            joined = {seen.node.name: seen for seen in from_plain(tuple[NodeSeen, ...], data["joined"])}
            former = from_plain(FormerLease, data.get("former_lease", {}))
            return replace(_of_many(Settings(as_written, config), joined), superseded=superseded, former_lease=former)
        # A file that leaves the node to be found may weigh other types of GPU than it has.
        cluster, gpu_ids = cluster_from_dict(data["cluster"], nodes_optional=True), tuple(data["gpu_ids"])
        return cls(cluster, data["emulated"], config, gpu_ids, as_written=as_written, superseded=superseded)

    def with_joined(self, joined: Mapping[str, NodeSeen]) -> "Setup":
        return replace(_of_many(self.settings, joined), superseded=self.superseded)._with_overrides(self.overrides)

    def with_tree(self, tree: Tree) -> "Setup":
        """The same file, with other budgets in force."""
        return self._with_overrides(Tree.of(self.file_budgets).moves_to(tree.without_roles()))

    def _with_overrides(self, overrides: Sequence[Move]) -> "Setup":
        if not (overrides or self.overrides):
            return self
        written = self.file_budgets
        cluster = replace(self.cluster, budgets=Tree.of(written).moved(overrides).specs())
        return replace(self, cluster=cluster, overrides=tuple(overrides), overridden=written if overrides else ())

    def merged_with(self, earlier: "Setup") -> Merged:
        """Its file's budgets, with what had been changed in the database under an earlier one."""
        return merged(Tree.of(earlier.file_budgets), earlier.overrides, Tree.of(self.file_budgets))

    def _keeping_changes_of(self, earlier: "Setup") -> "Setup":
        return self.with_tree(self.merged_with(earlier).tree) if earlier.overrides else self

    def only_reshares(self, earlier: "Setup") -> bool:
        """Whether the two differ in nothing but their budgets."""
        rest = replace(self.cluster, budgets=earlier.cluster.budgets), self.config, self.gpu_ids, self.joined
        return rest == (earlier.cluster, earlier.config, earlier.gpu_ids, earlier.joined)

    def with_file(self, cluster: dict[str, Any] | None, config: str | None) -> "Setup":
        """The same kind of server under another cluster file. Raises InputError if it cannot serve that."""
        settings = replace(self.settings, cluster=cluster, config=config)
        if self.many_machines:
            setup = _of_many(settings, self.joined)
        else:
            setup = emulated_setup(settings) if self.emulated else real_setup(settings, self.machine or discover())
        return setup._keeping_changes_of(self)

    def superseding(self, earlier: "Setup") -> "Setup":
        replaced = [*earlier.superseded, *([earlier.settings.fingerprint] if earlier.config else [])]
        others = [each for each in dict.fromkeys(replaced) if each != self.settings.fingerprint]
        return replace(self, superseded=tuple(others[:1] + others[1:][-_MOST_SUPERSEDED:]))  # a unit names the first

    def following(self, earlier: "Setup") -> "Setup":
        """What a starting server serves. A service or a standby that still names an old file must not bring it back."""
        setup, asked = self, self.settings.fingerprint
        if self.many_machines and earlier.many_machines:
            setup = setup.with_joined(earlier.joined)
        if asked in earlier.superseded:
            setup = setup.with_file(earlier.settings.cluster, earlier.config)
        unchanged = setup.settings.fingerprint == earlier.settings.fingerprint
        return replace(setup, superseded=earlier.superseded if unchanged else ())._keeping_changes_of(earlier)

    def minding_leases_of(self, earlier: "Setup", now: float) -> "Setup":
        """Noting a lease that has been shortened, for the servers to come."""
        former = earlier.former_lease if now < earlier.former_lease.until else FormerLease()
        if earlier.many_machines and (lease := earlier.cluster.faults.lease) > self.cluster.faults.lease:
            former = FormerLease(max(lease, former.seconds), max(now + 2 * lease, former.until))  # twice, for clocks
        return replace(self, former_lease=former)

    def as_leased(self, now: float) -> ClusterSpec:
        """Its cluster, with the longest lease that any node may hold."""
        lease = max(self.cluster.faults.lease, self.former_lease.seconds if now < self.former_lease.until else 0)
        return replace(self.cluster, faults=replace(self.cluster.faults, lease=lease))

    def stranded(self, earlier: "Setup", snapshot: Snapshot) -> dict[str, list[int]]:
        """By node, the running jobs that hold something there which this setup lacks."""
        now, before = ({node.name: node for node in each.cluster.nodes} for each in (self, earlier))

        def is_kept(member: Member) -> bool:
            if (node := now.get(member.node)) is None or any(gpu >= node.gpus for gpu in member.gpus):
                return False
            was = before.get(member.node, node)
            cards, were = self.real_gpus(node), earlier.real_gpus(was)
            same_cards = all(cards[gpu : gpu + 1] == were[gpu : gpu + 1] for gpu in member.gpus)
            return same_cards and all(_split(node, gpu) == _split(was, gpu) for gpu in member.gpus)

        found: dict[str, dict[int, None]] = {}
        for job in snapshot.jobs:
            for member in job.run.members if job.run else ():
                if not member.lost and not is_kept(member):
                    found.setdefault(member.node, {})[job.spec.id] = None
        return {node: list(jobs) for node, jobs in sorted(found.items())}

    def obstacle(self, earlier: "Setup", snapshot: Snapshot) -> str | None:
        """Why the jobs left by an earlier setup cannot carry on under this one, if they cannot."""
        way_back = "Start it as before with `rota up --detach`, then cancel or wait for"
        if snapshot.jobs and self.settings.emulated != earlier.settings.emulated:
            ids = listed_jobs([job.spec.id for job in snapshot.jobs])
            was, would_be = ("emulated", "real") if earlier.emulated else ("real", "emulated")
            return f"The last server here was {was}, and its jobs cannot move to {would_be} nodes. {way_back} {ids}."
        running = [job.spec.id for job in snapshot.jobs if job.run]
        if running and self.many_machines != earlier.many_machines:
            was = "on many machines" if earlier.many_machines else "on this machine alone"
            return f"The last server here ran its jobs {was}. {way_back} {listed_jobs(running)}."
        if not (stranded := self.stranded(earlier, snapshot)):
            return None
        ids, nodes = listed_jobs(sorted({job for jobs in stranded.values() for job in jobs})), listed(list(stranded))
        if self.settings == earlier.settings:
            return (
                f"This machine's name or visible GPUs have changed under {ids}, still running. "
                "Set CUDA_VISIBLE_DEVICES as it was, or try again once that has ended."
            )
        return f"The new cluster lacks nodes or GPUs in use: {nodes}. {way_back} {ids}."


def emulated_setup(settings: Settings) -> Setup:
    return Setup(cluster_from_dict(settings.cluster or {}), emulated=True, config=settings.config)


def real_setup(settings: Settings, machine: Machine) -> Setup:
    cluster = cluster_from_dict(settings.cluster or {"name": machine.node.name}, nodes_optional=True)
    if not cluster.nodes:
        cluster = replace(cluster, nodes=(machine.node,), topology=cluster.topology or tuple(machine.node.labels))
    elif lack := mismatch(cluster, machine):
        raise InputError(
            f"{settings.config} describes {lack} To try that cluster with pretend nodes and GPUs, run "
            f"`rota up --config {settings.config} --emulate`."
        )
    return Setup(
        replace(cluster, nodes=(with_wiring(cluster.nodes[0], machine.node),)),
        config=settings.config,
        gpu_ids=machine.gpu_ids,
        why_no_gpus=machine.no_gpu_cause,
        as_written=settings.cluster,
        machine=machine,
    )


def many_machines_setup(settings: Settings) -> Setup:
    """The nodes are those that the file lists, if any. `following` adds those that had joined the last server."""
    return _of_many(settings, {})


def _of_many(settings: Settings, joined: Mapping[str, NodeSeen]) -> Setup:
    written = cluster_from_dict(settings.cluster or {}, nodes_optional=True)
    cluster = with_joined(written, {name: seen.node for name, seen in joined.items()})
    return Setup(
        cluster,
        emulated=any(seen.emulated for seen in joined.values()),
        config=settings.config,
        why_no_gpus=None if cluster.gpus else "No node has a GPU." if cluster.nodes else _NO_NODES,
        as_written=settings.cluster,
        many_machines=True,
        joined=joined,
    )


def _split(node: NodeSpec, gpu: int) -> tuple[object, ...]:
    return (node.geometry.name, node.geometry.placements) if node.geometry and gpu in node.mig else ()


def mismatch(cluster: ClusterSpec, machine: Machine) -> str | None:
    """What a file asks for and this machine lacks, to end a sentence."""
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
    return not_in_mig_mode(wanted, found)
