"""From a batch script and sbatch's options to a request, which the server then fits to the cluster."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rota._api.arrays import parse_array
from rota._api.batch import LARGEST_COUNT, Batch
from rota._api.dependencies import parse_dependency
from rota._api.request import LARGEST_PRIORITY, JobRequest, check_nothing_reserved
from rota._errors import InputError
from rota._executors.steps import arguments as words
from rota._files.host_ranges import expand_hosts
from rota._slurm import values
from rota._slurm.options import WHY_IGNORED, WHY_REFUSED, Setting
from rota._slurm.script import read_header

_MOST_PROBLEMS = 10
_LONGEST_NAME = 128
_MIG_PROFILE = re.compile(r"(?:.*_)?([1-7])g\.[0-9]+gb", re.IGNORECASE)
_FEATURES = re.compile(r"[\w.:+=/-]+(?:[&,|][\w.:+=/-]+)*")
_MEMORY = ("memory", "memory_per_cpu", "memory_per_gpu")
_OPTION_BY_VARIABLE = {
    "SBATCH_ACCOUNT": "account",
    "SBATCH_ARRAY_INX": "array",
    "SBATCH_CONSTRAINT": "constraint",
    "SBATCH_ERROR": "error",
    "SBATCH_EXPORT": "export",
    "SBATCH_GPUS": "gpus",
    "SBATCH_GRES": "gres",
    "SBATCH_GPUS_PER_NODE": "gpus-per-node",
    "SBATCH_GPUS_PER_TASK": "gpus-per-task",
    "SBATCH_OUTPUT": "output",
    "SBATCH_JOB_NAME": "job-name",
    "SBATCH_MEM_PER_NODE": "mem",
    "SBATCH_MEM_PER_CPU": "mem-per-cpu",
    "SBATCH_OPEN_MODE": "open-mode",
    "SBATCH_SIGNAL": "signal",
    "SBATCH_TIMELIMIT": "time",
}
_VARIABLE_BY_OPTION = {
    "partition": "SLURM_JOB_PARTITION",
    "qos": "SLURM_JOB_QOS",
    "dependency": "SLURM_JOB_DEPENDENCY",
    "distribution": "SLURM_DISTRIBUTION",
    "gpu-bind": "SLURM_GPU_BIND",
}


@dataclass(frozen=True, slots=True)
class Translation:
    request: JobRequest
    clean_env: bool
    warnings: tuple[str, ...]


def translate(
    text: str,
    name: str,
    arguments: Sequence[str] = (),
    overrides: Sequence[Setting] = (),
    environment: Mapping[str, str] = os.environ,
) -> Translation:
    """As in Slurm, SBATCH_* variables win over the script's lines, and `overrides` over both."""
    if not text.strip():
        raise InputError(f"{name} is empty.")
    header, reading = read_header(text, name), _Reading(environment)
    problems, warnings = header.problems, header.warnings
    inherited = [
        Setting(option, environment[key], key) for key, option in _OPTION_BY_VARIABLE.items() if environment.get(key)
    ]
    latest: dict[str, Setting] = {}
    for setting in (*header.settings, *inherited, *overrides):
        latest.pop(setting.name, None)  # so that of two options for one thing, too, the later wins
        latest[setting.name] = setting
    for setting in latest.values():
        if setting.name in _VARIABLE_BY_OPTION:
            reading.variables[_VARIABLE_BY_OPTION[setting.name]] = setting.value or ""
        try:
            if setting.name in WHY_REFUSED:
                raise InputError(f"This cannot be done, as {WHY_REFUSED[setting.name]}.")
            if why := WHY_IGNORED.get(setting.name) or reading.take(setting):
                warnings.append(f"{setting} is ignored: {why}.")
        except (InputError, words.UsageError) as error:
            problems.append(f"{setting}: {error}")
    if problems:
        more = [f"And {len(problems) - _MOST_PROBLEMS} more."] * (len(problems) > _MOST_PROBLEMS)
        raise InputError("\n".join(problems[:_MOST_PROBLEMS] + more))
    warnings += reading.reconcile()
    return Translation(reading.request(text, name, arguments), reading.clean_env, tuple(warnings))


class _Reading:
    """The fields of the request and of its `Batch`, as the options so far give them."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._job: dict[str, Any] = {}
        self._batch: dict[str, Any] = {}
        self.variables = {"SLURM_SUBMIT_DIR": _current_folder(), "SLURM_SUBMIT_HOST": os.uname().nodename}
        self.clean_env = False

    def take(self, setting: Setting) -> str | None:
        """Returns why, if this value of the option is ignored."""
        name, value = setting.name, setting.value or ""
        if name in _BATCH_FIELDS:
            field, parse = _BATCH_FIELDS[name]
            if field in _MEMORY:
                self._batch.update(dict.fromkeys(_MEMORY))
            self._batch[field] = parse(value)
        elif name in _JOB_FIELDS:
            field, parse = _JOB_FIELDS[name]
            self._job[field] = parse(value)
        elif name in _GPU_FIELDS:
            self._gpus(*_GPU_FIELDS[name], value)
        elif name == "account":
            self._job["project"] = self._batch["account"] = value or None
        elif name == "signal":
            self._job["signal"], self._batch["warning"], self._batch["warn_shell"] = values.warning_signal(value)
        elif name == "export":
            self._export(value)
        elif name == "tres-per-task":
            self._per_task(value)
        elif name == "switches":
            return self._switches(value)
        elif name == "distribution" and not re.match(r"(block|cyclic|\*)($|[:,])", value):
            raise InputError("Rota deals tasks out to nodes by block or cyclic. Choose one.")
        elif name == "gpu-bind" and not re.fullmatch(r"(verbose,)?(none|(single|per_task):[0-9]+)", value):
            raise InputError("Rota binds GPUs to tasks by none, single:N or per_task:N. Choose one.")
        return None

    def reconcile(self) -> list[str]:
        batch = self._batch
        nodes, tasks, each = batch.get("nodes"), batch.get("tasks"), batch.get("tasks_per_node")
        if nodes and tasks and each and tasks > nodes * each:
            raise InputError(f"--ntasks={tasks} is more than --nodes={nodes} hold with --ntasks-per-node={each}.")
        if profile := _MIG_PROFILE.fullmatch(batch.get("gpu_type") or ""):
            asked = {batch.pop(field, None) for field, _ in _GPU_FIELDS.values()} - {None}
            if asked != {1} or (nodes or 1) > 1:
                raise InputError(f"A job can have one MIG instance such as {profile[0]}, on one node.")
            self._job["slices"], batch["gpu_type"] = int(profile[1]), None
        if nodes and tasks and tasks < nodes:
            batch["nodes"] = tasks
            return [f"--ntasks={tasks} cannot fill --nodes={nodes}, so the job gets only {tasks}, as it does in Slurm."]
        return []

    def request(self, text: str, name: str, arguments: Sequence[str]) -> JobRequest:
        job: dict[str, Any] = self._job | {"name": self._job.get("name") or _job_name(Path(name).name)}
        return JobRequest((name, *arguments), batch=Batch(text, variables=self.variables, **self._batch), **job)

    def _gpus(self, field: str, parse: Callable[[str], tuple[str | None, int]], text: str) -> None:
        kind, number = parse(text)
        self._batch[field] = _count(str(number)) if number else None
        self._batch["gpu_type"] = kind or self._batch.get("gpu_type")

    def _per_task(self, text: str) -> None:
        for entry in text.split(","):
            if entry.startswith(("cpu=", "cpu:")):
                self._batch["cpus_per_task"] = _count(entry[4:])
            else:
                self._gpus("gpus_per_task", words.gres_gpus, entry)

    def _export(self, text: str) -> None:
        everything, named = words.exported(text, self._environment)
        check_nothing_reserved(named)
        self.clean_env, self._job["env"] = not everything, named

    def _switches(self, text: str) -> str | None:
        number, _, wait = text.partition("@")
        self._batch |= {"one_switch": _count(number) == 1, "switch_wait": words.seconds(wait) if wait else None}
        return None if self._batch["one_switch"] else "Rota can prefer one domain, but not a number of them"


def _count(text: str) -> int:
    if (number := words.count(text)) > LARGEST_COUNT:
        raise InputError(f"The most is {LARGEST_COUNT:,}.")
    return number


def _checked(check: Callable[[str], object], text: str) -> str | None:
    """The server reads the text again. Here a mistake can be given its line."""
    if text:
        check(text)
    return text or None


def _constraint(text: str) -> str | None:
    if text and not _FEATURES.fullmatch(text):
        raise InputError("Rota reads features joined by & or by |, with no brackets or counts.")
    return text or None


def _priority(nice: str) -> int:
    number = min(words.count((nice or "100").lstrip("+-"), least=0), LARGEST_PRIORITY)
    return number if nice.startswith("-") else -number


def _job_name(text: str) -> str | None:
    return "".join(filter(str.isprintable, text))[:_LONGEST_NAME] or None


def _current_folder() -> str:
    try:
        return str(Path.cwd())
    except OSError:
        raise InputError("The current folder no longer exists.") from None


_Field = tuple[str, Callable[[str], Any]]
_GPU_FIELDS = {
    "gpus": ("gpus", words.typed_count),
    "gpus-per-node": ("gpus_per_node", words.typed_count),
    "gpus-per-task": ("gpus_per_task", words.typed_count),
    "gres": ("gpus_per_node", words.gres_gpus),
}
_BATCH_FIELDS: dict[str, _Field] = {
    "nodes": ("nodes", lambda text: _count(str(words.node_range(text)[0]))),
    "ntasks": ("tasks", _count),
    "ntasks-per-node": ("tasks_per_node", _count),
    "tasks-per-node": ("tasks_per_node", _count),
    "ntasks-per-gpu": ("tasks_per_gpu", _count),
    "cpus-per-task": ("cpus_per_task", _count),
    "cpus-per-gpu": ("cpus_per_gpu", _count),
    "mincpus": ("least_cpus", _count),
    "mem": ("memory", values.size),
    "mem-per-cpu": ("memory_per_cpu", values.size),
    "mem-per-gpu": ("memory_per_gpu", values.size),
    "exclusive": ("exclusive", lambda _: True),
    "constraint": ("constraint", _constraint),
    "nodelist": ("node_list", partial(_checked, expand_hosts)),
    "segment": ("segment", _count),
    "output": ("output", str),
    "error": ("error", str),
    "input": ("input", str),
    "open-mode": ("append", words.appends),
}
_JOB_FIELDS: dict[str, _Field] = {
    "job-name": ("name", _job_name),
    "chdir": ("folder", lambda text: os.path.normpath(Path(_current_folder(), text))),
    "time": ("time_limit", words.seconds),
    "array": ("array", partial(_checked, parse_array)),
    "dependency": ("dependency", partial(_checked, parse_dependency)),
    "exclude": ("exclude", lambda text: [text] if _checked(expand_hosts, text) else []),
    "hold": ("hold", lambda _: True),
    "requeue": ("resumable", lambda _: True),
    "no-requeue": ("resumable", lambda _: False),
    "nice": ("priority", _priority),
}
