"""A real ClusterExecutor, agents and supervisors in one process, joined by links that can be made to fail."""

import pickle
import random
import threading
import time
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from pathlib import Path

from rota._cluster.agent import NodeAgent
from rota._cluster.attempts import Seat
from rota._cluster.executor import ClusterExecutor
from rota._cluster.links import AgentSettings, NodeUnreachableError
from rota._errors import RotaError
from rota._executors.base import Launch, NodeSeen, NodeSilent
from rota._model.cluster import ClusterSpec, NodeSpec
from rota._model.faults import FaultSettings
from tests.support.runs import Runs, until


class Network:
    """The agents, and what stands between them and any server."""

    def __init__(self, folder: Path, nodes: int) -> None:
        self.folder = folder
        self.names = [f"n{index}" for index in range(nodes)]
        self.agents: dict[str, NodeAgent] = {}
        self.cut: set[str] = set()
        self.mute: set[str] = set()  # calls reach these, but their answers are lost
        self.drop = lambda node, method, arguments: False
        self.chance = 0.0  # of each mishap, for each call
        self.random = random.Random(0)
        for name in self.names:
            self.start_agent(name)

    def start_agent(self, name: str) -> None:
        address = f"127.0.0.{self.names.index(name) + 1}"
        self.agents[name] = NodeAgent(AgentSettings(name, str(self.folder / name), address, emulated_gpus=2))

    def stop_agent(self, name: str) -> None:
        self.agents.pop(name).close()

    def restart_agent(self, name: str) -> None:
        self.stop_agent(name)
        self.start_agent(name)

    def carry(self, node: str, method: str, arguments: tuple, answer: Future) -> None:
        lost, unanswered, repeated = (self.random.random() < self.chance for _ in range(3))
        unreachable = NodeUnreachableError(f"{node} did not answer")
        try:
            if lost or node in self.cut or self.drop(node, method, arguments) or not (agent := self.agents.get(node)):
                raise unreachable
            result = pickle.loads(pickle.dumps(agent.handle(method, pickle.loads(pickle.dumps(arguments)))))
            if unanswered or node in self.cut or node in self.mute:
                raise unreachable
            answer.set_result(result)
        except RotaError as error:
            answer.set_exception(error)
        except Exception as error:
            with suppress(InvalidStateError):
                answer.set_exception(RotaError(repr(error)))
        if repeated:
            time.sleep(self.random.random() / 4)  # so that later calls overtake it
            with suppress(RotaError, KeyError):
                self.agents[node].handle(method, arguments)


class LocalLinks:
    def __init__(self, network: Network) -> None:
        self._network = network
        self.severed = False

    def start(self, listener) -> None:
        for name in self._network.names:
            listener.on_linked(name)

    def call(self, node, method, *arguments, timeout) -> Future:
        answer = Future()
        if self.severed:
            answer.set_exception(NodeUnreachableError("the links are closed"))
        else:
            threading.Thread(target=self._network.carry, args=(node, method, arguments, answer), daemon=True).start()
        return answer

    def close(self) -> None:
        self.severed = True


class Agents(Runs):
    """As `Runs`, on nodes n0, n1 and so on. `news` has every report and piece of node news, in order."""

    def __init__(self, folder: Path, nodes: int = 3, **faults: object) -> None:
        self.network = Network(folder / "runs", nodes)
        self.faults = FaultSettings(**faults)
        self.launches: dict[int, Launch] = {}  # what a store would hold
        self.news: list[object] = []
        self.term = 0
        super().__init__(folder)
        until(lambda: len(self.seen()) >= nodes)

    def __exit__(self, *details: object) -> None:
        self.network.chance = 0
        self.executor.close()
        for name in list(self.network.agents):
            self.network.stop_agent(name)
        for supervisor in self._supervisors():  # one that waits at its gate has no process in the test's folder
            if not supervisor.children() or supervisor.children()[0].name() == supervisor.name():
                supervisor.kill()
        super().__exit__(*details)

    def start_executor(self) -> None:
        self.term += 1
        self.links = LocalLinks(self.network)
        self.executor = ClusterExecutor(self.links, term=self.term, locate=self._seats, folder=self.folder)
        self.executor.start(self._on_ended, self.news.append)
        nodes = tuple(NodeSpec(name, 2) for name in self.network.names)
        self.executor.configure(ClusterSpec("test", nodes, (), faults=self.faults))
        self.executor.recover([(job, 1) for job in self.launches if not self.report(job)])

    def kill_server(self) -> None:
        """Nothing more of what it was asked to do reaches a node."""
        self.links.severed = True
        for name in self.network.names:
            self.executor.on_unlinked(name)
        self.executor.close()

    def describe(self, *ranks, **options) -> Launch:
        launch = super().describe(*ranks, **options)
        self.launches[launch.job] = launch
        return launch

    def seen(self) -> list[str]:
        return [each.node.name for each in self.news if isinstance(each, NodeSeen)]

    def silent(self) -> list[str]:
        return [each.node for each in self.news if isinstance(each, NodeSilent)]

    def cut(self, *nodes: str) -> None:
        """Returns once the server has found them silent."""
        before = len(self.silent())
        self.network.cut.update(nodes)
        until(lambda: set(nodes) <= set(self.silent()[before:]))

    def mend(self, *nodes: str) -> None:
        before = len(self.seen())
        self.network.cut.difference_update(nodes)
        until(lambda: set(nodes) <= set(self.seen()[before:]))

    def run_folder(self, job: int, rank: int = 0) -> Path:
        return self.root / self.launches[job].ranks[rank].member.node / "runs" / f"{job}.1" / str(rank)

    def _seats(self, job: int, attempt: int) -> list[Seat]:
        return (
            [Seat(rank.member.node, rank.restarts) for rank in self.launches[job].ranks] if job in self.launches else []
        )

    def _on_ended(self, report) -> None:
        self.news.append(report)
        super()._on_ended(report)
