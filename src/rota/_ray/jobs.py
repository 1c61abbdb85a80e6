"""Gives a job a Ray cluster of its own, by wrapping its command. The server does this, and imports no Ray for it."""

import base64
import json
import re
import secrets
import zlib
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath

from rota._api.request import JobRequest
from rota._errors import InputError
from rota._executors.base import Launch, Rank
from rota._ray import labels

_SENT = ("processes", "job_cluster")
_PYTHON_VARIABLE = "ROTA_RAY_PYTHON"
_SOURCE_VARIABLE = "ROTA_RAY_SOURCE"
# The source travels in a variable, as neither the job's Python nor its image need have Rota.
_BOOTSTRAP = f"""\
import sys
sys.path[:] = filter(None, sys.path)
import base64, json, os, types, zlib
for name, text in json.loads(zlib.decompress(base64.b64decode(os.environ.pop("{_SOURCE_VARIABLE}")))):
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(text, name, "exec"), vars(module))
module.main()
"""


def own_token(request: JobRequest) -> dict[str, str]:
    """The variable to record with a job, so that all its ranks share it, whichever server starts them."""
    if not request.ray:
        return {}
    if request.roles:
        raise InputError("--ray runs one command, on the job's first node, so it cannot go with roles.")
    if request.restart_member:
        raise InputError("--ray cannot go with --restart-member: the job's Ray cluster would not survive its head.")
    return {"RAY_AUTH_TOKEN": secrets.token_hex(32)}


def with_own_ray(launch: Launch, labels_by_node: Mapping[str, Mapping[str, str]]) -> Launch:
    ranks = (_wrapped(rank, launch, labels_by_node.get(rank.member.node, {})) for rank in launch.ranks)
    return replace(launch, ranks=tuple(ranks))


def _wrapped(rank: Rank, launch: Launch, node_labels: Mapping[str, str]) -> Rank:
    domains = rank.position.domains
    # Where the hardware names no NVLink domain, the nearest thing is the narrowest of the operator's levels.
    narrowest = labels.ray_word([rank.member.node, *domains.values()][-1])
    share = {
        "gpus": len(rank.member.gpus),
        "cpus": rank.cpus,
        "memory": rank.memory,
        "labels": {labels.GPU_DOMAIN: narrowest, labels.NAME: labels.ray_word(rank.member.node)}
        | labels.to_ray({**node_labels, **domains}),
    }
    python = {**launch.environment, **rank.variables}.get(_PYTHON_VARIABLE) or _python_of(rank.command[0])
    return replace(
        rank,
        command=(python, "-c", _BOOTSTRAP, json.dumps(share), *rank.command),
        variables={**rank.variables, _SOURCE_VARIABLE: _source()},
    )


def _python_of(program: str) -> str:
    """Ray's nodes and its driver must have the same Python."""
    return program if re.fullmatch(r"python[0-9.]*", PurePosixPath(program).name) else "python3"


@cache
def _source() -> str:
    texts = [(f"{__package__}.{name}", Path(__file__).with_name(f"{name}.py").read_text()) for name in _SENT]
    return base64.b64encode(zlib.compress(json.dumps(texts).encode())).decode()
