"""The health machine alone, with the test as its nodes. All that it saves goes through JSON, as in the store."""

import json

from rota._health.machine import Health, Saved
from rota._health.messages import Check, Checked, ChecksDue, Emptied, Notified, Notify, Ordered, Repair, Repaired
from rota._health.records import Finding, NodeHealth, Order, Window
from rota._model.cluster import ClusterSpec, NodeSpec, NodeState
from rota._model.health import HealthSettings
from rota._plain import from_plain, to_plain
from rota._scheduler.events import NodeChanged

BAD_DISK = Finding("disk", "The disk is bad.")
XID = Finding("xid", "GPU 0 reported Xid 79.", lasting=True)


class Ward:
    def __init__(self, nodes: int = 1, *, can_repair: bool = True, **settings) -> None:
        self.names = tuple(f"n{index}" for index in range(nodes))
        nodes = tuple(NodeSpec(name, 8) for name in self.names)
        self.cluster = ClusterSpec("test", nodes, (), health=HealthSettings(**settings))
        self.can_repair = can_repair
        self.now = 0.0
        self.sick: dict[str, Finding] = {}
        self.busy: set[str] = set()
        self.states = dict.fromkeys(self.names, NodeState.UP)  # as a scheduler would have them
        self.closings: dict[str, float | None] = {}
        self.repairing: dict[str, Repair] = {}
        self.repairs: set[Repair] = set()
        self.told: list[str] = []
        self._records: dict[str, str] = {}
        self._windows: dict[int, str] = {}
        self.restart()

    def restart(self) -> None:
        saved = Saved(
            [from_plain(NodeHealth, json.loads(text)) for text in self._records.values()],
            [from_plain(Window, json.loads(text)) for text in self._windows.values()],
            {name: state for name, state in self.states.items() if state is not NodeState.UP},
        )
        self.health = Health(self.cluster, saved, has_checks=True, can_repair=self.can_repair)
        self.tell()

    def tell(self, *events) -> None:
        """Step, and go on stepping for as long as there are answers to give."""
        moves = self.health.step(self.now, events)
        self._records |= {health.node: json.dumps(to_plain(health)) for health in moves.changed}
        self._windows |= {window.id: json.dumps(to_plain(window)) for window in moves.planned}
        for window in moves.over:
            del self._windows[window.id]
        for event in moves.events:
            if isinstance(event, NodeChanged):
                self.states[event.node] = event.state
            else:
                self.closings[event.node] = event.at
        answers = [answer for command in moves.commands if (answer := self._answer(command))]
        if answers := answers + [Emptied(node) for node in self.health.draining if node not in self.busy]:
            self.tell(*answers)

    def round(self, rounds: int = 1) -> None:
        for _ in range(rounds):
            self.now += self.cluster.health.check_every
            self.tell(ChecksDue(self.names))

    def fall_sick(self, *nodes: str, finding: Finding = BAD_DISK) -> None:
        self.sick |= dict.fromkeys(nodes or ["n0"], finding)
        self.round()

    def end_repair(self, node: str = "n0", *, cures: bool = True, error: str = "") -> None:
        if cures:
            self.sick.pop(node, None)
        self.tell(Repaired(node, self.repairing.pop(node).at, error))

    def order(self, state: NodeState, node: str = "n0", *, lift: bool = False) -> None:
        self.tell(Ordered(node, state, None if lift else Order("ada", "", self.now)))

    def standing(self, node: str = "n0") -> tuple[str, ...]:
        """Its state, and the kinds of its causes."""
        return self.states[node], *(cause.kind for cause in self.health.causes(node))

    def _answer(self, command):
        node = command.node
        if isinstance(command, Check):
            finding = self.sick.get(node)
            if finding and finding.lasting:  # an event is seen once
                del self.sick[node]
            return Checked(node, command.at, (finding,) if finding else ())
        if isinstance(command, Notify):
            self.told.append(command.message)
            return Notified(node)
        if isinstance(command, Repair):
            self.repairing[node] = command
            self.repairs.add(command)
        return None
