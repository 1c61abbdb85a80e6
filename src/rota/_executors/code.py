"""What a launch says of a job's code and secrets, in the terms of a supervisor."""

import os
import re
from typing import Any

from rota._executors.base import Launch
from rota._supervisor.code.preparation import CodeTask

_FOR_GIT = ("PATH", "HOME", "XDG_CONFIG_HOME", "LD_LIBRARY_PATH")
_SECRET_NAME = re.compile(r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE)(_|$)|(_|API)KEY$", re.IGNORECASE)
_PLACE_NAME = re.compile(r"_(FILE|PATH|DIR)$", re.IGNORECASE)
_SHORTEST_TOKEN = 8


def code_task(launch: Launch, rank: int, environment: dict[str, str]) -> dict[str, Any]:
    """Every rank needs a snapshot. One is enough to look for changes, which spares a shared file system."""
    if (code := launch.code) is None:
        return {}
    if snapshot := code.snapshot:
        return vars(CodeTask(code.root, copy=snapshot.copy, size=snapshot.size, links=list(snapshot.links)))
    if code.commit is None or not (launch.ranks[rank].restarts or (rank == 0 and launch.waited)):
        return {}
    named = [launch.checkpoint_file] if launch.checkpoint_file else []
    outputs = [os.path.normpath(os.path.join(launch.folder, path)) for path in named]  # noqa: PTH118
    task = CodeTask(
        code.root,
        code.commit,
        dict(code.changes),
        complete=code.change_count <= len(code.changes),
        outputs=[path for path in outputs if not f"{launch.folder}/".startswith(f"{path}/")],  # '.' would hide all
        variables={name: environment[name] for name in _FOR_GIT if name in environment},
    )
    return vars(task)


def masked_values(launch: Launch, rank: int) -> list[str]:
    """The job's secrets, and the values of other variables that are named like secrets."""
    own = launch.ranks[rank].variables
    likely = [
        value
        for name, value in {**launch.environment, **own}.items()
        if _SECRET_NAME.search(name) and not _PLACE_NAME.search(name) and len(value) >= _SHORTEST_TOKEN
    ]
    return [*(own[name] for name in launch.secrets if name in own), *likely]
