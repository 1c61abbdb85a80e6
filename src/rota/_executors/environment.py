"""The variables that a job starts with. docs/reference/running.md lists them."""

import math
from collections.abc import Mapping, Sequence

from rota._api.request import GPU_LISTS
from rota._executors.peers import Peers

# Inherited from wherever the job was submitted, these would describe some other job or machine.
_NEVER_INHERITED = frozenset(
    """
    ROTA_TOKEN ROTA_DATABASE_URL ROTA_EMULATED ROTA_SLICES ROTA_ARRAY_ID ROTA_ARRAY_INDEX
    RANK LOCAL_RANK GROUP_RANK NODE_RANK ROLE_RANK ROLE_NAME
    WORLD_SIZE LOCAL_WORLD_SIZE GROUP_WORLD_SIZE ROLE_WORLD_SIZE
    PET_STANDALONE
    """.split()  # noqa: SIM905  (grouped by line)
).union(GPU_LISTS)
_NEVER_INHERITED_PREFIXES = (
    *("PET_RDZV_", "SLURM_", "TORCHELASTIC_"),
    *("ROTA_ADDR_", "ROTA_DOMAIN_", "ROTA_GROUP", "ROTA_NODE", "ROTA_PORT_", "ROTA_ROLE"),
)


def job_environment(
    peers: Peers, rank: int, *, devices: Sequence[str], emulated: bool, local: Mapping[str, str]
) -> dict[str, str]:
    """`devices` names the rank's GPUs as CUDA knows them. `local` has the folders and account that it has here."""
    launch = peers.launch
    inherited = {
        name: value
        for name, value in launch.environment.items()
        if name not in _NEVER_INHERITED and not name.startswith(_NEVER_INHERITED_PREFIXES)
    }
    ours = {
        "ROTA_JOB_ID": launch.job,
        "ROTA_ATTEMPT": launch.attempt,
        "ROTA_NODE": launch.ranks[rank].member.node,
        "ROTA_RESTARTS": launch.ranks[rank].restarts,
        "ROTA_PROTECTED_UNTIL": int(launch.protected_until),
        "ROTA_STOP_SIGNAL": launch.stop_signal.name,
        "CUDA_VISIBLE_DEVICES": ",".join(devices),
        "PWD": launch.folder,
        **peers.variables(rank),
        **local,
        **({"ROTA_SLICES": spot.size} if (spot := launch.ranks[rank].member.spot) else {}),
        "PET_NPROC_PER_NODE": len(devices) or 1,
        # torchrun kills its workers this long after SIGTERM. Let the grace period be what runs out.
        "TORCH_ELASTIC_SHUTDOWN_TIMEOUT": math.ceil(launch.grace) + 1,
    }
    return {
        "PYTHONUNBUFFERED": "1",
        **inherited,
        **{name: str(value) for name, value in ours.items()},
        **({"ROTA_EMULATED": "1"} if emulated else {}),
        **launch.ranks[rank].variables,
    }
