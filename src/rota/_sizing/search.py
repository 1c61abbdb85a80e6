"""The fastest layouts that fit in memory."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from itertools import product
from math import gcd, isqrt, lcm
from typing import Any

from rota._errors import InputError
from rota._model.units import counted
from rota._sizing.collectives import Interconnect
from rota._sizing.compute import micro_batch_time
from rota._sizing.constants import DEFAULT_CONSTANTS, Constants
from rota._sizing.machines import Hardware
from rota._sizing.memory import card_bytes, memory_needed, stage_layers
from rota._sizing.prediction import Memory, Prediction
from rota._sizing.step import predict, time_step
from rota._sizing.training import Batch, Layout, Recompute, Shape, Sharding

Fixed = Mapping[str, Any]  # fields of Layout that the user has chosen

MOST_GPUS = 1 << 20
_MICRO_BATCHES = (1, 2, 4, 8, 16, 32, 64)
_MOST_INTERLEAVE = 8
_LEAST_CONTEXT_TOKENS = 4096  # on a card; shorter pieces of a sequence starve the attention kernel


def search(
    shape: Shape,
    batch: Batch,
    gpus: int,
    hardware: Hardware,
    constants: Constants = DEFAULT_CONSTANTS,
    *,
    keep: int = 5,
    fixed: Fixed | None = None,
) -> list[Prediction]:
    """The best layout and its runners-up, each a different split of the cards. If none fits, the error says why."""
    found = best_layouts(shape, batch, gpus, hardware, constants, keep=keep, fixed=fixed)
    if not found:
        raise _nothing_fits(shape, batch, gpus, hardware, fixed or {})
    return found


def best_layouts(
    shape: Shape,
    batch: Batch,
    gpus: int,
    hardware: Hardware,
    constants: Constants = DEFAULT_CONSTANTS,
    *,
    keep: int = 5,
    fixed: Fixed | None = None,
    tight: bool = False,
) -> list[Prediction]:
    """As `search`, but empty when nothing fits, without the cost of finding what would.

    With `tight`, layouts that fit only in a framework tuned for memory count too.
    """
    fixed = fixed or {}
    card = hardware.card
    card_bytes(card)  # or it would seem that nothing fits
    interconnect = Interconnect(hardware, constants, gpus)

    def least_seconds(split: Layout) -> float:
        """No variant of a split beats its compute at the largest micro-batch."""
        micro_batch = fixed.get("micro_batch", max(1, batch.sequences // split.data))
        ideal = replace(split, micro_batch=micro_batch, recompute=fixed.get("recompute", Recompute.NONE))
        layer_s = micro_batch_time(shape, batch, ideal, card, constants).layer_s
        return ideal.micro_batches(batch) * stage_layers(shape, split) * layer_s

    best: list[tuple[float, Layout]] = []
    splits = [(least_seconds(split), split) for split in _splits(shape, batch, gpus, hardware, fixed)]
    for bound, split in sorted(splits, key=lambda pair: pair[0]):
        if len(best) == keep and bound >= best[-1][0]:
            break
        timed = [
            (time_step(shape, batch, layout, hardware, constants, interconnect).seconds, layout)
            for layout in _fitting_variants(shape, batch, split, hardware, fixed, tight)
        ]
        if timed:
            best = sorted([*best, min(timed, key=lambda pair: pair[0])], key=lambda pair: pair[0])[:keep]
    return [predict(shape, batch, layout, hardware, constants) for _, layout in best]


def fewest_gpus(shape: Shape, batch: Batch, hardware: Hardware, fixed: Fixed | None = None) -> int | None:
    """The fewest cards with a layout that fits: any number within one node, and whole nodes beyond."""
    fixed = fixed or {}
    capacity, node = card_bytes(hardware.card), hardware.gpus_per_node

    def fits(group: Layout, data: int) -> bool:
        return _least_memory(shape, batch, replace(group, data=data), hardware, fixed).total <= capacity

    fewest = MOST_GPUS + 1
    for group in _groups(shape, batch, hardware, fixed, None):
        most = min(batch.sequences // fixed.get("micro_batch", 1), (fewest - 1) // group.gpus)
        whole = lcm(node // gcd(node, group.gpus), group.expert // gcd(group.expert, group.context))
        in_one_node = [n for n in range(1, min(most, node // group.gpus) + 1) if n * group.context % group.expert == 0]
        for copies in (in_one_node, range(whole, most + 1, whole)):
            if "data" in fixed:
                copies = [fixed["data"]] if fixed["data"] in copies else []
            # More copies never need more memory, so the first that fits is found by halving.
            if copies and fits(group, copies[-1]):
                fewest = min(fewest, group.gpus * copies[bisect_left(copies, True, key=partial(fits, group))])
    return fewest if fewest <= MOST_GPUS else None


def _groups(shape: Shape, batch: Batch, hardware: Hardware, fixed: Fixed, gpus: int | None) -> Iterator[Layout]:
    """The ways to split one copy of the model. Tensor parallelism, the heaviest traffic, never leaves the node
    or the bus domain, whichever is larger."""
    nearby = max(hardware.domain_gpus, hardware.gpus_per_node)
    choices = {
        "tensor": [
            n for n in _divisors(shape.heads) if n <= nearby and max(n, shape.kv_heads) % min(n, shape.kv_heads) == 0
        ],
        "context": [n for n in _divisors(batch.length) if n == 1 or batch.length // n >= _LEAST_CONTEXT_TOKENS],
        "pipeline": range(1, shape.layers + 1) if gpus is None else [n for n in _divisors(gpus) if n <= shape.layers],
        "expert": _divisors(shape.experts or 1),
    }
    for tensor, context, pipeline, expert in product(*([fixed[k]] if k in fixed else v for k, v in choices.items())):
        if gpus is None or gpus % (tensor * context * pipeline) == 0:
            yield Layout(
                tensor=tensor,
                context=context,
                pipeline=pipeline,
                expert=expert,
                sequence_parallel=fixed.get("sequence_parallel", True),
            )


def _splits(shape: Shape, batch: Batch, gpus: int, hardware: Hardware, fixed: Fixed) -> Iterator[Layout]:
    for group in _groups(shape, batch, hardware, fixed, gpus):
        data = gpus // group.gpus
        if (
            data == fixed.get("data", data)
            and data * fixed.get("micro_batch", 1) <= batch.sequences
            and data * group.context % group.expert == 0
            and fixed.get("interleave", 1) <= stage_layers(shape, group)
        ):
            yield replace(group, data=data)


def _fitting_variants(
    shape: Shape, batch: Batch, split: Layout, hardware: Hardware, fixed: Fixed, tight: bool
) -> Iterator[Layout]:
    """Simpler ones come first, so that they win ties."""
    each = -(-batch.sequences // split.data)
    layers = stage_layers(shape, split)
    choices: dict[str, Any] = {
        "sharding": _shardings(split),
        "micro_batch": [n for n in _MICRO_BATCHES if each % n == 0 and n * split.data <= batch.sequences],
        "interleave": [n for n in _divisors(layers) if n <= _MOST_INTERLEAVE] if split.pipeline > 1 else [1],
    }
    recomputes = [Recompute.NONE, Recompute.FULL] if batch.fused_attention else list(Recompute)
    for sharding, micro_batch, interleave in product(*([fixed[k]] if k in fixed else v for k, v in choices.items())):
        if interleave > 1 and "interleave" not in fixed and each // micro_batch < split.pipeline:
            continue  # interleaving needs a micro-batch for every stage
        for recompute in [fixed["recompute"]] if "recompute" in fixed else recomputes:
            layout = Layout(
                split.data, split.tensor, split.pipeline, interleave, split.expert, split.context,
                sharding, recompute, micro_batch, split.sequence_parallel,
            )  # fmt: skip
            memory = memory_needed(shape, batch, layout, hardware.card)
            if memory.fits and (tight or not memory.tight):
                yield layout
                break  # more recomputation is only slower


def _shardings(split: Layout) -> list[Sharding]:
    """A pipeline's many small micro-batches would each pay for sharded gradients or weights."""
    if split.data * split.context == 1:
        return [Sharding.NONE]
    return list(Sharding) if split.pipeline == 1 else [Sharding.NONE, Sharding.ZERO1]


def _least_memory(shape: Shape, batch: Batch, split: Layout, hardware: Hardware, fixed: Fixed) -> Memory:
    chosen: dict[str, Any] = {"recompute": Recompute.FULL} | {
        k: fixed[k] for k in ("recompute", "micro_batch", "interleave") if k in fixed
    }
    shardings = [fixed["sharding"]] if "sharding" in fixed else _shardings(split)[-2:]
    needs = (memory_needed(shape, batch, replace(split, sharding=s, **chosen), hardware.card) for s in shardings)
    return min(needs, key=lambda memory: memory.total)


def _nothing_fits(shape: Shape, batch: Batch, gpus: int, hardware: Hardware, fixed: Fixed) -> InputError:
    fewest = fewest_gpus(shape, batch, hardware, fixed)
    needs = [_least_memory(shape, batch, s, hardware, fixed) for s in _splits(shape, batch, gpus, hardware, fixed)]
    if needs:
        least = min(needs, key=lambda memory: memory.total)
        state = least.weights + least.gradients + least.optimizer
        cause = (
            f"Memory is the limit: the leanest layout needs {least.total / 2**30:,.0f} GiB on each card "
            f"({state / 2**30:,.0f} for weights, gradients and optimizer, {least.activations / 2**30:,.0f} for "
            f"activations), and {hardware.card.name} has {hardware.card.memory_gb:g}."
        )
    else:
        cause = (
            f"They can't be divided among {batch.sequences:,} sequences, {shape.layers} layers and "
            f"{shape.heads} heads{' with the parts of the layout given' if fixed else ''}."
        )
    if fewest is None:
        advice = "No number of these cards fits it. Try shorter sequences, a larger batch or cards with more memory."
    else:
        advice = f"The fewest cards that fit it are {fewest:,}."
    return InputError(f"No layout fits {counted(gpus, 'card')}. {cause} {advice}")


@lru_cache(maxsize=1024)
def _divisors(number: int) -> tuple[int, ...]:
    small = [n for n in range(1, isqrt(number) + 1) if number % n == 0]
    return tuple(sorted({*small, *(number // n for n in small)}))
