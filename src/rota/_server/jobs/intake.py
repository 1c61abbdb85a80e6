"""Turns a request into a job: defaults filled in, and the checks that need the cluster or its history."""

import hashlib
import json
import os
import pwd
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from rota._api.arrays import parse_array
from rota._api.request import JobRequest, RoleRequest, stop_signal_name
from rota._api.resubmission import KeptRequest
from rota._errors import InputError, suggest
from rota._executors.containers import NO_PODMAN_ON_MIG, check_image
from rota._model.cluster import ClusterSpec
from rota._model.jobs import ArrayTask, JobSpec, Role, Shape
from rota._model.placement import shape_of, shape_of_roles
from rota._model.slices import Slicing
from rota._plain import to_plain
from rota._ray.jobs import own_token
from rota._scheduler.scheduler import Scheduler
from rota._server.config.setup import Setup
from rota._server.control.batch_launches import script_and_key, without_script
from rota._server.jobs.batch_terms import with_batch_terms
from rota._server.jobs.belongings import Belongings
from rota._server.jobs.dependencies import Resolver
from rota._server.jobs.order_terms import with_order_terms
from rota._server.notices.posting import check_reachable
from rota._store.rows import Environment, NewJob, Program, RoleProgram
from rota._store.store import Store

_LONGEST_DEFAULT_NAME = 40
_SHELL_GRACE = 60.0
_DETACHED_LIMIT = 30 * 60.0
_LAUNCHERS = ("python", "torchrun", "accelerate", "deepspeed", "bash", "sh", "uv")
_SCRIPT_SUFFIXES = (".py", ".sh")


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    home: str  # where their job starts if it names no folder
    account: str | None = None  # the Unix account of their jobs; None for the server's own

    @classmethod
    def owner(cls) -> "Caller":
        """Whoever this process runs as."""
        with suppress(KeyError):  # a container may run under a number that has no account
            account = pwd.getpwuid(os.getuid())
            return cls(account.pw_name, account.pw_dir)
        return cls(str(os.getuid()), "/")


@dataclass(frozen=True, slots=True)
class Intake:
    setup: Setup
    scheduler: Scheduler
    store: Store
    now: float

    def admit(self, request: JobRequest, caller: Caller, key: str | None, job_id: int) -> list[NewJob]:
        """The job, or an array's tasks, as they would be recorded; or an InputError. Nothing is changed."""
        job = self._job(request, caller, key, job_id)
        resolver = Resolver(self.store, self.now, request, caller.name, job.name)
        if dependency := resolver.as_written():
            job = replace(job, program=replace(job.program, dependency=dependency))
        if request.array is None:
            resolver.check_size(1)
            return [replace(job, spec=resolver.applied_to(job.spec))]
        plan, array_id = parse_array(request.array), job.spec.id
        resolver.check_size(size := len(plan.indexes))
        limit = 1 if resolver.singleton else plan.limit  # the tasks have one name too
        tasks = (ArrayTask(array_id, index, size, limit) for index in plan.indexes)
        specs = (replace(job.spec, id=task_id, array=task) for task_id, task in enumerate(tasks, array_id + 1))
        return [
            replace(job, spec=resolver.applied_to(spec), request_key=key if spec.id == spec.first_id else None)
            for spec in specs
        ]

    def _job(self, request: JobRequest, caller: Caller, key: str | None, job_id: int) -> NewJob:
        """Without its dependencies."""
        if not self.setup.cluster.nodes:
            raise InputError(f"{self.setup.why_no_gpus} Until then no job can be taken.")
        as_sent, request = request, _with_shell_terms(request, self.setup.cluster) if request.terminal else request
        request = with_batch_terms(request, self.setup.cluster)
        policy, roles = self.setup.cluster.policy, [_completed(role, request) for role in request.roles]
        spec = JobSpec(
            id=job_id,
            project=request.project or _only_project(request, self.setup.cluster),
            user=caller.name,
            shape=self._shape(request, roles),
            min_runtime=policy.default_min_runtime if request.min_runtime is None else request.min_runtime,
            grace=policy.default_grace if request.grace is None else request.grace,
            resumable=request.resumable,
            priority=request.priority,
            time_limit=request.time_limit,
            prefer_wait=request.prefer_wait or 0.0,
            restart_member=request.restart_member,
        )
        spec = with_order_terms(spec, request, self.setup.cluster)
        check_reachable(self.setup.cluster.notices, caller.name, request.notify)
        parts: Sequence[JobRequest | RoleRequest] = roles or [request]
        belongings = Belongings(self.store, caller.name)
        secrets = belongings.secret_values(request.secrets)
        program = Program(
            roles=tuple(RoleProgram(tuple(part.command), part.cpus is not None) for part in parts),
            folder=request.folder or caller.home,
            stop_signal=stop_signal_name(request.signal),
            image=request.image,
            ray=request.ray,
            batch=without_script(request),
            terminal=request.terminal,
            detached_limit=request.detached_limit or 0.0,
            account=caller.account,
            code=belongings.code_for(request, spec.id),
            secrets=tuple(sorted(secrets)),
            labels=dict(request.labels),
            notify=tuple(dict.fromkeys(request.notify)),
            stall_timeout=request.stall_timeout,
            checkpoint_file=request.checkpoint_file,
        )
        if program.image:
            variables = [request.env, secrets, *(role.env for role in roles)]
            check_image(self.setup.cluster.containers, program.account, variables)
            if self.setup.cluster.containers.runtime == "podman" and not self.setup.emulated:
                spec = replace(spec, shape=_off_mig_gpus(spec.shape, self.setup.cluster))
        return NewJob(
            spec=self.scheduler.admit(spec),
            name=request.name or "+".join(role.name for role in roles) or _default_name(program.roles[0].command),
            program=program,
            environment=Environment(
                request.inherited_env,
                {**request.env, **own_token(request), **script_and_key(request)},
                {role.name: role.env for role in roles},
            ),
            emulated=self.setup.emulated,
            request_key=key,
            request=KeptRequest.of(as_sent if request.batch else request),
            request_digest=digest(as_sent),
        )

    def _shape(self, request: JobRequest, roles: Sequence[RoleRequest]) -> Shape:
        if request.wants_slices:
            return shape_of(self._sliced_role(request), request, self.setup.cluster)
        if not roles:
            return shape_of(self._role(request), request, self.setup.cluster)
        named = [(replace(self._role(role), name=role.name), role) for role in roles]
        return shape_of_roles(named, request, self.setup.cluster)

    def _sliced_role(self, request: JobRequest) -> Role:
        if not any(node.mig for node in self.setup.cluster.nodes):
            causes = self.setup.machine.gpu_problems if self.setup.machine else ()
            way = "List some under `mig` in the cluster file" if self.setup.emulated else "Rota never switches that on"
            raise InputError(" ".join([f"No GPU here is in MIG mode, so none has slices. {way}.", *causes]))
        slicing = Slicing(request.slices or 0, request.gpu_memory or 0, tuple(sorted(request.slice_times.items())))
        return replace(self._role(replace(request, gpus=1, nodes=1)), slicing=slicing)

    def _role(self, request: JobRequest | RoleRequest) -> Role:
        has_gpus = self.setup.cluster.gpus > 0
        gpus = request.gpus
        if gpus is None:
            gpus = (request.nodes or 1) if has_gpus or request.gpu_type else 0
        if gpus and not has_gpus:
            cause = self.setup.why_no_gpus or "The cluster file lists no GPU."
            raise InputError(f"{cause} Only jobs with --gpus 0 can run here.")
        return Role(
            gpus=gpus,
            nodes=request.nodes or 0,
            gpu_type=request.gpu_type,
            cpus=request.cpus or (0 if gpus else 1),  # without this, jobs with no GPU would all start at once
            memory=request.memory or 0,
        )


def _with_shell_terms(request: JobRequest, cluster: ClusterSpec) -> JobRequest:
    """By default a shell fits the express lane. It is never resumed, as nobody might be there by then."""
    policy = cluster.policy
    return replace(
        request,
        nodes=1,
        resumable=False,
        min_runtime=(policy.express_runtime or None) if request.min_runtime is None else request.min_runtime,
        grace=min(policy.default_grace, _SHELL_GRACE) if request.grace is None else request.grace,
        detached_limit=request.detached_limit or _DETACHED_LIMIT,
    )


def _completed(role: RoleRequest, job: JobRequest) -> RoleRequest:
    return replace(
        role,
        command=role.command or job.command,
        gpu_type=role.gpu_type or job.gpu_type,
        cpus=role.cpus or job.cpus,
        memory=job.memory if role.memory is None else role.memory,
    )


def digest(request: JobRequest) -> str:
    """Tells a repeated request from a different one. It may be repeated from another shell."""
    plain = to_plain(request) | {"env": {}, "inherited_env": {}, "code": None}
    plain["roles"] = [role | {"env": {}} for role in plain["roles"]]
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def _off_mig_gpus(shape: Shape, cluster: ClusterSpec) -> Shape:
    for role in shape.roles:
        nodes = [node for node in cluster.nodes if node.gpus and role.gpu_type in (None, node.gpu_type)]
        if role.slicing or (role.gpus and nodes and all(len(node.mig) == node.gpus for node in nodes)):
            raise InputError(NO_PODMAN_ON_MIG)
    return replace(shape, roles=tuple(replace(role, no_mig=True) for role in shape.roles))


def _only_project(request: JobRequest, cluster: ClusterSpec) -> str:
    projects = list(cluster.project_shares())
    if len(projects) != 1:
        flag = "`#SBATCH --account`" if request.batch else "--project"
        raise InputError(f"Name a project with {flag} or ROTA_PROJECT. {suggest('', projects)}")
    return projects[0]


def _default_name(command: tuple[str, ...]) -> str:
    """The script that a launcher runs, or else the program: 'train.py' says more than 'python'."""
    name = PurePosixPath(command[0]).name
    if command[:2] == ("bash", "-ec"):  # a job file's text
        command = tuple(" ".join(command).split())
    if name.rstrip("0123456789.") in _LAUNCHERS:
        scripts = (word for word in command[1:] if word.endswith(_SCRIPT_SUFFIXES) and " " not in word)
        name = PurePosixPath(next(scripts, name)).name
    return "".join(filter(str.isprintable, name))[:_LONGEST_DEFAULT_NAME] or "job"
