"""Values that mean the same as a flag and as a key in a file."""

from collections.abc import Mapping
from typing import Any

from rota._files.values import Parser, one_of, parse_integer
from rota._sizing.machines import NetworkKind
from rota._sizing.training import Recompute, Shape, Sharding

SHAPE_KEYS = ("layers", "hidden", "heads", "kv_heads", "ffn", "vocab", "experts", "experts_per_token", "expert_ffn")
REQUIRED_SHAPE_KEYS = ("layers", "hidden", "heads", "vocab")
_FIELD_BY_DEGREE = {"dp": "data", "tp": "tensor", "pp": "pipeline", "ep": "expert", "cp": "context"}
MOST_SIZE = 100_000_000


def parse_size(text: str) -> int:
    """A count of at least 1, written out: 8k could be 8,000 or 8,192."""
    return parse_integer(text, least=1, most=MOST_SIZE)


parse_attention = one_of({"fused": True, "plain": False}, "kind of attention")
parse_network_kind = one_of(
    {each.value: each for each in NetworkKind} | {"ib": NetworkKind.INFINIBAND, "tcp": NetworkKind.ETHERNET},
    "kind of network",
)
LAYOUT_PARSERS: Mapping[str, Parser[Any]] = {
    **dict.fromkeys((*_FIELD_BY_DEGREE, "interleave", "micro_batch"), parse_size),
    "sharding": one_of({each.value: each for each in Sharding} | {"fsdp": Sharding.ZERO3}, "kind of sharding"),
    "recompute": one_of({each.value: each for each in Recompute}, "kind of recomputation"),
}


def shape_from(stated: Mapping[str, Any]) -> Shape:
    """From fields of a Shape. Unless they say otherwise, its attention and feed-forward width are the classic ones."""
    return Shape(**{"kv_heads": stated["heads"], "ffn": 4 * stated["hidden"], **stated})


def layout_fields(stated: Mapping[str, Any]) -> dict[str, Any]:
    """From the keys of LAYOUT_PARSERS to the fields of a Layout."""
    return {_FIELD_BY_DEGREE.get(name, name): value for name, value in stated.items()}


def roundest(sequences: float) -> int:
    """A batch of "4M tokens" is 2^22 of them, so take the count within 5% that divides most often by 2."""
    step = 1 << max(0, int(sequences).bit_length())
    while step > 1 and abs(round(sequences / step) * step - sequences) > 0.05 * sequences:
        step //= 2
    return max(1, round(sequences / step) * step)
