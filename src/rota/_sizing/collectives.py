"""How long a collective takes, given where its cards are.

A group is `cards` ranks that lie `stride` apart. All such groups work at once, so a group has only its own
cards' share of a node's adapters.
"""

from math import ceil, log2
from typing import NamedTuple

from rota._sizing.compute import memory_rate
from rota._sizing.constants import Constants
from rota._sizing.machines import BusKind, Hardware, NetworkKind, known
from rota._sizing.prediction import Link


class Cost(NamedTuple):
    seconds: float
    link: Link  # the one that limits it
    gb_s: float


class _Spread(NamedTuple):
    """How many of a group's cards share a bus, and how many reach each other without the network."""

    on_bus: int
    nearby: int


_FREE = Cost(0.0, Link.BUS, 0.0)


class Interconnect:
    """The links among the `gpus` cards of one job."""

    def __init__(self, hardware: Hardware, constants: Constants, gpus: int) -> None:
        self._hardware = hardware
        self._constants = constants
        self._gpus = gpus
        bus, network = hardware.bus, hardware.network
        usual = constants.tcp_latency_s if network.kind is NetworkKind.ETHERNET else constants.network_latency_s
        self._network_hop_s = usual if network.latency_s is None else network.latency_s
        self._bus_hop_s = constants.bus_latency_s if bus.latency_s is None else bus.latency_s
        self._spreads: dict[tuple[int, int], _Spread] = {}

    @property
    def counts_sharp(self) -> bool:
        """A measured bandwidth already holds whatever the switches did."""
        network = self._hardware.network
        return network.sharp and network.kind is NetworkKind.INFINIBAND and network.measured_gb_s is None

    def all_reduce(self, size: float, cards: int, stride: int = 1) -> Cost:
        """Of `size` bytes on each card. Between nodes, small ones go up and down a tree."""
        if cards == 1:
            return _FREE
        spread = self._spread(cards, stride)
        passes = 2 * (cards - 1) / cards
        levels = ceil(log2(cards / spread.nearby))
        gain = 1.0
        if self.counts_sharp:  # each byte goes to the switches once
            gain, levels = passes, min(levels, 1)
        gb_s, link = self._ring_rate(cards, spread, spread.nearby * gain)
        latency = 2 * ((spread.nearby - 1) * self._bus_hop_s + levels * self._network_hop_s)
        return self._cost(passes * size, latency, link, gb_s)

    def gather(self, size: float, cards: int, stride: int = 1, *, one_layer: bool = False) -> Cost:
        """An all-gather that ends with `size` bytes on each card, or the reduce-scatter that starts with them."""
        if cards == 1:
            return _FREE
        spread = self._spread(cards, stride)
        gb_s, link = self._ring_rate(cards, spread, spread.nearby)
        if one_layer and cards > spread.nearby:
            gb_s, link = min((gb_s, link), (self._layer_gather_rate(cards), Link.NETWORK))
        crossings = ceil(cards / spread.nearby) - 1
        latency = (cards - 1 - crossings) * self._bus_hop_s + crossings * self._network_hop_s
        return self._cost(size * (cards - 1) / cards, latency, link, gb_s)

    def all_to_all(self, size: float, cards: int, stride: int = 1) -> Cost:
        """Each card deals out `size` bytes evenly. The links work side by side, so the slowest decides."""
        if cards == 1:
            return _FREE
        on_bus, nearby = self._spread(cards, stride)
        piece = size / cards
        costs = []
        if on_bus > 1:
            costs.append(self._cost(piece * (on_bus - 1), self._bus_hop_s, Link.BUS, self._bus_rate(on_bus)))
        if nearby > on_bus:
            costs.append(self._cost(piece * (nearby - on_bus), self._bus_hop_s, Link.HOST, self._host_rate()))
        if cards > nearby:
            costs.append(self._cost(piece * (cards - nearby), self._network_hop_s, Link.NETWORK, self._card_rate()))
        return max(costs)

    def send(self, size: float, stride: int, cards: int = 2) -> Cost:
        """From each card in a chain of `cards` to the next. The slowest hop sets the pace."""
        on_bus, nearby = self._spread(cards, stride)
        if cards > nearby:
            return self._cost(size, self._network_hop_s, Link.NETWORK, self._card_rate())
        if cards > on_bus:
            return self._cost(size, self._bus_hop_s, Link.HOST, self._host_rate())
        return self._cost(size, self._bus_hop_s, Link.BUS, self._bus_rate(2))

    def _cost(self, size: float, latency_s: float, link: Link, gb_s: float) -> Cost:
        return Cost((latency_s + size / (gb_s * 1e9)) * self._constants.traffic_scale, link, gb_s)

    def _spread(self, cards: int, stride: int) -> _Spread:
        if (spread := self._spreads.get((cards, stride))) is None:
            domain, node = self._hardware.domain_gpus, self._hardware.gpus_per_node
            nearby = self._members_within(max(domain, node), cards, stride)
            spread = _Spread(min(nearby, self._members_within(domain, cards, stride)), nearby)
            self._spreads[cards, stride] = spread
        return spread

    def _members_within(self, block: int, cards: int, stride: int) -> int:
        """How many of a group's cards lie together in a block of so many consecutive ranks."""
        span = cards * stride
        if span > block:
            return max(1, block // stride)
        # A job takes whole nodes, so it can leave part of a rack's domain to others, but not part of a node.
        node = self._hardware.gpus_per_node
        aligned = self._gpus <= block or block % span == 0 or (block > node and (span % node == 0 or node % span == 0))
        return cards if aligned else ceil(cards / 2)

    def _ring_rate(self, cards: int, spread: _Spread, adapters: float) -> tuple[float, Link]:
        rates = []
        if cards > spread.nearby:
            rates.append((adapters * self._card_rate(), Link.NETWORK))
            if self._hardware.network.measured_gb_s is not None and spread.nearby <= self._hardware.gpus_per_node:
                return rates[0]  # the measured ring went through the node's own links too
        if spread.nearby > spread.on_bus:
            rates.append((self._host_rate(), Link.HOST))
        if spread.on_bus > 1:
            rates.append((self._bus_rate(spread.on_bus), Link.BUS))
        return min(rates)

    def _layer_gather_rate(self, cards: int) -> float:
        """However fast the network, a gather beside compute has little of the card to drive it, and a long ring
        cuts the layer into small pieces."""
        constants = self._constants
        slowdown = min(max(1.0, cards / constants.full_speed_ring), constants.long_ring_slowdown)
        return constants.gather_share * memory_rate(self._hardware.card) / 1e9 / slowdown

    def _bus_rate(self, cards: int) -> float:
        bus = self._hardware.bus
        rate = bus.measured_gb_s or self._constants.bus_efficiency * known(
            bus.gb_s, "bus.gb_s", f"The bus bandwidth of {self._hardware.card.name} (GB/s each way)"
        )
        return rate * (cards - 1) / (bus.cards - 1) if bus.kind is BusKind.MESH else rate

    def _host_rate(self) -> float:
        description = f"The bandwidth between islands of {self._hardware.card.name} in a node (GB/s each way)"
        rate = known(self._hardware.bus.between_islands_gb_s, "bus.between_islands_gb_s", description)
        return self._constants.bus_efficiency * rate

    def _card_rate(self) -> float:
        """One card's share of its node's network."""
        network, constants = self._hardware.network, self._constants
        efficiency = constants.tcp_efficiency if network.kind is NetworkKind.ETHERNET else constants.network_efficiency
        rate = network.measured_gb_s or efficiency / 8 * known(
            network.gbit_s, "network.gbit_s", "The network bandwidth of a node (Gb/s each way)"
        )
        return rate * network.share / network.oversubscription / self._hardware.gpus_per_node
