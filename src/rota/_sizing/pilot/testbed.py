"""What is known of the pilot's nodes before any timing, and so which link each run of nccl-tests measured."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum

from rota._errors import InputError, NotFoundError
from rota._files.link_matrix import LinkMatrix
from rota._model.links import Islands, Link
from rota._sizing.catalogue import Card, Catalogue
from rota._sizing.machines import BusKind
from rota._sizing.pilot.inputs import Measurements
from rota._sizing.pilot.nccl_runs import NcclRun

_MOST_NVLINKS = 18  # of any card; a mesh that would need more must be a switch
_NVLINK_GB_S = 25.0  # one link each way, from Volta to Hopper; later ones are faster
_LARGEST_USUAL_NODE = 8
_LARGEST_DOMAIN = 72
_BEYOND_ANY_ADAPTER_GB_S = 150.0  # for each card; an 800 Gb/s adapter carries 100


class Crossing(StrEnum):
    """The slowest link that a run crossed."""

    BUS = "bus"
    HOST = "host"  # between the islands of a node
    NETWORK = "network"
    DOMAINS = "domains"  # the network between domains of several nodes each, which all their adapters share


@dataclass(frozen=True, slots=True)
class Topology:
    file: str
    gpus: int
    link: str  # NVLink, MetaXLink or PCIe
    islands: Islands  # just one if all cards are joined alike
    kind: BusKind | None  # None for PCIe
    nvlinks: int | None  # of one card
    adapters: tuple[str, ...]
    gpus_far_from_adapters: tuple[int, ...]  # on another socket than all of them

    @property
    def bus_cards(self) -> int:
        """PCIe reaches the whole node, whichever socket a card is on."""
        return self.gpus if self.kind is None else min(map(len, self.islands))

    @property
    def may_span_nodes(self) -> bool:
        """A node with a switch of its own has 8 cards or more, so fewer must be on a rack's."""
        return self.kind is BusKind.SWITCHED and self.gpus < _LARGEST_USUAL_NODE


@dataclass(frozen=True, slots=True)
class Testbed:
    card: Card | None
    gpus_per_node: int | None
    topologies: tuple[Topology, ...]

    @property
    def topology(self) -> Topology | None:
        """The worst joined node's, since it sets the pace."""
        return min(self.topologies, key=lambda each: (each.bus_cards, each.nvlinks or 0), default=None)

    @property
    def bus_cards(self) -> int | None:
        listed = self.card.bus_cards if self.card else None
        if self.topology is None:
            return listed
        joined_throughout = self.topology.kind is BusKind.SWITCHED and len(self.topology.islands) == 1
        spans_nodes = joined_throughout and listed and listed > _LARGEST_USUAL_NODE
        return listed if spans_nodes else self.topology.bus_cards

    @property
    def bus_kind(self) -> BusKind | None:
        """None for PCIe, or if it is not known."""
        if self.topology:
            return self.topology.kind
        return BusKind(self.card.bus_kind) if self.card and self.card.bus_kind in set(BusKind) else None

    @property
    def bus_name(self) -> str:
        return self.topology.link if self.topology else (self.card and self.card.bus) or "the bus"

    def mesh_share(self, ranks: int) -> float:
        """Of a card's links, the share that a group of so many can use."""
        cards = self.bus_cards or ranks
        return (ranks - 1) / (cards - 1) if self.bus_kind is BusKind.MESH and 1 < ranks < cards else 1.0

    def link_gb_s(self, ranks: int) -> float | None:
        """What the bus should at least be able to carry each way in a group of so many."""
        if self.topology and self.topology.nvlinks:
            return self.topology.nvlinks * _NVLINK_GB_S * self.mesh_share(ranks)
        if self.card and self.card.bus_bandwidth:
            return self.card.bus_bandwidth / 1e9 * self.mesh_share(ranks)
        return None

    def nodes(self, run: NcclRun) -> int | None:
        if run.nodes or not (run.ranks and self.gpus_per_node):
            return run.nodes
        return -(-run.ranks // self.gpus_per_node)

    def crossing(self, run: NcclRun) -> Crossing | None:
        if not run.ranks or run.ranks < 2:
            return None
        nodes = self.nodes(run)
        if nodes is None:
            return Crossing.NETWORK if run.ranks > _LARGEST_USUAL_NODE else None
        if nodes == 1:
            return Crossing.HOST if run.ranks > (self.bus_cards or run.ranks) else Crossing.BUS
        if not self._has_bus_between_nodes(run, run.ranks // nodes):
            return Crossing.NETWORK
        used_network = any("NET" in transport for transport in run.transports)
        return Crossing.DOMAINS if used_network or run.ranks > self._largest_domain else Crossing.BUS

    @property
    def spans_nodes(self) -> bool:
        return (self.bus_cards or 0) > max(self.gpus_per_node or 0, _LARGEST_USUAL_NODE)

    @property
    def _largest_domain(self) -> int:
        return (self.bus_cards if self.spans_nodes else None) or _LARGEST_DOMAIN

    def _has_bus_between_nodes(self, run: NcclRun, cards_each: int) -> bool:
        if run.transports or run.settings.get("NCCL_MNNVL_ENABLE") == "0":
            return "P2P/MNNVL" in run.transports
        return self.spans_nodes or run.busbw > _BEYOND_ANY_ADAPTER_GB_S * cards_each


def _topology_of(file: str, matrix: LinkMatrix) -> Topology:
    islands = matrix.islands() or (tuple(range(matrix.gpus)),)
    first, *peers = max(islands, key=len)
    codes = [matrix.gpu_links[first][peer] for peer in peers if matrix.link(first, peer) is Link.DIRECT]
    counts = [int(code[2:]) for code in codes if code.startswith("NV")]
    switched = sum(counts) > _MOST_NVLINKS
    links = matrix.nic_links.values()
    return Topology(
        file=file,
        gpus=matrix.gpus,
        link="NVLink" if counts else "MetaXLink" if codes else "PCIe",
        islands=islands,
        kind=BusKind.SWITCHED if switched else BusKind.MESH if codes else None,
        nvlinks=(max(counts) if switched else sum(counts)) or None,
        adapters=tuple(matrix.nic_links),
        gpus_far_from_adapters=tuple(
            gpu for gpu in range(matrix.gpus) if links and all(to_gpus[gpu] in ("SYS", "SOC") for to_gpus in links)
        ),
    )


def testbed_of(found: Measurements, catalogue: Catalogue, card: Card | None, gpus_per_node: int | None) -> Testbed:
    """The user's word comes first, then what the files show, then the catalogue."""
    topologies = tuple(_topology_of(file, matrix) for file, matrix in found.matrices.items())
    if len({each.gpus for each in topologies}) > 1:
        sizes = ", ".join(f"{each.file} has {each.gpus}" for each in topologies)
        raise InputError(f"The nodes have different numbers of cards: {sizes}. Give one kind of node at a time.")
    node = card and catalogue.node_for(card)
    seen = max((run.ranks // run.nodes for run in found.runs if run.ranks and run.nodes), default=0)
    cards = gpus_per_node or (topologies and topologies[0].gpus) or max(seen, (node and node.cards) or 0)
    return Testbed(card, cards or None, topologies)


def card_named_in(runs: Sequence[NcclRun], catalogue: Catalogue) -> Card | None:
    names = Counter(run.gpu for run in runs if run.gpu)
    for name, _ in names.most_common(1):
        with suppress(NotFoundError):
            return catalogue.card(name)
    return None
