"""A request to run a job, and the checks on it that need no knowledge of the cluster."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar

from rota._api import LARGEST_ID
from rota._api.arrays import parse_array
from rota._api.batch import Batch, check_batch
from rota._api.code import Code, check_code
from rota._api.dependencies import MOST_DEPENDENCIES, parse_dependency
from rota._api.notices import check_notify
from rota._api.secrets import check_secret_names
from rota._api.selection import check_labels
from rota._api.texts import LONGEST_PATH, check_text
from rota._errors import InputError, quote
from rota._model.placement import Placement, listed_levels
from rota._model.units import LONGEST_DURATION

STOP_SIGNALS = ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
LARGEST_PRIORITY = 1_000_000
GPU_LISTS = (
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "HIP_VISIBLE_DEVICES",
    "NVIDIA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
)

# Rota finds a job's processes by these, and `rota.job` trusts them.
_RESERVED_VARIABLES = (
    *("ROTA_JOB_ID", "ROTA_ATTEMPT", "ROTA_NODE", "ROTA_NODE_RANK", "ROTA_NODES"),
    *("ROTA_PROTECTED_UNTIL", "ROTA_STOP_SIGNAL", "ROTA_RUN_DIR", "ROTA_EMULATED"),
    *("ROTA_ROLE", "ROTA_GROUP", "ROTA_RESTARTS", "ROTA_PEERS_FILE", "ROTA_RUN_KEY", "ROTA_SCRATCH", "ROTA_SLICES"),
    *("ROTA_ARRAY_ID", "ROTA_ARRAY_INDEX"),
)
_RESERVED_PREFIXES = ("ROTA_ADDR_", "ROTA_DOMAIN_", "ROTA_GROUP_", "ROTA_NODE_LIST", "ROTA_PORT_", "ROTA_ROLE_")
_ROLE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,31}")  # it becomes part of variables' names
_MOST_ROLES = 16
_MOST_LEVELS = 16
_MOST_SLICES = 64
_LONGEST_NAME = 128
_LONGEST_STRING = 128 * 1024 - 1  # bytes; Linux starts no program with a longer argument or variable
_LARGEST_AMOUNT = 2**64  # anything smaller is for the scheduler to refuse, as it can say what would fit
_MOST_REPEATED = 64 << 20  # bytes of commands, over all the tasks of an array
MOST_RETRIES = 100
_LONGEST_DETACHED = 24 * 3600
_DISPLACED_BY = {
    "gpus": ("slices", "gpu_memory", "slice_times"),
    "slices": ("gpus", "gpu_memory", "slice_times"),
    "gpu_memory": ("gpus", "slices"),
    "slice_times": ("gpus", "slices"),
}


@dataclass(frozen=True, slots=True)
class RoleRequest(Placement):
    """One part of a job of several. Where it gives no command, GPU type, CPUs or memory, it has the job's."""

    name: str
    command: Sequence[str] = ()
    _: KW_ONLY
    gpus: int | None = None
    nodes: int | None = None
    gpu_type: str | None = None
    cpus: int | None = None
    memory: int | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)  # over the job's

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}


@dataclass(frozen=True, slots=True)
class JobRequest(Placement):
    """What to run, on what, and on which terms. Durations are seconds. None asks for the default."""

    command: Sequence[str] = ()  # the program and its arguments; no shell reads them
    _: KW_ONLY
    name: str | None = None
    project: str | None = None
    gpus: int | None = None  # over all nodes; by default one for each, or none if the cluster has none
    nodes: int | None = None  # by default the fewest that hold the GPUs
    gpu_type: str | None = None
    cpus: int | None = None  # for each node
    memory: int | None = None  # bytes, for each node
    min_runtime: float | None = None  # 0 makes the job free
    resumable: bool = True
    time_limit: float | None = None  # over all attempts
    priority: int = 0  # higher goes first, within the project only
    after: Sequence[int] = ()  # jobs that must succeed first
    after_any: Sequence[int] = ()  # jobs that must end first, however they do
    signal: str = "SIGTERM"  # tells the job to checkpoint and exit
    grace: float | None = None  # between that signal and SIGKILL
    folder: str | None = None  # where the command starts
    env: Mapping[str, str] = field(default_factory=dict, repr=False)  # set on purpose, so over Rota's own
    # The submitter's shell, beneath Rota's own variables and less those that describe another job.
    inherited_env: Mapping[str, str] = field(default_factory=dict, repr=False)
    roles: Sequence[RoleRequest] = ()  # started as one gang; the job then gives no size, and no rule but packs
    prefer_wait: float | None = None  # how long to hold out for the preferred rules
    restart_member: bool = False  # when a node fails, restart only its ranks
    image: str | None = None  # run the command in this container image
    ray: bool = False  # give the job a Ray cluster of its own, and run the command once, on its first node
    batch: Batch | None = None  # a Slurm batch script; the command is then its name and its arguments
    terminal: bool = False  # run the command on a terminal, once someone attaches, as `rota shell` does
    detached_limit: float | None = None  # how long that terminal may be left with nobody attached
    retries: int | None = None  # after failures of its own; by default none, or 3 with a stall timeout
    stall_timeout: float | None = None  # an attempt that shows no sign of life for this long has failed
    checkpoint_file: str | None = None  # a file or folder whose change is a sign of a checkpoint
    secrets: Sequence[str] = ()  # names of the submitter's secrets, each given to the job as a variable
    snapshot: bool = False  # run a frozen copy of the folder's checkout
    code: Code | None = None  # the client fills it in; an earlier job's runs that job's snapshot again
    labels: Mapping[str, str] = field(default_factory=dict)
    exclude: Sequence[str] = ()  # nodes that it must not run on
    hold: bool = False  # it waits until it is released
    notify: Sequence[str] = ()  # when to tell its owner (end, fail, stall), and perhaps how (email, chat)
    # Any of these three asks for one MIG instance, in place of `gpus` and `nodes`.
    slices: int | None = None
    gpu_memory: int | None = None  # bytes, at least
    slice_times: Mapping[int, float] = field(default_factory=dict)  # how long it takes at each size; Rota chooses one
    array: str | None = None  # one job for each index, like "0-99", "1,5,9" or "0-99:10"; "%4" runs 4 at once
    dependency: str | None = None  # as Slurm writes it, like "afternotok:12" or "afterok:12_3?after:20+5"

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}  # read by the server alone

    @property
    def wants_slices(self) -> bool:
        return self.slices is not None or self.gpu_memory is not None or bool(self.slice_times)


def check_request(request: JobRequest) -> None:
    """Raise InputError for a request that no cluster could run."""
    if request.command or not request.roles:
        _check_command(request.command)
    _check_environment(request.inherited_env)
    _check_needs(request)
    _check_roles(request)
    _check_slices(request)
    _check_batch(request)
    stop_signal_name(request.signal)
    _check_label("name", request.name)
    _check_label("project", request.project)
    check_labels(request.labels)
    check_notify(request.notify)
    if request.image is not None:
        check_text("The image", request.image, LONGEST_PATH)
        if not request.image.strip() or request.image.startswith("-") or not request.image.isprintable():
            raise InputError(f"{quote(request.image)} is not the name of an image.")
    if request.folder is not None:
        check_text("The folder", request.folder, LONGEST_PATH)
        if not request.folder.startswith("/"):
            raise InputError(f"The folder must be an absolute path, not '{request.folder}'.")
    if request.checkpoint_file is not None:
        check_text("The checkpoint file", request.checkpoint_file, LONGEST_PATH)
        if not request.checkpoint_file:
            raise InputError("The checkpoint file's path is empty.")
    check_code(request.code, request.folder, request.snapshot)
    _check_secrets(request)
    _check_numbers(request)
    _check_terminal(request)
    _check_array(request)


def with_changes(request: JobRequest, changes: Mapping[str, Any]) -> JobRequest:
    """A new way to give the job's size replaces the old, with which it could not be combined."""
    displaced = {name for changed in changes for name in _DISPLACED_BY.get(changed, ())}
    return replace(request, **{name: getattr(JobRequest(), name) for name in displaced} | dict(changes))


def check_role_names(names: Sequence[str]) -> None:
    if len(names) > _MOST_ROLES:
        raise InputError(f"A job can have {_MOST_ROLES} roles at most.")
    seen: dict[str, str] = {}
    for name in names:
        if not _ROLE_NAME.fullmatch(name):
            raise InputError(f"{quote(name)} is not a role's name: a letter, then up to 31 letters, digits, _ or -.")
        if (in_variables := name.upper().replace("-", "_")) in seen:
            raise InputError(f"The roles '{seen[in_variables]}' and '{name}' need names that differ more.")
        seen[in_variables] = name


def stop_signal_name(written: str) -> str:
    """'SIGUSR1' from 'usr1', 'USR1' or 'SIGUSR1'."""
    name = "SIG" + written.upper().removeprefix("SIG")
    if name not in STOP_SIGNALS:
        raise InputError(f"{quote(written)} is not a stop signal. Choose from: {', '.join(STOP_SIGNALS)}.")
    return name


def _check_terminal(request: JobRequest) -> None:
    _check_range("The time that it may be detached, in seconds,", request.detached_limit, 1, _LONGEST_DETACHED)
    if not request.terminal:
        if request.detached_limit is not None:
            raise InputError("Only a job with a terminal can be detached from.")
    elif request.roles or request.ray or (request.nodes or 1) > 1 or request.retries or request.stall_timeout:
        raise InputError("A job with a terminal has one node, and no roles, Ray cluster, retries or stall timeout.")


def _check_array(request: JobRequest) -> None:
    if request.array is None:
        return
    tasks = len(parse_array(request.array).indexes)
    if request.terminal:
        raise InputError("A job with a terminal cannot be an array.")
    commands = [role.command or request.command for role in request.roles] or [request.command]
    if tasks * sum(len(word) for command in commands for word in command) > _MOST_REPEATED:
        raise InputError(
            f"The command is too long to keep for each of {tasks:,} tasks. Put it in a file, and run that."
        )


def _check_batch(request: JobRequest) -> None:
    if request.batch:
        check_batch(request.batch)
        if request.roles or request.ray or request.restart_member or request.terminal:
            raise InputError("A batch script cannot go with roles, a terminal, --ray or --restart-member.")


def _check_slices(request: JobRequest) -> None:
    _check_range("The number of slices", request.slices, 1, _MOST_SLICES)
    _check_range("The GPU memory, in bytes,", request.gpu_memory, 1, _LARGEST_AMOUNT)
    for size, seconds in request.slice_times.items():
        _check_range("A size, in slices,", size, 1, _MOST_SLICES)
        if not 0 < seconds <= LONGEST_DURATION:
            raise InputError(f"The time at size {size} must be a number of seconds above 0, and 100 years at most.")
    if request.slices and (request.slice_times or request.gpu_memory):
        other = "--slice-times" if request.slice_times else "--gpu-memory"
        raise InputError(f"--slices names the size, and {other} lets Rota choose it. Leave one out.")
    if request.wants_slices and (request.roles or request.gpus is not None or (request.nodes or 1) > 1):
        asked = "--slices" if request.slices else "--slice-times" if request.slice_times else "--gpu-memory"
        other = "roles" if request.roles else "--nodes" if request.gpus is None else "--gpus"
        raise InputError(f"{asked} asks for part of one GPU, so it cannot go with {other}.")


def _check_secrets(request: JobRequest) -> None:
    check_secret_names(request.secrets)
    for name in request.secrets:
        if name in request.env or any(name in role.env for role in request.roles):
            raise InputError(f"{name} is given both as a secret and as a variable. Leave one out.")


def _check_roles(request: JobRequest) -> None:
    check_role_names([role.name for role in request.roles])
    if request.roles and (request.gpus is not None or request.nodes is not None):
        raise InputError("In a job with roles, gpus and nodes belong to each role, not to the whole job.")
    for role in request.roles:
        try:
            _check_command(role.command or request.command)
            _check_needs(role)
        except InputError as error:
            raise InputError(f"Role {role.name}: {error}") from None
    if request.prefer_wait and not any(part.prefer_pack or part.prefer_spread for part in (request, *request.roles)):
        raise InputError("There is no preference to wait for. Add --prefer-pack or --prefer-spread.")


def _check_needs(part: JobRequest | RoleRequest) -> None:
    _check_environment(part.env)
    check_nothing_reserved(part.env)
    _check_label("GPU type", part.gpu_type)
    _check_range("The number of GPUs", part.gpus, 0, _LARGEST_AMOUNT)
    _check_range("The number of nodes", part.nodes, 1, _LARGEST_AMOUNT)
    _check_range("The number of CPUs", part.cpus, 1, _LARGEST_AMOUNT)
    _check_range("The memory, in bytes,", part.memory, 0, _LARGEST_AMOUNT)
    _check_range("The size of a group", part.group, 1, _LARGEST_AMOUNT)
    _check_range("The number of spares", part.spares, 0, _LARGEST_AMOUNT)
    packs = [*listed_levels(part.pack), *listed_levels(part.prefer_pack)]
    _check_range("The number of levels to pack by", len(packs), 0, _MOST_LEVELS)
    for level in (*packs, part.spread, part.prefer_spread):
        _check_label("level", level)


def _check_label(what: str, label: str | None) -> None:
    if label is not None and not (0 < len(label) <= _LONGEST_NAME and label.isprintable()):
        raise InputError(f"The {what} must be 1 to {_LONGEST_NAME} printable characters.")


def _check_command(command: Sequence[str]) -> None:
    if isinstance(command, str):
        raise InputError("The command must be a list of words, like ['python', 'train.py'].")
    if not command or not command[0]:
        raise InputError("The command is empty.")
    for word in command:
        check_text("An argument", word, _LONGEST_STRING)


def _check_environment(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        if not name or "=" in name:
            raise InputError("A variable's name can't be empty or contain '='.")
        check_text(f"The variable {name[:_LONGEST_NAME]}", f"{name}={value}", _LONGEST_STRING)


def check_nothing_reserved(variables: Iterable[str]) -> None:
    for name in variables:
        if name in GPU_LISTS:
            raise InputError(f"{name} cannot be set, as Rota chooses each job's GPUs. Ask for them with --gpus.")
        if name in _RESERVED_VARIABLES or name.startswith(_RESERVED_PREFIXES):
            raise InputError(f"{name} cannot be set, as Rota sets it for each attempt.")


def _check_numbers(request: JobRequest) -> None:
    _check_range("The priority", request.priority, -LARGEST_PRIORITY, LARGEST_PRIORITY)
    _check_range("The minimum runtime, in seconds,", request.min_runtime, 0, LONGEST_DURATION)
    _check_range("The grace period, in seconds,", request.grace, 0, LONGEST_DURATION)
    _check_range("The wait for a preference, in seconds,", request.prefer_wait, 0, LONGEST_DURATION)
    _check_range("The time limit, in seconds,", request.time_limit, 0, LONGEST_DURATION)
    _check_range("The stall timeout, in seconds,", request.stall_timeout, 1, LONGEST_DURATION)
    _check_range("The number of retries", request.retries, 0, MOST_RETRIES)
    if isinstance(request.exclude, str):
        raise InputError("The nodes to exclude must be a list, like ['n1', 'gpu-[01-04]'].")
    if request.time_limit == 0:
        raise InputError("The time limit must be above 0. Leave it out to run without one.")
    dependencies = [*request.after, *request.after_any]
    terms = () if request.dependency is None else parse_dependency(request.dependency).terms
    if len(dependencies) + len(terms) > MOST_DEPENDENCIES:
        raise InputError(f"A job can wait for {MOST_DEPENDENCIES:,} others at most.")
    for job_id in dependencies:
        _check_range("A job's id", job_id, 1, LARGEST_ID)


def _check_range(what: str, value: float | None, least: float, most: float) -> None:
    if value is None or least <= value <= most:
        return
    if value < least:
        raise InputError(f"{what} must be {least:,.0f} or more.")
    if value > most:
        raise InputError(f"{what} must be {most:,.0f} or less.")
    raise InputError(f"{what} must be a number.")
