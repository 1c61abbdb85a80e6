"""Nodes with real agents, and links to them that lose, delay, repeat and reorder calls."""

from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from rota._cluster.agent import NodeAgent
from rota._cluster.links import AgentSettings, NodeUnreachableError
from rota._errors import RotaError
from tests.control_plane.machines import Machine

GPUS = 2  # of each node


@dataclass(eq=False)
class _Wait:
    """A `watch` with no news to give yet."""

    known: int
    seconds: float


class _Agent(NodeAgent):
    def _status(self, known: int = -1, wait: float = 0):
        return _Wait(known, wait) if wait and not self.has_news(known) else super()._status(known)

    def has_news(self, known: int) -> bool:
        return self._shares._version != known


class Node:
    def __init__(self, machine: Machine, rack: str) -> None:
        self.machine, self.name, self._world = machine, machine.name, machine.world
        self._settings = AgentSettings(self.name, "/agent", self.name, {"rack": rack}, emulated_gpus=GPUS)
        self.agent: _Agent | None = None
        self.off_until = self.deaf_until = self.mute_until = 0.0
        self._waits: dict[_Wait, partial] = {}
        machine.after_work = self._share_news

    @property
    def is_off(self) -> bool:
        return self._world.agenda.now < self.off_until

    def start_agent(self) -> None:
        if not (self.agent or self.is_off):
            self._world.here = self.machine
            self.agent = _Agent(self._settings)
            self._world.story.tell(f"the agent of {self.name} starts")
            self._announce()

    def kill_agent(self, seconds: float) -> None:
        if self.agent:
            self.agent.close()
            self.agent, self._waits = None, {}
            for links in self._world.links:
                if self._world.weather.jitter.random() < 0.5:  # a break may never be noticed
                    links.listener.on_unlinked(self.name)
        self._world.agenda.after(seconds, self.start_agent)

    def power_off(self, seconds: float) -> None:
        self._world.story.tell(f"{self.name} is off for {seconds} s")
        self.off_until = self.machine.clock.booted_at = max(self.off_until, self._world.agenda.now + seconds)
        self._world.witness.troubled(self.name, until=self.off_until)
        self.kill_agent(seconds + 0.1)
        self.machine.lose_power()

    def cut(self, seconds: float, *, calls: bool, answers: bool) -> None:
        until = self._world.agenda.now + seconds
        self.deaf_until = max(self.deaf_until, until * calls)
        self.mute_until = max(self.mute_until, until * answers)
        self._world.agenda.after(seconds + 0.1, self._announce)

    def is_reachable(self) -> bool:
        return bool(self.agent) and self._world.agenda.now >= max(self.deaf_until, self.mute_until)

    def take(self, method: str, arguments: tuple, reply) -> None:
        if not self.agent or self._world.agenda.now < self.deaf_until:
            return
        self._world.here = self.machine
        try:
            result = self.agent.handle(method, arguments)
        except RotaError as error:
            self._world.story.states["call refused by an agent"] += 1
            result = error
        if isinstance(result, _Wait):
            self._waits[result] = reply
            self._world.agenda.after(result.seconds, self._end_wait, result)
        else:
            self._reply(reply, result)

    def _share_news(self) -> None:
        for wait in self._waits:
            if self.agent.has_news(wait.known):
                self._world.agenda.after(0.001, self._end_wait, wait)

    def _end_wait(self, wait: _Wait) -> None:
        if reply := self._waits.pop(wait, None):
            self._world.here = self.machine
            self._reply(reply, self.agent._status(wait.known))

    def _reply(self, reply, result: object) -> None:
        if self._world.agenda.now >= self.mute_until:
            reply(result)

    def _announce(self) -> None:
        for links in self._world.links if self.is_reachable() else ():
            links.listener.on_linked(self.name)


class VirtualLinks:
    """One server's. Calls that are on their way when it dies still arrive."""

    def __init__(self, world) -> None:
        self._world = world

    def start(self, listener) -> None:
        self.listener = listener
        self._world.links.append(self)
        for node in self._world.nodes.values():
            if node.is_reachable():
                listener.on_linked(node.name)

    def close(self) -> None:
        if self in self._world.links:
            self._world.links.remove(self)

    def call(self, node: str, method: str, *arguments, timeout: float) -> Future:
        world, answer = self._world, Future()
        take = partial(world.nodes[node].take, method, arguments)
        hear = partial(self._hear, node, method, arguments, world.agenda.now, answer)
        self._send("call", take, partial(self._send, "answer", hear))
        if world.weather.strikes("call repeated"):
            world.agenda.after(world.weather.jitter.expovariate(0.1), take, lambda _: None)
        world.agenda.after(timeout, self._time_out, node, answer)
        return answer

    def _send(self, what: str, task, *arguments) -> None:
        weather = self._world.weather
        if not weather.strikes(f"{what} lost"):
            longest = 20 if weather.strikes(f"{what} delayed") else 0.02
            self._world.agenda.after(longest * weather.jitter.random(), task, *arguments)

    def _hear(self, node: str, method: str, arguments: tuple, sent_at: float, answer: Future, result) -> None:
        if answer.done() or self not in self._world.links:
            return
        if isinstance(result, RotaError):
            answer.set_exception(result)
            return
        # A new agent must be greeted before its answers count.
        counts = method == "hello" or (method == "watch" and result["agent"] == arguments[1]["agent"])
        if counts and self is self._world.links[-1]:
            self._world.witness.heard(node, sent_at if method == "watch" else None)
        answer.set_result(result)

    def _time_out(self, node: str, answer: Future) -> None:
        if not answer.done():
            answer.set_exception(NodeUnreachableError(f"{node} did not answer"))
