"""A scenario's folder: cluster.yaml, jobs.csv, and perhaps faults.csv."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from rota._errors import InputError, quote, suggest
from rota._files import state_file
from rota._files.cluster_file import cluster_from_document
from rota._files.overrides import apply_overrides
from rota._files.problems import Problems
from rota._files.roles import parse_roles, split_levels
from rota._files.settings import parse_fraction, read_settings
from rota._files.slice_times import parse_slice_times
from rota._files.table_reader import Column, read_table
from rota._files.times import Timeline, parse_seconds
from rota._files.values import Parser, one_of, parse_count, parse_flag, parse_integer, parse_name
from rota._files.yaml_problems import all_problems
from rota._files.yaml_reader import YamlValue, read_yaml
from rota._model.cluster import ClusterSpec
from rota._model.jobs import ISLAND_LEVEL, NODE_LEVEL
from rota._model.scenario import Fault, FaultKind, Scenario, SimulationSettings, TraceJob
from rota._model.units import parse_memory, write_duration

_YAML_ENDINGS = (".yaml", ".yml")
_TABLE_ENDINGS = (".csv", ".csv.gz", ".tsv", ".tsv.gz")
_LIKE_UNIX_TIME = 1e9
FAULT_KINDS = {kind.value: kind for kind in FaultKind}

# Finding the nearest name is slow among many, and a file with mistakes should be refused at once.
_NEIGHBOURS_SEARCHED = 500  # rows on each side of a mistyped id
_MOST_COMPARISONS = 20_000  # for all the mistyped names of a column


def read_scenario(folder: str | Path, overrides: Sequence[str] = ()) -> Scenario:
    """Read and check a scenario, all but whether each job fits the cluster. `overrides` are as `--set` takes them."""
    cluster_file, jobs_file, faults_file = _find_files(Path(folder))
    document = apply_overrides(read_yaml(cluster_file), overrides)
    with all_problems():
        cluster = cluster_from_document(document)
        settings = read_simulation(document["simulation"], cluster.topology)
    timeline = Timeline()
    jobs = _read_jobs(jobs_file, cluster, timeline)
    faults = _read_faults(faults_file, cluster, timeline) if faults_file else []
    origin = min((job.submit for job in jobs), default=0.0)
    if timeline.dated:
        for job in jobs:
            job.submit = _since(origin, job.submit)
        faults = [replace(f, start=_since(origin, f.start), until=_since(origin, f.until)) for f in faults]
    elif settings.until is not None and origin >= max(settings.until, _LIKE_UNIX_TIME):
        raise InputError(
            f"{jobs_file}, column submit: the first job comes at {origin:.0f}, after simulation.until. "
            "Write dates, or seconds from the start, in place of Unix times."
        )
    state = Path(folder, state_file.NAME)
    opening = state_file.read_state(state) if state.exists() else None
    return Scenario(cluster, settings, jobs, faults, str(jobs_file), opening)


def is_scenario_file(path: Path) -> bool:
    """Whether `read_scenario` would take a file of this name for a part of the scenario."""
    endings_by_stem = {"cluster": _YAML_ENDINGS, "jobs": _TABLE_ENDINGS, "faults": _TABLE_ENDINGS}
    stem, dot, ending = path.name.lower().partition(".")
    return path.name == state_file.NAME or dot + ending in endings_by_stem.get(stem, ())


def _job_columns(cluster: ClusterSpec, timeline: Timeline) -> list[Column]:
    """A column is optional if its field of TraceJob has a default."""
    parse_level = _name_among((*cluster.topology, NODE_LEVEL, ISLAND_LEVEL), "a level of the cluster's topology")

    def parse_levels(text: str) -> str:
        for level in split_levels(text):
            parse_level(level)
        return text

    return [
        Column("id", parse_name, field="name"),
        Column("submit", timeline.parse, numeric=True),
        Column("project", _project_of(cluster)),
        Column("user", parse_name),
        Column("gpus", parse_count, numeric=True),
        Column("duration", parse_seconds, numeric=True),
        Column("min_runtime", parse_seconds, numeric=True),
        Column("resumable", parse_flag),
        Column("nodes", parse_count, numeric=True),
        Column("after", parse_name),
        Column("pack", parse_levels),
        Column("group", parse_count, numeric=True),
        Column("priority", parse_integer, numeric=True),
        Column("gpu_type", parse_name),
        Column("cpus", parse_count, numeric=True),
        Column("memory", parse_memory, numeric=True),
        Column("time_limit", _parse_time_limit, numeric=True),
        Column("prefer_pack", parse_levels),
        Column("spread", parse_level),
        Column("prefer_spread", parse_level),
        Column("prefer_wait", parse_seconds, numeric=True),
        Column("spares", parse_count, numeric=True),
        Column("restart_member", parse_flag),
        Column("roles", parse_roles),
        Column("slices", parse_count, numeric=True),
        Column("gpu_memory", parse_memory, numeric=True),
        Column("slice_times", parse_slice_times),
        Column("communication", parse_fraction, numeric=True),
    ]


def _find_files(folder: Path) -> tuple[Path, Path, Path | None]:
    try:
        paths = sorted(folder.iterdir())
    except FileNotFoundError:
        raise InputError(f"The folder {folder} does not exist.") from None
    except NotADirectoryError:
        raise InputError(f"{folder} is a file. Name the folder that has cluster.yaml and jobs.csv.") from None
    except OSError as error:
        raise InputError(f"The folder {folder} cannot be read: {error.strerror}.") from None
    cluster, jobs = _find(paths, "cluster", _YAML_ENDINGS), _find(paths, "jobs", _TABLE_ENDINGS)
    if not cluster or not jobs:
        missing = " and no ".join(name for name, path in (("cluster.yaml", cluster), ("jobs.csv", jobs)) if not path)
        raise InputError(f"{folder} has no {missing}. A scenario needs cluster.yaml and jobs.csv.")
    return cluster, jobs, _find(paths, "faults", _TABLE_ENDINGS)


def _find(paths: Sequence[Path], stem: str, endings: Sequence[str]) -> Path | None:
    names = [stem + ending for ending in endings]
    found = [path for path in paths if path.name.lower() in names]
    if len(found) > 1:
        raise InputError(f"There are both {found[0]} and {found[1]}. Keep one of them.")
    return found[0] if found else None


def read_simulation(section: YamlValue, topology: Sequence[str] = ()) -> SimulationSettings:
    section["traffic_across"].only(*topology, ISLAND_LEVEL)
    settings = read_settings(section, SimulationSettings, bare_seconds=True)  # like the times in the tables
    if settings.until is not None and settings.until <= settings.measure_from:
        raise section["until"].error(
            f"{write_duration(settings.until)} leaves nothing to measure, as simulation.measure_from is "
            f"{write_duration(settings.measure_from)} ({section['measure_from'].node.place})."
        )
    return settings


def _read_jobs(path: Path, cluster: ClusterSpec, timeline: Timeline) -> list[TraceJob]:
    job_by_name: dict[str, TraceJob] = {}

    def check(job: TraceJob) -> None:
        if (first := job_by_name.setdefault(job.name, job)) is not job:
            raise InputError(f"the id {quote(job.name)} is already on line {first.line}.")
        if job.group and not (job.has_rule or (job.communication and not job.roles)):
            raise InputError(f"group is {job.group}, but pack names no level for a group to share.")
        if job.roles:
            _check_roles(job)
        if job.sliced and (job.roles or job.gpus != 1):
            raise InputError("it asks for part of one GPU, so gpus must be 1, and roles empty.")

    jobs = list(read_table(path, TraceJob, _job_columns(cluster, timeline), check))
    if date := timeline.spreadsheet_date:
        raise InputError(
            f"{path}, column submit: {quote(date)} and the rest look like a spreadsheet's dates saved as "
            f"numbers. Format them as dates or, if they are seconds, write one like {date}s."
        )
    problems = Problems(path)
    _find_unknown_predecessors(jobs, job_by_name, problems)
    _find_cycles(jobs, job_by_name, problems)
    problems.raise_any()
    return jobs


def _check_roles(job: TraceJob) -> None:
    if (total := sum(role.gpus for role, _ in job.roles)) != job.gpus:
        raise InputError(f"gpus is {job.gpus}, but the roles have {total} in all.")
    for column in ("nodes", "gpu_type", "cpus", "memory"):
        if getattr(job, column):
            raise InputError(f"the job has roles, so leave {column} empty and give it for each of them.")


def _find_unknown_predecessors(jobs: Sequence[TraceJob], names: Collection[str], problems: Problems) -> None:
    for index, job in enumerate(jobs):
        if job.after and job.after not in names and not problems.full:
            near = jobs[max(index - _NEIGHBOURS_SEARCHED, 0) : index + _NEIGHBOURS_SEARCHED]
            advice = suggest(job.after, (other.name for other in near if other is not job))
            problems.add(job.line, "after", f"no job has the id {quote(job.after)}. {advice}")


def _find_cycles(jobs: Sequence[TraceJob], job_by_name: Mapping[str, TraceJob], problems: Problems) -> None:
    walker_by_name: dict[str, TraceJob] = {}  # each job is visited once, by the first walk to reach it
    for start in jobs:
        job: TraceJob | None = start
        while job and job.after and job.name not in walker_by_name:
            walker_by_name[job.name] = start
            job = job_by_name.get(job.after)
        if job and job.after and walker_by_name[job.name] is start:
            through = "" if job.after == job.name else f", through {quote(job.after)}"
            problems.add(job.line, "after", f"{quote(job.name)} waits for itself{through}.")


def _read_faults(path: Path, cluster: ClusterSpec, timeline: Timeline) -> list[Fault]:
    def check(fault: Fault) -> None:
        if fault.until < fault.start:
            raise InputError(f"until is {write_duration(fault.start - fault.until)} before from.")
        if fault.repairs != 1 and fault.kind is not FaultKind.SICK:
            raise InputError(f"repairs is {fault.repairs}, but only a fault of the kind sick is repaired.")

    columns = [
        Column("node", _name_among({node.name for node in cluster.nodes}, "a node of the cluster")),
        Column("from", timeline.parse, numeric=True, field="start"),
        Column("until", timeline.parse, numeric=True),
        Column("kind", one_of(FAULT_KINDS, "kind of fault")),
        Column("repairs", parse_count, numeric=True),
    ]
    return list(read_table(path, Fault, columns, check))


def _name_among(names: Collection[str], what: str) -> Parser[str]:
    suggestions_left = 1 + _MOST_COMPARISONS // (len(names) or 1)

    def parse(text: str) -> str:
        nonlocal suggestions_left
        if (name := parse_name(text)) in names:
            return name
        suggestions_left -= 1
        advice = f" {suggest(name, names)}" if suggestions_left >= 0 else ""
        raise InputError(f"{quote(text)} is not {what}.{advice}")

    return parse


def _project_of(cluster: ClusterSpec) -> Parser[str]:
    projects = cluster.project_shares()
    parents = {path for path, budget, _ in cluster.walk_budgets() if budget.children}
    parse_project = _name_among(projects, "a project")

    def parse(text: str) -> str:
        if text in parents:
            inside = [project for project in projects if project.startswith(f"{text}/")]
            raise InputError(f"{quote(text)} is a budget with children, not a project. {suggest('', inside)}")
        return parse_project(text)

    return parse


def _parse_time_limit(text: str) -> float:
    if not (seconds := parse_seconds(text)):
        raise InputError(f"{quote(text)} leaves no time to run. For no limit, leave the cell empty.")
    return seconds


def _since(origin: float, moment: float) -> float:
    """Dates have microseconds at most. A fault from before the first job begins with the simulation."""
    return round(max(moment - origin, 0.0), 6)
