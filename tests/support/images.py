"""A tiny image made of this machine's BusyBox, and real runtimes that keep their state in a test's folder."""

import os
import shutil
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.runs import until

_PROGRAMS = ("sh", "cat", "env", "id", "ls", "sleep", "touch", "true")


@dataclass(frozen=True)
class Runtime:
    name: str
    image: str
    command: list[str]
    options: list[str]

    def containers(self) -> list[str]:
        return [] if self.name == "apptainer" else _output(*self.command, "ps", "--all", "--quiet").split()


@contextmanager
def real_runtime(name: str, folder: Path) -> Iterator[Runtime]:
    """Skips the test, saying why, where the runtime cannot run. Nothing is pulled."""
    if not (program := shutil.which(name)):
        pytest.skip(f"{name} is not installed")
    root = _root_folder(folder / "root")
    if name == "apptainer":
        yield _tried(Runtime(name, str(root), [program, "--silent"], ["--userns"]), "exec")
        return
    if os.getuid():
        pytest.skip(f"a {name} with storage of its own is only set up as root")
    with tarfile.open(folder / "image.tar", "w") as archive:
        archive.add(root, ".")
    with (_podman if name == "podman" else _docker)(program, folder) as runtime:
        _output(*runtime.command, "import", "--change=ENV PATH=/bin", str(folder / "image.tar"), runtime.image)
        yield _tried(runtime, "run", "--rm", "--init", "--network=host", "--ulimit=nofile=1024", "--ulimit=nproc=4096")


@contextmanager
def _podman(program: str, folder: Path) -> Iterator[Runtime]:
    own = [f"--{place}={folder / place}" for place in ("runroot", "tmpdir")]
    command = [program, f"--root={folder / 'storage'}", *own, "--storage-driver=vfs", "--events-backend=none"]
    options = ["--pull=never"]
    if Path("/sys/fs/cgroup/unified").exists():  # crun refuses both versions of control groups at once
        command += ["--runtime=runc", "--cgroup-manager=cgroupfs"]
        options += ["--cgroups=enabled"]
    yield Runtime("podman", "localhost/tiny", command, options)


@contextmanager
def _docker(program: str, folder: Path) -> Iterator[Runtime]:
    if not shutil.which("dockerd"):
        pytest.skip("Docker's daemon is not installed")
    host = f"--host=unix://{folder}/socket"
    (folder / "daemon.json").write_text("{}")
    places = {"data-root": "data", "exec-root": "exec", "pidfile": "pid", "config-file": "daemon.json"}
    flags = [host, *(f"--{flag}={folder / place}" for flag, place in places.items()), "--storage-driver=vfs"]
    flags += ["--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"]
    with (folder / "log").open("wb") as log:
        daemon = subprocess.Popen(["unshare", "--net", "--mount", "dockerd", *flags], stdout=log, stderr=log)
    try:
        until(lambda: daemon.poll() is not None or not _run(program, host, "version").returncode)
        if daemon.returncode is not None:
            pytest.skip(f"Docker's daemon cannot run here: {(folder / 'log').read_text().splitlines()[-1]}")
        yield Runtime("docker", "tiny", [program, host], ["--pull=never"])
    finally:
        daemon.terminate()
        daemon.wait()


def _root_folder(root: Path) -> Path:
    busybox = shutil.which("busybox")
    if not busybox or not _run("ldd", busybox).returncode:
        pytest.skip("an image is made of busybox-static, which is not installed")
    for name in ("bin", "tmp", "var/tmp"):
        (root / name).mkdir(parents=True)
    shutil.copy(busybox, root / "bin")
    for name in _PROGRAMS:
        (root / "bin" / name).symlink_to("busybox")
    (root / "in-the-image").touch()
    return root


def _tried(runtime: Runtime, *words: str) -> Runtime:
    trial = _run(*runtime.command, *words, *runtime.options, runtime.image, "true")
    if trial.returncode:
        pytest.skip(f"{runtime.name} cannot run here: {trial.stderr.strip()[-300:]}")
    return runtime


def _run(*command: str) -> subprocess.CompletedProcess:
    return subprocess.run(command, capture_output=True, text=True)


def _output(*command: str) -> str:
    result = _run(*command)
    assert result.returncode == 0, result.stderr
    return result.stdout
