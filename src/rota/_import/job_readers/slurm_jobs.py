"""What Slurm's accounting means, whether it was printed as text or as JSON."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from rota._errors import InputError, quote
from rota._files.values import parse_count
from rota._import.findings import Findings
from rota._import.past_jobs import PastJob

COMMAND = (
    "sacct --allusers --allocations --duplicates --parsable2 --starttime now-30days --format "
    "JobID,User,Account,Partition,State,Submit,Eligible,Start,End,ElapsedRaw,TimelimitRaw,NNodes,AllocTRES"
)

_COUNTED = re.compile(r"(?:^|,)\s*(cpu|node|gres/gpu(?::[^=,]*)?)=([^,]*)")
_GRES = re.compile(r"(?:^|,)(?:gres[:/])?gpu(?::[^:,=(]*[^0-9:,=(][^:,=(]*)?(?:[:=]([0-9]{1,6}))?(?=$|[,(])")
_GPU_OPTION = re.compile(r"\s(?:(--gres|--gpus-per-node|--gpus)[= ]|-G ?)(\S+)")
_COUNT_WITH_UNIT = re.compile(r"([0-9]{1,6}(?:\.[0-9]+)?)K")


@dataclass(frozen=True, slots=True)
class SlurmOptions:
    project_field: str = "account"
    partitions: Collection[str] = ()
    from_eligible: bool = True


@dataclass(frozen=True, slots=True)
class Resources:
    gpus: int = 0
    nodes: int = 0
    cpus: int = 0


def resources_of(counts: Iterable[tuple[str, int]]) -> Resources:
    """gres/gpu is the total. Types such as gres/gpu:a100 are parts of it, and stand in only where it is missing."""
    by_name = dict(counts)
    typed = sum(count for name, count in by_name.items() if name.startswith("gres/gpu:"))
    return Resources(by_name.get("gres/gpu") or typed, by_name.get("node", 0), by_name.get("cpu", 0))


def parse_tres(text: str) -> Resources:
    if "=" not in text:
        raise InputError(f"{quote(text)} is not a list of resources like cpu=8,gres/gpu=1.")
    return resources_of((name, parse_slurm_count(count)) for name, count in _COUNTED.findall(text.lower()))


def parse_slurm_count(text: str) -> int:
    """Without --noconvert, sacct writes 2,048 as 2K."""
    if large := _COUNT_WITH_UNIT.fullmatch(text.upper()):
        return round(float(large[1]) * 1024)
    return parse_count(text)


def gpus_in_gres(text: str) -> int:
    """From gpu, gpu:2 or gpu:a100:2, among other generic resources."""
    return sum(int(count or 1) for count in _GRES.findall(text))


def gpus_in_command(command: str, nodes: int) -> int:
    for option, value in _GPU_OPTION.findall(command):
        if gpus := gpus_in_gres(value if option == "--gres" else f"gpu:{value}"):
            return gpus * (max(nodes, 1) if option in ("--gres", "--gpus-per-node") else 1)
    return 0


@lru_cache(256)
def plain_state(text: str) -> str:
    """'CANCELLED by 1000' is cancelled."""
    return text.partition(" ")[0].rstrip("+").lower()


class SlurmJobs:
    """Makes jobs of records, which are values by the names of sacct.FIELDS."""

    def __init__(self, options: SlurmOptions, findings: Findings) -> None:
        self._options, self._findings = options, findings
        self._deferred = self._components = 0

    def job(self, line: int, record: Mapping[str, Any]) -> PastJob | None:
        get, name = record.get, record["id"]
        if self._options.partitions and set((get("partition") or "").split(",")).isdisjoint(self._options.partitions):
            self._findings.skip("in other partitions", line, name, "--partition")
            return None
        submit, start, end, duration = get("submit") or None, get("start"), get("end"), get("duration")
        if get("state") == "pending" or ("start" in record and not start):
            self._findings.skip("never started", line, name)
            return None
        if duration is None and start and end:
            duration = end - start - (get("suspended") or 0)
        if start is None and end and duration is not None:
            start = end - duration
        eligible = get("eligible") if self._options.from_eligible else None
        if submit and eligible and submit < eligible <= (start or eligible):
            submit = eligible
            self._deferred += 1
        self._components += "+" in name
        given = get("allocated") or get("requested") or Resources()
        nodes = given.nodes or get("nodes") or 0
        gpus = given.gpus or get("allocated_gres") or (get("requested_gres") or 0) * max(nodes, 1)
        job = PastJob(
            name, line, submit, start, duration, get(self._options.project_field) or "", get("user") or "",
            gpus, nodes, given.cpus or get("cpus") or 0, get("limit"), get("state") or "",
        )  # fmt: skip
        if not gpus and (command := get("command")):
            job.likely_gpus = gpus_in_command(command, nodes)
        return job

    def finish(self) -> None:
        if self._deferred:
            self._findings.assume(
                f"A job that waited for another, a hold or a begin time arrives when it became eligible "
                f"({self._deferred:,} did).",
                "--from-submit",
            )
        if self._components:
            self._findings.assume(f"Each part of a heterogeneous job is a job of its own ({self._components:,} are).")
