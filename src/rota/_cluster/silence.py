"""What to make of nodes that do not answer. It does no I/O and is told the time, on any clock that never goes back."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from enum import Enum, auto

from rota._model.faults import FaultSettings

_DRIFT = 1.02  # a node's clock may run this much slower than the server's
_KILL_SECONDS = 5.0  # for a supervisor to act on the end of its lease
_STRAGGLING = 3  # times `silence`: how long the last nodes get to follow the rest back from a mass silence


class Contact(Enum):
    """How far the server is in touch with a node."""

    ANSWERING = auto()
    FALTERING = auto()  # half-way to silent
    SUSPECTED = auto()  # silent with so many others that the fault is more likely the server's
    SILENT = auto()
    EXPIRED = auto()  # its lease has run out on both sides
    FENCED = auto()
    DECLARED_OFF = auto()

    @property
    def is_silent(self) -> bool:
        return self not in (Contact.ANSWERING, Contact.FALTERING)

    @property
    def is_off(self) -> bool:
        """Nothing can be running on it."""
        return self in (Contact.EXPIRED, Contact.FENCED, Contact.DECLARED_OFF)


@dataclass(slots=True)
class _Node:
    heard_at: float
    lease: float  # the longest that it may hold
    contact: Contact = Contact.ANSWERING
    vouched: Contact | None = None  # that it is off, since it was last heard
    suspected_until: float = -math.inf


class Silence:
    def __init__(self) -> None:
        self.settings = FaultSettings()
        self._longest_lease = 0.0
        self._nodes: dict[str, _Node] = {}

    def configure(self, settings: FaultSettings) -> None:
        self.settings = settings
        self._longest_lease = max(self._longest_lease, settings.lease)
        for node in self._nodes.values():
            node.lease = max(node.lease, settings.lease)

    def expect(self, name: str, now: float) -> None:
        """An earlier server may have heard from it at any time until now."""
        self._nodes.setdefault(name, _Node(now, self._longest_lease or self.settings.lease))

    def forget(self, name: str) -> None:
        self._nodes.pop(name, None)

    def hear(self, name: str, now: float, granted: float | None = None) -> None:
        """`granted` is the lease that the answer shows it to have taken."""
        self.expect(name, now)
        lease = self._nodes[name].lease if granted is None else max(granted, self.settings.lease)
        self._nodes[name] = _Node(now, lease)

    def heard_at(self, name: str) -> float:
        return self._nodes[name].heard_at

    def vouch(self, name: str, contact: Contact, as_of: float) -> None:
        """Somebody says that it is off. An answer from it since then outweighs that."""
        if (node := self._nodes.get(name)) and node.heard_at <= as_of:
            node.vouched = contact

    def contact(self, name: str) -> Contact:
        """As of the last review."""
        return self._nodes[name].contact

    def review(self, now: float) -> list[str]:
        """The nodes whose contact has changed."""
        half = self.settings.silence / 2
        heard = sorted(node.heard_at for node in self._nodes.values() if not node.vouched)
        quiet = bisect_right(heard, now - half)
        changed = []
        for name, node in self._nodes.items():
            first = bisect_left(heard, node.heard_at - half)  # those before it were gone already
            wave = min(quiet, bisect_right(heard, node.heard_at + half)) - first
            contact = self._judge(node, now, self._is_mass(wave, len(heard) - first))
            if contact is not node.contact:
                node.contact = contact
                changed.append(name)
        return changed

    def _is_mass(self, wave: int, nodes: int) -> bool:
        return (wave > 1 or wave == nodes) and wave > self.settings.mass_silence * nodes

    def _judge(self, node: _Node, now: float, in_mass: bool) -> Contact:
        silence, quiet_for = self.settings.silence, now - node.heard_at
        if quiet_for < silence / 2:
            return Contact.ANSWERING
        if node.vouched:
            return node.vouched
        if in_mass:
            node.suspected_until = now + _STRAGGLING * silence
        if quiet_for < silence:
            return Contact.FALTERING
        if now < node.suspected_until:
            return Contact.SUSPECTED
        return Contact.EXPIRED if quiet_for >= node.lease * _DRIFT + _KILL_SECONDS else Contact.SILENT
