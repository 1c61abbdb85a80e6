"""The cluster file: whether it reads, fits this machine, and names programs that are here."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rota._doctor.findings import Said, Site, note, ok, problem
from rota._errors import InputError
from rota._model.units import counted

if TYPE_CHECKING:
    from rota._model.cluster import ClusterSpec

Command = Sequence[str]
_FIRST_PATH = re.compile(r"\s*([\w.+-]*/[\w./+-]+)(\s|$)")


def cluster_file(site: Site) -> Iterator[Said]:
    settings = site.settings
    if not (name := site.config or (settings and settings.config)):
        return
    from rota._files.cluster_file import cluster_from_dict, cluster_to_dict, read_cluster

    path = Path(name).absolute()
    remembered = settings.cluster if settings and not site.config else None
    in_force = cluster_from_dict(remembered, nodes_optional=True) if remembered else None
    try:
        written = read_cluster(path, nodes_optional=True)
    except InputError as error:
        if in_force is None:
            yield problem(error, "Mend the file.")
            return
        fix = "The server remembers what it held, but a start with --config fails. `rota config show` prints it."
        yield problem(error, fix) if path.exists() else note(f"{path} is gone.", fix)
    else:
        yield ok(f"{path} is a valid cluster file.")
        if in_force and cluster_to_dict(written) != cluster_to_dict(in_force):
            yield note("It differs from what is in force.", f"rota config apply {shlex.quote(str(path))}")
    cluster = in_force or written
    yield from _fit(site, cluster)
    on_server = {"health.repair": cluster.scripts.repair, "health.notify": cluster.scripts.notify}
    if site.has_server or not site.node_folders:
        yield from _commands(on_server | {"faults.fence": cluster.faults.fence}, path.parent)
    if site.runs_jobs:
        checks = {f"health.checks.{name}": command for name, command in cluster.scripts.checks.items()}
        yield from _commands(checks, path.parent)
        yield from _commands({"jobs.before": cluster.jobs.before, "jobs.after": cluster.jobs.after}, None)
        yield from _runtime(cluster)
        yield from _scratch(cluster)


def _fit(site: Site, cluster: "ClusterSpec") -> Iterator[Said]:
    from rota._server.config.setup import mismatch

    if not (cluster.nodes and site.machine) or site.emulated:
        return
    names = {folder.name for folder in site.node_folders} or {site.machine.node.name}
    is_alone = len(cluster.nodes) == 1 and not site.node_folders  # it then stands for this machine, by any name
    own = [node for node in cluster.nodes if is_alone or node.name in names]
    if not own:
        fix = "Serve it with --ray or --emulate. To be one of them, `rota join --name NAME`."
        yield note(f"None of its {counted(len(cluster.nodes), 'node')} has this machine's name.", fix)
    elif lack := mismatch(replace(cluster, nodes=tuple(own[:1])), site.machine):
        yield problem(f"For {own[0].name}, it describes {lack}", "Mend the file or the machine, or use --emulate.")
    elif own[0].gpus and own[0].gpu_type and own[0].gpu_type != site.machine.node.gpu_type:
        fix = "Mend gpu_type, unless the other name is meant."
        yield note(f"It calls the GPUs {own[0].gpu_type}, and they are {site.machine.node.gpu_type}.", fix)


def _commands(commands: Mapping[str, Command], folder: Path | None) -> Iterator[Said]:
    """None is run, and only a program is named, as the rest may be secret. They start in `folder`, if known."""
    for key, command in commands.items():
        program = command[0] if command else None
        if tuple(command[:2]) == ("bash", "-ec") and len(command) == 3:
            if subprocess.run(["bash", "-n"], input=os.fsencode(command[2]), capture_output=True).returncode:
                yield problem(f"{key} is not valid bash.", "`bash -n` shows where.")
            program = (found := _FIRST_PATH.match(command[2])) and found[1]
        if program and (fault := _unrunnable(program, folder)):
            yield problem(f"{key} cannot run: {fault[0]}.", fault[1])


def _unrunnable(program: str, folder: Path | None) -> tuple[str, str] | None:
    if " " in program and not ((folder or Path()) / program).exists():
        return "its first item, which names no file, has spaces in it", "In a list, make each word an item."
    if "/" not in program:
        return None if shutil.which(program) else (f"{program} is not on PATH", "Install it, or give its path.")
    if folder is None and not program.startswith("/"):
        return None
    path = (folder or Path()) / program
    if not path.is_file():
        return f"there is no file {path}", "Put it there, or mend the cluster file."
    if not os.access(path, os.X_OK):
        return f"{path} is not executable", f"chmod +x {shlex.quote(str(path))}"
    with path.open("rb") as file:
        first = file.readline(256)
    if first.startswith(b"#!") and first.endswith(b"\r\n"):
        return f"{path} has the line endings of Windows", f"sed -i 's/\\r$//' {shlex.quote(str(path))}"
    return None


def _runtime(cluster: "ClusterSpec") -> Iterator[Said]:
    containers = cluster.containers
    if not containers.runtime:
        return
    program = (containers.command or (containers.runtime,))[0]
    if found := shutil.which(program):
        yield ok(f"Images are run by {found}.")
    else:
        yield problem(f"This machine has no {program} to run images with.", "Install it, or mend containers.command.")
    for mount in containers.mounts:
        if not Path(mount.source).exists():
            yield problem(f"There is no {mount.source} to mount in containers.", "Make it, or mend containers.mounts.")


def _scratch(cluster: "ClusterSpec") -> Iterator[Said]:
    folder = cluster.jobs.scratch
    if folder and not (Path(folder).is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        yield problem(f"Scratch folders cannot be made in {folder}.", "Make it, writable, or mend jobs.scratch.")
