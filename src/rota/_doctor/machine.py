"""What jobs need of the machine that runs them: GPUs, limits, accounts and open files."""

import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rota._doctor.findings import Said, Site, note, ok, problem
from rota._model.units import counted, listed
from rota._supervisor.system import accounts as unix
from rota._supervisor.system import cgroups

_ENOUGH_FILES, _TOO_FEW_FILES = 4096, 256
_DRIVER = "If it has GPUs, install or reload NVIDIA's driver until `nvidia-smi` lists them."
_UNHIDE = "Unset or mend CUDA_VISIBLE_DEVICES."


def gpus(site: Site) -> Iterator[Said]:
    if not site.runs_jobs:
        return
    from rota._hardware import discover

    site.machine = machine = discover()
    if not machine.gpu_ids:
        hidden = "CUDA_VISIBLE_DEVICES" in (machine.no_gpu_cause or "")
        yield note(f"{machine.no_gpu_cause} Jobs that need none can run.", _UNHIDE if hidden else _DRIVER)
        return
    node = machine.node
    split = f", {len(node.mig)} in MIG mode" if node.mig else ""
    yield ok(f"{counted(node.gpus, 'GPU')} ({node.gpu_type}){split}.")
    for sentence in machine.gpu_problems:
        yield problem(sentence, "`nvidia-smi -q` tells more. To do without it, leave it out of CUDA_VISIBLE_DEVICES.")
    yield from _faults(machine.gpu_ids)
    if node.mig and not unix.can_switch():
        fix = "Run Rota as root, or give this account the driver's mig/config capability."
        yield note("Making MIG instances needs a privilege that this account may lack.", fix)


def control_groups(site: Site) -> Iterator[Said]:
    if not site.runs_jobs:
        return
    proc = Path(f"/proc/{_working_pid(site) or 'self'}")
    causes = {name: cause for name in ("cpu", "memory") if (cause := cgroups.why_unavailable(name, proc))}
    if not causes:
        yield ok("Rota may make control groups, to enforce --cpus and --memory.")
        return
    flags = listed([{"cpu": "--cpus", "memory": "--memory"}[name] for name in causes])
    yield note(
        f"Jobs run, but {flags} will not be enforced: {min(causes.values())}.",
        "Start Rota in a systemd unit with Delegate=yes, or as root.",
    )


def accounts(site: Site) -> Iterator[Said]:
    if not site.runs_jobs:
        return
    causes = {user: cause for user, account in site.accounts.items() if (cause := unix.why_not(account))}
    for user, cause in causes.items():
        fix = f"Run the server as root, with that account on this machine; or `rota user set {user} --account NAME`."
        yield problem(f"The jobs of {user} cannot start: {cause}.", fix)
    if causes:
        return
    if unix.can_switch():
        yield ok("Jobs can run as their users' own accounts.")
    elif site.node_folders:
        yield note(f"Every job here runs as {unix.own().name}.", "To keep users apart, run `rota join` as root.")
    else:
        yield ok(f"Jobs run as {unix.own().name}. A server for several users needs root.")


def open_files(site: Site) -> Iterator[Said]:
    if not (site.runs_jobs or site.has_server):
        return
    whose, (limit, _) = "A process", resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError):
        if pid := _working_pid(site):
            whose, (limit, _) = "Rota", resource.prlimit(pid, resource.RLIMIT_NOFILE)
    message = f"{whose} may have {limit:,} files open."
    fix = "Start Rota after `ulimit -n 65536`, or with LimitNOFILE=65536 in its systemd unit."
    if limit < _TOO_FEW_FILES:
        yield problem(message, fix)
    elif limit < _ENOUGH_FILES and (site.accounts or site.node_folders or site.serves_many):
        yield note(f"{message} Each running job and each connection takes some.", fix)
    else:
        yield ok(message)


def _faults(uuids: tuple[str, ...]) -> Iterator[Said]:
    import pynvml

    from rota._hardware.probe import Probe

    try:
        for _, sentence in Probe(uuids).faults():
            yield problem(sentence, "Use `nvidia-smi --gpu-reset`, or reboot. If it recurs, replace the card.")
    finally:
        pynvml.nvmlShutdown()


def _working_pid(site: Site) -> int | None:
    """The server's or a node's, whose limits are not this shell's."""
    if site.node_folders:
        from rota._ray import keeper

        for found in filter(None, map(keeper.running, site.node_folders)):
            if Path(f"/proc/{found.pid}").exists():
                return found.pid
    address = site.home.address()
    return address.pid if address else None
