"""What a pilot determined, how it changes the model, and the file that keeps it."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import yaml

from rota._errors import InputError
from rota._files.staging import replacing
from rota._files.values import Parser, one_of, parse_integer, parse_name, parse_number
from rota._files.yaml_problems import all_problems
from rota._files.yaml_reader import read_yaml
from rota._sizing.catalogue import Card, Catalogue
from rota._sizing.constants import DEFAULT_CONSTANTS, Constants
from rota._sizing.machines import Bus, BusKind, Hardware, NetworkKind

T = TypeVar("T")

VERSION = 1
_HEADING = """\
# From `rota size pilot`. Give it to `rota size predict` or `rota size design` as --pilot.
# _gb_s is gigabytes a second, each way. What is left out was not measured.
"""


@dataclass(frozen=True, slots=True)
class Calibration:
    """None is what the pilot did not determine. Bandwidths are all-reduce bus bandwidths; latencies are for a hop."""

    gpu: str | None = None
    bf16_tflops: float | None = None  # the card's figures as the user gave them, which `compute_scale` rests on
    memory_gib: float | None = None
    memory_gb_s: float | None = None
    gpus_per_node: int | None = None
    bus_kind: BusKind | None = None
    bus_cards: int | None = None
    bus_gb_s: float | None = None
    bus_latency_us: float | None = None
    between_islands_gb_s: float | None = None
    network_kind: NetworkKind | None = None
    network_gb_s: float | None = None
    network_latency_us: float | None = None
    compute_scale: float | None = None
    traffic_scale: float | None = None

    def card(self, card: Card, catalogue: Catalogue) -> Card:
        """The catalogue's entry, with the figures that the pilot was given, and its bus where none is listed."""
        if self.gpu and (measured := catalogue.card(self.gpu).name) != card.name:
            raise InputError(f"The pilot measured {measured}, so it says nothing of {card.name}. Leave out --pilot.")
        if self.bf16_tflops:
            card = replace(card, bf16=self.bf16_tflops * 1e12, matmul=None)
        return _updated(
            card,
            memory=self.memory_gib and self.memory_gib * 2**30,
            memory_bandwidth=self.memory_gb_s and self.memory_gb_s * 1e9,
            bus_kind=card.bus_kind or (self.bus_kind and self.bus_kind.value),
            bus_cards=card.bus_cards or self.bus_cards,
        )

    def hardware(self, hardware: Hardware, *, network: bool = True) -> Hardware:
        """With the measured figures in place. Without `network`, for trying other networks than the pilot's."""
        bus = _updated(
            hardware.bus,
            kind=self.bus_kind,
            cards=self.bus_cards,
            measured_gb_s=self.bus_gb_s,
            latency_s=self.bus_latency_us and self.bus_latency_us / 1e6,
            # The model takes the path's rate here, and applies its efficiency itself.
            between_islands_gb_s=self.between_islands_gb_s
            and self.between_islands_gb_s / DEFAULT_CONSTANTS.bus_efficiency,
        )
        if self.bus_cards and hardware.gpus_per_node < self.bus_cards <= (self.gpus_per_node or 0):
            bus = _cut_down(bus, hardware.gpus_per_node)
        measured = _updated(
            hardware.network,
            kind=self.network_kind,
            measured_gb_s=self.network_gb_s,
            latency_s=self.network_latency_us and self.network_latency_us / 1e6,
        )
        return replace(hardware, bus=bus, network=measured if network else hardware.network)

    def constants(self, *, network: bool = True) -> Constants:
        traffic_scale = self.traffic_scale if network else None
        return _updated(DEFAULT_CONSTANTS, compute_scale=self.compute_scale, traffic_scale=traffic_scale)


def _cut_down(bus: Bus, cards: int) -> Bus:
    """For a node with fewer cards than the pilot's."""
    share = (cards - 1) / (bus.cards - 1) if bus.kind is BusKind.MESH and cards > 1 else 1.0
    return replace(bus, cards=cards, measured_gb_s=bus.measured_gb_s and bus.measured_gb_s * share)


def _updated(record: T, **values: Any) -> T:
    return replace(record, **{name: value for name, value in values.items() if value is not None})  # type: ignore[type-var]


_count = partial(parse_integer, least=1, most=100_000)
_positive = partial(parse_number, least=1e-6, most=1_000_000)
_PARSER_BY_KEY: dict[str, Parser[Any]] = {
    "gpu": parse_name,
    "bf16_tflops": _positive,
    "memory_gib": _positive,
    "memory_gb_s": _positive,
    "gpus_per_node": _count,
    "bus_kind": one_of({kind.value: kind for kind in BusKind}, "kind of bus"),
    "bus_cards": _count,
    "bus_gb_s": _positive,
    "bus_latency_us": _positive,
    "between_islands_gb_s": _positive,
    "network_kind": one_of({kind.value: kind for kind in NetworkKind}, "kind of network"),
    "network_gb_s": _positive,
    "network_latency_us": _positive,
    "compute_scale": _positive,
    "traffic_scale": _positive,
}


@all_problems()
def read_calibration(path: str | Path) -> Calibration:
    document = read_yaml(path)
    if not document.is_mapping or document["version"].absent:
        raise InputError(f"{path} is not a calibration: it has no version. Make one with `rota size pilot --out`.")
    document.check_version(VERSION)
    document.only("version", *_PARSER_BY_KEY)
    values: dict[str, Any] = {key: document[key].optional(parse, None) for key, parse in _PARSER_BY_KEY.items()}
    return Calibration(**values)


def write_calibration(calibration: Calibration, path: Path) -> None:
    """It replaces an earlier calibration, and no other file: a slip could cost the pilot's own measurements."""
    values = {key: _plain(value) for key in _PARSER_BY_KEY if (value := getattr(calibration, key)) is not None}
    text = _HEADING + yaml.safe_dump({"version": VERSION, **values}, sort_keys=False, allow_unicode=True)
    try:
        if path.exists():
            try:
                read_calibration(path)
            except InputError:
                raise InputError(f"{path} exists, and is not a calibration. Remove it, or name another file.") from None
        with replacing(path.parent, [path.name]) as staging:
            (staging / path.name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None


def _plain(value: str | float) -> str | float:
    if isinstance(value, float):
        return float(f"{value:.5g}")
    return str(value) if isinstance(value, str) else value
