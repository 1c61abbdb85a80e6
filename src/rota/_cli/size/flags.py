"""The flags that the commands of `rota size` share. A command takes a whole group as one parameter:

    @sizing_command
    def predict(model: ModelFlags, cards: CardFlags, network: NetworkFlags, as_json: AsJson = False) -> None:
        hardware = network.applied(cards.hardware())

They hold text. Their methods parse it, and only then import the rest of sizing.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from rota._cli.common import parsed
from rota._cli.flag_groups import with_flag_groups
from rota._errors import InputError

if TYPE_CHECKING:
    from rota._sizing.catalogue import Card, Catalogue
    from rota._sizing.constants import Constants
    from rota._sizing.machines import Hardware
    from rota._sizing.models import Model
    from rota._sizing.pilot.calibration import Calibration
    from rota._sizing.training import Batch

T = TypeVar("T")

_ANSWER_BY_FIGURE = {  # the flag, and the key of a card in the catalogue
    "card.tflops": ("--flops 'N TFLOP/s'", "bf16"),
    "card.memory_gb": ("--memory 'N GiB'", "memory"),
    "card.memory_gb_s": ("--memory-bandwidth 'N GB/s'", "memory_bandwidth"),
    "bus.gb_s": ("--bus 'N GB/s each way', or --bus-busbw from an all-reduce on one node", "bus_bandwidth"),
    "bus.between_islands_gb_s": ("--between-islands 'N GB/s each way'", None),
    "network.gbit_s": ("--network, such as 8x400Gb/s, or --network-busbw from an all-reduce over nodes", None),
}


def sizing_command(command: Callable[..., None]) -> Callable[..., None]:
    """Spreads the groups of flags, and asks for an unknown figure by the name of its flag."""

    @functools.wraps(command)
    def asking(**given: Any) -> None:
        from rota._sizing.machines import UnknownFigureError

        try:
            command(**given)
        except UnknownFigureError as error:
            if error.figure not in _ANSWER_BY_FIGURE:
                raise
            flag, key = _ANSWER_BY_FIGURE[error.figure]
            in_file = f", or the card's {key} in a file of your own (--catalogue)" if key else ""
            raise InputError(
                f"{error.description} is not known, and Rota does not guess. Give {flag}{in_file}."
            ) from None

    return with_flag_groups(asking)


def option(metavar: str, about: str) -> Any:
    return typer.Option(metavar=metavar, help=about)


CataloguePaths = Annotated[
    list[Path] | None, typer.Option("--catalogue", metavar="FILE", help="Your own figures, laid over Rota's.")
]

PilotPath = Annotated[Path | None, typer.Option("--pilot", metavar="FILE", help="From `rota size pilot --out`.")]


class FlagGroup:
    def given(self) -> list[str]:
        """The flags that the user gave."""
        return [_flag(each.name) for each in fields(self) if getattr(self, each.name) != each.default]  # type: ignore[arg-type]

    def _values(self, **parsers: Callable[[str], object]) -> dict[str, Any]:
        """Of the flags that were given."""
        return {name: value for name, parse in parsers.items() if (value := self._value(name, parse)) is not None}

    def _value(self, name: str, parse: Callable[[str], T]) -> T | None:
        return parsed(_flag(name), getattr(self, name), parse)


@dataclass(frozen=True)
class ModelFlags(FlagGroup):
    model: Annotated[
        str | None,
        option("NAME|PATH", "A preset such as llama3-70b, a config.json or its folder, or a size such as 30B."),
    ] = None
    layers: Annotated[str | None, option("N", "This and the next flags give a shape, or change --model's.")] = None
    hidden: Annotated[str | None, option("N", "The model's width.")] = None
    heads: Annotated[str | None, option("N", "Attention heads.")] = None
    kv_heads: Annotated[str | None, option("N", "Heads of keys and values. By default, --heads.")] = None
    ffn: Annotated[str | None, option("N", "The feed-forward width. By default, 4 x --hidden.")] = None
    vocab: Annotated[str | None, option("N", "Tokens in the vocabulary.")] = None
    gated: Annotated[bool, typer.Option("--gated", help="Three feed-forward matrices, as in SwiGLU.")] = False
    experts: Annotated[str | None, option("N", "Routed experts in a layer.")] = None
    experts_per_token: Annotated[str | None, option("N", "How many of them a token passes.")] = None
    expert_ffn: Annotated[str | None, option("N", "An expert's width. By default, --ffn.")] = None

    def find(self) -> "Model":
        from rota._sizing.models import Model, find_model
        from rota._sizing.parsers import REQUIRED_SHAPE_KEYS, SHAPE_KEYS, shape_from

        stated = self._values(**dict.fromkeys(SHAPE_KEYS, parse_size)) | ({"gated": True} if self.gated else {})
        if model := self._value("model", find_model):
            return (
                replace(model, name=f"{model.name}, changed", shape=replace(model.shape, **stated)) if stated else model
            )
        if not stated:
            raise InputError("Give --model, or a shape with --layers, --hidden, --heads and --vocab.")
        if missing := [_flag(name) for name in REQUIRED_SHAPE_KEYS if name not in stated]:
            raise InputError(f"Without --model, the shape also needs {' and '.join(missing)}.")
        return Model("your shape", shape_from(stated))


@dataclass(frozen=True)
class BatchFlags(FlagGroup):
    seq: Annotated[str | None, option("TOKENS", "The length of a sequence. A preset has its own.")] = None
    global_batch: Annotated[str | None, option("SEQUENCES", "In a step, over all cards.")] = None
    batch_tokens: Annotated[str | None, option("TOKENS", "The same in tokens, such as 4M.")] = None
    attention: Annotated[str | None, option("KIND", "fused (the default), as in FlashAttention, or plain.")] = None

    def batch(self, model: "Model", default_tokens: int | None = None) -> "Batch":
        from rota._sizing.parsers import parse_attention, roundest
        from rota._sizing.training import Batch
        from rota._sizing.units import parse_amount

        if self.global_batch is not None and self.batch_tokens is not None:
            raise InputError("Give --global-batch or --batch-tokens, not both.")
        length = self._value("seq", parse_size) or model.length
        if length is None:
            raise InputError("Give --seq, the tokens in a training sequence.")
        sequences = self._value("global_batch", parse_size)
        if sequences is None:
            tokens = self._value("batch_tokens", parse_amount) or default_tokens
            if tokens is None:
                raise InputError(
                    "Give the batch of one step: --global-batch in sequences, or --batch-tokens such as 4M."
                )
            sequences = roundest(tokens / length)
        fused = self._value("attention", parse_attention)
        return Batch(sequences, length, fused is not False)


@dataclass(frozen=True)
class LayoutFlags(FlagGroup):
    dp: Annotated[str | None, option("N", "Data-parallel copies. What you leave out of a layout is searched.")] = None
    tp: Annotated[str | None, option("N", "Tensor-parallel cards.")] = None
    pp: Annotated[str | None, option("N", "Pipeline stages.")] = None
    interleave: Annotated[str | None, option("N", "Slices of the model in each stage.")] = None
    ep: Annotated[str | None, option("N", "Data-parallel ranks that split the experts.")] = None
    cp: Annotated[str | None, option("N", "Cards that split each sequence.")] = None
    sharding: Annotated[str | None, option("KIND", "none, zero1, zero2, or zero3 (also fsdp).")] = None
    recompute: Annotated[str | None, option("KIND", "none, selective or full.")] = None
    micro_batch: Annotated[str | None, option("SEQUENCES", "What a copy works on at once.")] = None

    def fixed(self) -> dict[str, Any]:
        """The fields of a Layout that were given."""
        from rota._sizing.parsers import LAYOUT_PARSERS, layout_fields

        return layout_fields(self._values(**LAYOUT_PARSERS))


@dataclass(frozen=True)
class CardFlags(FlagGroup):
    gpu: Annotated[str | None, option("NAME", "The card, such as H100. `rota size catalogue` lists them.")] = None
    gpus_per_node: Annotated[str | None, option("N", "By default, as in the card's reference node.")] = None
    catalogue_paths: CataloguePaths = None
    flops: Annotated[str | None, option("SPEED", "The card's peak in BF16 without sparsity, such as 989TFLOP/s.")] = (
        None
    )
    memory: Annotated[str | None, option("SIZE", "The card's memory, such as 80GiB.")] = None
    memory_bandwidth: Annotated[str | None, option("RATE", "Such as 3350GB/s.")] = None
    bus: Annotated[str | None, option("RATE", "All of a card's links, such as '450GB/s each way'.")] = None
    bus_kind: Annotated[str | None, option("KIND", "switched, mesh or pcie.")] = None
    bus_cards: Annotated[str | None, option("N", "Cards that share a bus: an island, a node or a rack.")] = None
    bus_busbw: Annotated[str | None, option("RATE", "In place of --bus: nccl-tests' all-reduce busbw on it.")] = None
    bus_latency: Annotated[str | None, option("TIME", "For each hop, such as 3us.")] = None
    between_islands: Annotated[str | None, option("RATE", "A card's path through PCIe, such as '31GB/s each way'.")] = (
        None
    )

    def catalogue(self) -> "Catalogue":
        from rota._sizing.catalogue_file import load_catalogue

        return load_catalogue(self.catalogue_paths or ())

    def card(self, catalogue: "Catalogue", name: str | None = None, pilot: "Calibration | None" = None) -> "Card":
        """The entry for --gpu, or else for `name`, with the pilot's figures, and over those the flags'."""
        from rota._sizing import units
        from rota._sizing.catalogue_file import parse_bus_kind

        card = self._value("gpu", catalogue.card) or (None if name is None else catalogue.card(name))
        if card is None:
            raise InputError("Give --gpu, such as H100. `rota size catalogue` lists the cards.")
        if pilot:
            card = pilot.card(card, catalogue)
        stated = self._values(
            memory=units.parse_bytes,
            memory_bandwidth=units.parse_bandwidth,
            bus_kind=parse_bus_kind,
            bus_cards=parse_size,
        )
        if peak := self._value("flops", units.parse_flops):
            stated |= {"bf16": peak, "matmul": None}
        if rate := self._value("bus", units.parse_bus_bandwidth):
            stated["bus_bandwidth"] = rate
        elif self.bus_kind and (stated["bus_kind"] == "pcie") != (card.bus_kind == "pcie"):
            stated["bus_bandwidth"] = None  # the catalogue's is that of another bus
        return replace(card, **stated)

    def hardware(
        self,
        catalogue: "Catalogue | None" = None,
        name: str | None = None,
        gpus_per_node: int | None = None,
        calibration: "Calibration | None" = None,
    ) -> "Hardware":
        """On the reference node's network. Flags come first, then the other arguments, and then the catalogue."""
        from rota._sizing import units
        from rota._sizing.equipment import hardware_of
        from rota._sizing.pilot.calibration import Calibration

        catalogue, pilot = catalogue or self.catalogue(), calibration or Calibration()
        card = self.card(catalogue, name or pilot.gpu, pilot)
        count = self._value("gpus_per_node", parse_size) or gpus_per_node or pilot.gpus_per_node
        stated_only = hardware_of(catalogue, card, count)
        hardware = pilot.hardware(stated_only, network=False)
        stated = {
            "kind": self.bus_kind and stated_only.bus.kind,
            "cards": self._value("bus_cards", parse_size),
            "gb_s": _giga(self._value("bus", units.parse_bus_bandwidth)),
            "measured_gb_s": _giga(self._value("bus_busbw", units.parse_bandwidth)),
            "latency_s": self._value("bus_latency", units.parse_latency),
            "between_islands_gb_s": _giga(self._value("between_islands", units.parse_bus_bandwidth)),
        }
        bus = replace(hardware.bus, measured_gb_s=None) if self.bus else hardware.bus
        return replace(hardware, bus=replace(bus, **_without_none(stated)))


@dataclass(frozen=True)
class NetworkFlags(FlagGroup):
    network: Annotated[
        str | None, option("RATE", "All of a node's adapters, such as 8x400Gb/s. By default, the reference node's.")
    ] = None
    network_kind: Annotated[str | None, option("KIND", "infiniband (the default), roce, or ethernet for TCP.")] = None
    network_busbw: Annotated[str | None, option("RATE", "In place of --network: all-reduce busbw over nodes.")] = None
    network_latency: Annotated[str | None, option("TIME", "For each hop, such as 10us.")] = None
    oversubscription: Annotated[str | None, option("RATIO", "Of the uplinks, such as 2:1.")] = None
    network_share: Annotated[str | None, option("SHARE", "What other jobs leave of the network, such as 50%.")] = None
    sharp: Annotated[bool, typer.Option("--sharp", help="Count reduction in the switches.")] = False
    input: Annotated[str | None, option("TOKENS/S", "What storage and loaders can feed the job, such as 2M.")] = None

    def applied(self, hardware: "Hardware") -> "Hardware":
        from rota._sizing import units
        from rota._sizing.machines import NetworkKind
        from rota._sizing.parsers import parse_network_kind

        rate = self._value("network", units.parse_adapters)
        kind = self._value("network_kind", parse_network_kind)
        if kind is None and "gbe" in (self.network or "").lower():
            raise InputError(
                "Ethernet differs with RDMA and without. Add --network-kind roce or --network-kind ethernet."
            )
        stated = {
            "gbit_s": _giga(rate and rate * 8),
            "kind": kind,
            "measured_gb_s": _giga(self._value("network_busbw", units.parse_bandwidth)),
            "latency_s": self._value("network_latency", units.parse_latency),
            "oversubscription": self._value("oversubscription", units.parse_oversubscription),
            "share": self._value("network_share", units.parse_share),
            "sharp": self.sharp or None,
        }
        network = replace(hardware.network, **_without_none(stated))
        if self.sharp and network.kind is not NetworkKind.INFINIBAND:
            raise InputError(f"--sharp needs InfiniBand switches, and the network is {network.kind}.")
        return replace(hardware, network=network, input_tokens_s=self._value("input", units.parse_amount))


def calibrated(cards: CardFlags, network: NetworkFlags, pilot: Path | None) -> tuple["Hardware", "Constants"]:
    """The hardware and the model's constants. What a pilot found of its own network is dropped for another."""
    from rota._sizing.pilot.calibration import Calibration, read_calibration

    calibration = Calibration() if pilot is None else read_calibration(pilot)
    hardware = cards.hardware(calibration=calibration)
    same_network = network.network is None and network.network_busbw is None and network.network_kind is None
    if same_network:
        measured = calibration.hardware(hardware).network
        if measured.measured_gb_s and hardware.gpus_per_node < (whole := calibration.gpus_per_node or 0):
            # Fewer cards come with fewer adapters, as in a reference node.
            measured = replace(measured, measured_gb_s=measured.measured_gb_s * hardware.gpus_per_node / whole)
        hardware = replace(hardware, network=measured)
    return network.applied(hardware), calibration.constants(network=same_network)


def parse_size(text: str) -> int:
    """For commands to name at the top, without loading the rest of sizing."""
    from rota._sizing import parsers

    return parsers.parse_size(text)


def _flag(name: str) -> str:
    return "--" + name.removesuffix("_paths").replace("_", "-")


def _giga(value: float | None) -> float | None:
    return None if value is None else value / 1e9


def _without_none(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
