"""What the fullest card holds in training with Adam in mixed precision."""

from typing import NamedTuple

from rota._sizing.machines import Card, known
from rota._sizing.prediction import Memory
from rota._sizing.training import VALUE_BYTES, Batch, Layout, Recompute, Shape, Sharding

_OPTIMIZER_BYTES = 12  # a 32-bit copy of the weight, and two moments
_SUMMED_GRADIENT_BYTES = 4
_LOGIT_BYTES = 6  # in 16 bits, and again in 32 for the loss
_LIBRARY_BYTES = 3 << 30  # the driver's context, the collectives' buffers and fragments


class Weights(NamedTuple):
    """The parameters that one card computes with, before the data-parallel copies shard them."""

    common: float
    experts: float

    def shard(self, layout: Layout) -> float:
        return (self.common + self.experts * layout.expert) / (layout.data * layout.context)


def card_bytes(card: Card) -> float:
    return 2**30 * known(card.memory_gb, "card.memory_gb", f"The memory of {card.name} (GB)")


def stage_layers(shape: Shape, layout: Layout) -> int:
    return -(-shape.layers // layout.pipeline)


def weights_on_card(shape: Shape, layout: Layout) -> Weights:
    share = stage_layers(shape, layout) / shape.layers / layout.tensor
    embeddings = shape.embedding_parameters if layout.pipeline == 1 else shape.vocab * shape.hidden
    return Weights(
        shape.common_parameters * share + embeddings / layout.tensor, shape.expert_parameters * share / layout.expert
    )


def memory_needed(shape: Shape, batch: Batch, layout: Layout, card: Card) -> Memory:
    weights = weights_on_card(shape, layout)
    whole, shard = weights.common + weights.experts, weights.shard(layout)
    tokens = layout.micro_batch * batch.length / layout.context
    # In a pipeline the logits are on the last stage, which keeps the fewest activations.
    logits = tokens * shape.vocab / layout.tensor if layout.pipeline == 1 else 0
    activation_bytes, remade_bytes = _activation_bytes(shape, batch, layout)
    sparable = tokens * remade_bytes + (_LOGIT_BYTES - VALUE_BYTES) * logits
    if layout.working_sharding is Sharding.ZERO3:
        # The shard is the optimizer's own 32-bit copy. Two layers are gathered at a time, and one's gradient.
        gradient_bytes = _SUMMED_GRADIENT_BYTES * shard
        weight_bytes = 3 * VALUE_BYTES * whole / stage_layers(shape, layout)
        sparable += weight_bytes * 2 / 3  # by gathering a matrix at a time
    else:
        weight_bytes = VALUE_BYTES * whole
        gradient_bytes = _SUMMED_GRADIENT_BYTES * (shard if layout.working_sharding is Sharding.ZERO2 else whole)
    return Memory(
        weights=weight_bytes,
        gradients=gradient_bytes,
        optimizer=_OPTIMIZER_BYTES * (whole if layout.working_sharding is Sharding.NONE else shard),
        activations=tokens * activation_bytes,
        working=_LIBRARY_BYTES + _LOGIT_BYTES * logits,
        sparable=sparable + gradient_bytes * (1 - VALUE_BYTES / _SUMMED_GRADIENT_BYTES),
        capacity=None if card.memory_gb is None else card.memory_gb * 2**30,
    )


def _activation_bytes(shape: Shape, batch: Batch, layout: Layout) -> tuple[float, float]:
    """For each token of a micro-batch, on the first stage, which has the most micro-batches under way.

    The second figure is the part that the norms and the activation function put out, which a fused kernel can make
    again on the way back at almost no cost.
    """
    between = VALUE_BYTES * shape.hidden / (layout.tensor if layout.sequence_parallel else 1)
    routed = 2 * shape.hidden * shape.experts_per_token
    inner = 2 * (shape.query_width + shape.kv_width) + (3 if shape.gated else 2) * shape.active_ffn + routed
    layer = 4 * between + VALUE_BYTES * inner / layout.tensor
    remade = 2 * between + VALUE_BYTES * shape.active_ffn / layout.tensor
    # Scores are kept before and after dropout, with its one-byte mask.
    scores = 0 if batch.fused_attention else (2 * VALUE_BYTES + 1) * shape.heads * batch.length / layout.tensor

    under_way = layout.pipeline + ((layout.pipeline - 1) / layout.interleave if layout.interleave > 1 else 0)
    layers = stage_layers(shape, layout) * min(under_way, layout.micro_batches(batch))
    if layout.recompute is Recompute.FULL:
        return layers * between + layer + scores, remade
    if layout.recompute is Recompute.SELECTIVE:
        return layers * layer + scores, layers * remade
    return layers * (layer + scores), layers * remade
