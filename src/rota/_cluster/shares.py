"""A node's shares of attempts: carries out the server's orders, and keeps what it will be told."""

import json
import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from rota._cluster.interfaces import gloo_variables
from rota._cluster.messages import Order, Plan, RunOrder, RunState, Share
from rota._disk import write_private
from rota._errors import RotaError
from rota._executors.base import Launch
from rota._executors.node import Key, NodeRuns
from rota._executors.peers import Peers
from rota._executors.rendezvous import free_port
from rota._executors.watcher import Gang
from rota._model.sightings import CardSeen
from rota._plain import from_plain, to_plain
from rota._supervisor.gate import Gate
from rota._supervisor.handles import Refusal, Result, Supervised
from rota._supervisor.monitoring.pulse import read_pulse
from rota._supervisor.records import StopCause

_FORMAT = 1
_FIRST_LOOK, _LONGEST_LOOK = 0.005, 0.2  # seconds between looks at runs that are on their way to their gates
_ORDER_PATIENCE = 120.0

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class _Run:
    state: RunState
    gate: Gate
    process: Supervised


@dataclass(eq=False)
class _Holding:
    key: Key
    term: int | None = None  # in which it was first prepared here
    plan: Plan | None = None
    runs: dict[int, _Run] = field(default_factory=dict)
    reserved: dict[str, int] = field(default_factory=dict)
    refusal: Refusal | None = None
    refused_revision: int = 0

    @property
    def is_live(self) -> bool:
        return any(run.state.result is None for run in self.runs.values())

    def share(self) -> Share:
        runs = tuple(run.state for run in self.runs.values())
        return Share(*self.key, runs, self.plan, dict(self.reserved), self.refusal, self.refused_revision, self.term)


class Shares:
    """For any thread. The work is done on the watcher's.

    `index` has a file for each attempt that the server has not finished with, so that a new agent need not
    search through all that ever ran here.
    """

    def __init__(self, runs: NodeRuns, index: Path, address: str) -> None:
        self._runs = runs
        self._index = index
        self._address = address
        self._holdings: dict[Key, _Holding] = {}  # only the watcher's thread touches it
        self._changed = threading.Condition()
        self._published: dict[Key, Share] = {}
        self._cards: tuple[CardSeen, ...] = ()
        self._version = 0
        self._closing = threading.Event()
        self._looking: threading.Timer | None = None
        index.mkdir(0o700, exist_ok=True)
        names = (path.name.partition(".") for path in index.iterdir())
        self.obey(0, [Order(int(job), int(attempt)) for job, _, attempt in names if (job + attempt).isdecimal()])

    def obey(self, term: int, orders: Sequence[Order]) -> None:
        done: Future[None] = Future()
        self._runs.watcher.submit(partial(self._obey_all, term, orders, done))
        deadline = time.monotonic() + _ORDER_PATIENCE
        while not self._closing.is_set() and time.monotonic() < deadline:
            with suppress(TimeoutError):
                return done.result(1)
        raise RotaError("The agent did not get round to its orders.")

    def current(self, known: int = -1, wait: float = 0) -> tuple[int, tuple[Share, ...], tuple[CardSeen, ...]]:
        """The version, the shares and the MIG GPUs, as soon as that version is not `known`."""
        with self._changed:
            self._changed.wait_for(lambda: self._version != known or self._closing.is_set(), wait)
            return self._version, tuple(self._published.values()), self._cards

    def show_cards(self, cards: tuple[CardSeen, ...]) -> None:
        with self._changed:
            self._cards = cards
            self._version += 1
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closing.set()
            self._changed.notify_all()

    def _obey_all(self, term: int, orders: Sequence[Order], done: Future[None]) -> None:
        failure = None
        for order in orders:
            try:
                self._obey(term, order)
            except Exception as error:  # one attempt's trouble must not hold up the others
                logger.exception("Could not carry out an order for job %d", order.job)
                failure = error
        self._look_at_gates()
        if failure:
            done.set_exception(failure)
        else:
            done.set_result(None)

    def _obey(self, term: int, order: Order) -> None:
        key = order.job, order.attempt
        holding = self._holdings.get(key) or self._load(key)
        if order.new and holding.term not in (None, term) and not holding.is_live:
            self._runs.folder(key).set_aside()
            holding = self._load(key)
        if order.forget and not holding.is_live:
            self._entry(key).unlink(missing_ok=True)
            del self._holdings[key]
        try:
            self._reserve(holding, order.reserve)
            if order.plan:
                self._prepare(term, holding, order, order.plan)
        except OSError as error:
            rank = order.prepare[0] if order.prepare else 0
            holding.refusal, holding.refused_revision = Refusal(rank, str(error)), (order.plan or Plan()).revision
        for run_order in order.runs:
            if (run := holding.runs.get(run_order.rank)) and run.state.restarts == run_order.restarts:
                _pass_on(run_order, run)
        self._publish(key)

    def _load(self, key: Key) -> _Holding:
        holding = self._holdings[key] = _Holding(key)
        folder = self._runs.folder(key)
        with suppress(OSError, ValueError, KeyError):
            record = json.loads(folder.plan_file.read_bytes())
            if record["format"] == _FORMAT:
                holding.term, holding.plan = record["term"], from_plain(Plan, record["plan"])
        for rank in folder.runs():
            self._adopt(holding, rank)
        return holding

    def _adopt(self, holding: _Holding, rank: int) -> None:
        folder = self._runs.folder(holding.key).rank(rank)
        if not folder.has_started():
            return
        start, gate = folder.read_start(), Gate(folder)
        state = RunState(rank, start.restarts if start else 0, start, gate.is_reached(), released=not gate.is_shut())
        run = holding.runs[rank] = _Run(state, gate, Supervised(folder))
        # To the watcher each run is a gang of its own: only the server knows of the ranks on other nodes.
        on_end, on_look = partial(self._note_end, holding.key, run), partial(self._note_pulse, holding.key, run)
        timeout = start.stall_timeout if start else 0.0
        self._runs.watcher.watch(Gang([run.process], [], on_end, stall_timeout=timeout, on_look=on_look))

    def _note_pulse(self, key: Key, run: _Run, _gang: Gang) -> None:
        if (pulse := read_pulse(self._runs.folder(key).rank(run.state.rank).pulse)) is not run.state.pulse:
            run.state = replace(run.state, pulse=pulse)
            self._publish(key)

    def _note_end(self, key: Key, run: _Run, results: list[Result]) -> None:
        result = replace(results[0], launched=False) if run.gate.is_shut() else results[0]
        self._runs.note_end(key, run.state.rank, result)
        run.state = replace(run.state, result=result)
        self._publish(key)

    def _reserve(self, holding: _Holding, roles: Sequence[str]) -> None:
        for role in roles:
            if role not in holding.reserved:
                holdings = self._holdings.values()
                promised = {port for each in holdings for port in each.reserved.values()}
                promised |= {port for each in holdings if each.plan for port in each.plan.ports.values()}
                holding.reserved[role] = free_port(promised)

    def _prepare(self, term: int, holding: _Holding, order: Order, plan: Plan) -> None:
        if holding.plan and plan.revision < holding.plan.revision:
            return
        peers = self._peers(from_plain(Launch, order.launch), plan)
        if holding.plan and holding.plan != plan:
            self._runs.refresh_peers(peers)
        holding.term, holding.plan = term if holding.term is None else holding.term, plan
        folder = self._runs.folder(holding.key)
        folder.make()
        self._entry(holding.key).touch(0o600)
        write_private(folder.plan_file, json.dumps({"format": _FORMAT, "term": holding.term, "plan": to_plain(plan)}))

        refused = holding.refusal and holding.refused_revision == plan.revision
        ranks = [rank for rank in order.prepare if _is_due(holding.runs.get(rank), peers.launch.ranks[rank].restarts)]
        if ranks and not refused:
            holding.refusal, holding.refused_revision = self._runs.launch(peers, ranks, held=True), plan.revision
            for rank in ranks:
                self._adopt(holding, rank)

    def _peers(self, launch: Launch, plan: Plan) -> Peers:
        if len(plan.addresses) > 1:
            launch = replace(launch, environment={**gloo_variables(self._address), **launch.environment})
        hosts = [plan.addresses.get(rank.member.node, "") for rank in launch.ranks]
        ports = [plan.ports[rank.position.role] for rank in launch.ranks]
        return Peers(launch, hosts, ports, self._runs.folder((launch.job, launch.attempt)).peers_file)

    def _look_at_gates(self, pause: float = _FIRST_LOOK) -> None:
        """A run reaches its gate once the operator's script has prepared for it, which may take minutes."""
        awaited = False
        for key, holding in self._holdings.items():
            for run in holding.runs.values():
                if not (run.state.ready or run.state.released or run.state.result):
                    run.state = replace(run.state, ready=run.gate.is_reached())
                    if run.state.ready:  # its supervisor may have added to the record on the way
                        start = self._runs.folder(key).rank(run.state.rank).read_start()
                        run.state = replace(run.state, start=start or run.state.start)
                    awaited |= not run.state.ready
                    self._publish(key)
        if self._looking:
            self._looking.cancel()
        if awaited:
            again = partial(self._look_at_gates, min(2 * pause, _LONGEST_LOOK))
            self._looking = threading.Timer(pause, self._runs.watcher.submit, [again])
            self._looking.daemon = True
            self._looking.start()

    def _publish(self, key: Key) -> None:
        share = self._holdings[key].share() if key in self._holdings else None
        with self._changed:
            if share != self._published.get(key):
                if share:
                    self._published[key] = share
                else:
                    del self._published[key]
                self._version += 1
                self._changed.notify_all()

    def _entry(self, key: Key) -> Path:
        return self._index / "{}.{}".format(*key)


def _is_due(earlier: _Run | None, restarts: int) -> bool:
    return earlier is None or (earlier.state.result is not None and earlier.state.restarts < restarts)


def _pass_on(order: RunOrder, run: _Run) -> None:
    if order.release and not run.state.released and not run.state.told:
        run.gate.open()
        run.state = replace(run.state, released=True)
    if order.stop:
        run.gate.turn_back()
        run.process.stop(StopCause(order.stop))
        run.state = replace(run.state, told=order.stop)
