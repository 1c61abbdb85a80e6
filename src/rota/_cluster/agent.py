"""What answers the server on each node. All that it must not forget is on disk, so a new one adopts what runs."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from rota._care.remote import NodeChecks
from rota._cluster import old_runs
from rota._cluster.channels import Doors
from rota._cluster.links import AgentSettings, NodeUnreachableError
from rota._cluster.messages import Hello, Order, Renewal, Status
from rota._cluster.shares import Shares
from rota._disk import write_durably, write_private
from rota._errors import RotaError
from rota._executors import shipping
from rota._executors.node import NodeRuns
from rota._executors.specs import Site
from rota._hardware import Machine, discover
from rota._model.cluster import NodeSpec
from rota._model.readings import Held
from rota._plain import from_plain, to_plain
from rota._supervisor.system import accounts

logger = logging.getLogger(__name__)


class NodeAgent:
    def __init__(self, settings: AgentSettings) -> None:
        self._settings = settings
        self._name = secrets.token_hex(8)
        self._version = version("rota")  # now, as an upgrade may later replace what is installed
        self._machine = _describe(settings)
        home = Path(settings.home).resolve()
        home.mkdir(0o700, parents=True, exist_ok=True)
        self._term_file, self._lease_file = home / "term", home / "lease"
        self._lock = threading.Lock()
        self._closed = False
        self._renewed = (0.0, 0.0)
        site = Site(self._machine.gpu_ids, settings.emulated_gpus is not None, lease_file=str(self._lease_file))
        self._runs = NodeRuns(home / "runs", site)
        with ExitStack() as stack:
            stack.enter_context(closing(self._runs)).open()
            self._term = self._read_term()
            self._shares = stack.enter_context(closing(Shares(self._runs, home / "open", settings.address)))
            self._watch_cards()
            self._doors = stack.enter_context(closing(Doors(self._runs)))
            checks = stack.enter_context(closing(NodeChecks(settings.home)))
            self._methods: dict[str, Callable[..., Any]] = {
                "hello": self._hello,
                "watch": self._watch,
                "obey": self._obey,
                "read_log": self._read_log,
                "read_start": self._read_start,
                "read_gpus": self._read_gpus,
                "read_ensembles": lambda attempts: self._runs.read_ensembles(map(tuple, attempts)),
                "take_snapshot": self._take_snapshot,
                "why_not_account": accounts.why_not,
                **self._doors.methods(),
                **old_runs.methods_for(self._runs.old),
                **checks.methods(),
            }
            self._parts = stack.pop_all()

    def handle(self, method: str, arguments: Sequence[Any]) -> Any:
        """For any thread. The first argument is the calling server's term."""
        term, *rest = arguments
        self._admit(term)
        if method not in self._methods:
            raise RotaError(f"Node {self._settings.name} has Rota {self._version}, which cannot do '{method}'.")
        return self._methods[method](*rest)

    def close(self) -> None:
        """Jobs keep running."""
        self._closed = True
        self._parts.close()

    def _watch_cards(self) -> None:
        cards = self._runs.cards
        if self._settings.emulated_gpus is None:
            self._runs.watch_cards([self._machine.node])
        else:
            cards.watch(cards.emulated_earlier())
        cards.start(lambda _node, seen: self._shares.show_cards(seen))
        cards.await_first_sweep()

    def _admit(self, term: int) -> None:
        with self._lock:
            if self._closed:
                raise NodeUnreachableError(f"The agent of node {self._settings.name} has stopped.")
            if term < self._term:
                raise RotaError(
                    f"Node {self._settings.name} obeys a later server (term {self._term}; this one has {term})."
                )
            if term > self._term:
                try:
                    write_durably(self._term_file, f"{term}\n")
                except OSError as error:  # a full disk must not keep the server from stopping what fills it
                    logger.warning("Cannot record the server's term: %s", error)
                self._term = term

    def _read_term(self) -> int:
        with suppress(FileNotFoundError, ValueError):
            return int(self._term_file.read_text())
        return 0

    def _hello(self) -> Any:
        settings, machine = self._settings, self._machine
        hello = Hello(
            agent=self._name,
            stamp=_uptime(),
            node=machine.node,
            address=settings.address,
            gpu_ids=machine.gpu_ids,
            emulated=settings.emulated_gpus is not None,
            separates_accounts=accounts.can_switch(),
            versions={"rota": self._version, "ray": settings.ray_version},
        )
        return to_plain(hello)

    def _watch(self, renewal: Any, known: int, wait: float) -> Any:
        """Answer as soon as there is news."""
        self._doors.close_abandoned()
        return self._status(known, wait if self._renew(from_plain(Renewal, renewal)) else 0)

    def _obey(self, renewal: Any, term: int, orders: Any) -> Any:
        if self._renew(from_plain(Renewal, renewal)):  # if not, they were worked out from another agent's answers
            self._shares.obey(term, from_plain(tuple[Order, ...], orders))
        return self._status()

    def _status(self, known: int = -1, wait: float = 0) -> Any:
        number, shares, cards = self._shares.current(known, wait)
        status = Status(self._name, _uptime(), time.time(), number)
        return to_plain(status if number == known else replace(status, shares=shares, cards=cards))

    def _renew(self, renewal: Renewal) -> bool:
        """False if the server has yet to hear of this agent, in which case its stamp may be of another boot."""
        if renewal.agent != self._name:
            return False
        with self._lock:  # a call that comes late must undo neither a renewal nor a shortening
            if (precedence := (renewal.stamp, -renewal.lease)) > self._renewed and not self._closed:
                try:
                    write_private(self._lease_file, f"{renewal.stamp + renewal.lease}\n")
                    self._renewed = precedence
                except OSError as error:
                    logger.warning("Cannot renew the lease: %s", error)
        return True

    def _read_log(self, job: int, attempt: int, rank: int, offset: int, limit: int) -> bytes:
        return self._runs.read_log((job, attempt), rank, offset, limit)

    def _read_gpus(self, ranks: Any, window: float) -> Any:
        return to_plain(self._runs.gauge.read(from_plain(tuple[Held, ...], ranks), window))

    def _take_snapshot(self, job: int, attempt: int, rank: int, restarts: int, offset: int, piece: bytes) -> int | None:
        return shipping.receive(self._runs.folder((job, attempt)), rank, restarts, offset, piece)

    def _read_start(self, job: int, attempt: int, rank: int) -> Any:
        return to_plain(self._runs.folder((job, attempt)).rank(rank).read_start())


def _describe(settings: AgentSettings) -> Machine:
    if settings.emulated_gpus is None:
        machine = discover()
    else:
        machine = Machine(NodeSpec("", settings.emulated_gpus, settings.gpu_type), (), ())
    node = replace(machine.node, name=settings.name, labels={**machine.node.labels, **settings.labels})
    return replace(machine, node=node)


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)
