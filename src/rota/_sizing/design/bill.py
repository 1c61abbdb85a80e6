"""The bill of materials."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from math import ceil

from rota._files.spreadsheet import table_text
from rota._model.units import DAY, counted
from rota._sizing.design.cluster import Cluster
from rota._sizing.design.fabric import Fabric
from rota._sizing.design.networks import Option
from rota._sizing.design.prices import PriceList
from rota._sizing.machines import NetworkKind
from rota._sizing.units import format_bytes, format_rate


@dataclass(frozen=True, slots=True)
class Line:
    item: str  # its name in a price list
    quantity: int
    use: str
    aliases: tuple[str, ...] = ()
    unit_price: Decimal | None = None
    lead_time: float | None = None

    @property
    def price(self) -> Decimal | None:
        return None if self.unit_price is None else self.unit_price * self.quantity

    @property
    def lead_days(self) -> int | None:
        return None if self.lead_time is None else ceil(self.lead_time / DAY)


@dataclass(frozen=True, slots=True)
class Bill:
    lines: tuple[Line, ...]
    currency: str

    @property
    def unpriced(self) -> list[str]:
        return [line.item for line in self.lines if line.unit_price is None]

    @property
    def total(self) -> Decimal | None:
        """None unless every line has a price, since the sum of some would pass for the cost."""
        return None if self.unpriced else sum(filter(None, (line.price for line in self.lines)), Decimal(0))

    def money(self, amount: Decimal | None) -> str:
        return "" if amount is None else f"{amount:,.2f} {self.currency}".strip()

    def summary(self) -> str:
        if len(self.unpriced) == len(self.lines):
            cost = "There are no prices: Rota takes them only from your own list (--prices)."
        elif self.unpriced:
            cost = f"There is no total, as your list has no price for {', '.join(self.unpriced)}."
        else:
            cost = f"By your list it costs {self.money(self.total)}."
        timed = [line for line in self.lines if line.lead_days is not None]
        if not timed:
            return cost
        last = max(timed, key=lambda line: line.lead_days or 0)
        lacking = len(self.lines) - len(timed)
        doubt = f", but {counted(lacking, 'item')} {'has' if lacking == 1 else 'have'} none" if lacking else ""
        return f"{cost} The longest lead time is {counted(last.lead_days or 0, 'day')}, for {last.item}{doubt}."

    def to_csv(self) -> str:
        rows = []
        for line in self.lines:
            prices = ("" if amount is None else f"{amount.normalize():f}" for amount in (line.unit_price, line.price))
            currency = "" if line.price is None else self.currency
            lead_time = "" if line.lead_days is None else f"{line.lead_days}d"
            rows.append((line.item, str(line.quantity), line.use, *prices, currency, lead_time))
        return table_text(("item", "quantity", "use", "unit_price", "price", "currency", "lead_time"), rows)


def bill_of(cluster: Cluster, prices: PriceList) -> Bill:
    """One line for each item, so that the bill can be filled in and given back as a price list."""
    line_by_item: dict[str, Line] = {}
    for line in _lines(cluster):
        if earlier := line_by_item.get(line.item):
            line = replace(earlier, quantity=earlier.quantity + line.quantity, use=f"{earlier.use}; {line.use}")
        elif price := prices.find(line.item, *line.aliases):
            line = replace(line, unit_price=price.unit_price, lead_time=price.lead_time)
        line_by_item[line.item] = line
    return Bill(tuple(line_by_item.values()), prices.currency)


def _lines(cluster: Cluster) -> Iterator[Line]:
    size, build, racks, storage = cluster.size, cluster.build, cluster.racks, cluster.outcome.storage
    if build.rack_nodes:
        held = f"{build.rack_nodes} nodes of {counted(build.gpus, 'card')} and their bus in each"
        yield Line(build.name, size.nodes // build.rack_nodes, f"{held}, without the adapters below")
    else:
        yield Line(build.name, size.nodes, f"with {counted(build.gpus, 'card')} in each, without the adapters below")
    yield from _network_lines(cluster.network, cluster.fabric, size.nodes, "compute" if cluster.storage_network else "")
    if cluster.storage_network:
        yield from _network_lines(cluster.storage_network, cluster.storage_fabric, size.nodes, "storage")
    if cluster.management:
        switch, count, cables = cluster.management
        yield Line(switch.name, count, "management switches", switch.aliases)
        yield Line("1 Gb/s Ethernet cable", cables, "management, to each node and switch")
    if not storage.reused:
        writing = f", writing {format_rate(storage.write)}" if storage.write else ""
        yield Line(
            "storage", 1, f"{format_bytes(storage.capacity)} usable, reading {format_rate(storage.read)}{writing}"
        )
    if empty_racks := racks.switch_racks if build.rack_nodes else racks.count:
        yield Line("rack", empty_racks, "with power distribution")
    elif racks.count is None:
        yield Line("racks, not yet counted", 1, "see the open questions")


def _network_lines(option: Option, fabric: Fabric | None, nodes: int, purpose: str) -> Iterator[Line]:
    link = f"{option.speed * 8 / 1e9:g} Gb/s {'InfiniBand' if option.kind is NetworkKind.INFINIBAND else 'Ethernet'}"
    prefix = f"{purpose}: " if purpose else ""
    adapter, ends = option.adapter, nodes * option.adapters
    use = f"{prefix}{option.adapters} in each node, at {link}"
    yield Line(adapter.name, ends, use, adapter.aliases) if adapter else Line(f"{link} adapter", ends, use)
    if fabric is None or option.switch is None:
        yield Line(f"{link} cable", ends, f"{prefix}{ends:,} to the site's own switches")
        return
    switches = {"leaf": fabric.leaves, "spine": fabric.spines, "core": fabric.cores}
    cables = {
        "node to leaf": fabric.node_cables,
        "leaf to spine": fabric.leaf_spine_cables,
        "spine to core": fabric.spine_core_cables,
    }
    yield Line(option.switch.name, fabric.switches, prefix + _counts(switches), option.switch.aliases)
    yield Line(f"{link} cable", fabric.cables, prefix + _counts(cables))


def _counts(count_by_name: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in count_by_name.items() if count)
