"""Made-up batches of tasks, drawn as Villarrubia, Costero, Igual and Olcoz draw those that they judge planners on."""

import random
from collections.abc import Collection
from dataclasses import dataclass

from rota._errors import InputError, suggest

MOST_TASKS = 1_000_000
TRAINING_SEEDS = 10**9, 10**15  # the agent learns only from these, so batches of smaller seeds can judge it
_NARROW, _WIDE = (90.0, 100.0), (1.0, 100.0)
_STOPS_BEING_MEMORY_BOUND = 0.1  # the chance, with each slice added
# On a card of seven slices, the fourth brings compute but no memory or bandwidth.
_SLICES_OF_LARGE_CARD, _SLICE_WITHOUT_MEMORY = 7, 4


@dataclass(frozen=True, slots=True)
class _Waste:
    """How much of one more slice is wasted: 0 is a linear speed-up, 1 is none. A normal draw, clipped."""

    mean: float
    deviation: float
    least: float
    most: float

    def draw(self, chance: random.Random) -> float:
        return min(max(chance.gauss(self.mean, self.deviation), self.least), self.most)


_SUBLINEAR = _Waste(0.75, 0.25, 0.5, 1.0)
_SUPERLINEAR = _Waste(-0.25, 0.25, -0.3, 0.0)
_NEARLY_LINEAR = _Waste(0.05, 0.05, 0.0, 0.1)


@dataclass(frozen=True, slots=True)
class Mix:
    percent_by_limit: dict[int, int]  # of the tasks, by the size up to which they scale well
    memory_bound_percent: int
    one_slice_seconds: tuple[float, float]
    spreads_remainder: bool = False  # tasks left over by rounding go one to a class, and not all to the first


_POOR, _MIXED, _GOOD = {1: 50, 2: 50}, dict.fromkeys((1, 2, 3, 4, 7), 20), {4: 50, 7: 50}

MIXES = {
    "poor_narrow": Mix(_POOR, 50, _NARROW),
    "poor_wide": Mix(_POOR, 50, _WIDE),
    "mixed_narrow": Mix(_MIXED, 50, _NARROW),
    "mixed_wide": Mix(_MIXED, 50, _WIDE),
    "good_narrow": Mix(_GOOD, 50, _NARROW),
    "good_wide": Mix(_GOOD, 50, _WIDE),
    "rl_poor": Mix(_POOR, 25, _NARROW, spreads_remainder=True),
    "rl_good": Mix({7: 50, 4: 50}, 75, _NARROW, spreads_remainder=True),
    "rl_extreme": Mix({1: 45, 2: 5, 3: 0, 4: 5, 7: 45}, 50, _NARROW, spreads_remainder=True),
}


def find_mix(name: str) -> Mix:
    if name not in MIXES:
        raise InputError(f"There is no scaling mix {name!r}. {suggest(name, MIXES)}")
    return MIXES[name]


def generate_batch(count: int, mix: str | Mix, seed: int, sizes: Collection[int]) -> list[dict[int, float]]:
    """Each task's seconds at each of `sizes`. Batches that differ in count, mix or seed are independent."""
    shape = find_mix(mix) if isinstance(mix, str) else mix
    chance = random.Random(f"{mix} {count} {seed}")  # so the names of the fields of `Mix` are part of the seed
    batch = []
    for limit, members in _counts_by_limit(count, shape).items():
        memory_bound = members * shape.memory_bound_percent // 100
        for member in range(members):
            times = _times(chance, shape, limit, max(sizes), memory_bound=member < memory_bound)
            batch.append({size: round(times[size], 4) for size in sorted(sizes)})
    chance.shuffle(batch)
    return batch


def _counts_by_limit(count: int, mix: Mix) -> dict[int, int]:
    counts = {limit: count * percent // 100 for limit, percent in mix.percent_by_limit.items()}
    limits = list(counts)
    for extra in range(count - sum(counts.values())):
        counts[limits[extra if mix.spreads_remainder else 0]] += 1
    return counts


def _times(chance: random.Random, mix: Mix, limit: int, slices: int, *, memory_bound: bool) -> dict[int, float]:
    times = {1: chance.uniform(*mix.one_slice_seconds)}
    for size in range(2, slices + 1):
        starved = memory_bound and (slices, size) == (_SLICES_OF_LARGE_CARD, _SLICE_WITHOUT_MEMORY)
        if size > limit or starved:
            waste = _SUBLINEAR
        elif memory_bound:
            waste, memory_bound = _SUPERLINEAR, chance.random() >= _STOPS_BEING_MEMORY_BOUND
        else:
            waste = _NEARLY_LINEAR
        times[size] = times[size - 1] * (size - 1 + waste.draw(chance)) / size
    return times
