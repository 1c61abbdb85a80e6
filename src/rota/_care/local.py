"""The caretaker for one machine, whose nodes are either that machine or emulated on it."""

import logging
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rota._care.repairs import RepairRuns
from rota._care.scripts import Script
from rota._hardware.watch import GpuWatch
from rota._health.causes import problem
from rota._health.messages import Answer, Check, Checked, Command, LetGo, Notified, Notify, Repair, Repaired
from rota._health.records import Finding
from rota._model.cluster import ClusterSpec

logger = logging.getLogger(__name__)

_CHECKS_AT_ONCE = 32
_NOTIFY_TRIES = 3


class LocalCaretaker:
    """A `Caretaker` whose scripts start in `working_folder`, and which keeps the repairs' output under `folder`."""

    def __init__(self, cluster: ClusterSpec, folder: Path, working_folder: Path, gpu_ids: Sequence[str] = ()) -> None:
        self._cluster = cluster
        self._settings = settings = cluster.health
        self._working_folder = working_folder
        self._gpus = GpuWatch(gpu_ids) if gpu_ids and settings.gpu_checks else None
        self._repairs = RepairRuns(folder, cluster.scripts.repair, working_folder, settings.repair_timeout)
        self._checkers = ThreadPoolExecutor(_CHECKS_AT_ONCE, thread_name_prefix="check")
        self._scripts: dict[tuple[str, str], Script] = {}  # by node and check
        self._abandon_check: dict[str, threading.Event] = {}  # by node
        self._errands: dict[Repair | Notify, threading.Thread] = {}
        self._closing = threading.Event()

    @property
    def has_checks(self) -> bool:
        return bool(self._gpus or self._cluster.scripts.checks)

    def start(self, on_answer: Callable[[Answer], None]) -> None:
        self._on_answer = on_answer

    def carry_out(self, command: Command) -> None:
        if isinstance(command, Check | LetGo) and (earlier := self._abandon_check.pop(command.node, None)):
            earlier.set()
        match command:
            case Check(node):
                abandoned = self._abandon_check[node] = threading.Event()
                self._checkers.submit(self._check, command, abandoned)
            case LetGo():
                if self._gpus:
                    self._checkers.submit(self._gpus.let_go)
            case Repair():
                self._begin_errand(command, lambda: self._repair(command))
            case Notify():
                self._begin_errand(command, lambda: self._notify(command))

    def close(self) -> None:
        for event in (self._closing, *self._abandon_check.values()):
            event.set()
        self._checkers.shutdown(cancel_futures=True)
        for thread in self._errands.values():
            thread.join()
        if self._gpus:
            self._gpus.let_go()

    def _begin_errand(self, command: Repair | Notify, errand: Callable[[], None]) -> None:
        """Each has a thread of its own, so that no number of slow checks can hold it up."""
        self._errands = {other: thread for other, thread in self._errands.items() if thread.is_alive()}
        if command not in self._errands:
            self._errands[command] = thread = threading.Thread(target=errand, name="errand")
            thread.start()

    def _check(self, check: Check, abandoned: threading.Event) -> None:
        timeout, environment = self._settings.check_timeout, self._environment(check.node)
        findings = self._gpus.check(timeout, abandoned) if self._gpus else []
        for name, command in self._cluster.scripts.checks.items():
            script = self._scripts.setdefault((check.node, name), Script(command, self._working_folder))
            if not abandoned.is_set() and (error := script.run(environment, timeout, abandoned)):
                findings.append(Finding(name, f"The check {name} {error}"))
        if not abandoned.is_set():
            self._on_answer(Checked(check.node, check.at, tuple(findings)))

    def _repair(self, repair: Repair) -> None:
        if self._gpus:
            self._gpus.let_go()
        environment = self._environment(repair.node, repair.findings) | {"ROTA_TRY": str(repair.number)}
        try:
            error = self._repairs.run(repair, environment, self._closing)
        except Exception as obstacle:  # with no answer, the node would be in repair for ever
            logger.exception("Node %s: the repair command could not be run.", repair.node)
            error = f"could not be run: {obstacle}."
        if error is not None:
            self._on_answer(Repaired(repair.node, repair.at, error and f"The repair command {error}"))

    def _notify(self, notify: Notify) -> None:
        command = self._cluster.scripts.notify
        environment = self._environment(notify.node, notify.findings) | {"ROTA_MESSAGE": notify.message}
        script = Script(command, self._working_folder)
        for tried in range(_NOTIFY_TRIES if command else 0):
            if self._closing.wait(self._settings.check_every if tried else 0):
                return  # the next server will try
            if not (error := script.run(environment, self._settings.check_timeout, self._closing)):
                break
            logger.error("Node %s: the notify command %s", notify.node, error)
        self._on_answer(Notified(notify.node))

    def _environment(self, node: str, findings: Sequence[Finding] = ()) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if name != "ROTA_TOKEN"}
        failed = {"ROTA_CHECKS": " ".join(each.check for each in findings), "ROTA_PROBLEM": problem(findings)}
        return inherited | {"ROTA_CLUSTER": self._cluster.name, "ROTA_NODE": node} | (failed if findings else {})
