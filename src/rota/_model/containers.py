"""The `containers` part of a cluster file."""

from dataclasses import dataclass

RUNTIMES = ("apptainer", "podman", "docker")


@dataclass(frozen=True, slots=True)
class Mount:
    source: str
    target: str
    read_only: bool = False


@dataclass(frozen=True, slots=True)
class ContainerSettings:
    runtime: str = ""  # empty: jobs may name no image
    command: tuple[str, ...] = ()  # the runtime's program and its global options; by default its name
    options: tuple[str, ...] = ()  # for each container, after Rota's own
    mounts: tuple[Mount, ...] = ()
    accept_root_daemon: bool = False  # the operator knows that whoever may use Docker's daemon is as good as root
