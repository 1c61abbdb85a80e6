"""Adding a site's budgets, nodes, topology and faults to a scenario's folder."""

from collections.abc import Sequence
from pathlib import Path

from rota._errors import InputError
from rota._files.sections.budgets import budgets_to_dict
from rota._import.agreement import make_jobs_agree
from rota._import.folder import Folder
from rota._import.guesses import put_budgets_by_use
from rota._import.placing_faults import Placing, keep_faults, place_faults
from rota._import.placing_nodes import guess_nodes_from_topology, keep_topology, put_nodes
from rota._import.site_readers.associations import read_associations
from rota._import.site_readers.budget_tree import budgets_from
from rota._import.site_readers.fault_log import read_fault_log
from rota._import.site_readers.slurm_nodes import read_slurm_nodes
from rota._import.site_readers.topology import read_topology


def import_budgets(folder: Folder, path: Path, cluster: str | None) -> None:
    budgets = budgets_from(path, read_associations(path, folder.findings, cluster), folder.findings)
    folder.put_section("budgets", budgets_to_dict(budgets))
    shares = folder.cluster().project_shares()
    folder.findings.read["projects"] = len(shares)
    if unfunded := [project for project, share in shares.items() if not share]:
        folder.findings.notes.append(
            f"Projects with a share of 0 ({len(unfunded):,}, such as {unfunded[0]}) can run only free jobs."
        )
    make_jobs_agree(folder)


def import_budgets_by_use(folder: Folder) -> None:
    put_budgets_by_use(folder)
    make_jobs_agree(folder)
    folder.findings.read["projects"] = len(folder.cluster().project_shares())


def import_nodes(folder: Folder, path: Path) -> None:
    found, findings = read_slurm_nodes(path, folder.findings), folder.findings
    nodes = found.nodes
    if not any(node.gpus for node in nodes):
        findings.notes.append("No node has a GPU in its Gres.")
    findings.read |= {"nodes": len(nodes), "GPUs": sum(node.gpus for node in nodes)}
    if len({node.gpu_type for node in nodes if node.gpus}) > 1:
        findings.assume("An hour of any type of GPU costs a budget the same.", "gpu_weights in cluster.yaml")
    if found.cluster and not folder.is_edited("name"):
        folder.put_section("name", found.cluster)
    put_nodes(folder, nodes)
    place_faults(folder)
    make_jobs_agree(folder)


def import_topology(folder: Folder, path: Path, levels: Sequence[str], gpus_per_node: int | None) -> None:
    topology = read_topology(path, folder.findings, levels)
    keep_topology(folder, topology, gpus_per_node)
    places = topology.labels_by_node.values()
    folder.findings.read["nodes"] = len(places)
    for depth, level in enumerate(topology.levels, 1):
        domains = {tuple(map(place.get, topology.levels[:depth])) for place in places if level in place}
        folder.findings.read[f"domains of the level {level}"] = len(domains)
    if folder.may_guess("nodes"):
        guess_nodes_from_topology(folder)
        place_faults(folder)
        make_jobs_agree(folder)
        return
    nodes = folder.cluster().nodes
    if not any(node.name in topology.labels_by_node for node in nodes):
        raise InputError(
            f"{path} names none of the nodes in {folder.path}: it has {next(iter(topology.labels_by_node))}, "
            f"and the cluster has {nodes[0].name if nodes else 'none'}."
        )
    if gpus_per_node:
        folder.findings.notes.append("--gpus-per-node changed nothing, as the nodes are known.")
    put_nodes(folder, nodes)


def import_faults(
    folder: Folder, path: Path, unit: float | None, timezone: str | None, *, scatter: bool, seed: int
) -> None:
    log = read_fault_log(path, folder.findings, unit)
    folder.findings.read |= {"faults": len(log.faults), "nodes that failed": len({fault.node for fault in log.faults})}
    keep_faults(folder, log, Placing(log.base, timezone, scatter, seed))
    place_faults(folder)
