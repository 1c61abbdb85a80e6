"""What each rank of a `rota run --ray` job runs first: it starts its node of the job's own Ray cluster.

Rank 0 runs the head from a daemon, waits for the others, and then becomes the user's command. So that command is
the job's main process, which gets the stop signal and whose end is the job's. The other ranks exit once the head has.

The job's own Python runs this file's text, so it imports nothing of Rota's but `processes`, which is sent with it.
"""

import contextlib
import json
import os
import signal
import socket
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any, NoReturn

from rota._ray.processes import (
    NO_OUTSIDE_CONTACT,
    SMALLEST_OBJECT_STORE,
    address_towards,
    endpoint,
    knock,
    living_in_session,
    start_node,
)

_JOIN_SECONDS = 900.0  # the first use of an image can be slow
_LOOK_SECONDS = 0.2
_NAMESPACE = b"rota"
_OBJECT_STORE_SHARE = 0.3  # as is Ray's custom


def main() -> NoReturn:
    share, command = json.loads(sys.argv[1]), sys.argv[2:]
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    port = int(os.environ["MASTER_PORT"])  # Rota keeps it for this job alone
    host = str(socket.getaddrinfo(os.environ["MASTER_ADDR"], port, type=socket.SOCK_STREAM)[0][4][0])
    os.environ.update(NO_OUTSIDE_CONTACT, RAY_ADDRESS=endpoint(host, port))
    for meant_for_another_cluster in ("RAY_AUTH_TOKEN_PATH", "RAY_REDIS_ADDRESS", "RAY_API_SERVER_ADDRESS"):
        os.environ.pop(meant_for_another_cluster, None)
    rank = int(os.environ["ROTA_NODE_RANK"])
    if rank:
        _work(host, port, rank, share)
    if not _start_head_as_daemon(host, port, share):
        sys.exit(1)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        _fail(f"cannot run '{command[0]}': {error.strerror}", 127 if isinstance(error, FileNotFoundError) else 126)


def _start_head_as_daemon(host: str, port: int, share: dict[str, Any]) -> bool:
    """Whether every node has joined. Ray is no descendant of the command, so the stop signal passes it by."""
    session, (heard, told) = os.getsid(0), os.pipe()
    if (middle := os.fork()) == 0:
        try:
            os.setsid()
            if os.fork() == 0:
                _lead(host, port, share, told, session)
        except Exception:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(told)
    os.waitpid(middle, 0)
    return bool(os.read(heard, 1))


def _lead(host: str, port: int, share: dict[str, Any], told: int, session: int) -> NoReturn:
    node = _start(host, share, head=None, port=port)
    deadline = time.monotonic() + _JOIN_SECONDS
    for rank in range(1, int(os.environ["ROTA_NODES"])):
        while not node.get_gcs_client().internal_kv_exists(b"joined/%d" % rank, _NAMESPACE):
            if time.monotonic() > deadline:
                _fail(f"rank {rank} has not joined the job's Ray cluster.")
            time.sleep(_LOOK_SECONDS)
    _shield_ray_from_stop_signal()
    os.write(told, b"\0")
    # The signal comes here only if it has killed the command, such as a shell whose program may still be saving.
    signal.pause()
    while living_in_session(session):
        time.sleep(_LOOK_SECONDS)
    os._exit(0)


def _work(host: str, port: int, rank: int, share: dict[str, Any]) -> NoReturn:
    _require_ray()  # while the head starts
    deadline = time.monotonic() + _JOIN_SECONDS
    while knock(host, port):
        if time.monotonic() > deadline:
            _fail(f"the job's Ray head has not answered at {endpoint(host, port)}.")
        time.sleep(_LOOK_SECONDS)
    node = _start(address_towards(host, port), share, head=endpoint(host, port))
    _shield_ray_from_stop_signal()
    node.get_gcs_client().internal_kv_put(b"joined/%d" % rank, b"yes", True, _NAMESPACE)
    while not node.dead_processes():
        if isinstance(knock(host, port), ConnectionRefusedError):
            os._exit(0)  # how the command ended is for rank 0 to say
        time.sleep(_LOOK_SECONDS)
    if knock(host, port):
        os._exit(0)
    _fail(f"Ray's {node.dead_processes()[0][0]} has died on this node.")


def _start(address: str, share: dict[str, Any], head: str | None, port: int = 0) -> Any:
    _require_ray()
    store = max(SMALLEST_OBJECT_STORE, int(share["memory"] * _OBJECT_STORE_SHARE))
    limits = {"object_store_memory": store, "memory": max(store, share["memory"] - store)} if share["memory"] else {}
    return start_node(
        Path(tempfile.mkdtemp(prefix="ray-", dir=os.environ.get("ROTA_SCRATCH"))),
        address,
        head=head,
        port=port,
        state_api=True,  # Ray Train watches its controller through it
        num_cpus=share["cpus"] or len(os.sched_getaffinity(0)),
        num_gpus=share["gpus"],
        labels=share["labels"],
        **limits,
    )


def _shield_ray_from_stop_signal() -> None:
    """The supervisor passes it no further than a process that handles it, and the command needs Ray to checkpoint."""
    with contextlib.suppress(OSError):  # SIGKILL
        signal.signal(signal.Signals[os.environ["ROTA_STOP_SIGNAL"]], lambda *_: None)


def _require_ray() -> None:
    try:
        import ray  # noqa: F401
    except ImportError as error:
        _fail(
            f"--ray needs Ray in the job's own Python, {sys.executable}: {error}. "
            "Install it there, or name another Python with --env ROTA_RAY_PYTHON=PATH."
        )


def _fail(why: str, status: int = 1) -> NoReturn:
    print(f"rota: {why}", file=sys.stderr, flush=True)
    os._exit(status)
