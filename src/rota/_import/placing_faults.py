"""Putting an imported log's faults on the scenario's nodes and clock, again whenever either changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from random import Random

from rota._files.scenario import FAULT_KINDS
from rota._files.scenario_text import table_files
from rota._files.table_reader import Column, read_table
from rota._files.times import LONGEST_TIME
from rota._files.values import one_of, parse_name, parse_number
from rota._import.clock import Clock, find_zone
from rota._import.folder import Folder
from rota._import.job_rows import write_rows
from rota._import.placing_nodes import guess_nodes_from_names
from rota._import.site_readers.fault_log import FaultLog, TimeBase
from rota._model.scenario import Fault, FaultKind
from rota._model.units import DAY, NEVER
from rota._plain import from_plain, to_plain

FAULTS = "faults.csv"
LOG = "fault-log.csv"  # the faults as they were read

_UNENDED = 365 * DAY


@dataclass(frozen=True, slots=True)
class Placing:
    base: TimeBase
    timezone: str | None  # of the log's dates; None: that of the jobs
    scatter: bool
    seed: int


@dataclass(slots=True)
class _Logged:
    node: str
    start: float
    kind: FaultKind
    until: float = NEVER


def keep_faults(folder: Folder, log: FaultLog, placing: Placing) -> None:
    folder.manifest.facts["faults"] = to_plain(placing)
    with folder.put_file(LOG) as file:
        rows = ((each.node, each.start, "" if each.until == NEVER else each.until, each.kind) for each in log.faults)
        write_rows(file, ("node", "start", "until", "kind"), rows)


def place_faults(folder: Folder) -> None:
    if "faults" not in folder.manifest.facts or not (path := folder.current(LOG)):
        return
    placing = from_plain(Placing, folder.manifest.facts["faults"])
    times = [Column(name, lambda text: parse_number(text, most=10**12), numeric=True) for name in ("start", "until")]
    columns = [Column("node", parse_name), *times, Column("kind", one_of(FAULT_KINDS, "kind of fault"))]
    faults = [Fault(row.node, row.start, row.until, row.kind) for row in read_table(path, _Logged, columns)]
    faults = _on_clock(_on_nodes(faults, placing, folder), placing, folder)
    folder.findings.read["faults in the scenario"] = len(faults)
    if faults:
        with folder.put_file(FAULTS) as file:
            file.write(table_files([], sorted(faults, key=lambda fault: fault.start))[FAULTS])
    elif folder.current(FAULTS):
        folder.remove_file(FAULTS)


def scatter(faults: Sequence[Fault], nodes: Sequence[str], seed: int) -> dict[str, str]:
    """A node for each name in a log, at random. If there are too few, some names get none."""
    names = list(dict.fromkeys(fault.node for fault in sorted(faults, key=lambda fault: fault.start)))
    places = Random(seed).sample(range(max(len(nodes), len(names))), len(names))
    return {name: nodes[place] for name, place in zip(names, places, strict=True) if place < len(nodes)}


def _on_nodes(faults: list[Fault], placing: Placing, folder: Folder) -> list[Fault]:
    names = list(dict.fromkeys(fault.node for fault in faults))
    if names and folder.may_guess("nodes") and not folder.manifest.clock and "topology" not in folder.manifest.facts:
        guess_nodes_from_names(folder, sorted(names))
    nodes = folder.cluster().nodes
    known = {node.name for node in nodes}
    node_by_name = {name: each for name in names for each in (name.partition(".")[0], name) if each in known}
    if placing.scatter or (names and not node_by_name and folder.may_guess("nodes")):
        node_by_name = scatter(faults, [node.name for node in nodes if node.gpus], placing.seed)
        folder.findings.assume(
            f"The {len(names):,} nodes that failed are dealt at random among the cluster's. A log lacks the nodes "
            "that never failed, so on a smaller cluster than its own this overstates faults.",
            "faults --seed",
        )
    for fault in faults:
        if fault.node not in node_by_name:
            flag = "" if placing.scatter or folder.may_guess("nodes") else "faults --scatter"
            folder.findings.skip("faults of nodes that the cluster lacks", name=fault.node, flag=flag)
    return [replace(fault, node=node_by_name[fault.node]) for fault in faults if fault.node in node_by_name]


def _on_clock(faults: list[Fault], placing: Placing, folder: Folder) -> list[Fault]:
    clock, findings = folder.manifest.clock or Clock(), folder.findings
    if placing.base is TimeBase.LOCAL:
        zone = find_zone(placing.timezone or clock.timezone)
        if not placing.timezone:
            findings.assume("The faults' dates are in the same time zone as the jobs'.", "faults --timezone")

        def unix(local: float) -> float:
            return local if local == NEVER else datetime.fromtimestamp(local, UTC).replace(tzinfo=zone).timestamp()

        faults = [replace(fault, start=unix(fault.start), until=unix(fault.until)) for fault in faults]
    origin = 0.0
    if placing.base is TimeBase.SCENARIO:
        findings.assume("The faults' times count from the first job's submission.")
    elif clock.origin is None:
        origin = min((fault.start for fault in faults), default=0.0)
        findings.assume("The first fault begins with the scenario, which has no dates.", "rota import sacct")
    else:
        origin = clock.origin
    placed = []
    for fault in faults:
        start = max(round(fault.start - origin, 3), 0.0)
        if fault.until < origin or start > LONGEST_TIME - _UNENDED:
            findings.skip("faults from before the first job, or a century after it", name=fault.node)
            continue
        if fault.until == NEVER:
            findings.assume("A fault that had not ended lasts for a year of the scenario.")
        until = start + _UNENDED if fault.until == NEVER else min(round(fault.until - origin, 3), LONGEST_TIME)
        placed.append(replace(fault, start=start, until=max(start, until)))
    return placed
