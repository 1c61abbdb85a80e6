"""The command lines of an MPI task: the launcher's on its first node, and a helper's on each of the others."""

import errno
import functools
import hmac
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence

from rota._ensemble.work.board import Gang, WorkerSetup
from rota._ensemble.work.processes import python_running
from rota._ensemble.work.remote_shell import KEY_VARIABLE

# Ranks keep their node's pinning and variables, so neither launcher may bind them or hand on the first node's GPUs.
MPICH = "mpiexec -n {ranks} -hosts {hosts} -launcher rsh -launcher-exec {rsh} -localhost {first} -genvnone"
OPEN_MPI = (
    "mpiexec -n {ranks} --host {hosts} --mca plm_rsh_agent {rsh} --mca plm_rsh_no_tree_spawn 1"
    " --leave-session-attached --bind-to none --oversubscribe --allow-run-as-root"
)


def launch(
    command: str | Sequence[str], task: int, ranks: int, gang: Gang | None, setup: WorkerSetup
) -> tuple[list[str], dict[bytes, bytes]]:
    """What to run in place of the command, and the variables to add. Raises OSError or ValueError."""
    addresses, index = gang or Gang(("localhost",), 0)
    key = hmac.digest(setup.secret, b"%d" % task, "sha256").hex()
    variables = {os.fsencode(KEY_VARIABLE): key.encode()}
    if index:
        return [*python_running("remote_shell", "serve"), addresses[index]], variables
    distinct = dict.fromkeys(addresses)  # nodes that are emulated on one machine share an address
    values = {
        "ranks": ranks * len(addresses),
        "ranks_per_node": ranks,
        "nodes": len(addresses),
        "hosts": ",".join(f"{address}:{ranks * addresses.count(address)}" for address in distinct),
        "addresses": ",".join(distinct),
        "first": addresses[0],
        "rsh": _remote_shell(),
    }
    try:
        launcher = [word.format_map(values) for word in shlex.split(setup.mpi_launcher or _usual_launcher())]
    except (KeyError, IndexError, AttributeError) as error:
        known = ", ".join(f"{{{name}}}" for name in values)
        raise ValueError(f"the MPI launcher has an unknown placeholder, {error}. Use {known}") from None
    return [*launcher, *(["/bin/sh", "-c", command] if isinstance(command, str) else command)], variables


@functools.cache
def _usual_launcher() -> str:
    if not shutil.which("mpiexec"):
        raise FileNotFoundError(errno.ENOENT, "it is not on PATH. Install an MPI, or set ROTA_MPI_LAUNCHER", "mpiexec")
    version = subprocess.run(["mpiexec", "--version"], capture_output=True, check=False).stdout
    return OPEN_MPI if b"Open MPI" in version or b"OpenRTE" in version else MPICH


@functools.cache
def _remote_shell() -> str:
    """A program for the launcher to use in place of ssh. It is kept in memory, so no kill can leave it behind."""
    descriptor = os.memfd_create("rota-rsh")
    os.write(descriptor, os.fsencode(f'#!/bin/sh\nexec {shlex.join(python_running("remote_shell", "call"))} "$@"\n'))
    return f"/proc/{os.getpid()}/fd/{descriptor}"
