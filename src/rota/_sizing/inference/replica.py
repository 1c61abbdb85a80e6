"""One replica's memory, and the time of one pass through it. docs/reference/sizing-model.md gives the formulas."""

from dataclasses import dataclass
from math import ceil

from rota._sizing.collectives import Cost, Interconnect
from rota._sizing.compute import matmul_rate, memory_rate
from rota._sizing.constants import Constants
from rota._sizing.inference.service import Service, Split
from rota._sizing.machines import Hardware
from rota._sizing.memory import card_bytes
from rota._sizing.prediction import Link
from rota._sizing.training import VALUE_BYTES, Shape

# Fitted by benchmarks/sizing_inference.py.
MATRIX_EFFICIENCY = 0.7  # of the card's best matrix rate, what an engine sustains on its smaller, mixed shapes

# Assumed.
_USABLE_MEMORY = 0.9  # the rest is for activations and the libraries
_MEMORY_EFFICIENCY = 0.8  # of the vendor's bandwidth, what reading weights and cache reaches
_LAYER_LAUNCH_S = 40e-6  # about ten kernels, each of which costs some microseconds however little it does
_NORM_PASSES = 8  # two norms, each reading and writing the layer's input and the residual
_SPLIT_PASSES = 3  # the queries and the feed-forward's middle are written, changed and read


@dataclass(frozen=True, slots=True)
class Pass:
    """Seconds for one pass through all the layers."""

    matrices_s: float  # the longer of multiplying by the weights and reading them
    attention_s: float
    other_s: float  # norms, activations and launching kernels
    bus_s: float
    network_s: float
    reads_weights: bool  # reading was the longer

    @property
    def seconds(self) -> float:
        return self.matrices_s + self.attention_s + self.other_s + self.bus_s + self.network_s

    @property
    def largest_part(self) -> str:
        parts = {
            "reading the weights" if self.reads_weights else "multiplying by the weights": self.matrices_s,
            "attention": self.attention_s,
            "norms and launching kernels": self.other_s,
            "traffic on the bus": self.bus_s,
            "traffic on the network": self.network_s,
        }
        name = max(parts, key=parts.__getitem__)
        return f"{name} ({parts[name] / self.seconds:.0%})"


class Replica:
    def __init__(self, shape: Shape, service: Service, split: Split, hardware: Hardware, constants: Constants) -> None:
        self.split = split
        self._shape = shape
        self._service = service
        self._scale = constants.compute_scale
        self._interconnect = Interconnect(hardware, constants, split.gpus)
        card = hardware.card
        self._flops_s = MATRIX_EFFICIENCY * matmul_rate(card, constants)
        self._bytes_s = _MEMORY_EFFICIENCY * memory_rate(card)
        # Each card needs a whole key-value head, and a latent cache has only one.
        self._cache_bytes = service.cache_bytes(shape) / (
            1 if shape.latent_cache else min(split.tensor, shape.kv_heads)
        )

        # These are bytes on the fullest card.
        stage = ceil(shape.layers / split.pipeline) / shape.layers
        embeddings = shape.embedding_parameters if split.pipeline == 1 else shape.vocab * shape.hidden
        in_layers = (shape.common_parameters + shape.expert_parameters / split.expert) * service.weight_bits / 8
        self.weights = (stage * in_layers + embeddings * VALUE_BYTES) / split.tensor
        self.usable = _USABLE_MEMORY * card_bytes(card)
        self.cache_per_token = stage * self._cache_bytes
        self.stages = 1 / stage  # the slowest sets the pace, so uneven ones count for less

    def sequences_held(self, tokens: int) -> int:
        """How many caches of this length fit beside the weights."""
        return max(0, int((self.usable - self.weights) / (tokens * self.cache_per_token))) * self.split.expert

    def run(self, decoding: float, prompts: float) -> Pass:
        """One token for each of `decoding` sequences, and so many prompts, in each copy of the attention."""
        shape, service, split = self._shape, self._service, self.split
        tokens = decoding + prompts * service.prompt
        output_weights = shape.vocab * shape.hidden
        layer_flops = 2 * tokens * (shape.active_parameters - output_weights) / service.matrix_speedup
        multiply_s = (layer_flops + 2 * (decoding + prompts) * output_weights) / split.tensor / self._flops_s
        in_layers = shape.common_parameters + shape.expert_parameters * self._experts_used(tokens) / split.expert
        read_s = (in_layers * service.weight_bits / 8 + output_weights * VALUE_BYTES) / split.tensor / self._bytes_s
        width = _NORM_PASSES * shape.hidden + _SPLIT_PASSES * (shape.query_width + shape.active_ffn) / split.tensor
        other_s = shape.layers * (_LAYER_LAUNCH_S + tokens * width * VALUE_BYTES / self._bytes_s)
        traffic = self._traffic(tokens)
        return Pass(
            matrices_s=self._scale * max(multiply_s, read_s),
            attention_s=self._scale * self._attention_s(decoding, prompts),
            other_s=self._scale * other_s,
            bus_s=sum((calls * cost.seconds for calls, cost in traffic if cost.link is not Link.NETWORK), 0.0),
            network_s=sum((calls * cost.seconds for calls, cost in traffic if cost.link is Link.NETWORK), 0.0),
            reads_weights=read_s > multiply_s,
        )

    def _experts_used(self, tokens: float) -> float:
        """The share that at least one token is sent to, if routing is even."""
        shape = self._shape
        return 1 - (1 - shape.experts_per_token / shape.experts) ** (tokens * self.split.expert) if shape.experts else 0

    def _attention_s(self, decoding: float, prompts: float) -> float:
        shape, service = self._shape, self._service
        per_width = 4 * shape.layers / self.split.tensor / self._flops_s  # for one query against one key
        # When decoding, every head works on the whole latent, so as not to expand it.
        width = shape.heads * shape.latent_cache if shape.latent_cache else shape.query_width
        cached = decoding * (service.prompt + service.output / 2)
        decode_s = cached * max(self._cache_bytes / self._bytes_s, width * per_width)
        return decode_s + prompts * service.prompt**2 / 2 * shape.query_width * per_width

    def _traffic(self, tokens: float) -> list[tuple[int, Cost]]:
        shape, split, interconnect = self._shape, self.split, self._interconnect
        size = tokens * shape.hidden * VALUE_BYTES
        traffic = [(2 * shape.layers, interconnect.all_reduce(size, split.tensor))]
        if split.expert > 1:
            routed = size * shape.experts_per_token / split.tensor
            traffic.append((2 * shape.expert_layers, interconnect.all_to_all(routed, split.expert, split.tensor)))
        if split.pipeline > 1:
            cost = interconnect.send(size / split.tensor, split.tensor * split.expert, split.pipeline)
            traffic.append((split.pipeline - 1, cost))
        return traffic
