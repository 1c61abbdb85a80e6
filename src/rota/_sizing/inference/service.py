"""What is served, to what targets, and how one replica is split over cards."""

from dataclasses import dataclass

from rota._errors import InputError, quote
from rota._files.values import one_of
from rota._model.units import DAY, parse_duration
from rota._sizing.training import Shape
from rota._sizing.units import parse_latency

_BITS_BY_FORMAT = {
    **dict.fromkeys(("32", "fp32"), 32),
    **dict.fromkeys(("16", "bf16", "fp16"), 16),
    **dict.fromkeys(("8", "fp8", "int8"), 8),
    **dict.fromkeys(("4", "fp4", "int4"), 4),
}
_MOST_HEADROOM = 0.9
_SHORTEST_TARGET_S = 1e-6

parse_bits = one_of(_BITS_BY_FORMAT, "format of numbers")


def parse_target(text: str) -> float:
    """Seconds, from '30ms' or '2s'."""
    try:
        seconds = (parse_latency if text.strip().endswith(("ms", "us")) else parse_duration)(text)
    except InputError:
        seconds = 0.0
    if not _SHORTEST_TARGET_S <= seconds <= DAY:
        raise InputError(f"{quote(text)} is not a time from 1us to 1d. Write it with a unit, like 30ms or 2s.")
    return seconds


@dataclass(frozen=True, slots=True)
class Service:
    """Lengths and times are means. A target that is None is no limit; with no rate, one replica is planned."""

    prompt: int  # tokens
    output: int
    requests_s: float | None = None
    first_token_s: float | None = None
    between_tokens_s: float | None = None
    headroom: float = 0.2  # of the throughput that meets the latency, the part left unused
    weight_bits: int = 16
    cache_bits: int = 16
    matrix_speedup: float = 1.0  # of matrix products at the weights' precision, over 16 bits
    most_batch: int = 1024  # sequences that the engine runs in one pass
    most_gpus: int | None = None
    apart: bool = False  # prefill and decode have replicas of their own

    def __post_init__(self) -> None:
        for name in (
            *("prompt", "output", "requests_s", "first_token_s", "between_tokens_s"),
            *("matrix_speedup", "most_batch", "most_gpus"),
        ):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise InputError(f"{name} must be above 0, not {value:g}.")
        for name in ("weight_bits", "cache_bits"):
            if (bits := getattr(self, name)) not in _BITS_BY_FORMAT.values():
                raise InputError(f"{name} must be 4, 8, 16 or 32, not {bits}.")
        if not 0 <= self.headroom <= _MOST_HEADROOM:
            raise InputError(f"headroom must be from 0 to {_MOST_HEADROOM:.0%}, not {self.headroom:.0%}.")

    def cache_bytes(self, shape: Shape) -> float:
        """For one token, over all layers."""
        return shape.layers * (shape.latent_cache or 2 * shape.kv_width) * self.cache_bits / 8


@dataclass(frozen=True, slots=True)
class Split:
    """Ranks are numbered tensor first, then expert and pipeline, so the first ones share a bus."""

    tensor: int = 1
    pipeline: int = 1
    expert: int = 1  # so many copies of the attention, each with sequences of its own, share one set of experts

    @property
    def gpus(self) -> int:
        return self.tensor * self.pipeline * self.expert

    def check(self, shape: Shape) -> None:
        for name, count in (("tp", self.tensor), ("pp", self.pipeline), ("ep", self.expert)):
            if count < 1:
                raise InputError(f"{name} must be at least 1, not {count}.")
        if shape.heads % self.tensor:
            raise InputError(f"tp ({self.tensor}) must divide the model's {shape.heads} heads.")
        if self.pipeline > shape.layers:
            raise InputError(f"pp ({self.pipeline}) is more than the model's {shape.layers} layers.")
        if self.expert > 1 and (not shape.experts or shape.experts % self.expert):
            raise InputError(f"ep ({self.expert}) must divide the model's {shape.experts} experts.")

    def __str__(self) -> str:
        others = {"pp": self.pipeline, "ep": self.expert}
        return ", ".join([f"tp {self.tensor}", *(f"{name} {count}" for name, count in others.items() if count > 1)])
