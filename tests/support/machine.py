"""A machine of the test's own for the `rota` command: its own mounts, process ids and boot id, in namespaces."""

import shutil
import subprocess
import uuid
from pathlib import Path

import psutil
import pytest

import rota
from rota._home import Home
from tests.support.live import Live
from tests.support.runs import until

_UNSHARE = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
_INIT = 'mount --bind "$0" /proc/sys/kernel/random/boot_id && echo up && read'  # bash reaps orphans meanwhile
_TRIAL = "mount --bind /etc/passwd /proc/sys/kernel/random/boot_id && echo 99 > /proc/sys/kernel/ns_last_pid"


def _is_possible() -> bool:
    has_programs = shutil.which("unshare") and shutil.which("nsenter")
    return bool(has_programs) and not subprocess.run([*_UNSHARE, "sh", "-c", _TRIAL], capture_output=True).returncode


class Machine(Live):
    def __enter__(self) -> "Machine":
        if not _is_possible():
            pytest.skip("mounts and process ids of its own need root, with unshare and nsenter")
        self._rota = self.program
        self.boot()
        return self

    def __exit__(self, *_: object) -> None:
        self.cut_power()
        super().__exit__()

    def boot(self) -> None:
        boot_id = self.write("boot_id", f"{uuid.uuid4()}\n")
        self._outer = subprocess.Popen(
            [*_UNSHARE, "bash", "-c", _INIT, boot_id], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._outer.stdout.readline() == b"up\n"
        [self._init] = psutil.Process(self._outer.pid).children()
        self._enter = ["nsenter", f"--target={self._init.pid}", "--mount", "--pid", "env", f"--chdir={self.folder}"]
        self.program = [*self._enter, *self._rota]

    def cut_power(self) -> None:
        """The kernel kills every process of the namespace with its first."""
        self._init.kill()
        self._outer.communicate()

    def shell(self, script: str) -> str:
        return subprocess.run(
            [*self._enter, "bash", "-c", script], stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    def has_process(self, pid: int) -> bool:
        return self.seen_from_outside(Path(f"/proc/{pid}")).exists()

    def kill(self, *pids: int) -> None:
        listed = " ".join(map(str, pids))
        self.shell(f"kill -STOP {listed}; kill -KILL {listed}")  # so that none sees another die
        until(lambda: not any(map(self.has_process, pids)))

    def give_to_strangers(self, *pids: int) -> None:
        """Each leads a session, as a job's first process does, and would die of any signal that Rota sends."""
        for pid in pids:
            start = f"echo {pid - 1} > /proc/sys/kernel/ns_last_pid; setsid sleep 600 >/dev/null 2>&1 & echo $!"
            # The shell itself must not be given the id.
            self.shell("echo 20000 > /proc/sys/kernel/ns_last_pid")
            assert int(self.shell(start)) == pid

    def keep_home_on_a_disk_of(self, size: str) -> None:
        """Afterwards `home` is how the test sees it."""
        path = self.home.path
        self.shell(f"mkdir {path} && mount -t tmpfs -o size={size},mode=700 none {path}")
        self.home = Home(self.seen_from_outside(path))
        self.client.close()
        self.client = rota.Client(home=self.home.path)

    def fill_disk(self) -> None:
        self.shell(f"! cat /dev/zero >> {self.env['ROTA_HOME']}/filler 2>/dev/null")

    def make_room(self) -> None:
        (self.home.path / "filler").unlink()

    def seen_from_outside(self, path: Path) -> Path:
        return Path(f"/proc/{self._init.pid}/root", path.relative_to("/"))
