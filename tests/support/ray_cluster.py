"""Real `rota up --ray` and `rota join`, on hosts that are network namespaces with no route out.

The thread that enters a RayCluster moves onto the head's host until it leaves, and so do the threads and
processes that it starts meanwhile. The namespaces have no names, so they go with the last process in them.
"""

import ctypes
import importlib.util
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

import rota
from rota._ray import keeper
from tests.support.live import Live
from tests.support.runs import PATH, PATIENCE, is_running, name_of, until

HEAD = "10.77.0.1"
PORT = 6379
OWN_RAY_PATIENCE = 3 * PATIENCE  # a job's own Ray cluster can take most of a minute to start on a busy machine
CLUSTER = """\
name: lab
topology: [rack]
budgets:
  language: {share: 1}
  vision: {share: 1}
"""
# The tracer outlives the command, so it is detached (-DDD), and only the command is given the shell's pipes.
_TRACE = r"""
mount --bind "$0.hosts" /etc/hosts || exit
strace -DDD -f --seccomp-bpf -qq -e signal=none -e trace=connect,sendto,sendmsg,sendmmsg -o "$0/$$" \
    bash -c 'exec "$@" >/proc/$0/fd/1 2>/proc/$0/fd/2' $$ "$@" >/dev/null 2>&1
exit $?
"""
_SOCKET_ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"')
_LOGS = ("server.log", "keeper.log", "driver.log", "raylet.err", "gcs_server.err", "worker-*.err", "output.log")
_MOST_PRINTED = 6000  # bytes of each log
_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def _why_no_hosts() -> str:
    if not importlib.util.find_spec("ray"):
        return "Ray is not installed: pip install -e '.[ray]'"
    if not (shutil.which("ip") and shutil.which("unshare")):
        return "hosts in network namespaces need iproute2 and util-linux"
    trial = subprocess.run(["unshare", "--net", "ip", "link", "add", "trial0", "type", "bridge"], capture_output=True)
    return "making network namespaces needs root" if trial.returncode else ""


_WHY_NO_HOSTS = _why_no_hosts()
needs_ray_hosts = pytest.mark.skipif(bool(_WHY_NO_HOSTS), reason=_WHY_NO_HOSTS)


def addresses_in(trace: str) -> set[tuple[str, int]]:
    """With their ports, from the output of strace."""
    return {(address.removeprefix("::ffff:"), int(port)) for port, address in _SOCKET_ADDRESS.findall(trace)}


class RayCluster(Live):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.env["PATH"] = f"{PATH}:{self.env.get('PATH', '')}"
        self.token_file = self.home.path / "ray" / "token"
        self.addresses = {"head": HEAD}
        self._namespaces: dict[str, int] = {}
        self._printed: dict[Path, int] = {}

    def __enter__(self) -> "RayCluster":
        self._outside = _own_namespace()
        self._namespaces["head"] = _new_namespace()
        _enter(self._namespaces["head"])
        _ip("link set lo up", "link add eth0 type bridge", f"addr add {HEAD}/24 dev eth0", "link set eth0 up")
        return self

    def __exit__(self, *_: object) -> None:
        _enter(self._outside)
        try:
            self.print_logs()
            for host in self._namespaces:
                self.power_off(host)
            super().__exit__()
        finally:
            for descriptor in (self._outside, *self._namespaces.values()):
                os.close(descriptor)

    def print_logs(self) -> None:
        """What the servers, the nodes and the jobs have added since the last call. pytest shows it on a failure."""
        for folder, _, names in os.walk(self.root):
            for log in (Path(folder, name) for name in names if any(map(Path(name).match, _LOGS))):
                with suppress(FileNotFoundError):
                    whole, printed = log.read_bytes(), self._printed.get(log, 0)
                    self._printed[log] = len(whole)
                    if news := whole[printed if printed <= len(whole) else 0 :][-_MOST_PRINTED:]:
                        print(f"==> {log.relative_to(self.root)} <==\n{news.decode(errors='replace')}")

    # Hosts

    def add_host(self, host: str) -> str:
        """Its address. Every host's adapter is eth0."""
        if host not in self._namespaces:
            self._namespaces[host] = _new_namespace()
            self.addresses[host] = f"10.77.0.{len(self._namespaces)}"
            there = f"/proc/{os.getpid()}/fd/{self._namespaces[host]}"
            _ip(f"link add to-{host} type veth peer name eth0 netns {there}", f"link set to-{host} master eth0 up")
            with self.on(host):
                _ip("link set lo up", f"addr add {self.addresses[host]}/24 dev eth0", "link set eth0 up")
        return self.addresses[host]

    @contextmanager
    def on(self, host: str) -> Iterator[None]:
        """What is started in this block runs on that host."""
        _enter(self._namespaces[host])
        try:
            yield
        finally:
            _enter(self._namespaces["head"])

    def partition(self, host: str) -> None:
        """Its packets are lost without a word, both ways."""
        _ip(f"link set to-{host} nomaster")

    def heal(self, host: str) -> None:
        _ip(f"link set to-{host} master eth0")

    def power_off(self, host: str) -> None:
        """Kill all that runs there, jobs included."""
        while left := self.processes_on(host):
            for number in (signal.SIGSTOP, signal.SIGKILL):  # so that none sees another die
                for process in left:
                    with suppress(psutil.NoSuchProcess):
                        process.send_signal(number)

    def processes_on(self, host: str) -> list[psutil.Process]:
        namespace, found = os.fstat(self._namespaces[host]), []
        for pid in psutil.pids():
            with suppress(OSError, psutil.NoSuchProcess):
                there = pid != os.getpid() and os.path.samestat(Path(f"/proc/{pid}/ns/net").stat(), namespace)
                if there and is_running(process := psutil.Process(pid)):
                    found.append(process)
        return found

    def supervisors_on(self, host: str) -> list[psutil.Process]:
        return [process for process in self.processes_on(host) if name_of(process) == "rota-supervisor"]

    # Rota

    def up(self, cluster: str = CLUSTER, *flags: object) -> subprocess.CompletedProcess:
        config = self.write("cluster.yaml", cluster)
        return self("up", "--config", config, "--ray", "--ray-host", HEAD, "--detach", *flags)

    def start_server(self) -> None:
        """As it was. It also starts the head, if that was stopped."""
        self("up", "--detach")

    def home_of(self, host: str) -> Path:
        return self.root / f"home-{host}"

    def join(self, *hosts: str, gpus: int = 2, labels: Mapping[str, str] = {}) -> None:
        """Each under its host's name, with emulated H100s. Follow it with `until_up`."""
        flags = [f"--label={level}={value}" for level, value in labels.items()]
        for command in [self.spawn_join(host, "--emulate-gpus", gpus, "--gpu-type", "H100", *flags) for host in hosts]:
            _, errors = command.communicate()
            assert command.returncode == 0, errors

    def spawn_join(self, host: str, *flags: object) -> subprocess.Popen:
        self.add_host(host)
        with self.on(host):
            arguments = ("join", f"{HEAD}:{PORT}", "--token-file", self.token_file, "--name", host, "--detach")
            return self.spawn(*arguments, *flags, ROTA_HOME=str(self.home_of(host)))

    def leave(self, host: str) -> subprocess.CompletedProcess:
        with self.on(host):
            return self("leave", ROTA_HOME=str(self.home_of(host)))

    def outcomes(self, job: int) -> list[str]:
        """Those of its attempts, once it has completed."""
        ended = self.client.wait(job, PATIENCE)
        assert ended.state == rota.JobState.COMPLETED, [attempt.detail for attempt in ended.attempts]
        return [attempt.outcome for attempt in ended.attempts]

    def node_states(self) -> dict[str, str]:
        return {node.name: str(node.state) for node in self.client.nodes()}

    def until_up(self, *hosts: str) -> None:
        until(lambda: {(host, "up") for host in hosts} <= self.node_states().items())

    @contextmanager
    def traced(self) -> Iterator[None]:
        """The commands started in this block, and all their descendants for life, are traced if strace is there."""
        untraced = self.program
        if shutil.which("strace"):
            (self.root / "traces").mkdir(exist_ok=True)
            # PyTorch looks up the names of its peers, and would ask a name server for any that is not listed.
            listed = [f"{form}10.77.0.{n} host{n}\n" for n in range(1, 255) for form in ("", "::ffff:")]
            (self.root / "traces.hosts").write_text("".join(listed) + Path("/etc/hosts").read_text())
            self.program = ["unshare", "--mount", "bash", "-c", _TRACE, str(self.root / "traces"), *untraced]
        try:
            yield
        finally:
            self.program = untraced

    def contacted(self) -> set[tuple[str, int]]:
        """Each address and port that a traced process has tried to connect or send to."""
        return addresses_in("".join(trace.read_text(errors="replace") for trace in (self.root / "traces").iterdir()))

    # Ray

    def ray_processes(self, host: str, program: str) -> list[psutil.Process]:
        """Those of Rota's own Ray cluster, and not of a job's."""
        found = []
        for process in self.processes_on(host):
            with suppress(psutil.Error):
                is_it = Path((process.cmdline() or [""])[0]).name.startswith(program)
                if is_it and not any(parent.name() == "rota-supervisor" for parent in process.parents()):
                    found.append(process)
        return found

    def kill_head(self) -> None:
        """It is restarted at once, knowing nothing, and the nodes join it again."""
        self._kill("head", "gcs_server")

    def stop_head(self) -> None:
        """Until `start_server` starts a server."""
        keeper.stop(keeper.running(self.home.path / "ray" / "head"))

    def kill_raylet(self, host: str) -> None:
        self._kill(host, "raylet")

    def kill_actor(self, host: str) -> None:
        self._kill(host, "ray::NodeActor")

    def _kill(self, host: str, program: str) -> None:
        until(lambda: self.ray_processes(host, program))
        for process in self.ray_processes(host, program):
            with suppress(psutil.NoSuchProcess):
                process.kill()
            until(lambda: not is_running(process))  # noqa: B023


def _own_namespace() -> int:
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def _new_namespace() -> int:
    before = _own_namespace()
    try:
        _check(_libc.unshare(_CLONE_NEWNET))
        return _own_namespace()
    finally:
        _enter(before)
        os.close(before)


def _enter(namespace: int) -> None:
    _check(_libc.setns(namespace, _CLONE_NEWNET))


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _ip(*commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True)
