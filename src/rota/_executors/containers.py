"""Turns a rank's command into one that the operator's runtime runs in the job's image.

The runtime is started as the job's account, like any other command, so Rota lends it no privilege.
"""

import os
import resource
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from rota._errors import InputError, quote
from rota._executors.base import Launch
from rota._executors.image_variables import for_container, is_passable, steers_runtime
from rota._model.containers import ContainerSettings, Mount
from rota._supervisor.records import FOLDER_VARIABLE, RunSpec
from rota._supervisor.system import accounts
from rota._supervisor.workplace import Workplace

ADAPTERS = Path("/dev/infiniband")

# Values on a command line could be read by anyone, and the job's folders do not exist until it starts.
_FILED = "ROTA_FILED_VARIABLES"
NO_PODMAN_ON_MIG = (
    "Podman finds GPUs in a list that is written beforehand, so it cannot be given a MIG instance that is made on "
    "demand. Leave out the image, or ask the operator for Apptainer or Docker."
)
_WRITE_FILE_THEN_RUN = f'printf %s "${_FILED}" > "$0" && exec "$@"'


def check_image(settings: ContainerSettings, account: str | None, variables: Iterable[Mapping[str, str]]) -> None:
    """Refuse, at submission, a job with an image that no node would run. `variables` are those set on purpose."""
    if not settings.runtime:
        raise InputError(
            "This cluster has no container runtime, so a job cannot name an image. "
            "Its operator can set containers.runtime in the cluster file."
        )
    if settings.runtime == "docker" and account and not settings.accept_root_daemon:
        raise InputError(
            "Whoever may use Docker's daemon can become root, so users' jobs cannot name an image here. "
            "The operator can choose another runtime, or set containers.accept_root_daemon."
        )
    for name, value in (pair for each in variables for pair in each.items()):
        if not is_passable(name):
            raise InputError(f"{quote(name)} cannot be set in a container. Use letters, digits and _.")
        if steers_runtime(name) and not value.isprintable():
            raise InputError(f"In a container, the value of {name} must be one line of printable characters.")


def in_container(spec: RunSpec, launch: Launch, devices: Sequence[str], emulated: bool) -> RunSpec:
    """Raises LookupError if the node lacks the runtime, or something to mount."""
    settings = launch.containers
    if not settings.runtime:  # it was taken out of the cluster file while the job waited, which is no node's fault
        return _refused(spec, "the job names an image, but the cluster no longer has a container runtime.")
    if spec.instance_program and settings.runtime == "podman" and not emulated:
        return _refused(spec, f"its GPU is in MIG mode. {NO_PODMAN_ON_MIG}")
    set_on_purpose = {name for rank in launch.ranks if rank.member.node == spec.node for name in rank.variables}
    container = _Container(
        spec,
        settings,
        image=launch.image or "",
        gpus=() if emulated else devices,
        account=accounts.find(spec.account) if spec.account else accounts.own(),
        variables=for_container(spec.environment, set_on_purpose),
    )
    return container.by_apptainer() if settings.runtime == "apptainer" else container.by_podman_or_docker()


def _refused(spec: RunSpec, why: str) -> RunSpec:
    return replace(spec, command=["/bin/sh", "-c", 'echo "$0" >&2; exit 126', f"rota: {why}"])


@dataclass(frozen=True, slots=True)
class _Container:
    spec: RunSpec
    settings: ContainerSettings
    image: str
    gpus: Sequence[str]
    account: accounts.Account
    variables: Mapping[str, str]

    def by_apptainer(self) -> RunSpec:
        """Its processes stay in the job's control groups, with the node's network, devices and limits."""
        options = ["--cleanenv", "--no-eval", f"--pwd={self.spec.working_folder}", *self._mounts()]
        if self.gpus:
            options.append("--nv")
        prefix = [*self._runtime(), "exec", *options, *self.settings.options, self.image]
        passed = {**self.variables, FOLDER_VARIABLE: self.spec.folder}
        passed.pop("HOME", None)  # Apptainer sets it, and lets nobody else
        heeded = {
            name: value
            for name, value in self.spec.environment.items()
            if name.startswith("APPTAINER_") or name.lower().endswith("_proxy") or name == "TMPDIR"
        }
        environment = heeded | self._runtime_variables() | {f"APPTAINERENV_{name}": passed[name] for name in passed}
        return replace(self.spec, command=prefix + self.spec.command, environment=environment, exec_prefix=prefix)

    def by_podman_or_docker(self) -> RunSpec:
        runtime, workplace = self._runtime(), Workplace(Path(self.spec.workplace))
        name, file = workplace.path.name, workplace.marks / "variables"
        is_podman = self.settings.runtime == "podman"
        # CUDA's images ask for every GPU by this variable.
        variables = {**self.variables, "NVIDIA_VISIBLE_DEVICES": ",".join(self.gpus) or "void"}
        named = {name: value for name, value in variables.items() if not steers_runtime(name)}
        filed = "".join(f"{name}={value}\n" for name, value in variables.items() if steers_runtime(name))
        options = [
            *(f"--name={name}", "--rm", "--log-driver=none", "--entrypoint="),
            "--init",  # as process 1, the command would ignore any signal for which it has no handler
            *("--network=host", "--ipc=host", "--uts=host", "--security-opt=no-new-privileges"),
            *(f"--user={self.account.uid}:{self.account.gid}", f"--workdir={self.spec.working_folder}"),
            *self._mounts(),
            *([f"--device={ADAPTERS}"] if ADAPTERS.exists() else []),
            *(self._podman_options() if is_podman else self._docker_options()),
            f"--env-file={_csv(str(file)) if is_podman else file}",
            *(f"--env={each}" for each in (*named, FOLDER_VARIABLE)),
        ]
        # Podman would take Ctrl-P for the start of its own way to detach. Docker's cannot be turned off.
        on_terminal = ["--interactive", "--tty", *["--detach-keys="] * is_podman]
        options += on_terminal if self.spec.terminal else []
        run = [*runtime, "run", *options, *self.settings.options, self.image, *self.spec.command]
        return replace(
            self.spec,
            command=["/bin/sh", "-c", _WRITE_FILE_THEN_RUN, str(file), *run],
            environment=named | self._runtime_variables() | {_FILED: filed},
            cleanup=[*runtime, "rm", "--force", "--volumes", *(["--time=0"] if is_podman else []), name],
            exec_prefix=[*runtime, "exec", "--interactive", name],
            terminal_prefix=[*runtime, "exec", *on_terminal, name],
        )

    def _podman_options(self) -> list[str]:
        options = ["--security-opt=label=disable"]  # SELinux would keep the job out of its own folders
        if self.account.uid != 0:
            options += ["--userns=keep-id", "--group-add=keep-groups"]
        else:  # as root Podman sets limits of its own, and fails where it may not raise them
            most_processes = int(Path("/proc/sys/kernel/pid_max").read_text())
            options += [
                _ulimit("nofile", resource.RLIMIT_NOFILE),
                _ulimit("nproc", resource.RLIMIT_NPROC, most_processes),
            ]
        options += [f"--device=nvidia.com/gpu={gpu}" for gpu in self.gpus]
        if any(option.startswith("--cgroups") for option in self.settings.options):
            return options + self._limits()
        return [*options, "--cgroups=disabled"]  # so that it stays in the job's own control groups

    def _docker_options(self) -> list[str]:
        options = [f"--group-add={group}" for group in self.account.groups]
        if self.gpus:
            options.append(f'--gpus="device={",".join(self.gpus)}"')  # the quotes keep the list in one field
        if ADAPTERS.exists():
            options.append("--ulimit=memlock=-1")  # the daemon's child does not inherit the supervisor's
        return options + self._limits()

    def _limits(self) -> list[str]:
        """For a container that is outside the job's control groups."""
        spec = self.spec
        cores = ",".join(map(str, spec.cores))
        limits = {"cpus": spec.cpus, "memory": spec.memory, "memory-swap": spec.memory, "cpuset-cpus": cores}
        return [f"--{name}={limit}" for name, limit in limits.items() if limit]

    def _mounts(self) -> list[str]:
        mounts = list(self.settings.mounts)
        if missing := next((mount for mount in mounts if not Path(mount.source).exists()), None):
            raise LookupError(f"this machine has no {missing.source} to mount in containers")
        folder = os.path.normpath(self.spec.code.get("copy") or self.spec.working_folder)
        # Where the operator's mounts reach, they hold: a job cannot make a read-only one writable by starting in it.
        if folder.strip("/") and not any(PurePosixPath(folder).is_relative_to(mount.target) for mount in mounts):
            mounts.append(Mount(folder, folder))
        mounts.append(Mount(self.spec.workplace, self.spec.workplace))
        return [
            f"--mount=type=bind,{_csv(f'source={mount.source}')},{_csv(f'destination={mount.target}')}"
            + ",ro" * mount.read_only
            for mount in sorted(mounts, key=lambda mount: mount.target)
        ]

    def _runtime(self) -> list[str]:
        program, *options = self.settings.command or (self.settings.runtime,)
        if not (found := shutil.which(program)):
            raise LookupError(f"this machine has no {program} to run images with")
        return [str(Path(found).absolute()), *options]

    def _runtime_variables(self) -> dict[str, str]:
        return self.account.runtime_variables() | {"PATH": os.environ.get("PATH", os.defpath)}


def _csv(field: str) -> str:
    """A comma in a folder's name must not begin another option."""
    return '"' + field.replace('"', '""') + '"' if set(field) & set(',"\n') else field


def _ulimit(name: str, kind: int, most: int = 1 << 20) -> str:
    hard = resource.getrlimit(kind)[1]
    return f"--ulimit={name}={most if hard == resource.RLIM_INFINITY else min(hard, most)}"
