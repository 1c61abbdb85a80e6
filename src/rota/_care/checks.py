"""Runs the checks of the nodes on this machine."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rota._care.scripts import Script
from rota._hardware.watch import GpuWatch
from rota._health.records import Finding

_SECRETS = ("ROTA_TOKEN", "RAY_AUTH_TOKEN")


@dataclass(frozen=True, slots=True)
class Checkup:
    """One node's checks. It travels to the node as plain data, so a new field needs a default."""

    cluster: str
    node: str
    gpu_ids: tuple[str, ...]  # none for no built-in checks
    scripts: Mapping[str, Sequence[str]]
    folder: str
    timeout: float  # for each


class Checker:
    """Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._gpus: GpuWatch | None = None
        self._watched: tuple[str, ...] = ()
        self._scripts: dict[tuple[str, ...], Script] = {}  # each remembers a run that is stuck

    def check(self, checkup: Checkup, abandoned: threading.Event) -> list[Finding]:
        gpus, environment = self._watch(checkup.gpu_ids), script_environment(checkup.cluster, checkup.node)
        findings = gpus.check(checkup.timeout, abandoned) if gpus else []
        for name, command in checkup.scripts.items():
            key = checkup.node, name, checkup.folder, *command
            script = self._scripts.setdefault(key, Script(command, Path(checkup.folder)))
            if not abandoned.is_set() and (error := script.run(environment, checkup.timeout, abandoned)):
                findings.append(Finding(name, f"The check {name} {error}"))
        return findings

    def let_go(self) -> None:
        if gpus := self._gpus:
            gpus.let_go()

    def _watch(self, gpu_ids: tuple[str, ...]) -> GpuWatch | None:
        with self._lock:
            if gpu_ids != self._watched:
                self.let_go()
                self._watched, self._gpus = gpu_ids, GpuWatch(gpu_ids) if gpu_ids else None
            return self._gpus


def script_environment(cluster: str, node: str) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in _SECRETS}
    return inherited | {"ROTA_CLUSTER": cluster, "ROTA_NODE": node}
