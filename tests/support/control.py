"""The real controller, scheduler and store, over a virtual clock and an executor that runs nothing."""

from collections.abc import Iterable
from pathlib import Path

from rota._api import records
from rota._api.queue import QueuePage
from rota._api.request import JobRequest
from rota._api.selection import JobFilter
from rota._executors.base import Ended, Launch
from rota._forecast.forecast import forecast
from rota._health.messages import Check, Checked, Notified, Notify, Repair, Repaired
from rota._health.records import Finding
from rota._model.cluster import BudgetSpec, ClusterSpec, NodeSpec
from rota._model.settings import PolicySettings
from rota._scheduler.events import Exit
from rota._server.answers.inquiries import Inquiry, inquire_about_job, inquire_about_request
from rota._server.config.setup import Setup
from rota._server.control.controller import Controller
from rota._server.jobs.intake import Caller
from rota._server.jobs.queue_pages import Excerpt, ids_to_look_for
from rota._server.jobs.reports import Reports
from rota._server.jobs.summaries import present_reasons
from rota._server.nodes.orders import NodeOrders
from rota._server.nodes.reports import NodeReports
from rota._store.databases.opening import open_database
from rota._store.errors import StoreError
from rota._store.rows import Step
from rota._store.store import Store

ADA = Caller("ada", "/home/ada")


def emulated(nodes: int = 1, gpus: int = 8, projects: Iterable[str] = "ab", **policy: float) -> Setup:
    cluster = ClusterSpec(
        "test",
        tuple(NodeSpec(f"n{index}", gpus) for index in range(nodes)),
        tuple(BudgetSpec(name, 1) for name in projects),
        policy=PolicySettings(**policy),
    )
    return Setup(cluster, emulated=True, config="/cluster.yaml")


class PaperExecutor:
    """Keeps the executor's promises on paper. Like real runs, its records outlive a server."""

    def __init__(self) -> None:
        self.launched: dict[tuple[int, int], Launch] = {}
        self.stopped: set[tuple[int, int]] = set()
        self.failed: set[tuple[int, int, str]] = set()
        self._ended: dict[tuple[int, int], Ended] = {}
        self._on_ended = None
        self.declared_off: list[str] = []
        self.clusters: list[ClusterSpec] = []

    def start(self, on_ended, on_node=None) -> None:
        self._on_ended = on_ended

    def configure(self, cluster: ClusterSpec) -> None:
        self.clusters.append(cluster)

    def declare_off(self, node: str) -> None:
        self.declared_off.append(node)

    def recover(self, live) -> None:
        for key in live:
            if key in self._ended:
                self._on_ended(self._ended[key])

    def launch(self, launch: Launch) -> None:
        self.launched.setdefault((launch.job, launch.attempt), launch)

    def stop(self, job: int, attempt: int, *, terminate: bool = False) -> None:
        self.stopped.add((job, attempt))

    def fail_node(self, job: int, attempt: int, node: str) -> None:
        self.failed.add((job, attempt, node))

    def inspect(self, job: int, attempt: int) -> None:
        return None

    def close(self) -> None:
        self._on_ended = None

    def end(self, ended: Ended) -> None:
        self._ended[ended.job, ended.attempt] = ended
        if self._on_ended:
            self._on_ended(ended)


class PaperCaretaker:
    """Nodes fail their check while they are in `sick`, and a repair runs until the test ends it."""

    def __init__(self) -> None:
        self.has_checks = False
        self.sick: set[str] = set()
        self.repairs: dict[Repair, str | None] = {}  # with the error, once it has ended
        self.told: list[str] = []

    def start(self, on_answer) -> None:
        self._answer = on_answer

    def configure(self, cluster, working_folder, gpu_ids) -> None:
        pass

    def carry_out(self, command) -> None:
        match command:
            case Check(node, at):
                self._answer(Checked(node, at, (Finding("disk", "The disk is bad."),) * (node in self.sick)))
            case Repair(node, at) if (error := self.repairs.setdefault(command, None)) is not None:
                self._answer(Repaired(node, at, error))
            case Notify(node, message):
                self.told.append(message)
                self._answer(Notified(node))

    def end_repair(self, error: str = "") -> None:
        repair = next(repair for repair, ended in self.repairs.items() if ended is None)
        self.repairs[repair] = error
        self.carry_out(repair)


class FaultyStore(Store):
    fault: str | None = None  # where commits fail: "before" or "after" they take effect

    def record(self, step: Step) -> None:
        if self.fault == "before":
            raise StoreError("The disk is full.")
        super().record(step)
        if self.fault == "after":
            raise StoreError("The connection was lost.")


class Control:
    def __init__(self, folder: Path) -> None:
        self.now = 1_000_000.0
        self.executor = PaperExecutor()
        self.caretaker = PaperCaretaker()
        self.store = FaultyStore(open_database(folder / "rota.db"))
        self.setup = emulated()

    def start(self, setup: Setup | None = None) -> None:
        """Start a server, in place of any earlier one."""
        self.controller = Controller(setup or self.setup, self.store, self.executor, self.caretaker, lambda: self.now)
        self.caretaker.start(self.controller.care.report)
        self.executor.start(self.controller.report_end)
        self.controller.recover()
        self.setup = self.controller.setup

    def crash(self) -> None:
        self.executor.close()
        self.controller = None

    def submit(self, key: str | None = None, command: Iterable[str] = ("train",), **fields) -> int:
        return self.controller.submit(JobRequest(list(command), **{"project": "a"} | fields), ADA, key)

    def cancel(self, job: int) -> None:
        self.controller.cancel(job, ADA)

    def pass_time(self, seconds: float) -> None:
        until = self.now + seconds
        while self.controller and self.controller.wake_at <= until:
            self.now = max(self.now, self.controller.wake_at)
            self.controller.advance()
        self.now = until

    def end(self, job: int, exit: Exit = Exit.FINISHED, code: int = 0, **fields) -> None:
        attempt = self.store.job(job).attempt_count
        self.executor.end(Ended(job, attempt, self.now, exit, code, **fields))
        self.pass_time(0)

    @property
    def reports(self) -> Reports:
        return Reports(self.controller)

    @property
    def orders(self) -> NodeOrders:
        return NodeOrders(self.controller, ADA)

    def node(self, name: str = "n0") -> records.Node:
        return NodeReports(self.controller).named([name]).nodes[0]

    def job(self, job: int) -> records.Job:
        return self.reports.job(job)

    def queue(self, cursor: int = 0, limit: int = 100, wanted: JobFilter | None = None) -> QueuePage:
        """As the route makes it, but all on this thread."""
        controller, wanted = self.controller, wanted or JobFilter()
        excerpt = Excerpt.take(controller, cursor, limit, wanted, ids_to_look_for(self.store, wanted))
        return excerpt.page(present_reasons(controller, controller.scheduler_to_read(), excerpt.ids))

    def why(self, job: int) -> records.Explanation:
        return self._explain(inquire_about_job(self.controller, job))

    def dry_run(self, **fields) -> records.Explanation:
        request = JobRequest(["train"], **{"project": "a"} | fields)
        return self._explain(inquire_about_request(self.controller, request, ADA))

    def _explain(self, inquiry: Inquiry) -> records.Explanation:
        question = inquiry.question(*self.controller.snapshot()) if inquiry.needs_forecast else None
        return inquiry.explanation(question and forecast(question, lambda: 0.0))
