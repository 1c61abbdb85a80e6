"""One life of a member of the Ray cluster: it starts Ray's processes, and exits once they are of no more use.

It tells its parent ("ready",), ("refused", why) for what an operator must mend, or ("ended", why).
"""

import json
import os
import platform
import secrets
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray._common.usage.usage_lib import get_cluster_metadata
from ray._raylet import GcsClient  # type: ignore[attr-defined]
from ray.exceptions import AuthenticationError, RpcError

from rota._disk import write_durably
from rota._errors import InputError
from rota._hardware import discover
from rota._plain import to_plain
from rota._ray import labels
from rota._ray.children import Parent
from rota._ray.plans import SETTINGS_VARIABLE, Plan, Role
from rota._ray.processes import (
    DASHBOARD_AGENT,
    RUNTIME_ENV_AGENT,
    SMALLEST_OBJECT_STORE,
    address_towards,
    living_nodes,
    start_node,
)

_LOOK_SECONDS = 0.5
_ASK_SECONDS = 5.0
ADOPTS_ORPHANS = "kill_child_processes_on_worker_exit_with_raylet_subreaper"
_CLUSTER_SETTINGS = {
    # Jobs descend from a node's actor, and would inherit Ray's marks of a worker that is of little worth.
    "worker_niceness": 0,
    "worker_oom_score_adjustment": 0,
    "memory_monitor_refresh_ms": 0,  # it would answer a job's use of memory by killing the actor
    ADOPTS_ORPHANS: False,
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
    "event_stats": False,
}


def main() -> None:
    parent = Parent()
    try:
        node = join(parent.plan)
    except InputError as error:
        parent.leave("refused", str(error))
    parent.tell("ready")
    while not (why := why_useless(node)):
        time.sleep(_LOOK_SECONDS)
    parent.leave("ended", why)


def join(plan: Plan) -> Any:
    """Returns Ray's `Node`. It offers Ray no CPU and no GPU, as those are Rota's to give."""
    address = plan.address or address_towards(plan.host, plan.port)
    own_labels = {labels.ROLE: plan.role.value}
    if agent := plan.agent:
        found = discover().node if agent.emulated_gpus is None else None
        by_level = {**(found.labels if found else {}), **agent.labels}
        own_labels |= labels.to_ray(by_level, found.gpu_type if found else agent.gpu_type)
        own_labels |= {labels.NAME: agent.name, labels.IDENTITY: _identity(Path(plan.folder))}
        os.environ[SETTINGS_VARIABLE] = json.dumps(to_plain(replace(agent, address=address)))
    is_head = plan.role is Role.HEAD
    others = [] if is_head else _check_welcome(plan, own_labels)
    idle_agents = [DASHBOARD_AGENT]
    if is_head or any(other.labels.get(labels.ROLE) == Role.HEAD for other in others):
        idle_agents.append(RUNTIME_ENV_AGENT)  # on a cluster that is not Rota's, others' tasks may need it
    _keep_only_the_last_logs(plan.ray_folder)
    return start_node(
        plan.ray_folder,
        address,
        head=None if is_head else plan.head,
        port=plan.port,
        idle_agents=idle_agents,
        num_cpus=0,
        num_gpus=0,
        memory=SMALLEST_OBJECT_STORE,
        object_store_memory=2 * SMALLEST_OBJECT_STORE,
        labels=own_labels,
        include_log_monitor=False,
        _system_config=dict(_CLUSTER_SETTINGS) if is_head else None,
    )


def why_useless(node: Any) -> str | None:
    """A head that is merely silent may come back. If it does not, the raylet gives up after a minute."""
    if dead := node.dead_processes():
        return f"Ray's {dead[0][0]} has ended"
    if node.head:
        return None
    try:
        (alive,) = node.get_gcs_client().check_alive([ray.NodeID.from_hex(node.node_id)], timeout=_LOOK_SECONDS * 4)
    except Exception as error:
        return None if is_silence(error) else "the head has been restarted"
    return None if alive else "the head has given this node up"


def is_silence(error: Exception) -> bool:
    deadline_exceeded, unavailable = 4, 14  # gRPC's codes
    timed_out = isinstance(error, TimeoutError | ray.exceptions.GetTimeoutError)
    return timed_out or (isinstance(error, RpcError) and error.rpc_code in (deadline_exceeded, unavailable))


def _check_welcome(plan: Plan, own_labels: dict[str, str]) -> list[Any]:
    """Returns Ray's records of the nodes that are there."""
    try:
        control = GcsClient(address=plan.head)
        about = get_cluster_metadata(control)
        others = list(living_nodes(control, _ASK_SECONDS).values())
    except AuthenticationError:
        raise InputError(
            f"The Ray head at {plan.head} refuses the token in {plan.token_file}. "
            "It has another, or runs without token authentication, which Rota needs."
        ) from None
    if about:
        _check_versions(plan, about["ray_version"], about["python_version"])
    for other in others:
        same_name = plan.agent and other.labels.get(labels.NAME) == plan.agent.name
        if same_name and other.labels.get(labels.IDENTITY) != own_labels[labels.IDENTITY]:
            raise InputError(
                f"A node named {own_labels[labels.NAME]} has already joined, from {other.node_manager_address}. "
                "Choose another name with --name."
            )
    return others


def _check_versions(plan: Plan, their_ray: str, their_python: str) -> None:
    theirs = f"Ray {their_ray} on Python {their_python.rpartition('.')[0]}"
    ours = f"Ray {ray.__version__} on Python {platform.python_version().rpartition('.')[0]}"
    if theirs != ours:
        raise InputError(f"The head at {plan.head} runs {theirs}, but this machine has {ours}. They must be the same.")


def _identity(folder: Path) -> str:
    if not (path := folder / "identity").exists():
        write_durably(path, secrets.token_hex(8))
    return path.read_text()


def _keep_only_the_last_logs(folder: Path) -> None:
    previous = folder.with_suffix(".previous")
    shutil.rmtree(previous, ignore_errors=True)
    if folder.exists():
        folder.rename(previous)


if __name__ == "__main__":
    main()
