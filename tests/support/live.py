"""The real `rota` command in a scratch folder, with everything that it starts ended afterwards."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil

import rota
from rota._home import Home
from rota._supervisor.records import RunFolder
from rota._supervisor.workplace import Workplace
from tests.support import warm
from tests.support.runs import PATIENCE, is_running, until

CLUSTER = """\
name: lab
nodes:
  - {names: "n[1-2]", gpus: 4, gpu_type: H100}
budgets:
  language:
    share: 1
    children: {pretrain: {share: 3}, evals: {share: 1}}
  vision: {share: 1}
"""


def held_until(mark: str, then: str = "true") -> tuple[str, ...]:
    """A command that prints 'ready', and goes on once the file `mark` exists in its folder."""
    return ("bash", "-c", f"echo ready; until [ -e {mark} ]; do sleep 0.1; done; {then}")


class Live:
    def __init__(self, folder: Path) -> None:
        self.root = folder
        self.folder = folder / "work"
        self.folder.mkdir()
        self.home = Home(folder / "home")
        self.system = folder / "etc-rota"
        self.program = warm.ROTA
        self.cold = False  # set it to look at the processes' command lines or environments: see warm.py
        warm.Parents.start()
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("ROTA_")} | {
            "ROTA_HOME": str(self.home.path),
            "ROTA_SYSTEM_DIR": str(self.system),
            "CUDA_VISIBLE_DEVICES": "",  # so that a machine's real GPUs make no difference
        }
        self.client = rota.Client(home=self.home.path)
        self._commands: list[subprocess.Popen] = []

    def __enter__(self) -> "Live":
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        for command in self._commands:
            with command:
                command.kill()
        while left := self.processes():
            for process in left:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        for record in self.root.rglob("start.json"):  # no supervisor is left to remove its job's scratch folder
            if (start := RunFolder(record.parent).read_start()) and start.workplace:
                Workplace(Path(start.workplace)).remove()

    def __call__(
        self, *arguments: object, status: int | None = 0, timeout: float = PATIENCE, **variables: str
    ) -> subprocess.CompletedProcess:
        command = self.spawn(*arguments, **variables)
        out, err = command.communicate(timeout=timeout)
        assert "Traceback" not in err, err
        assert status in (None, command.returncode), f"exit status {command.returncode}: {out}{err}"
        return subprocess.CompletedProcess(command.args, command.returncode, out, err)

    def spawn(self, *arguments: object, **variables: str) -> subprocess.Popen:
        command = (subprocess.Popen if self.cold else warm.Popen)(
            [*self.program, *map(str, arguments)],
            cwd=self.folder,
            env=self.env | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="surrogateescape",
            preexec_fn=_heed_terminal_signals,
        )
        self._commands.append(command)
        return command

    def json(self, *arguments: object):
        return json.loads(self(*arguments, "--json").stdout)

    def refused(self, *arguments: object, **variables: str) -> str:
        """The one message with which bad input is answered."""
        result = self(*arguments, status=2, **variables)
        assert (result.stdout, len(result.stderr.splitlines())) == ("", 1), result
        return result.stderr

    def write(self, name: str, text: str = "") -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name

    def up(self, cluster: str = CLUSTER, *flags: object) -> subprocess.CompletedProcess:
        return self("up", "--config", self.write("cluster.yaml", cluster), "--emulate", "--detach", *flags)

    def submit(self, *command: str, **fields: object) -> int:
        """Quicker than `rota run`, for tests of something else."""
        defaults = {"project": "vision", "folder": str(self.folder)}
        return self.client.submit(rota.JobRequest(command, **defaults | fields)).id

    def log(self, job: int, **which: int) -> str:
        return b"".join(self.client.logs(job, **which)).decode()

    def until_ready(self, job: int) -> None:
        until(lambda: "ready" in self.log(job))

    def clear_queue(self) -> None:
        jobs = self.client.queue()
        for job in reversed(jobs):
            self.client.cancel(job.id)
        for job in jobs:
            self.client.wait(job.id, PATIENCE)

    def kill_server(self) -> None:
        os.kill(self.home.address().pid, signal.SIGKILL)
        until(lambda: not self.home.claimed())

    def processes(self) -> list[psutil.Process]:
        """What this test started: each such process works in its folder, or has its standard error there."""
        found = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                places = (Path(process.cwd()), Path(f"/proc/{process.pid}/fd/2").readlink())
                ours = any(place.is_relative_to(self.root) for place in places)
                if ours and process.pid != os.getpid() and is_running(process):
                    found.append(process)
        return found


def _heed_terminal_signals() -> None:
    """A test run under nohup, or in the background, would pass on their being ignored."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
