"""A predicted step as text and as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rota._cli.terminal import Style, Styled, print_fields, print_line, print_paragraph, print_table
from rota._model.units import counted
from rota._plain import to_plain
from rota._sizing import units
from rota._sizing.machines import Hardware
from rota._sizing.models import Model
from rota._sizing.placement import Advice
from rota._sizing.prediction import Memory, Prediction
from rota._sizing.training import Batch, Shape

_BAR_WIDTH = 30


@dataclass(frozen=True, slots=True)
class Answer:
    model: Model
    batch: Batch
    hardware: Hardware
    best: Prediction
    runners_up: Sequence[Prediction]
    advice: Advice
    notes: Sequence[str]  # beside the prediction's own

    def to_dict(self) -> dict[str, Any]:
        shape = self.model.shape
        return plain_prediction(self.best) | {
            "notes": [*self.best.notes, *self.notes],
            "model": {"name": self.model.name, "parameters": shape.parameters, **to_plain(shape)},
            "batch": self.batch,
            "hardware": self.hardware,
            "placement": self.advice,
            "runners_up": [plain_prediction(other) for other in self.runners_up],
        }


def plain_prediction(prediction: Prediction) -> dict[str, Any]:
    plain: dict[str, Any] = to_plain(prediction)
    memory = plain.pop("memory") | {"total": prediction.memory.total}
    return {
        "step_s": prediction.step_s,
        "gpus": prediction.layout.gpus,
        "tokens_s": prediction.tokens_s,
        "tflops_per_gpu": prediction.tflops_per_gpu,
        "communication_share": prediction.communication_share,
        "fits": prediction.memory.fits,
        "tight": prediction.memory.tight,
        "memory_bytes": memory,
        **plain,
    }


def print_answer(answer: Answer) -> None:
    best = answer.best
    doubt = "" if best.validated else ", not validated"
    print_line(
        f"A step takes {units.format_seconds(best.step_s)}, likely within {best.likely_error:.0%}{doubt}.", Style.BOLD
    )
    if best.memory.fits is False:
        print_paragraph("This layout does not fit in the cards' memory. Leave parts of it out to search.", Style.RED)
    if best.memory.tight:
        print_paragraph(
            "This layout fits only in a framework tuned for memory: with gradients in 16 bits, and fused kernels for "
            "the norms, the activation function and the loss.",
            Style.YELLOW,
        )
    print_paragraph(best.bottleneck)
    print_line()
    _print_setting(answer)
    print_line()
    _print_split(best)
    if best.traffic:
        print_line()
        _print_traffic(best)
    print_line()
    _print_memory(best.memory)
    if answer.runners_up:
        print_line()
        _print_runners_up(best, answer.runners_up)
    print_line()
    _print_advice(answer.advice)
    print_line()
    for sentence in (*best.notes, *answer.notes):
        print_paragraph(sentence)


def _described_shape(shape: Shape) -> str:
    size = f"{units.format_amount(shape.parameters)} parameters"
    if shape.experts:
        active = units.format_amount(shape.active_parameters)
        size += f" ({active} active, {shape.experts_per_token} of {shape.experts} experts)"
    return f"{size}, {counted(shape.layers, 'layer')} of width {shape.hidden:,}"


def _print_setting(answer: Answer) -> None:
    best, batch, hardware = answer.best, answer.batch, answer.hardware
    gpus = best.layout.gpus
    nodes = -(-gpus // hardware.gpus_per_node)
    peak = f", {best.tflops_per_gpu / hardware.card.tflops:.0%} of its peak" if hardware.card.tflops else ""
    feed = hardware.input_tokens_s
    print_fields(
        [
            ("model", f"{answer.model.name}: {_described_shape(answer.model.shape)}"),
            ("batch", f"{batch.sequences:,} x {batch.length:,} = {batch.tokens:,} tokens"),
            ("cards", f"{gpus:,} x {hardware.card.name} in {counted(nodes, 'node')}"),
            ("bus", _bus(hardware) if gpus > 1 else None),
            ("network", _network(hardware) if nodes > 1 else None),
            ("input", f"{units.format_amount(feed)} tokens/s" if feed else None),
            ("layout", f"{best.layout}{' (the fastest that fits)' if answer.runners_up else ''}"),
            ("work", f"{best.model_flops:.3g} FLOP a step, without recomputation"),
            ("speed", f"{best.tokens_s:,.0f} tokens/s; {best.tflops_per_gpu:,.0f} TFLOP/s a card{peak}"),
        ]
    )


def _bus(hardware: Hardware) -> str:
    bus = hardware.bus
    text = f"{bus.kind}, {counted(bus.cards, 'card')}"
    if bus.measured_gb_s:
        return f"{text}, all-reduce measured at {units.format_bandwidth(bus.measured_gb_s * 1e9)}"
    return f"{text}, {units.format_bandwidth(bus.gb_s * 1e9)} for each" if bus.gb_s else text


def _network(hardware: Hardware) -> str:
    network = hardware.network
    parts = [str(network.kind)]
    if network.measured_gb_s:
        parts.append(f"all-reduce measured at {units.format_bandwidth(network.measured_gb_s * 1e9)}")
    elif network.gbit_s:
        parts.append(f"{units.format_network(network.gbit_s * 1e9 / 8)} for each node")
    if network.oversubscription > 1:
        parts.append(f"oversubscribed {network.oversubscription:.3g}:1")
    if network.share < 1:
        parts.append(f"{network.share:.0%} left by other jobs")
    return ", ".join(parts)


def _print_split(best: Prediction) -> None:
    parts = {
        "compute": best.compute_s,
        "bus": best.bus_s,
        "network": best.network_s,
        "pipeline bubble": best.bubble_s,
        "input": best.input_s,
    }
    rows = [
        [
            name,
            units.format_seconds(seconds),
            f"{seconds / best.step_s:.0%}",
            "#" * round(_BAR_WIDTH * seconds / best.step_s),
        ]
        for name, seconds in parts.items()
    ]
    print_table(["STEP", ">TIME", ">SHARE", ""], rows)


def _print_traffic(best: Prediction) -> None:
    rows = [
        [
            f"{flow.purpose} {flow.collective}",
            f"{flow.cards:,}",
            f"{flow.calls:,.0f} x {units.format_bytes(flow.bytes_per_call)}",
            str(flow.link),
            units.format_rate(flow.gb_s * 1e9),
            units.format_seconds(flow.total_s),
            units.format_seconds(flow.exposed_s),
        ]
        for flow in best.traffic
    ]
    print_table(["TRAFFIC OF A CARD", ">CARDS", ">CALLS x SIZE", "LINK", ">EACH WAY", ">TIME", ">NOT HIDDEN"], rows)


def _print_memory(memory: Memory) -> None:
    parts = ("weights", "gradients", "optimizer", "activations", "working", "total")
    rows: list[list[str | Styled]] = [[part, units.format_card_memory(getattr(memory, part)), ""] for part in parts]
    if memory.capacity is not None:
        rows[-1][2] = Styled(
            f"of {units.format_card_memory(memory.capacity)}", Style.PLAIN if memory.fits else Style.RED
        )
    if memory.tight:
        rows.append(["total, if tuned for memory", units.format_card_memory(memory.total - memory.sparable), ""])
    print_table(["MEMORY OF THE FULLEST CARD", ">SIZE", ""], rows)


def _print_advice(advice: Advice) -> None:
    print_line(f"To place it: rota run {advice.flags} -- ...")
    for sentence in advice.sentences:
        print_paragraph(sentence)
    for level, factor in advice.traffic_across.items():
        print_paragraph(
            f"To simulate it: communication {advice.communication:.3g} in jobs.csv, "
            f"and simulation.traffic_across: {{{level}: {factor:g}}} in cluster.yaml."
        )


def _print_runners_up(best: Prediction, others: Sequence[Prediction]) -> None:
    rows = [
        [
            str(other.layout),
            units.format_seconds(other.step_s),
            f"{other.step_s / best.step_s - 1:+.1%}",
            f"{other.communication_share:.0%}",
            units.format_card_memory(other.memory.total),
        ]
        for other in others
    ]
    print_table(["RUNNERS-UP", ">STEP", ">SLOWER", ">COMMUNICATION", ">MEMORY"], rows)
