"""Connects a driver to a Ray cluster, and finds what its nodes have."""

import logging
import os
import platform
import secrets
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray._common.usage.usage_lib import get_cluster_metadata
from ray._private.services import find_node_ids
from ray._raylet import GcsClient  # type: ignore[attr-defined]
from ray.exceptions import AuthenticationError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import rota
from rota._ensemble.site import SiteNode
from rota._errors import InputError
from rota._ray import addresses, labels, processes

_ASK_SECONDS = 10.0
_SURVEY_SECONDS = 300.0  # thousands of nodes may import from one file system
_RAYS_OWN_RESOURCES = {"CPU", "GPU", "memory", "object_store_memory"}


def connect(host: str, port: int, folder: Path) -> None:
    """A driver works through a node on its own machine. If there is none, it starts one that offers nothing."""
    head = processes.endpoint(host, port)
    if near := _node_on_this_machine(_welcomed(head)):
        address, folder = near.node_manager_address, Path(near.temp_dir)
    else:
        address, store = processes.address_towards(host, port), processes.SMALLEST_OBJECT_STORE
        nothing: dict[str, Any] = {"num_cpus": 0, "num_gpus": 0, "memory": store, "labels": {labels.ROLE: "none"}}
        processes.start_node(folder, address, head=head, include_log_monitor=False, **nothing)
    ray.init(
        head,
        namespace=f"rota-ensemble-{secrets.token_hex(8)}",
        log_to_driver=False,
        logging_level=logging.ERROR,
        _node_ip_address=address,
        _temp_dir=str(folder),
    )


def on_node(node_id: str) -> dict[str, Any]:
    """Ray's options for it. Nothing is reserved, so the ensemble never waits for Ray's other work, nor that for it."""
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False)}


def survey(workers: int | None) -> dict[str, SiteNode]:
    """The nodes that offer a CPU, by Ray's id."""
    records = [each for each in ray.nodes() if each["Alive"] and each["Resources"].get("CPU", 0) >= 1]  # type: ignore[no-untyped-call]
    if not records:
        raise InputError(
            "No node of that Ray cluster offers a CPU. If it is a Rota server's, "
            "run the ensemble as a job: rota run --ray --nodes N -- COMMAND"
        )
    records.sort(key=lambda record: (len(name := _name_of(record)), name, record["NodeManagerAddress"]))
    look = ray.remote(_looker())
    asked = [look.options(**on_node(record["NodeID"])).remote() for record in records]
    ray.wait(asked, num_returns=len(asked), timeout=_SURVEY_SECONDS)
    nodes, seen = {}, Counter[str]()
    for record, answer in zip(records, asked, strict=True):
        try:
            version, python, visible = ray.get(answer, timeout=_ASK_SECONDS)
        except RayError:
            continue  # it has died, and Ray had not noticed
        seen[name := _name_of(record)] += 1
        if version != rota.__version__:
            found = f"Rota {version}" if version else "no Rota"
            raise InputError(f"Ray's Python on {name}, {python}, has {found}. Install Rota {rota.__version__} there.")
        count = int(record["Resources"].get("GPU", 0))
        nodes[record["NodeID"]] = SiteNode(
            name if seen[name] == 1 else f"{name}+{seen[name]}",
            record["NodeManagerAddress"],
            workers or int(record["Resources"]["CPU"]),
            tuple(visible.split(",")[:count] if visible else map(str, range(count))),
            _tags_of(record),
        )
    if not nodes:
        raise InputError("No node of that Ray cluster can start a worker. Ray's logs on the nodes may say why.")
    return nodes


def _looker() -> Any:
    """A local function is sent whole, so it also runs where Rota is missing."""

    def look() -> tuple[str, str, str]:
        import sys

        try:
            from rota import __version__ as version
        except ImportError:
            version = ""
        return version, sys.executable, os.environ.get("CUDA_VISIBLE_DEVICES", "")

    return look


def _name_of(record: dict[str, Any]) -> str:
    return str(record["Labels"].get(labels.NAME) or record["NodeManagerHostname"])


def _tags_of(record: dict[str, Any]) -> frozenset[str]:
    """The values of its labels, and the names of the resources that its operator made up."""
    values = {value for label, value in record["Labels"].items() if label != "ray.io/node-id"}
    made_up = {name for name in record["Resources"] if ":" not in name} - _RAYS_OWN_RESOURCES
    return frozenset(values | made_up)


def _welcomed(head: str) -> list[Any]:
    """Ray's records of the living nodes."""
    try:
        control = GcsClient(address=head)
        about = get_cluster_metadata(control)
        nodes = list(processes.living_nodes(control, _ASK_SECONDS).values())
    except AuthenticationError:
        raise InputError(
            f"The Ray head at {head} wants another token. Name its file in RAY_AUTH_TOKEN_PATH, "
            "or set RAY_AUTH_MODE=disabled for a cluster that has none."
        ) from None
    except (RayError, TimeoutError):
        raise InputError(f"What listens at {head} does not answer as a Ray head does.") from None
    if about:
        theirs = f"Ray {about['ray_version']} on Python {about['python_version'].rpartition('.')[0]}"
        ours = f"Ray {ray.__version__} on Python {platform.python_version().rpartition('.')[0]}"
        if theirs != ours:
            raise InputError(f"The head at {head} runs {theirs}, but this is {ours}. They must be the same.")
    return nodes


def _node_on_this_machine(nodes: Iterable[Any]) -> Any:
    """Not that of another ensemble's driver, which goes when that ends."""
    running = find_node_ids()  # type: ignore[no-untyped-call]
    for node in sorted(nodes, key=lambda node: not node.is_head_node):
        if node.node_id.hex() in running and node.labels.get(labels.ROLE) != "none":
            with suppress(InputError):
                addresses.own_address(node.node_manager_address)
                return node
    return None
