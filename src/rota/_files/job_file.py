"""A job as a YAML file. Its keys are the flags of `rota run`; docs/reference/cli.md lists them."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rota._api import LARGEST_ID
from rota._api.arrays import checked_array
from rota._api.dependencies import checked_dependency
from rota._api.notices import split_words
from rota._api.request import LARGEST_PRIORITY, MOST_RETRIES, JobRequest, RoleRequest, check_request, stop_signal_name
from rota._errors import InputError, quote
from rota._files.roles import RAY_KEY, RULE_KEYS, SIZE_KEYS, read_rules, read_size
from rota._files.slice_times import parse_slice_times
from rota._files.values import parse_flag, parse_integer, parse_name
from rota._files.yaml_problems import all_problems
from rota._files.yaml_reader import YamlValue, read_yaml
from rota._model.units import parse_duration, parse_memory

_ROLE_KEYS = ("command", "env", *SIZE_KEYS, *RULE_KEYS, RAY_KEY)
_KEYS = (
    *_ROLE_KEYS,
    *("name", "project", "folder", "clean_env", "roles", "prefer_wait", "restart_member", "image", "ray"),
    *("retries", "exclude", "hold"),
    *("min_runtime", "resumable", "time_limit", "priority", "after", "after_any", "signal", "grace"),
    *("array", "dependency"),
    *("labels", "notify"),
    *("snapshot", "secrets"),
    *("stall_timeout", "checkpoint_file"),
    *("slices", "gpu_memory", "slice_times"),
)

_parse_id = partial(parse_integer, least=1, most=LARGEST_ID)
_parse_size = partial(parse_integer, least=1)
_parse_priority = partial(parse_integer, least=-LARGEST_PRIORITY, most=LARGEST_PRIORITY)


@dataclass(frozen=True, slots=True)
class JobFile:
    request: JobRequest
    clean_env: bool = False


@all_problems()
def read_job_file(path: Path) -> JobFile:
    job = read_yaml(path).only(*_KEYS)
    if job["roles"].is_sequence:
        raise job["roles"].error("write each role under its name, like 'roles: {trainer: {gpus: 8}}'.")
    roles = tuple(_read_role(name, role, job) for name, role in job["roles"].mapping().items())
    request = JobRequest(
        command=[] if roles and job["command"].absent else _read_command(job["command"]),
        roles=roles,
        name=job["name"].optional(parse_name, None),
        project=job["project"].optional(parse_name, None),
        **read_size(job),
        slices=job["slices"].optional(_parse_size, None),
        gpu_memory=job["gpu_memory"].optional(parse_memory, None),
        slice_times=_read_slice_times(job["slice_times"]),
        **read_rules(job),
        prefer_wait=job["prefer_wait"].optional(parse_duration, None),
        restart_member=job["restart_member"].optional(parse_flag, False),
        image=job["image"].optional(str, None),
        ray=job["ray"].optional(parse_flag, False),
        min_runtime=job["min_runtime"].optional(parse_duration, None),
        resumable=job["resumable"].optional(parse_flag, True),
        time_limit=job["time_limit"].optional(parse_duration, None),
        priority=job["priority"].optional(_parse_priority, 0),
        retries=job["retries"].optional(partial(parse_integer, least=0, most=MOST_RETRIES), None),
        exclude=tuple(item.required(str) for item in job["exclude"].sequence()),
        hold=job["hold"].optional(parse_flag, False),
        after=[item.required(_parse_id) for item in job["after"].sequence()],
        after_any=[item.required(_parse_id) for item in job["after_any"].sequence()],
        array=_read_array(job["array"]),
        dependency=job["dependency"].optional(checked_dependency, None),
        signal=job["signal"].optional(stop_signal_name, "SIGTERM"),
        grace=job["grace"].optional(parse_duration, None),
        stall_timeout=job["stall_timeout"].optional(parse_duration, None),
        checkpoint_file=job["checkpoint_file"].optional(str, None),
        snapshot=job["snapshot"].optional(parse_flag, False),
        secrets=tuple(item.required(str) for item in job["secrets"].sequence()),
        folder=job["folder"].optional(partial(_parse_folder, beside=path), None),
        env=_read_variables(job["env"]),
        labels=_read_variables(job["labels"]),
        notify=tuple(split_words([word.required(str) for word in job["notify"].sequence()])),
    )
    try:
        check_request(request)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return JobFile(request, job["clean_env"].optional(parse_flag, False))


def _read_role(name: str, role: YamlValue, job: YamlValue) -> RoleRequest:
    role.only(*_ROLE_KEYS)
    inherits_command = role["command"].absent and not job["command"].absent
    command = [] if inherits_command else _read_command(role["command"])
    return RoleRequest(name, command, **read_size(role), **read_rules(role), env=_read_variables(role["env"]))


def _read_slice_times(times: YamlValue) -> dict[int, float]:
    """A mapping, or text as the flag takes it."""
    if times.is_mapping:
        return {time.parse(size, _parse_size): time.required(parse_duration) for size, time in times.mapping().items()}
    return dict(times.optional(partial(parse_slice_times, parse_time=parse_duration), ()))


def _read_array(array: YamlValue) -> str | None:
    """Text as the flag takes it, or a list of its parts."""
    if array.is_sequence:
        return array.parse(",".join(item.required(str) for item in array.sequence()), checked_array)
    return array.optional(checked_array, None)


def _read_variables(section: YamlValue) -> dict[str, str]:
    return {name: value.optional(str, "") for name, value in section.mapping().items()}


def _read_command(command: YamlValue) -> list[str]:
    """A list is run as it is. Text is a script for the shell."""
    if command.absent or not command.sequence():
        raise command.error("there is nothing to run. Write it like 'command: python train.py'.")
    if command.is_sequence:
        return [word.required(str) for word in command.sequence()]
    return ["bash", "-ec", command.required(str)]


def _parse_folder(text: str, beside: Path) -> str:
    folder = os.path.normpath(beside.absolute().parent / os.path.expanduser(text))  # noqa: PTH111  (never raises)
    if not Path(folder).is_dir():
        raise InputError(f"{quote(folder)} is not a folder.")
    return folder
