"""The time of one training step. docs/reference/sizing-model.md gives the formulas."""

from collections.abc import Iterator
from typing import NamedTuple

from rota._sizing.collectives import Cost, Interconnect
from rota._sizing.compute import MicroBatch, micro_batch_time, model_flops, optimizer_time
from rota._sizing.constants import DEFAULT_CONSTANTS, Constants
from rota._sizing.machines import Hardware, known
from rota._sizing.memory import memory_needed, stage_layers, weights_on_card
from rota._sizing.prediction import Link, Prediction, Traffic
from rota._sizing.training import VALUE_BYTES, Batch, Layout, Recompute, Shape, Sharding
from rota._sizing.verdict import bottleneck, likely_error, not_validated, sharp_note


class Timing(NamedTuple):
    """A step's parts before the input is counted: all that the search needs to rank a layout."""

    compute_s: float
    bubble_s: float
    traffic: tuple[Traffic, ...]

    @property
    def seconds(self) -> float:
        return self.compute_s + self.bubble_s + sum(flow.exposed_s for flow in self.traffic)


def predict(
    shape: Shape, batch: Batch, layout: Layout, hardware: Hardware, constants: Constants = DEFAULT_CONSTANTS
) -> Prediction:
    layout.check(shape, batch)
    interconnect = Interconnect(hardware, constants, layout.gpus)
    compute_s, bubble_s, traffic = timing = time_step(shape, batch, layout, hardware, constants, interconnect)
    network_s = sum((flow.exposed_s for flow in traffic if flow.link is Link.NETWORK), 0.0)
    bus_s = sum((flow.exposed_s for flow in traffic if flow.link is not Link.NETWORK), 0.0)
    input_s = 0.0
    if hardware.input_tokens_s is not None:  # the loaders work ahead, so only their shortfall is waited for
        rate = known(hardware.input_tokens_s, "input_tokens_s", "The input's throughput (tokens/s)")
        input_s = max(0.0, batch.tokens / rate - timing.seconds)
    doubts = not_validated(shape, layout, hardware, traffic)
    return Prediction(
        layout=layout,
        compute_s=compute_s,
        bus_s=bus_s,
        network_s=network_s,
        bubble_s=bubble_s,
        input_s=input_s,
        traffic=traffic,
        memory=memory_needed(shape, batch, layout, hardware.card),
        tokens=batch.tokens,
        model_flops=model_flops(shape, batch),
        bottleneck=bottleneck(compute_s, bubble_s, input_s, traffic, layout, batch),
        likely_error=likely_error((bus_s + network_s) / (timing.seconds + input_s), validated=not doubts),
        validated=not doubts,
        notes=(*sharp_note(hardware.network, traffic, counted=interconnect.counts_sharp), *doubts),
    )


def time_step(
    shape: Shape, batch: Batch, layout: Layout, hardware: Hardware, constants: Constants, interconnect: Interconnect
) -> Timing:
    """As the slowest pipeline stage sees it."""
    micro = micro_batch_time(shape, batch, layout, hardware.card, constants)
    count = layout.micro_batches(batch)
    layers_s = stage_layers(shape, layout) * micro.layer_s
    # Where the layers don't divide evenly, the last stage takes fewer, since it has the logits too.
    stage_s = max(layers_s, shape.layers // layout.pipeline * micro.layer_s + micro.output_s)
    weights = weights_on_card(shape, layout)
    updated = sum(weights) if layout.working_sharding is Sharding.NONE else weights.shard(layout)

    inner = tuple(_micro_batch_traffic(shape, batch, layout, constants, interconnect, micro))
    data = tuple(_data_traffic(shape, batch, layout, constants, interconnect, stage_s))
    slot_s = layers_s + sum(flow.exposed_s for flow in inner) / count
    return Timing(
        compute_s=count * stage_s + optimizer_time(updated, hardware.card, constants),
        bubble_s=slot_s * (layout.pipeline - 1) / layout.interleave,
        traffic=inner + data,
    )


def _micro_batch_traffic(
    shape: Shape, batch: Batch, layout: Layout, constants: Constants, interconnect: Interconnect, micro: MicroBatch
) -> Iterator[Traffic]:
    """What moves activations. The next operation waits for all of it, except for the keys and values."""
    count = layout.micro_batches(batch)
    layer_runs = count * stage_layers(shape, layout)
    per_layer = 6 if layout.recompute is Recompute.FULL else 4
    tokens = layout.micro_batch * batch.length / layout.context
    activation = VALUE_BYTES * tokens * shape.hidden
    if layout.tensor > 1:
        cost = interconnect.all_reduce(activation, layout.tensor)
        yield _flow("tensor", "all-reduce", layout.tensor, per_layer * layer_runs, activation, cost)
    if layout.context > 1:
        size = 2 * VALUE_BYTES * layout.micro_batch * batch.length * shape.kv_width / layout.tensor
        cost = interconnect.gather(size, layout.context, layout.tensor)
        calls = (4 if layout.recompute is Recompute.FULL else 3) * layer_runs
        hidden_s = constants.overlap * min(calls * cost.seconds, layer_runs * micro.attention_s)
        yield _flow("context", "gather/scatter", layout.context, calls, size, cost, hidden_s)
    if layout.expert > 1:
        size = activation * shape.experts_per_token / layout.tensor
        calls = per_layer * layer_runs * shape.expert_layers / shape.layers
        cost = interconnect.all_to_all(size, layout.expert, layout.tensor)
        yield _flow("expert", "all-to-all", layout.expert, calls, size, cost)
    if layout.pipeline > 1:
        size = activation / layout.tensor
        cost = interconnect.send(size, layout.gpus // layout.pipeline, layout.pipeline)
        yield _flow("pipeline", "send", layout.pipeline, 2 * layout.interleave * count, size, cost)


def _data_traffic(
    shape: Shape, batch: Batch, layout: Layout, constants: Constants, interconnect: Interconnect, stage_s: float
) -> Iterator[Traffic]:
    """What moves weights and gradients. It runs beside the compute of the micro-batches that cause it."""
    weights = weights_on_card(shape, layout)
    copies = layout.data * layout.context
    count = layout.micro_batches(batch)
    window_s = stage_s * {Sharding.NONE: 2 / 3, Sharding.ZERO1: 1, Sharding.ZERO2: (2 * count + 1) / 3}.get(
        layout.working_sharding, count
    )
    for parameters, cards, stride in (
        (weights.common, copies, layout.tensor),
        (weights.experts, copies // layout.expert, layout.tensor * layout.expert),
    ):
        if cards == 1 or not parameters:
            continue
        size = VALUE_BYTES * parameters
        calls: float
        if layout.working_sharding is Sharding.NONE:
            collective, calls, cost = "all-reduce", 1, interconnect.all_reduce(size, cards, stride)
        elif layout.working_sharding is Sharding.ZERO3:
            layers = stage_layers(shape, layout)
            size /= layers
            collective, calls = "gather/scatter", 3 * layers * count
            cost = interconnect.gather(size, cards, stride, one_layer=True)
        else:
            collective, calls = "gather/scatter", 2 if layout.working_sharding is Sharding.ZERO1 else count + 1
            cost = interconnect.gather(size, cards, stride)
        beside_s = min(calls * cost.seconds, window_s)
        window_s -= beside_s
        yield _flow("data", collective, cards, calls, size, cost, constants.overlap * beside_s)


def _flow(
    purpose: str, collective: str, cards: int, calls: float, size: float, cost: Cost, hidden_s: float = 0.0
) -> Traffic:
    total_s = calls * cost.seconds
    return Traffic(purpose, collective, cards, calls, size, cost.link, cost.gb_s, total_s, total_s - hidden_s)
