"""Reading a description: a cluster.yaml with `workload` and `faults` added."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from rota._files.cluster_file import CLUSTER_KEYS, cluster_from_document
from rota._files.roles import rule_cells, split_levels
from rota._files.scenario import FAULT_KINDS, read_simulation
from rota._files.settings import parse_fraction, parse_ratio
from rota._files.values import one_of, parse_count, parse_flag, parse_integer, parse_name, parse_number
from rota._files.yaml_problems import all_problems
from rota._files.yaml_reader import YamlValue, read_yaml
from rota._model.cluster import ClusterSpec
from rota._model.jobs import Role
from rota._model.placement import Placement, placement_of, shape_of
from rota._model.scenario import FaultKind
from rota._model.units import DAY, parse_duration, write_duration
from rota._scheduler.admission import Admission
from rota._workloads.draws import Weighted
from rota._workloads.hours import WorkingHours
from rota._workloads.model import Arrivals, Backlog, Description, FaultStream, Stream
from rota._workloads.values import parse_hours, parse_part, read_length, read_mix

MOST_ROWS = 2_000_000
_MOST_USERS = 10_000
_MOST_STREAMS = 1_000

_OWN_KEYS = ("workload", "faults")
_PACES = ("jobs_per_day", "demand", "backlog")
_STREAM_KEYS = (
    "project", "users", *_PACES, "hours", "weekends", "from", "until", "gpus", "gpu_type", "length", "min_runtime",
    "free", "resumable", "priority", "priority_rises_to", "pack", "group", "communication",
)  # fmt: skip


@all_problems()
def read_description(path: str | Path) -> Description:
    document = read_yaml(path).only(*CLUSTER_KEYS, *_OWN_KEYS)
    kept = {key: value.node for key, value in document.mapping().items() if key not in _OWN_KEYS}
    cluster = cluster_from_document(YamlValue(replace(document.node, content=kept)))
    settings = read_simulation(document["simulation"], cluster.topology)
    if settings.until is None:
        raise document["simulation"]["until"].error("say for how long work arrives, like 'simulation: {until: 14d}'.")
    if not (entries := _entries(document["workload"])):
        raise document["workload"].error("at least one stream of jobs is needed.")
    reader = _StreamReader(cluster, settings.until)
    streams = [reader.read(entry) for entry in entries]
    _check_rows(entries, [stream.expected_jobs for stream in streams], "jobs")
    entries = _entries(document["faults"])
    faults = [_read_faults(entry) for entry in entries]
    _check_rows(entries, [fault.rate * settings.until for fault in faults], "faults")
    policy_keys = [key for key, value in document["policy"].mapping().items() if not value.absent]
    return Description(cluster, policy_keys, settings, settings.until, streams, faults)


def _entries(section: YamlValue) -> list[YamlValue]:
    if len(entries := section.sequence()) > _MOST_STREAMS:
        raise section.error(f"there are {len(entries):,} streams, and the limit is {_MOST_STREAMS:,}.")
    return entries


def _check_rows(entries: list[YamlValue], counts: list[float], what: str) -> None:
    if sum(counts) > MOST_ROWS:
        raise entries[counts.index(max(counts))].error(
            f"this makes about {max(counts):,.0f} {what}, and all the streams together may make {MOST_ROWS:,}."
        )


def _read_faults(entry: YamlValue) -> FaultStream:
    entry.only("per_day", "length", "kind")
    return FaultStream(
        rate=entry["per_day"].required(parse_number) / DAY,
        length=read_length(entry["length"]),
        kind=entry["kind"].optional(one_of(FAULT_KINDS, "kind of fault"), FaultKind.DOWN),
    )


class _StreamReader:
    """Refuses here, with a line, whatever the simulator would refuse later."""

    def __init__(self, cluster: ClusterSpec, until: float) -> None:
        self._cluster = cluster
        self._shares = cluster.project_shares()
        self._admission = Admission(cluster)
        self._until = until

    def read(self, entry: YamlValue) -> Stream:
        entry.only(*_STREAM_KEYS)
        project = entry["project"].required(self._parse_project)
        gpu_type = entry["gpu_type"].optional(self._parse_gpu_type, "")
        pack = entry["pack"].optional(self._parse_pack, "")
        communication = entry["communication"].optional(parse_fraction, 0.0)
        if (group := entry["group"].optional(partial(parse_integer, least=1), 0)) and not (pack or communication):
            raise entry["group"].error("add pack, to name the level that each group shares.")
        gpus = read_mix(entry["gpus"], partial(self._parse_gpus, gpu_type=gpu_type, pack=pack, group=group))
        length = read_length(entry["length"])
        free = entry["free"].optional(parse_part, 0.0)
        start, until = self._read_period(entry)
        return Stream(
            project=project,
            users=_read_users(entry["users"], project),
            pace=self._read_pace(entry, project, gpus.mean * length.mean),
            start=start,
            until=until,
            gpus=gpus,
            gpu_type=gpu_type,
            pack=pack,
            group=group,
            communication=communication,
            length=length,
            min_runtime=self._read_min_runtime(entry["min_runtime"], project, funded=free < 1),
            free=free,
            resumable=entry["resumable"].optional(parse_part, 1.0),
            priority=Weighted({0: 1}) if entry["priority"].absent else read_mix(entry["priority"], parse_integer),
            priority_rises_to=entry["priority_rises_to"].optional(parse_integer, None),
        )

    def _parse_project(self, text: str) -> str:
        self._admission.check_terms(project := parse_name(text), min_runtime=0, grace=0)
        return project

    def _parse_gpu_type(self, text: str) -> str:
        self._parse_gpus("1", gpu_type := parse_name(text))
        return gpu_type

    def _parse_pack(self, text: str) -> str:
        """A level, or several like pod+rack, as in jobs.csv."""
        shape = shape_of(Role(1), Placement(pack=split_levels(text), group=1), self._cluster)
        return str(rule_cells(placement_of(shape.roles[0], shape.within))["pack"])

    def _parse_gpus(self, text: str, gpu_type: str, pack: str = "", group: int = 0) -> int:
        gpus = parse_integer(text, least=1)
        placement = Placement(pack=split_levels(pack), group=group if pack else 0)
        self._admission.settle(shape_of(Role(gpus, gpu_type=gpu_type or None), placement, self._cluster))
        return gpus

    def _read_min_runtime(self, value: YamlValue, project: str, *, funded: bool) -> float | None:
        policy = self._cluster.policy

        def parse(text: str) -> float | None:
            seconds = None if text.strip().lower() == "length" else parse_duration(text)
            if funded:
                self._admission.check_terms(project, policy.max_min_runtime if seconds is None else seconds, grace=0)
            return seconds

        return value.parse(write_duration(policy.default_min_runtime), parse) if value.absent else value.required(parse)

    def _read_period(self, entry: YamlValue) -> tuple[float, float]:
        start = entry["from"].optional(parse_duration, 0.0)
        until = min(entry["until"].optional(parse_duration, self._until), self._until)
        if start >= until:
            raise entry["until" if entry["from"].absent else "from"].error(
                f"the stream would begin at {write_duration(start)} and end at {write_duration(until)}."
            )
        return start, until

    def _read_pace(self, entry: YamlValue, project: str, gpu_seconds_each: float) -> Arrivals | Backlog:
        given = [key for key in _PACES if not entry[key].absent]
        if len(given) != 1:
            found = " and ".join(given) or "none"
            raise entry.error(f"a stream needs one of jobs_per_day, demand and backlog, but has {found}.")
        if given == ["backlog"]:
            for key in ("hours", "weekends"):
                if not entry[key].absent:
                    raise entry[key].error("a backlog never stops. Use jobs_per_day or demand in its place.")
            return Backlog(entry["backlog"].required(parse_count))
        opens, length = entry["hours"].optional(parse_hours, (0.0, DAY))
        hours = WorkingHours(opens, length, days=7 if entry["weekends"].optional(parse_flag, True) else 5)
        if given == ["jobs_per_day"]:
            return Arrivals(entry["jobs_per_day"].required(parse_number) / hours.length, hours)
        if not (budget := self._shares[project] * self._cluster.gpus):
            raise entry["demand"].error(f"{project} has no share to measure it against. Use jobs_per_day or backlog.")
        return Arrivals(entry["demand"].required(parse_ratio) * budget / gpu_seconds_each / hours.part, hours)


def _read_users(value: YamlValue, project: str) -> list[str]:
    """A list of names, or how many to name after the project."""
    if value.is_sequence:
        if not (users := [entry.required(parse_name) for entry in value.sequence()]):
            raise value.error("at least one user is needed.")
        return users
    if value.optional(str, "")[:1].isalpha():
        return [value.required(parse_name)]
    count = value.optional(partial(parse_integer, least=1, most=_MOST_USERS), 1)
    return [f"{project.rpartition('/')[2][:64]}-{number}" for number in range(1, count + 1)]
