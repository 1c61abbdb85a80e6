"""Cards, nodes, adapters and switches. Each figure has a source, and one that is not known is None.

Bandwidths are bytes a second each way, speeds of arithmetic are FLOP/s, sizes are bytes and power is watts.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Literal, TypeVar

from rota._errors import InputError, NotFoundError, quote, suggest

BusKind = Literal["switched", "mesh", "pcie"]
Cooling = Literal["air", "liquid"]
Protocol = Literal["infiniband", "roce", "ethernet"]

T = TypeVar("T")
E = TypeVar("E", bound="Entry")

_MAKERS = re.compile(r"^(?:nvidia|amd|instinct|mellanox|broadcom|metax)+")


@dataclass(frozen=True, slots=True)
class Figure:
    """A value as it was written, and where it comes from."""

    text: str
    source: str
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Entry:
    section: ClassVar[str]  # its heading in the file
    noun: ClassVar[str]

    name: str
    aliases: tuple[str, ...] = ()
    note: str = ""
    figures: Mapping[str, Figure] = field(default_factory=dict, compare=False, repr=False)

    def need(self, key: str, value: T | None, flag: str = "") -> T:
        """The value, which is this entry's `key` or what overrides it. If there is none, the user is asked."""
        if value is None:
            raise self.unknown(key, flag)
        return value

    def unknown(self, key: str, flag: str = "") -> InputError:
        return InputError(
            f"The catalogue has no {key} for {self.name}, and Rota does not guess. Give {f'{flag}, or ' * bool(flag)}"
            f"{self.section}.{self.name}.{key} in a file of your own (--catalogue). "
            f"`rota size catalogue {self.name}` lists all that is not known."
        )


@dataclass(frozen=True, kw_only=True)
class Card(Entry):
    section = "cards"
    noun = "card"

    bf16: float | None = None  # the peak, without sparsity
    matmul: float | None = None  # the best that a large BF16 product was measured to reach
    memory: float | None = None
    memory_bandwidth: float | None = None
    power: float | None = None
    bus: str | None = None
    bus_kind: BusKind | None = None
    bus_bandwidth: float | None = None  # for each card, over all its links
    bus_cards: int | None = None  # how many share the bus; PCIe reaches a whole node
    node: str | None = None  # the reference node


@dataclass(frozen=True, kw_only=True)
class Node(Entry):
    section = "nodes"
    noun = "node"

    cards: int | None = None
    adapter: str | None = None
    adapters: int | None = None
    power: float | None = None
    rack_units: int | None = None
    cooling: Cooling | None = None
    rack_nodes: int | None = None  # only for nodes that are sold by the rack
    rack_power: float | None = None


@dataclass(frozen=True, kw_only=True)
class Adapter(Entry):
    section = "adapters"
    noun = "adapter"

    protocols: tuple[Protocol, ...] = ()
    speed: float | None = None


@dataclass(frozen=True, kw_only=True)
class Switch(Entry):
    section = "switches"
    noun = "switch"

    protocol: Protocol | None = None
    ports: int | None = None
    speed: float | None = None  # of each port
    sharp: bool | None = None
    power: float | None = None
    rack_units: int | None = None


@dataclass(frozen=True, slots=True)
class Catalogue:
    cards: Mapping[str, Card]
    nodes: Mapping[str, Node]
    adapters: Mapping[str, Adapter]
    switches: Mapping[str, Switch]

    @property
    def entries(self) -> list[Entry]:
        return [*self.cards.values(), *self.nodes.values(), *self.adapters.values(), *self.switches.values()]

    def card(self, name: str) -> Card:
        return find_entry(name, list(self.cards.values()), Card.noun)

    def node(self, name: str) -> Node:
        return find_entry(name, list(self.nodes.values()), Node.noun)

    def adapter(self, name: str) -> Adapter:
        return find_entry(name, list(self.adapters.values()), Adapter.noun)

    def switch(self, name: str) -> Switch:
        return find_entry(name, list(self.switches.values()), Switch.noun)

    def node_for(self, card: Card) -> Node | None:
        return None if card.node is None else self.node(card.node)


def plain_name(name: str) -> str:
    """What is left of a name without its case, punctuation and maker, so that 'NVIDIA H100 SXM' is 'h100-sxm'."""
    letters = "".join(filter(str.isalnum, name.casefold()))
    return _MAKERS.sub("", letters) or letters


def find_entry(name: str, entries: list[E], noun: str) -> E:
    by_spelling = {spelling: entry for entry in entries for spelling in (*entry.aliases, entry.name)}
    wanted = plain_name(name)
    for spelling, entry in by_spelling.items():
        if plain_name(spelling) == wanted:
            return entry
    raise NotFoundError(
        f"the catalogue has no {noun} {quote(name)}. {suggest(name, by_spelling)} "
        "`rota size catalogue` lists what it has, and --catalogue adds your own."
    )
