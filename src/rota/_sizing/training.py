"""What is trained and how it is split: a model's shape, the batch, and the layout over the cards."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from rota._errors import InputError

VALUE_BYTES = 2  # weights, activations and gradients travel as 16-bit numbers
DEGREES = ("data", "tensor", "pipeline", "context")  # the fields of a Layout whose product is its cards
_MOST_LAYERS = 2000  # the search tries every depth of pipeline


class Sharding(StrEnum):
    """What the data-parallel copies split among themselves."""

    NONE = "none"
    ZERO1 = "zero1"  # the optimizer's state
    ZERO2 = "zero2"  # and the gradients
    ZERO3 = "zero3"  # and the weights, as FSDP does


class Recompute(StrEnum):
    """What the backward pass computes again instead of keeping."""

    NONE = "none"
    SELECTIVE = "selective"  # the attention scores
    FULL = "full"


@dataclass(frozen=True)
class Shape:
    """A decoder-only transformer. With `experts`, a mixture of experts."""

    layers: int
    hidden: int
    heads: int
    kv_heads: int
    ffn: int  # width of a dense layer's feed-forward block
    vocab: int
    gated: bool = False  # three feed-forward matrices, as in SwiGLU, instead of two
    tied_embeddings: bool = False
    head_size: int | None = None  # if not hidden / heads
    attention_weights: int | None = None  # in one layer, where they don't follow from the heads (latent attention)
    latent_cache: int | None = None  # values cached for one token in one layer, with latent attention
    experts: int = 0
    experts_per_token: int = 0
    expert_ffn: int | None = None  # if not `ffn`
    shared_ffn: int = 0  # total width of the experts that every token passes
    dense_layers: int = 0  # of a mixture, the layers without experts

    def __post_init__(self) -> None:
        for name in ("layers", "hidden", "heads", "kv_heads", "ffn", "vocab"):
            _check_count(name, getattr(self, name))
        if self.layers > _MOST_LAYERS:
            raise InputError(f"layers ({self.layers:,}) is more than the limit of {_MOST_LAYERS:,}.")
        if self.heads % self.kv_heads:
            raise InputError(f"heads ({self.heads}) must be a multiple of kv_heads ({self.kv_heads}).")
        if (self.experts or self.experts_per_token) and not 1 <= self.experts_per_token <= self.experts:
            raise InputError(
                f"experts_per_token ({self.experts_per_token}) must be from 1 to experts ({self.experts})."
            )
        if not 0 <= self.dense_layers <= self.layers:
            raise InputError(f"dense_layers ({self.dense_layers}) must be from 0 to layers ({self.layers}).")

    @cached_property
    def query_width(self) -> int:
        return self.heads * self.head_size if self.head_size else self.hidden

    @cached_property
    def kv_width(self) -> int:
        """Of the keys, and again of the values, for one token in one layer."""
        return self.query_width * self.kv_heads // self.heads

    @cached_property
    def expert_layers(self) -> int:
        return self.layers - self.dense_layers if self.experts else 0

    @cached_property
    def expert_parameters(self) -> int:
        """Of all routed experts in all layers."""
        return self.expert_layers * self.experts * self._feed_forward(self.expert_ffn or self.ffn)

    @cached_property
    def common_parameters(self) -> int:
        """In the layers, outside the routed experts."""
        attention = self.attention_weights or 2 * self.hidden * (self.query_width + self.kv_width)
        beside_experts = self._feed_forward(self.shared_ffn) + self.hidden * self.experts
        dense = (self.layers - self.expert_layers) * self._feed_forward(self.ffn)
        return self.layers * attention + dense + self.expert_layers * beside_experts

    @cached_property
    def embedding_parameters(self) -> int:
        return self.vocab * self.hidden * (1 if self.tied_embeddings else 2)

    @cached_property
    def parameters(self) -> int:
        return self.common_parameters + self.expert_parameters + self.embedding_parameters

    @cached_property
    def active_parameters(self) -> int:
        """Those that each token is multiplied by: the layers, its own experts, and the output matrix."""
        routed = self.expert_parameters * self.experts_per_token // self.experts if self.experts else 0
        return self.common_parameters + routed + self.vocab * self.hidden

    @cached_property
    def active_ffn(self) -> float:
        """The feed-forward width that a token passes, averaged over the layers."""
        routed = self.experts_per_token * (self.expert_ffn or self.ffn) + self.shared_ffn
        return (self.expert_layers * routed + (self.layers - self.expert_layers) * self.ffn) / self.layers

    def _feed_forward(self, width: int) -> int:
        return (3 if self.gated else 2) * self.hidden * width


@dataclass(frozen=True, slots=True)
class Batch:
    """What all the cards together work through in one step."""

    sequences: int
    length: int  # tokens in a sequence
    fused_attention: bool = True  # FlashAttention or the like, which never stores the scores

    def __post_init__(self) -> None:
        _check_count("global_batch", self.sequences)
        _check_count("seq", self.length)

    @property
    def tokens(self) -> int:
        return self.sequences * self.length


@dataclass(frozen=True, slots=True)
class Layout:
    """Ranks are numbered tensor first, then context, data and pipeline, so the first ones share a bus."""

    data: int = 1
    tensor: int = 1
    pipeline: int = 1
    interleave: int = 1  # slices of the model in each pipeline stage
    expert: int = 1  # so many of the data-parallel ranks split the experts; it needs no cards of its own
    context: int = 1  # so many cards split each sequence
    sharding: Sharding = Sharding.NONE
    recompute: Recompute = Recompute.NONE
    micro_batch: int = 1
    sequence_parallel: bool = True  # the tensor-parallel cards split the work between the matrices too

    @property
    def gpus(self) -> int:
        return self.data * self.tensor * self.pipeline * self.context

    @property
    def working_sharding(self) -> Sharding:
        """A pipeline's stage keeps its weights and gradients whole through the step, rather than move them for
        each of its many micro-batches. So it works as stage 1 does, whichever stage is asked for."""
        return Sharding.ZERO1 if self.pipeline > 1 and self.sharding is not Sharding.NONE else self.sharding

    def micro_batches(self, batch: Batch) -> float:
        """For each data-parallel copy in a step. A last, smaller one counts as a fraction."""
        return max(1.0, -(-batch.sequences // self.data) / self.micro_batch)

    def check(self, shape: Shape, batch: Batch) -> None:
        """Refuse a layout that can't split this model and batch."""
        for name in ("data", "tensor", "pipeline", "interleave", "expert", "context", "micro_batch"):
            _check_count(name, getattr(self, name))
        if self.tensor > shape.heads:
            raise InputError(f"tp ({self.tensor}) is more than the model's {shape.heads} heads.")
        if self.pipeline > shape.layers:
            raise InputError(f"pp ({self.pipeline}) is more than the model's {shape.layers} layers.")
        if self.interleave > -(-shape.layers // self.pipeline):
            raise InputError(
                f"interleave ({self.interleave}) is more than the layers in a stage ({shape.layers} / {self.pipeline})."
            )
        if self.context > batch.length:
            raise InputError(f"cp ({self.context}) is more than the {batch.length} tokens in a sequence.")
        if self.data * self.micro_batch > batch.sequences:
            raise InputError(
                f"global_batch ({batch.sequences}) is less than dp x micro_batch ({self.data} x {self.micro_batch})."
            )
        if self.expert > 1 and (not shape.experts or shape.experts % self.expert):
            raise InputError(f"ep ({self.expert}) must divide the model's {shape.experts} experts.")
        if self.data * self.context % self.expert:
            raise InputError(f"ep ({self.expert}) must divide the {self.data * self.context} data-parallel ranks.")

    def __str__(self) -> str:
        degrees = {"tp": self.tensor, "cp": self.context, "pp": self.pipeline, "interleave": self.interleave}
        parts = [f"dp {self.data}", *(f"{k} {n}" for k, n in (degrees | {"ep": self.expert}).items() if n > 1)]
        if self.sharding is not Sharding.NONE:
            parts.append(self.sharding)
        if self.recompute is not Recompute.NONE:
            parts.append(f"{self.recompute} recompute")
        return ", ".join([*parts, f"micro-batch {self.micro_batch}"])


def _check_count(name: str, count: int) -> None:
    if count < 1:
        raise InputError(f"{name} must be at least 1, not {count}.")
