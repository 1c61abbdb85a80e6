"""The caretaker for one machine, whose nodes are either that machine or emulated on it."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rota._care.checks import Checker, Checkup, script_environment
from rota._care.repairs import RepairRuns
from rota._care.scripts import Script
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
        self._folder = folder
        self.configure(cluster, working_folder, {node.name: gpu_ids for node in cluster.nodes})
        self._checker = Checker()
        self._checkers = ThreadPoolExecutor(_CHECKS_AT_ONCE, thread_name_prefix="check")
        self._abandon_check: dict[str, threading.Event] = {}  # by node
        self._errands: dict[Repair | Notify, threading.Thread] = {}
        self._closing = threading.Event()

    @property
    def has_checks(self) -> bool:
        return bool(any(self._gpu_ids.values()) or self._cluster.scripts.checks)

    def configure(self, cluster: ClusterSpec, working_folder: Path, gpu_ids: Mapping[str, Sequence[str]]) -> None:
        self._cluster, self._settings, self._working_folder = cluster, cluster.health, working_folder
        self._gpu_ids = gpu_ids if cluster.health.gpu_checks else {}
        self._repairs = RepairRuns(self._folder, cluster.scripts.repair, working_folder, cluster.health.repair_timeout)

    def start(self, on_answer: Callable[[Answer], None]) -> None:
        self._on_answer = on_answer

    def carry_out(self, command: Command) -> None:
        if isinstance(command, Check | LetGo) and (earlier := self._abandon_check.pop(command.node, None)):
            earlier.set()
        match command:
            case Check(node):
                abandoned = self._abandon_check[node] = threading.Event()
                self._begin_check(command, abandoned)
            case LetGo(node):
                self._checkers.submit(self._let_go, node)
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
        self._checker.let_go()

    def _begin_errand(self, command: Repair | Notify, errand: Callable[[], None]) -> None:
        """Each has a thread of its own, so that no number of slow checks can hold it up."""
        self._errands = {other: thread for other, thread in self._errands.items() if thread.is_alive()}
        if command not in self._errands:
            self._errands[command] = thread = threading.Thread(target=errand, name="errand")
            thread.start()

    def _checkup(self, node: str) -> Checkup:
        gpu_ids, checks = tuple(self._gpu_ids.get(node, ())), self._cluster.scripts.checks
        return Checkup(
            self._cluster.name, node, gpu_ids, checks, str(self._working_folder), self._settings.check_timeout
        )

    def _begin_check(self, check: Check, abandoned: threading.Event) -> None:
        self._checkers.submit(self._check, check, abandoned)

    def _check(self, check: Check, abandoned: threading.Event) -> None:
        findings = self._checker.check(self._checkup(check.node), abandoned)
        if not abandoned.is_set():
            self._on_answer(Checked(check.node, check.at, tuple(findings)))

    def _let_go(self, node: str) -> None:
        self._checker.let_go()

    def _repair(self, repair: Repair) -> None:
        self._let_go(repair.node)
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
            logger.error("Node %s: the notify command %s", notify.node, error, extra={"node": notify.node})
        self._on_answer(Notified(notify.node))

    def _environment(self, node: str, findings: Sequence[Finding]) -> dict[str, str]:
        failed = {"ROTA_CHECKS": " ".join(each.check for each in findings), "ROTA_PROBLEM": problem(findings)}
        return script_environment(self._cluster.name, node) | (failed if findings else {})
