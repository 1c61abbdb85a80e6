"""The two exports. Neither holds a command, a folder, a job's name or a variable."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from rota._api.history import NodeChange, PastJob, ServedCluster, ServerState
from rota._export.rows import Entry, Rows
from rota._files import state_file
from rota._files.cluster_file import cluster_from_dict, cluster_to_dict
from rota._files.scenario_text import cluster_text, table_files
from rota._model.cluster import ClusterSpec, NodeState
from rota._model.jobs import JobState
from rota._model.scenario import Fault, FaultKind, SimulationSettings
from rota._model.units import DAY, counted, format_duration

_ASSUMED_OUTAGE = DAY


@dataclass(frozen=True, slots=True)
class Export:
    text_by_file: dict[str, str]
    jobs: int
    assumptions: Sequence[str]


def export_history(served: ServedCluster, newest_first: Sequence[PastJob], changes: Iterable[NodeChange]) -> Export:
    """From the first submission until `served.at`, on a cluster that begins empty."""
    cluster, now = cluster_from_dict(served.cluster), served.at
    past = [job for job in reversed(newest_first) if job.submitted_at <= now]
    ran = [job for job in past if job.attempt_count or not job.state.final]
    origin = ran[0].submitted_at if ran else now
    rows = Rows(cluster, newest_first)
    for job in ran:
        work = job.ran if job.work is None else job.work
        rows.add(Entry(job.spec, job.submitted_at - origin, work, job.since if job.state.final else None))
    notes = [f"Time 0 is {_date(origin)}, when the first job came.", *rows.notes()]
    if cut_short := sum(job.state.final and job.state is not JobState.COMPLETED for job in ran):
        notes.append(f"For {counted(cut_short, 'job')} that did not complete, the time run is taken as all the work.")
    if never_ran := len(past) - len(ran):
        notes.append(f"Left out: {counted(never_ran, 'job')} that ended without running.")
    if served.jobs_pruned_until:
        notes.append(f"Left out, under retention.jobs: jobs that had ended by {_date(served.jobs_pruned_until)}.")
    if served.events_pruned_until > origin:
        notes.append(f"Left out, under retention.events: nodes' faults before {_date(served.events_pruned_until)}.")
    if served.since > origin:
        notes.append(f"The nodes, budgets or policy changed at {_date(served.since)}. The present ones are used.")
    settings = replace(SimulationSettings.for_live(cluster), until=max(1.0, math.ceil(now - origin)))
    faults = list(faults_between(cluster, changes, origin, now))
    return _export(served, cluster, settings, rows, faults, notes)


def export_present(state: ServerState, newest_ended: Sequence[PastJob]) -> Export:
    """From this moment until the jobs that have been submitted so far have ended."""
    cluster = cluster_from_dict(state.served.cluster)
    rows, kept = Rows(cluster, newest_ended), []
    for spec, job in zip(state.specs, state.opening.jobs, strict=True):
        began, members = (job.run.start, job.run.members) if job.run else (0.0, ())
        if rows.add(Entry(spec, 0.0, job.ran - began, members=members, underway=bool(job.run or job.promise))):
            kept.append(job)
    notes = [f"Time 0 is {_date(state.served.at)}. No new jobs come, unless you add rows to jobs.csv.", *rows.notes()]
    faults = [Fault(node, 0.0, _ASSUMED_OUTAGE, FaultKind(kind)) for node, kind in state.nodes_not_up.items()]
    if faults:
        notes.append(
            f"{counted(len(faults), 'node')} out of service will be back in {format_duration(_ASSUMED_OUTAGE)}."
        )
    export = _export(state.served, cluster, SimulationSettings.for_live(cluster), rows, faults, notes)
    export.text_by_file[state_file.NAME] = state_file.state_text(replace(state.opening, jobs=tuple(kept)))
    return export


def faults_between(cluster: ClusterSpec, changes: Iterable[NodeChange], origin: float, now: float) -> Iterator[Fault]:
    def fault(began: NodeChange, until: float) -> Fault:
        start = round(max(0.0, began.at - origin), 3)
        return Fault(began.node, start, round(until - origin, 3), FaultKind(began.state))

    nodes = {node.name for node in cluster.nodes}
    out: dict[str, NodeChange] = {}
    for change in changes:
        if (began := out.pop(change.node, None)) and change.at > origin:
            yield fault(began, change.at)
        if change.state is not NodeState.UP and change.node in nodes and change.at <= now:
            out[change.node] = change
    for began in out.values():
        yield fault(began, origin + math.ceil(now - origin))


def _export(
    served: ServedCluster,
    cluster: ClusterSpec,
    settings: SimulationSettings,
    rows: Rows,
    faults: Sequence[Fault],
    notes: Sequence[str],
) -> Export:
    costs = (
        f"A preempted job takes {format_duration(settings.stop_time)} to stop and "
        f"{format_duration(settings.restart_cost)} to restart. Change that under `simulation` in cluster.yaml."
    )
    assumptions = [*notes, costs, *(["The cluster is an emulated one."] if served.emulated else [])]
    described = cluster_text(cluster_to_dict(cluster), settings)
    header = "".join(f"# {line}\n" for line in ("Written by rota export.", *assumptions))
    return Export({"cluster.yaml": header + described, **table_files(rows.jobs, faults)}, len(rows.jobs), assumptions)


def _date(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(at))
