"""Ensembles over Ray. Only processes of Rota's own import Ray, so the user's stays as it was.

    root ── driver process ══ actor ── manager process ── workers
                                ║
                              actor ── manager process ...

Single lines are sockets on one machine, and double lines are Ray's calls.
"""

import os

from rota._ensemble.site import Site
from rota._errors import InputError

LOCAL = "local"


def site_for(ray_address: str | None, workers: int | None) -> Site | None:
    """The Ray cluster that is named, or else that of the Rota job of several nodes. None for this machine alone."""
    address = _job_ray_address() if ray_address is None else ray_address
    if address is None or address == LOCAL:
        return None
    from rota._ensemble.remote.ray_site import RaySite

    return RaySite(address, workers)


def _job_ray_address() -> str | None:
    nodes = os.environ.get("ROTA_NODES", "1")
    if "ROTA_JOB_ID" not in os.environ or nodes == "1" or "ROTA_TASK_ID" in os.environ:  # a task keeps to its node
        return None
    address = os.environ.get("RAY_ADDRESS", "")
    if not address.endswith(f":{os.environ.get('MASTER_PORT')}"):  # the submitter's own is not the job's
        raise InputError(
            f"This job has {nodes} nodes and no Ray cluster, so each node would run every task. Submit it with "
            f"`rota run --ray`. For a separate ensemble on each node, give '{LOCAL}' as the Ray address."
        )
    return address
