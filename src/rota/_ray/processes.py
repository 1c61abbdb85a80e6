"""Starts the processes of one Ray node, at the addresses given and with no outside contact.

Left alone, Ray reports usage, probes the clouds' metadata services and finds its own address through a public one.
`ray start --address` cannot be kept from the last, so nodes are started from Python.

A job with a Ray cluster of its own runs this file's text in the job's Python, so it imports nothing of Rota's.
"""

import contextlib
import os
import socket
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

# Ray reads some of these as it is imported. Drivers need them too.
NO_OUTSIDE_CONTACT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled:",  # for the one report that is sent even so
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # its only effect here is that Ray does not look up its own address
    "RAY_AUTH_MODE": "token",
}
SMALLEST_OBJECT_STORE = 75 << 20
# Two Python programs that every raylet starts. They cost more time and memory than all the rest of a node.
DASHBOARD_AGENT, RUNTIME_ENV_AGENT = "dashboard_agent", "runtime_env_agent"
# The raylet waits for an agent to choose its ports, unless it is given them. Ray writes -1 for "not served".
_PORTS_OF_IDLE_AGENT = {
    DASHBOARD_AGENT: ("--metrics-agent-port=-1", "--metrics_export_port=-1", "--dashboard_agent_listen_port=-1"),
    RUNTIME_ENV_AGENT: ("--runtime_env_agent_port=-1",),
}


def start_node(
    folder: Path,
    address: str,
    *,
    head: str | None,
    port: int = 0,
    state_api: bool = False,
    idle_agents: Collection[str] = (),
    **parameters: Any,
) -> Any:
    """Start a node at `address` that joins `head`, or else a head on `port`. Returns Ray's `Node`.

    Its processes die with the calling thread. `folder` must be private, as Ray opens to all what it makes there.
    The `idle_agents` are not run. The other `parameters` are those of Ray's `RayParams`.
    """
    os.environ.update(NO_OUTSIDE_CONTACT, DASHBOARD_METRIC_PORT="0")
    from ray._private import parameter

    (folder / "sockets").mkdir(parents=True, exist_ok=True)
    # A socket's path may have 107 bytes, which the folder's own could exceed.
    sockets = f"/proc/{os.getpid()}/fd/{os.open(folder / 'sockets', os.O_RDONLY)}"
    settings = parameter.RayParams(
        gcs_address=head,
        gcs_server_port=None if head else port,
        node_ip_address=address,
        temp_dir=str(folder),
        raylet_socket_name=f"{sockets}/raylet",
        plasma_store_socket_name=f"{sockets}/store",
        resources={"TPU": 0},  # or a TPU's metadata would be fetched
        session_name=None if head else "ray",  # short, as the state API has its socket under it
        include_dashboard=False,
        dashboard_host=address,
        dashboard_port=0,  # type: ignore[arg-type]
        dashboard_agent_listen_port=0,
        no_monitor=True,
        env_vars={"HOME": str(Path.home())},
        **parameters,
    )
    with _home_that_names_no_cloud(folder):
        quiet_node = _quiet_node(state_api, idle_agents)
        return quiet_node(settings, head=head is None, shutdown_at_exit=False, spawn_reaper=True)


def _quiet_node(state_api: bool, idle_agents: Collection[str]) -> Any:
    """Ray's `Node`, without the parts that it has no setting to leave out."""
    from ray._private import node, services, utils

    start_process = services.start_ray_process

    def start_state_api_instead(command: list[str], *arguments: Any, **options: Any) -> Any:
        command[command.index("--modules-to-load=UsageStatsHead")] = "--modules-to-load=StateHead"
        command.remove("--disable-frontend")  # which stands for all of its HTTP
        return start_process(command, *arguments, **options)

    def start_with_idle_agents(command: list[str], *arguments: Any, **options: Any) -> Any:
        """A raylet insists on both agents. The shell in their place waits on a pipe from the raylet."""
        for agent in idle_agents:  # of two flags with one name, the last counts
            command += [f'--{agent}_command=/bin/sh -c "read nothing"', *_PORTS_OF_IDLE_AGENT[agent]]
        return start_process(command, *arguments, **options)

    class QuietNode(node.Node):
        def start_api_server(self, **options: Any) -> None:
            """With the dashboard off, Ray would still start its process, to probe for a cloud and report usage."""
            if state_api and utils.get_dashboard_dependency_error() is None:
                with _replaced(services, "start_ray_process", start_state_api_instead):
                    super().start_api_server(**options)

        def start_raylet(self, *arguments: Any, **options: Any) -> None:
            """As after a plain `pip install ray`, its agent then serves no metrics, which would need no token."""
            as_if_plain = _replaced(utils, "get_dashboard_dependency_error", ImportError)
            with as_if_plain, _replaced(services, "start_ray_process", start_with_idle_agents):
                super().start_raylet(*arguments, **options)

    return QuietNode


@contextlib.contextmanager
def _replaced(module: Any, name: str, replacement: Any) -> Iterator[None]:
    original = getattr(module, name)
    setattr(module, name, replacement)
    try:
        yield
    finally:
        setattr(module, name, original)


def address_towards(host: str, port: int) -> str:
    """This machine's address on the way to another. Nothing is sent."""
    family, kind, protocol, _, target = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind, protocol) as probe:
        probe.connect(target)
        return str(probe.getsockname()[0])


def endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def knock(host: str, port: int, timeout: float = 2.0) -> OSError | None:
    """Why no connection can be made, if none can."""
    try:
        socket.create_connection((host, port), timeout).close()
    except OSError as error:
        return error
    return None


def living_nodes(control: Any, timeout: float) -> Mapping[str, Any]:
    """Ray's record of each, by id. `control` is a `GcsClient`."""
    from ray.core.generated.gcs_pb2 import GcsNodeInfo  # type: ignore[attr-defined]

    found = control.get_all_node_info(timeout=timeout, state_filter=GcsNodeInfo.ALIVE)
    return {node_id.hex(): record for node_id, record in found.items()}


def living_in_session(session: int) -> list[int]:
    found = []
    for pid in (int(entry.name) for entry in os.scandir("/proc") if entry.name.isdigit()):
        with contextlib.suppress(OSError):
            if os.getsid(pid) == session and Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] != b"Z":
                found.append(pid)
    return found


@contextlib.contextmanager
def _home_that_names_no_cloud(folder: Path) -> Iterator[None]:
    """A second guard, for a version of Ray that starts the dashboard's process some other way."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    home = str(Path.home())
    os.environ["HOME"] = str(folder)
    try:
        yield
    finally:
        os.environ["HOME"] = home
